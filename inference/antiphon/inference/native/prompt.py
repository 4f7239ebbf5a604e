"""What the model is told before a call: a voice, instructions, and what it should know."""

import itertools
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from antiphon.inference.composed.dialogue import TooLong
from antiphon.inference.delegation.brief import MOST_BYTES_PER_TOKEN, condense
from antiphon.inference.link.entries import Context, Entry, Replay, Seed, Summary, Word
from antiphon.inference.native.model import tokens
from antiphon.inference.native.model.tokens import Ints, Prompt

# PersonaPlex's own prompt for an assistant.
DEFAULT_INSTRUCTIONS = (
    "You are a wise and friendly teacher. Answer questions or provide advice in a clear and "
    "engaging way."
)
# A token of prompt takes a frame of the window, so each part gets only a share of it.
_BRIEF_SHARE, _RULES_SHARE, _NOTES_SHARE = 1 / 6, 1 / 6, 1 / 10
_MARK = "<system>"
_LEADS = {"user": "The caller said: ", "assistant": "You said: ", "developer": ""}


class Prompter:
    def __init__(
        self,
        encode: Callable[[str], list[int]],
        window_frames: int,
        voice: Ints | None,
        instructions: str,
        entries: Sequence[Entry],
    ) -> None:
        """Without a `voice`, the model takes no prompt, and gets a moment of silence."""
        self._encode, self._voice = encode, voice
        self._most_rule_tokens = int(window_frames * _RULES_SHARE)
        self._most_note_tokens = int(window_frames * _NOTES_SHARE)
        instructions = instructions.strip() or DEFAULT_INSTRUCTIONS
        self.brief = self._fit(instructions, int(window_frames * _BRIEF_SHARE))
        self._opening = encode(_MARK) + self._words(self.brief)
        self._rules: list[int] = []
        self._notes = deque[list[int]]()
        # Replayed tokens hold what was said better than its words do.
        replayed = any(isinstance(entry, Replay) for entry in entries)
        entries = [Seed("developer", e.text) if isinstance(e, Summary) else e for e in entries]
        kept = [entry for entry in entries if isinstance(entry, Context | Seed | Word)]
        kept = [entry for entry in kept if not (replayed and isinstance(entry, Word))]
        for role, run in itertools.groupby(kept, lambda e: isinstance(e, Word) and e.role):
            for entry in [Seed(role, " ".join(word.text for word in run))] if role else run:
                if isinstance(entry, Context | Seed):
                    self.add(entry)

    def check(self, context: Context) -> None:
        """Raises TooLong for a rule that does not fit. The oldest notes make room for new ones."""
        room = self._most_rule_tokens - len(self._rules)
        if context.kind == "instructions" and self._count(context.text, room) > room:
            raise TooLong(f"This model takes {self._most_rule_tokens} tokens of appended rules.")

    def add(self, entry: Context | Seed) -> bool:
        """Whether the prompt changed. Commentary reaches the model as the words said of it."""
        match entry:
            case _ if self._voice is None or not entry.text.strip():
                return False
            case Context(kind="commentary"):
                return False
            case Context(kind="instructions"):
                self.check(entry)
                self._rules += self._words(entry.text)
                return True
        text = _LEADS[entry.role] + entry.text if isinstance(entry, Seed) else entry.text
        self._notes.append(self._words(self._fit(text, self._most_note_tokens)))
        while sum(map(len, self._notes)) > self._most_note_tokens:
            self._notes.popleft()
        return True

    def prompt(self) -> Prompt:
        if self._voice is None:
            return Prompt(tokens.to_steps(tokens.text_frames([], tokens.SILENCE)), 0)
        text = [*self._opening, *self._rules, *itertools.chain(*self._notes), *self._encode(_MARK)]
        steps = tokens.to_steps(np.concat([self._voice, tokens.text_frames(text)]))
        return Prompt(steps, len(self._voice) + len(self._opening))

    def _words(self, text: str) -> list[int]:
        # Text stays text: it cannot close the prompt.
        return self._encode(" ".join(text.replace(_MARK, " system ").split()))

    def _count(self, text: str, most: int) -> int:
        plausible = len(text.encode()) <= MOST_BYTES_PER_TOKEN * most
        return len(self._words(text)) if plausible else most + 1

    def _fit(self, text: str, most_tokens: int) -> str:
        return condense(text, most_tokens, lambda part: len(self._words(part)))
