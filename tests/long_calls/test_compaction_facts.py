"""Twenty facts, three compactions, and what the real composed engine's context then holds."""

import itertools

import pytest

from antiphon.inference.link.entries import COMPOSED, Setup
from tests.long_calls.talk import Script, Talk

TUNED_ON = ["delivery", "clinic", "travel", "repair", "claim", "catering", "bank"]
# Tuning on these would spoil the published figure.
HELD_OUT = ["moving", "helpdesk", "vet"]


def context_of(engine, parts, entries):
    session = engine.open(Setup(COMPOSED, "ljspeech"), entries)
    try:
        return parts.chat.messages(session._dialogue.opening("").tokens)
    finally:
        session.close()


@pytest.mark.parametrize("order", ["facts first", "among chatter"])
@pytest.mark.parametrize(
    "name", [*HELD_OUT, *(pytest.param(name, marks=pytest.mark.soak) for name in TUNED_ON)]
)
def test_at_least_eighteen_of_twenty_facts_outlast_three_compactions(engines, name, order):
    engine, script = engines[COMPOSED], Script(name)
    talk, chatter = Talk(engine.offer.history_chars), itertools.cycle(script.chatter)
    talk.state(script, chatter if order == "among chatter" else ())
    talk.compact(3, lines=[next(chatter) for _ in script.chatter])

    [(_, rules), *messages] = context_of(engine, engines.parts, talk.opens[-1].entries)
    lost = script.lost_from("\n".join(text for _, text in messages))
    print(f"{name}, {order}: {20 - len(lost)} of 20, without {lost}")
    assert len(talk.opens) == 4 and len(script.facts) == 20 and len(lost) <= 2
    assert "system" not in dict(messages) and "Caller" not in rules

    # Just before the next one, the engine has had to trim nothing.
    talk.chat(lambda: talk.session.memory.size > 0.66 * talk.offer.history_chars)
    entries = talk.session.memory.entries()
    kept = " ".join(text for _, text in context_of(engine, engines.parts, entries)[2:])
    assert kept.split() == [word.text for word in talk.session.memory.history()[0]]
