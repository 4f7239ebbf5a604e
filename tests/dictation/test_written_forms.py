"""What is made of the recogniser's words. No model runs."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.inference.composed.dictation.items import FINDERS
from antiphon.inference.composed.dictation.kinds import asked_for
from antiphon.inference.composed.dictation.writing import Stage, text_of, write
from antiphon.inference.composed.models.whisper import HeardWord
from antiphon.inference.composed.speakable import speakable
from load.conversation.captures import has_term, is_captured

OPEN, WHOLE, NONE = Stage.OPEN, Stage.WHOLE, Stage.NONE


def words(text):
    return [HeardWord(word, 10 * at, 10 * at + 10) for at, word in enumerate(text.split())]


@pytest.mark.parametrize(
    ("speech", "kind"),
    [
        ("Thanks. What number can we reach you on?", "phone"),
        ("Please give me your date of birth. Take your time.", "date"),
        ("How do you spell that?", "spelling"),
        ("Could you spell your email address?", "email"),
        ("What is your order number?", "code"),
        ("¿Cuál es su número de teléfono?", "phone"),
        ("What is your name?", None),
        ("Is that the right phone number?", None),
        ("Your phone number is 555-201-7788, correct?", None),
        ("Would you like an email?", None),
        ("I have sent you an email.", None),
        ("", None),
    ],
)
def test_a_question_says_what_is_to_be_dictated(speech, kind):
    assert asked_for(speech) == kind


@pytest.mark.parametrize(
    ("asked", "heard", "written", "stage"),
    [
        ("phone", "It's 415, 555. 0132.", "It's 415-555-0132.", WHOLE),
        ("phone", "four one five, double five five, oh one thirty-two", "415-555-0132", WHOLE),
        ("phone", "one eight hundred five five five, um, 0199", "1-800-555-0199", WHOLE),
        ("phone", "(415) 555-0132?", "415-555-0132?", WHOLE),
        ("phone", "415 555 for 132", "415-555-4132", WHOLE),
        ("phone", "plus 44, 20 7946 0958", "+442079460958", OPEN),
        ("phone", "Sure, 4-1-5.", "Sure, 415.", OPEN),
        ("phone", "555 0132", "555-0132", OPEN),
        ("phone", "415-555-0132 for 2 people", "415-555-0132 for 2 people", NONE),
        (None, "Can you call me on 415?", "Can you call me on 415?", OPEN),
        (None, "415 555 0132", "415-555-0132", WHOLE),
        ("date", "the third of March, nineteen eighty-four.", "March 3, 1984.", WHOLE),
        ("date", "May twenty-first, two thousand and seven", "May 21, 2007", WHOLE),
        ("date", "June 2nd. Nineteen oh five.", "June 2, 1905.", WHOLE),
        ("date", "March 3rd, 1980.", "March 3, 1980.", OPEN),
        ("date", "March 3rd, 19.", "March 3, 19.", OPEN),
        ("date", "14, 3, 1985", "14/3/1985", WHOLE),
        ("date", "It's the 3rd of", "It's the 3rd of", OPEN),
        ("spelling", "It's K, O. W-A, l, SKI.", "It's K-O-W-A-L-S-K-I.", OPEN),
        ("spelling", "B as in boy, E, double L", "B-E-L-L", OPEN),
        ("spelling", "Kilo India Mike", "K-I-M", OPEN),
        ("spelling", "Ruiz, are you I, Z", "Ruiz, R-U-I-Z", OPEN),
        ("spelling", "It's the A-N-C-E.", "It's V-A-N-C-E.", OPEN),
        (None, "Lee, L, E, E, and I need a room", "Lee, L-E-E, and I need a room", NONE),
        ("email", "It's Anna dot Lee, 4-2, at Gmail dot com.", "It's anna.lee42@gmail.com.", WHOLE),
        ("email", "J-R-K underscore nine at my firm.co.uk", "jrk_9@myfirm.co.uk", WHOLE),
        ("email", "Yes, bo dash li at state dot E-D-U.", "Yes, bo-li@state.edu.", WHOLE),
        ("email", "Sam.Hill.outlook.com", "sam.hill@outlook.com", WHOLE),
        ("email", "sam@firm.co", "sam@firm.co", OPEN),
        (None, "My email is Anna dot Lee at", "My email is Anna dot Lee at", OPEN),
        (None, "Email me at ann.lee at firm.org", "Email me at ann.lee@firm.org", WHOLE),
        ("code", "It's A, B, one two, 7-K.", "It's AB127K.", OPEN),
        (None, "My zip code is nine oh two, one oh", "My zip code is 90210", OPEN),
        (
            "date",
            "May 1st 1991, and my number is 415 555 0132.",
            "May 1, 1991, and my number is 415-555-0132.",
            WHOLE,
        ),
    ],
)
def test_an_item_gets_its_usual_form(asked, heard, written, stage):
    result, found = write(words(heard), asked)
    assert (text_of(result), found) == (written, stage)


@pytest.mark.parametrize(
    ("asked", "heard", "stage"),
    [
        ("phone", "Sure.", OPEN),
        ("phone", "Why do you need that?", NONE),
        ("email", "No, I don't have one.", NONE),
        (None, "My phone number is.", OPEN),
        (None, "My date of birth is a...", OPEN),
        (None, "Let me spell it.", OPEN),
        (None, "I need to change my email address.", NONE),
        (None, "Tell me when Einstein was born.", NONE),
        (None, "Can you spell NASA?", NONE),
        (None, "Please spell necessary.", NONE),
        (None, "What is 415 times 555?", NONE),
        (None, "Count 10, 20, 30, 40, 50.", NONE),
        (None, "I saw it at example.com.", NONE),
        (None, "A table for two on March 3rd.", NONE),
        (None, "I got an email about my order at amazon.com", NONE),
        (None, "I saw an email yesterday at amazon.com", OPEN),
        ("spelling", "Why are you asking?", NONE),
    ],
)
def test_other_words_are_left_alone_and_only_a_lead_in_is_waited_for(asked, heard, stage):
    assert write(words(heard), asked) == (words(heard), stage)


PIECES = "oh one twenty hundred double 5 415, 19 3rd May of at dot com A b. OK @ + ( it's the ٣ İf"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=12), st.sampled_from([None, *FINDERS]))
def test_any_words_stay_single_words_in_order(pieces, asked):
    written, _ = write(words(" ".join(pieces)), asked)
    assert bool(written) == bool(pieces)
    assert all(len(word.text.split()) == 1 and word.start <= word.end for word in written)
    assert all(one.end <= after.start for one, after in itertools.pairwise(written))


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("Order 4417 is late", "Order four four one seven is late"),
        ("I have 48213.", "I have four eight two, one three."),
        ("ending in 1984", "ending in one nine eight four"),
        ("Use K7A2Q", "Use K seven eigh, two Q"),
        ("L-E-A", "L, E, eigh"),
        ("al.b7@gmail.com", "eigh L, dot, B seven, at gmail dot com"),
        ("555-201-7788", "five five five, two zero one, seven seven eight eight"),
        (
            "in 1984, I have 120 MP3s",
            "in nineteen eighty-four, I have one hundred twenty MP three s",
        ),
    ],
)
def test_identifiers_are_read_back_by_character_and_keep_their_written_form(text, spoken):
    read = speakable(text, final=True, spells=True)
    assert " ".join(word.spoken for word in read) == spoken
    assert [word.written for word in read] == text.split()


@pytest.mark.parametrize(
    ("kind", "value", "right", "wrong"),
    [
        ("phone", "415-555-0132", "For one five. 555. Oh, one thirty-two.", "415-555-132"),
        ("date", "March 3, 1984", "The third. of March. Nineteen 84.", "March 13, 1984"),
        ("date", "May 21, 2007", "May 21st, two thousand and seven", "May 21, 2000"),
        ("name", "Ruiz", "That would be are you. I-Z.", "B-R-U-I-Z"),
        ("email", "al.b7@x.org", "It's Al. Dot B seven. At X.org.", "alb7@x.org"),
    ],
)
def test_the_benchmark_forgives_formatting_and_nothing_else(kind, value, right, wrong):
    assert is_captured(kind, value, right) and not is_captured(kind, value, wrong)
    assert has_term("PyTorch", "in py-torch.") and not has_term("Marit", "maritime")
