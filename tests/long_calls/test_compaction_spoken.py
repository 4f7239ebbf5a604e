"""Compactions of the real composed engine, with real speech, on a supplied clock."""

import pytest

from antiphon.api.conversation.compaction.compactor import START_SHARE
from antiphon.inference.composed.engine import ComposedEngine
from antiphon.inference.delegation.text import plain_words
from antiphon.inference.link.entries import COMPOSED
from tests.api import wire
from tests.long_calls.test_composed_handoff import OPT_IN, VoiceFleet, finish_reply, say, text_of

QUESTIONS = [
    "What is the capital of Italy?",
    "What do bees make?",
    "Who painted the Mona Lisa?",
    "Which planet is known as the red planet?",
    "What do pandas mostly eat?",
    "Which language is spoken in Brazil?",
]


@pytest.fixture
def fleet(engines, monkeypatch):
    monkeypatch.setattr(engines.parts, "history_tokens", 96)
    monkeypatch.setattr("antiphon.api.conversation.compaction.compactor.REST_S", 0)
    monkeypatch.setitem(engines, COMPOSED, ComposedEngine(engines.parts))
    yield (fleet := VoiceFleet(engines))
    for line in fleet.lines:
        assert line.errors == []
        line.send({"type": "session.close"})
    fleet.deliver()
    engines.settle()


def ask(fleet, line, text):
    before = len(text_of(line, "assistant"))
    say(line, text)
    finish_reply(fleet, line)
    return text_of(line, "assistant")[before:]


def fill_with_notes(fleet, line, epoch):
    while line.session.memory.size < START_SHARE * line.session.crew.offer.history_chars:
        line.send(wire.append("thinking", "There is nothing more to tell so far. " * 3))
        fleet.tick()
    fleet.until(lambda: line.epoch == epoch)


def fill_with_talk(fleet, line, epoch):
    for question in 3 * QUESTIONS:
        if line.epoch < epoch:
            ask(fleet, line, question)
            assert plain_words(text_of(line, "user"))[-1] == plain_words(question)[-1]


@pytest.mark.parametrize(
    "fill", [fill_with_notes, pytest.param(fill_with_talk, marks=pytest.mark.soak)]
)
def test_a_fact_outlasts_three_compactions(fleet, fill):
    line = fleet.dial(instructions="Answer in one short sentence.", **OPT_IN)
    ask(fleet, line, "My dog is called Pepper.")
    for epoch in 1, 2, 3:
        fill(fleet, line, epoch)
    assert len(line.got("antiphon.context.compacted")) == line.epoch == 3
    assert not any("pepper" in one.text.lower() for one in line.session.memory.history()[0])
    assert "pepper" in line.session.memory.summary.lower()
    assert "pepper" in ask(fleet, line, "What is my dog called?").lower()
    assert line.session.stream.pacer.late_frames == 0
