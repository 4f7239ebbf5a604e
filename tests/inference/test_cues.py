import pytest

from antiphon.inference.composed.cues import Ending, judge, patience_ms
from antiphon.inference.composed.models.whisper import Heard, HeardWord


def heard(text, logprob=-0.2, no_speech=0.1):
    words = [HeardWord(word, 0, 1) for word in text.split()]
    return Heard(words, [], no_speech, logprob, [(" " + text.partition(" ")[0], 0.9)])


@pytest.mark.parametrize(
    "text, verdict",
    [
        ("Mm-hmm.", "murmur"),
        ("Uh-huh, yeah.", "murmur"),
        ("Oh, okay, that makes sense.", "murmur"),
        ("That\u2019s right.", "murmur"),
        ("No.", "words"),
        ("Yeah, but why?", "words"),
        ("Tuesday.", "words"),
        ("Okay, now book it for Monday.", "words"),
        ("the red dragon", "nothing"),
        ("", "nothing"),
    ],
)
def test_a_finished_utterance(text, verdict):
    assert judge(heard(text), True, ["Then", "the", "red", "dragon,", "yawning"]) == verdict


def test_a_poorly_heard_word_takes_the_floor_only_if_it_claims_it():
    assert judge(heard("Dan.", logprob=-0.7), True, []) == "mumble"
    assert judge(heard("Stop.", logprob=-0.7), True, []) == "words"
    assert judge(heard("Thanks for watching.", -1.2, no_speech=0.9), True, []) == "nothing"


def test_the_start_of_a_murmur_is_not_yet_words():
    assert judge(heard("Inter"), False, []) == "unclear"
    assert judge(heard("that makes"), False, []) == "unclear"
    assert judge(heard("that makes it"), False, []) == "unclear"
    assert judge(heard("That's..."), True, []) == "mumble"
    assert judge(heard("that makes it"), True, []) == "words"
    assert judge(heard("Tell"), False, []) == "words"


def test_a_noise_that_is_still_going_on_is_not_words():
    assert judge(heard("you", -1.6, no_speech=0.7), False, []) == "unclear"


def test_patience_grows_as_the_turn_looks_less_finished():
    question = patience_ms(Ending(sentence=0.9, turn=0.9, text="?"))
    statement = patience_ms(Ending(sentence=0.5, turn=0.1, text="."))
    unfinished = patience_ms(Ending(sentence=0.0, turn=0.99, text="?"))
    assert patience_ms(Ending(0.9, 0.9, "Wait, hold on.")) > 2000
    assert question < statement < 1000 < unfinished == patience_ms(Ending(0.9, 0.9, "..."))
