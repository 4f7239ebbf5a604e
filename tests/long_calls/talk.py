"""A session whose engine has a context of a given size, with the test as both speakers.

A script in calls/ has the caller's facts, then `--`, then their chatter, a turn to a line. It is
model-written. `question > answer` gives what the assistant asked first. After ` | ` comes the text
that must be remembered, and after ` !` an earlier one that it corrects.
"""

import itertools
from pathlib import Path

from antiphon.inference.link import messages as link
from antiphon.inference.link.entries import Word
from tests.api.delegation.bench import OWN, Bench

CALLS = Path(__file__).with_name("calls")
REPLIES = (CALLS / "replies.txt").read_text().splitlines()
ACKNOWLEDGEMENTS = ["Thank you, I have noted that.", "Got it.", "Okay. What else should I know?"]


class Script:
    def __init__(self, name):
        facts, chatter = (CALLS / f"{name}.txt").read_text().split("--\n")
        self.chatter, self.turns, self.facts = chatter.splitlines(), [], []
        for line in facts.splitlines():
            turn, _, wanted = line.partition(" |")
            self.turns.append(turn.rpartition(" > ")[::2])
            if wanted:
                self.facts.append(wanted.strip().partition(" !")[::2])

    def lost_from(self, context):
        """A corrected fact counts only if nothing that it corrects comes after it."""
        return [
            fact
            for fact, void in self.facts
            if fact not in context or (void and context.rfind(void) > context.rfind(fact))
        ]


class Talk(Bench):
    def __init__(self, history_chars=2_000, **session):
        self.offer = link.ModelOffer(4, {}, history_chars)
        self._replies = itertools.cycle(REPLIES)
        given = {"antiphon": OWN} | session
        super().__init__(**{name: value for name, value in given.items() if value is not None})

    def _flush(self):
        self.engine.offer = self.offer
        super()._flush()

    @property
    def compactions(self):
        return self.events("antiphon.context.compacted")

    @property
    def opens(self):
        return [one for one in self.sent_to_worker if isinstance(one, link.Open)]

    @property
    def summary(self):
        return self.session.memory.summary

    def words(self, text, role="user"):
        at_ms = round(1000 * self.now_s)
        return self.note(*(Word(role, word, at_ms, at_ms + 20) for word in text.split()))

    def exchange(self, text, reply=None):
        self.words(text)
        self.wait(3)
        self.words(reply or next(self._replies), "assistant")
        self.wait(5)
        self.tick(4)

    def state(self, script, asides=()):
        """An aside comes after each fact that the assistant follows with no question."""
        asides = iter(asides)
        asked = [question for question, _ in script.turns[1:]] + [""]
        acknowledgements = itertools.cycle(ACKNOWLEDGEMENTS)
        for (_, text), question in zip(script.turns, asked, strict=True):
            self.exchange(text, question or next(acknowledgements))
            if not question and (aside := next(asides, None)):
                self.exchange(aside)

    def chat(self, condition, lines=("Tell me something else.",)):
        """Until the condition holds."""
        for line in itertools.islice(itertools.cycle(lines), 2_000):
            if condition():
                return
            self.exchange(line)
        raise AssertionError("it never happened")

    def compact(self, times=1, **how):
        wanted = len(self.compactions) + times
        self.chat(lambda: len(self.compactions) >= wanted, **how)
