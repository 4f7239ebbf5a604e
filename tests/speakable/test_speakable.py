import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.inference.composed.speakable import SpokenWord, speakable

EXAMPLES = [
    line.replace("\\n", "\n").split(" => ")
    for line in Path(__file__).with_name("examples.txt").read_text("utf-8").splitlines()
    if " => " in line and not line.startswith("# ")
]
FRAGMENTS = sorted(
    {part for text, _ in EXAMPLES for part in text.split() + re.findall(r"\w+|\W", text)}
)
texts = st.lists(
    st.tuples(st.sampled_from(FRAGMENTS), st.sampled_from([" ", " ", " ", "", ". ", "\n", " \n"])),
    max_size=10,
).map(lambda parts: "".join(fragment + gap for fragment, gap in parts))
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def check_well_formed(text):
    words = speakable(text, final=True)
    for word in words:
        assert word.written.split() == [word.written]
        assert any(map(str.isalpha, word.spoken))
        assert all(c.isalpha() or c in " '-,.?!;:" for c in word.spoken)
    assert not words or words[-1].ends == "sentence"


def check_stable(text):
    released = []
    for length in range(len(text) + 1):
        words = speakable(text[:length], final=False)
        assert words[: len(released)] == released, text[:length]
        released = words
        final = speakable(text[:length], final=True)
        if words and len(words) == len(final):
            words = [*words[:-1], replace(words[-1], ends="sentence")]
        assert final[: len(words)] == words, text[:length]


@pytest.mark.parametrize(("text", "spoken"), EXAMPLES)
def test_example(text, spoken):
    assert " ".join(word.spoken for word in speakable(text, final=True)) == spoken
    check_stable(text)


def test_the_transcript_keeps_punctuation_and_loses_markup():
    assert speakable("**Dr. Lee** paid $5.50, “twice”.\n- [Yes](http://a.com)", final=True) == [
        SpokenWord("Dr.", "Doctor", ""),
        SpokenWord("Lee", "Lee", ""),
        SpokenWord("paid", "paid", ""),
        SpokenWord("$5.50,", "five dollars and fifty cents,", "clause"),
        SpokenWord("“twice”.", "twice.", "sentence"),
        SpokenWord("Yes", "Yes", "sentence"),
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("The U.S. grew 3.5 times. Good", "The U.S. grew 3.5 times. // Good //"),
        ("Title\nText; more", "Title // Text; / more //"),
        ("Title \nText", "Title // Text //"),
        ("Paris (France) is big", "Paris / (France) / is big //"),
        ("Paris - a city—is big", "Paris / a city— / is big //"),
        ("Yes, (maybe) no", "Yes, / (maybe) / no //"),
        ("Nice 😀! Go", "Nice // Go //"),
        ("| a | b |\n|---|---|\n| c | d |", "a / b // c / d //"),
    ],
)
def test_breaks(text, shown):
    signs = {"": "", "clause": "/", "sentence": "//"}
    words = speakable(text, final=True)
    parts = [f"{signs[w.break_before]} {w.written} {signs[w.ends]}" for w in words]
    assert " ".join(parts).split() == shown.split()


@pytest.mark.parametrize(
    ("text", "released"),
    [
        ("The capital ", "The capital"),
        ("The capital", "The"),
        ("A cat I saw in May ", "A cat I saw in May"),
        ("It costs $5 ", "It costs"),
        ("It costs $5 mill", "It costs"),
        ("It costs $5 each", "It costs $5"),
        ("Ask Dr. ", "Ask"),
        ("Ask Dr. Smith", "Ask Dr."),
        ("About 5 Jan", "About"),
        ("About 5 cats", "About 5"),
        ("In 1969 ", "In 1969"),
        ('See <a href="x ', "See"),
    ],
)
def test_only_open_readings_wait(text, released):
    assert [word.written for word in speakable(text, final=False)] == released.split()


@seeded
@given(texts)
def test_released_words_never_change(text):
    check_stable(text)


@seeded
@given(texts | st.text())
def test_any_text_gives_plain_words(text):
    check_well_formed(text)


@pytest.mark.parametrize("start", ["", "$", "a", "1/"])
@pytest.mark.parametrize("run", ["9", "0", ",000", "1.", "1-", "a.", "_", "<a ", "](", "\\frac{"])
def test_long_runs(start, run):
    check_well_formed(f"Say {start}{run * 5000}th")
