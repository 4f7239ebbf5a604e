"""Turn building, on a supplied clock."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.api.conversation import turns as rules
from antiphon.api.conversation.turns import Turns
from antiphon.inference.link.entries import Word
from load.turns import replay
from load.turns.corpus import Call

WORD_MS = 250
REPLY = "The shop opens at nine and it shuts at five on every day but Sunday."
CUT = "The shop opens at nine and"


def says(role, start_ms, text):
    starts_ms = range(start_ms, 10**9, WORD_MS)
    return [
        Word(role, *one, one[1] + WORD_MS) for one in zip(text.split(), starts_ms, strict=False)
    ]


def user(start_ms, text):
    return says("user", start_ms, text)


def assistant(start_ms, text):
    return says("assistant", start_ms, text)


def shown(words, lag_ms=700):
    finals = replay.antiphon(replay.ticks(words, lag_ms))
    return [f"{one.role[0]}: {one.text}" if one.is_message else f"({one.text})" for one in finals]


CASES = {
    "plain turns": (
        user(0, "When do you open?") + assistant(1500, REPLY) + user(6500, "Thank you."),
        ["u: When do you open?", f"a: {REPLY}", "u: Thank you."],
    ),
    "a pause in mid-turn": (
        user(0, "I would like")
        + user(2500, "a table for two.")
        + assistant(4500, "Of course, when?"),
        ["u: I would like a table for two.", "a: Of course, when?"],
    ),
    "murmurs through a reply": (
        assistant(0, REPLY) + user(800, "Mhm.") + user(2200, "Makes sense."),
        [f"a: {REPLY}", "(Mhm.)", "(Makes sense.)"],
    ),
    "a reply that pauses for a murmur": (
        assistant(0, CUT) + user(1400, "Oh, I see.") + assistant(3000, "shuts at five."),
        [f"a: {CUT} shuts at five.", "(Oh, I see.)"],
    ),
    "a hum that is heard as a word": (
        assistant(0, REPLY) + user(1000, "Mom."),
        [f"a: {REPLY}", "(Mom.)"],
    ),
    "the same word with the floor free": (
        assistant(0, "Tell me who is coming.") + user(2000, "Mom.") + assistant(4000, "Noted."),
        ["a: Tell me who is coming.", "u: Mom.", "a: Noted."],
    ),
    "the assistant's murmur": (
        user(0, "My address is twelve") + assistant(1100, "Okay.") + user(1900, "High Street."),
        ["u: My address is twelve High Street.", "(Okay.)"],
    ),
    "an interjection that the reply outlasts": (
        assistant(0, REPLY) + user(1000, "Not Mondays."),
        [f"a: {REPLY}", "u: Not Mondays."],
    ),
    "an interruption": (
        assistant(0, CUT) + user(1200, "Wait, which shop?") + assistant(2800, "The one in town."),
        [f"a: {CUT}", "u: Wait, which shop?", "a: The one in town."],
    ),
    "an interruption that starts like a murmur": (
        assistant(0, REPLY) + user(1000, "Okay,") + user(1700, "stop there."),
        [f"a: {REPLY}", "u: Okay, stop there."],
    ),
    "a yes that answers": (
        assistant(0, "Shall I book it?") + user(1200, "Yes.") + assistant(1900, "It is booked."),
        ["a: Shall I book it?", "u: Yes.", "a: It is booked."],
    ),
    "a hum that answers early": (
        assistant(0, "Shall I book it?") + user(800, "Mhm.") + assistant(1900, "It is booked."),
        ["a: Shall I book it?", "u: Mhm.", "a: It is booked."],
    ),
    "a yes that answers without punctuation": (
        assistant(0, "do you want it") + user(1200, "yes") + assistant(1900, "it is yours"),
        ["a: do you want it", "u: yes", "a: it is yours"],
    ),
    "a yes to a question that the reply runs past": (
        assistant(0, f"Is that Anna? {REPLY}") + user(900, "Yes."),
        [f"a: Is that Anna? {REPLY}", "u: Yes."],
    ),
    "a yes that answers nothing": (
        assistant(0, REPLY) + user(900, "Yes."),
        [f"a: {REPLY}", "(Yes.)"],
    ),
    "a hum after the reply": (
        assistant(0, REPLY) + user(6000, "Hmm."),
        [f"a: {REPLY}", "(Hmm.)"],
    ),
    "both at once, with breaths": (
        user(0, "No that is")
        + user(1100, "all for today.")
        + assistant(500, "Thank you and goodbye then."),
        ["u: No that is all for today.", "a: Thank you and goodbye then."],
    ),
}


@pytest.mark.parametrize("lag_ms", [0, 700])
@pytest.mark.parametrize("case", CASES)
def test_who_said_what(case, lag_ms):
    words, expected = CASES[case]
    assert shown(words, lag_ms) == expected


def test_the_newest_message_changes_its_text_and_speaker_until_it_is_final():
    turns = Turns("live_1")

    def hear(words):
        for word in words:
            turns.hear(word, word.end_ms)
        assert not turns.take_final(words[-1].end_ms)
        return [(one.id, one.role, one.text) for one in turns.provisional()]

    assert hear(assistant(0, "It opens")) == [("msg_1_1", "assistant", "It opens")]
    assert hear(user(600, "Right"))[-1] == ("msg_1_2", "user", "Right")
    assert hear(assistant(1200, "at nine.")) == [("msg_1_1", "assistant", "It opens at nine.")]
    assert not turns.take_final(turns.deadline_ms - 1)
    [final] = turns.take_final(turns.deadline_ms)
    assert (final.id, final.start_ms, final.end_ms) == ("msg_1_1", 0, 1700)


def test_a_reply_is_marked_when_interrupted_and_ends_no_later_than_the_call():
    turns = Turns("live_1")
    for word in assistant(0, CUT) + user(1200, "Wait, which shop?") + assistant(3000, "The one"):
        turns.hear(word, word.start_ms)
    finals = turns.take_final(3300, closing=True)
    assert [(one.interrupted, one.end_ms) for one in finals] == [
        (True, 1500),
        (False, 1950),
        (False, 3300),
    ]


@pytest.mark.parametrize("gap_ms", [0, rules.PAUSE_MS])
def test_a_speaker_who_never_stops_is_held_in_bounded_memory(gap_ms):
    turns, texts = Turns("live_1"), []
    for start_ms in range(0, 1_500 * (100 + gap_ms), 100 + gap_ms):
        turns.hear(Word("user", "something", start_ms, start_ms + 100), start_ms)
        texts += [one.text for one in turns.take_final(start_ms)]
    assert texts and max(map(len, texts)) <= rules.MAX_WAITING_CHARS + 200


VOCABULARY = ["mhm", "Yes.", "okay", "um", "the", "wait", "Really?", "done.", "can", "you", "<b>"]
SPEECH = st.lists(
    st.tuples(
        st.sampled_from(VOCABULARY),
        st.sampled_from([-200, 0, 0, 0, 320, 800, 2_500, 9_000]),
        st.integers(0, 600),
        st.integers(0, 2_500),
    ),
    max_size=25,
)


def arrivals(role, speech):
    """Each speaker's words come in order, however late and however their times overlap."""
    end_ms = at_ms = 0
    for text, gap_ms, length_ms, lag_ms in speech:
        start_ms = max(0, end_ms + gap_ms)
        end_ms = start_ms + length_ms
        at_ms = max(at_ms, end_ms + lag_ms if role == "user" else start_ms)
        yield at_ms, Word(role, text, start_ms, end_ms)


@settings(max_examples=300)
@given(SPEECH, SPEECH)
def test_every_word_lands_once_and_finals_keep_their_order(caller, voice):
    timeline = [*arrivals("user", caller), *arrivals("assistant", voice)]
    turns, finals, now_ms = Turns("live_1"), [], 0
    for now_ms, word in sorted(timeline, key=lambda one: one[0]):
        while turns.deadline_ms is not None and turns.deadline_ms < now_ms:
            due_ms, newest = turns.deadline_ms, turns.provisional()
            finals += (new := turns.take_final(due_ms))
            # What becomes final is what was last shown.
            for last, final in zip(newest, (m for m in new if m.kind == "message"), strict=False):
                assert (last.id, last.role, last.text) == (final.id, final.role, final.text)
        turns.hear(word, now_ms)
    finals += turns.take_final(now_ms, closing=True)

    assert turns.provisional() == [] and turns.deadline_ms is None
    for role, speech in ("user", caller), ("assistant", voice):
        landed = [word for one in finals if one.role == role for word in one.text.split()]
        assert sorted(landed) == sorted(text for text, *_ in speech)
        # A speaker's messages also keep the order of their words.
        spoken = (text for text, *_ in speech)
        messages = (one for one in finals if (one.role, one.kind) == (role, "message"))
        assert all(word in spoken for one in messages for word in one.text.split())
    assert all(one.start_ms <= after.start_ms for one, after in pairwise(finals))
    assert all(one.start_ms <= one.end_ms for one in finals)
    assert len({one.id for one in finals}) == len(finals)


def test_the_benchmark_counts_split_and_joined_turns_for_both_systems():
    words = user(0, "one two") + assistant(2000, "three") + user(4000, "four five")
    call = Call("call", words, [1, 1, 2, 3, 3])
    for system in replay.antiphon, replay.grouper:
        (score := replay.Score()).add(call, system(replay.ticks(words, 0)))
        assert (score.agreeing, score.errors, len(score.waits_ms)) == (3, 0, 3)
    wrong = [("user", "one"), ("assistant", "three"), ("user", "two four five")]
    (score := replay.Score()).add(call, [replay.Final(*one, 0) for one in wrong])
    assert (score.messages, score.agreeing, score.errors) == (3, 1, 4)
