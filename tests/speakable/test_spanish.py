import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from antiphon.inference.composed.speakable import Pronunciations, speakable

EXAMPLES = [
    line.split(" => ")
    for line in Path(__file__).with_name("spanish.txt").read_text("utf-8").splitlines()[1:]
]
PARTS = sorted({p for text, _ in EXAMPLES for p in text.split() + re.findall(r"\w+|\W", text)})
OWN = Pronunciations(
    {
        "Nguyen": "win",
        "SQL": "sequel",
        "US": "you ess",
        "New York": "noo yawk",
        "New York City": "Gotham",
    }
)


def spoken(text, **how):
    return " ".join(filter(None, (word.spoken for word in speakable(text, final=True, **how))))


def check_stable(text, **how):
    """What has been released for a start of the text never changes."""
    whole = [word.spoken for word in speakable(text, final=True, **how)]
    for length in range(len(text)):
        released = [word.spoken for word in speakable(text[:length], final=False, **how)]
        assert released == whole[: len(released)], text[:length]


@pytest.mark.parametrize(("text", "expected"), EXAMPLES)
def test_example(text, expected):
    assert spoken(text, language="es-ES") == expected
    check_stable(text, language="es-ES")


@given(st.lists(st.tuples(st.sampled_from(PARTS), st.sampled_from([" ", " ", ""])), max_size=8))
def test_any_mixture_is_read_in_words_that_never_change(parts):
    text = "".join(part + gap for part, gap in parts)
    assert not re.search(r"\d", spoken(text, language="es"))
    check_stable(text, language="es")


@pytest.mark.parametrize("number", ["9" * 40, "1" + "0" * 14, "0" * 20 + ",5 €", "1." * 30, "٣"])
def test_an_outsize_number_is_still_read(number):
    assert spoken(f"Son {number} cosas.", language="es").endswith("cosas.")


def test_the_region_says_what_a_dollar_sign_means():
    assert spoken("$21", language="es-MX") == "veintiún pesos"
    assert spoken("$21", language="es-US") == "veintiún dólares"


def test_other_languages_keep_their_numerals_for_the_phonemiser():
    assert spoken("**Il** coûte 3,50 € !", language="fr") == "Il coûte 3,50 €"


def test_pronunciations_change_the_sound_and_not_the_transcript():
    text = "NGUYEN's SQL runs in New York City, and new york. Ask us in the US."
    assert (
        spoken(text, own=OWN) == "win's sequel runs in Gotham, and noo yawk. Ask us in the you ess."
    )
    assert [word.written for word in speakable(text, final=True, own=OWN)] == text.split()
    check_stable(text, own=OWN)


def test_a_term_matches_only_whole_words_in_one_clause():
    assert spoken("MySQL is New, York is not", own=OWN) == "MySQL is New, York is not"


@pytest.mark.parametrize("language", ["en", "es", "fr"])
def test_a_reading_stays_text(language):
    own = Pronunciations({"x": "[[h@'loU]] <b>.*</b> \x01200S \\1"})
    assert not set(spoken("x", own=own, language=language)) & set("[]<>\x01\\")
