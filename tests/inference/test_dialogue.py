import pytest
from hypothesis import given
from hypothesis import strategies as st

from antiphon.inference.composed.dialogue import (
    BRIEF_TOKENS,
    MOST_HISTORY_TOKENS,
    MOST_MESSAGE_TOKENS,
    MOST_RULE_TOKENS,
    Dialogue,
    TooLong,
)
from antiphon.inference.link.entries import Context, Say, Seed, Task, Word


class Letters:
    """A chat format with one token per character, so that a prompt can be read back."""

    def __init__(self):
        self.footer = self.encode("|")

    def encode(self, text):
        return list(map(ord, text))

    def header(self, role):
        return self.encode(f"{role}:")


def make(*entries, instructions="Be kind."):
    return Dialogue(Letters(), instructions, entries)


def read(prompt):
    return "".join(map(chr, prompt.tokens))


def answer(dialogue, turn, reply):
    dialogue.heard(turn)
    dialogue.begin_reply()
    for word in reply.split():
        dialogue.said(word)


def test_a_journal_rebuilds_the_same_prompt():
    live = make(Seed("developer", "Note."))
    answer(live, "Hi there.", "Good day.")
    live.add_context(Context("instructions", "Rhyme."))
    spoken = [("user", "Hi"), ("user", "there."), ("assistant", "Good"), ("assistant", "day.")]
    words = [Word(role, text, 0, 0) for role, text in spoken]
    rebuilt = make(Seed("developer", "Note."), *words, Context("instructions", "Rhyme."))
    assert (
        read(live.prompt("Bye."))
        == read(rebuilt.prompt("Bye."))
        == "system:Be kind.|system:Note.|user:Hi there.|assistant:Good day.|system:Rhyme.|"
        "user:Bye.|assistant:"
    )
    assert not rebuilt.owes_reply


def test_a_false_start_is_forgotten_and_the_turn_goes_on():
    dialogue = make()
    answer(dialogue, "I need a taxi.", "Where")
    dialogue.retract_reply()
    assert read(dialogue.prompt("To the port.")).endswith(
        "user:I need a taxi. To the port.|assistant:"
    )
    assert dialogue.owes_reply


def test_a_cue_waits_for_the_turn_and_its_examples_are_not_remembered():
    dialogue = make()
    dialogue.add_context(Context("commentary", "Offer tea."))
    answer(dialogue, "Hello.", "Hi.")
    assert dialogue.owes_reply and read(dialogue.prompt("")).endswith("Offer tea.|assistant:")
    answer(dialogue, "", "Tea?")
    assert not dialogue.owes_reply
    assert read(dialogue.prompt("Yes.")).endswith(
        "Hi.|system:Offer tea.|assistant:Tea?|user:Yes.|assistant:"
    )


def test_a_retracted_cue_waits_again_and_is_not_doubled():
    dialogue = make()
    dialogue.add_context(Context("commentary", "Offer tea."))
    before = dialogue.prompt("")
    answer(dialogue, "", "Would")
    dialogue.retract_reply()
    assert dialogue.prompt("") == before


def test_a_turn_that_was_handed_over_is_remembered_only_with_its_result():
    live = make()
    live.heard("Balance?")
    live.drop_turn()
    answer(live, "Nice day.", "Yes.")
    assert "Balance" not in read(live.prompt("Hm.")) and not live.owes_reply
    live.begin_recital("Balance?")
    live.said("$5.")
    asked = [Word("user", "Balance?", 0, 0), Task(7, "final", "Balance?", 0)]
    chat = [Word("user", "Nice day.", 0, 0), Word("assistant", "Yes.", 0, 0)]
    assert "Balance" not in read(make(*asked, *chat).prompt("Hm."))
    for result in Say(1, "$5.", task=7), Context("commentary", "Tell them $5.", 7):
        rebuilt = make(*asked, *chat, result, Word("assistant", "$5.", 0, 0))
        assert (
            read(rebuilt.prompt("Bye."))
            == read(live.prompt("Bye."))
            == "system:Be kind.|user:Nice day.|assistant:Yes.|user:Balance?|assistant:$5.|"
            "user:Bye.|assistant:"
        )


def test_long_instructions_become_a_brief_that_leaves_room_for_rules():
    rows = " ".join(f"Item {n} is on shelf {n}." for n in range(MOST_RULE_TOKENS // 10))
    dialogue = make(instructions=f"You are Ada. {rows}")
    assert dialogue.brief.startswith("You are Ada.") and len(dialogue.brief) <= BRIEF_TOKENS
    dialogue.add_context(Context("instructions", "Rhyme."))
    assert "Rhyme." in read(dialogue.prompt("Hi"))


def test_what_does_not_fit_is_refused_whole():
    dialogue = make(instructions="x" * (MOST_RULE_TOKENS - 10))
    before = dialogue.prompt("Hi")
    for kind in "instructions", "commentary", "thinking":
        with pytest.raises(TooLong):
            dialogue.add_context(Context(kind, "y" * (MOST_MESSAGE_TOKENS + 1)))
    assert dialogue.prompt("Hi") == before and not dialogue.owes_reply


@given(st.lists(st.tuples(st.integers(1, 1500), st.integers(0, 500)), min_size=1, max_size=25))
def test_the_prompt_stays_bounded_and_keeps_its_rules(exchanges):
    dialogue = make()
    dialogue.add_context(Context("instructions", "Rhyme."))
    for asked, answered in exchanges:
        answer(dialogue, "q" * asked, "a" * answered)
        dialogue.trim()
        text = read(dialogue.prompt("Last?"))
        assert len(text) < MOST_HISTORY_TOKENS + 100
        assert text.startswith("system:Be kind.") and text.count("Rhyme.") == 1
        assert "a" * answered in text and text.endswith("Last?|assistant:")
