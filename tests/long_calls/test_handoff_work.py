"""Unfinished work that crosses a handoff of the real composed engine, on a supplied clock."""

from contextlib import closing

import pytest

from antiphon.api.delegation import jobs
from antiphon.inference.delegation.text import plain_words
from antiphon.inference.link.audio import FRAME_BYTES
from antiphon.inference.link.entries import (
    COMPOSED,
    NATIVE,
    Bookmark,
    Policy,
    Setup,
    Task,
    Unspoken,
    Word,
)
from antiphon.inference.link.messages import Played
from antiphon.inference.link.pcm import to_pcm
from load.voices import speak
from tests import backend
from tests.api.delegation.bench import CREATE, Bench, responses, typed
from tests.long_calls.fleet import VoiceFleet
from tests.long_calls.test_composed_handoff import OPT_IN, say, text_of, words

ALWAYS = {"antiphon": {"events": True, "delegate": "always"}}


@pytest.fixture
def fleet(engines):
    yield (fleet := VoiceFleet(engines))
    fleet.hang_up()


class Api(Bench):
    """Plays api's part, as on a bench, for one of a fleet's lines."""

    def __init__(self, fleet, line, *webhooks):
        self.session, self.tick, self._line = line.session, fleet.tick, line
        self.seen, self.orders, self.dropped, self.finished = [], [], set(), set()
        self.webhooks, self._events = [jobs.Webhook(name, "", False) for name in webhooks], []

    def _flush(self):
        self._line.step(self.session.advance)

    def pending(self, kind):
        self.take()
        return super().pending(kind)


def test_a_tool_that_runs_for_five_seconds_across_a_handoff_runs_and_is_spoken_once(fleet):
    line = fleet.dial(delegation=responses(), **ALWAYS)
    api = Api(fleet, line, "book")
    say(line, "Book a table.")
    fleet.until(lambda: line.got("session.delegation.created"))
    api.respond(backend.call("book"))
    fleet.until(lambda: api.pending(jobs.Invoke))
    returns_s = fleet.now_s + 5
    fleet.hand_off(line)
    assert fleet.now_s < returns_s
    fleet.until(lambda: fleet.now_s >= returns_s)
    api.return_()
    api.respond(backend.say("Your table is booked."))
    fleet.until(lambda: not line.session.delegator.busy)
    fleet.tick(50)
    assert line.epoch == 1 and not api.pending(jobs.Respond) and len(api.invoked) == 1
    assert text_of(line, "assistant").count("Your table is booked.") == 1
    assert [event["outcome"] for event in line.got("antiphon.delegation.ended")] == ["completed"]


def test_a_failover_keeps_the_order_of_texts_and_the_cut_in_a_failed_answer(fleet):
    line = fleet.dial(delegation=responses(), **OPT_IN)
    api = Api(fleet, line)
    line.send(typed("What do I owe?"))
    line.send(CREATE)
    for event in api.stream(backend.say("Found it. You owe forty thousand")):
        if "forty" in event.get("delta", ""):
            break
    api.fail()
    assert line.errors == ["backend_failed"]
    line.events.clear()
    line.send({"type": "antiphon.speech.say", "text": "Goodbye."})
    fleet.tick()
    line.worker.abort()
    fleet.until(lambda: len(words(line, "assistant")) > 2)
    assert text_of(line, "assistant").startswith("Found it. Sorry")


def test_a_turn_that_went_on_after_a_false_start_is_taken_over_whole(engines):
    said = ("user", "Book"), ("user", "a"), ("user", "table"), ("assistant", "Sure,")
    entries = [*(Word(role, text, 0, 20) for role, text in said), Unspoken(owes_answer=True)]
    voice = next(iter(engines[COMPOSED].offer.voices))
    with closing(engines[COMPOSED].open(Setup(COMPOSED, voice), entries)) as session:
        session.step(1, b"")
        assert session._dialogue.turn("for Thursday") == "Book a table for Thursday"
    engines.settle()


@pytest.mark.soak
def test_a_long_turn_that_the_native_engine_took_over_is_one_task(engines):
    entries = [
        Bookmark(1),
        Policy("every"),
        Word("user", "Book", 0, 20),
        Unspoken(owes_answer=True),
    ]
    speech = to_pcm(speak("a table for Thursday.").samples)
    frames = [speech[at : at + FRAME_BYTES] for at in range(0, len(speech), FRAME_BYTES)][:-1]
    voice, notes = next(iter(engines[NATIVE].offer.voices)), []
    with closing(engines[NATIVE].open(Setup(NATIVE, voice), entries)) as session:
        session.follow([], [Played(n, pcm, b"") for n, pcm in enumerate(frames[:25], 1)])
        for index, pcm in enumerate(frames[25:] + [b""] * 200, 26):
            notes += session.step(index, pcm).notes
            engines.run_step()
    engines.settle()
    tasks = [note.text for note in notes if isinstance(note, Task) and note.stage == "final"]
    assert list(map(plain_words, tasks)) == [plain_words("Book a table for Thursday")]
