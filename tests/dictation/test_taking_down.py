"""Waiting, pauses, letters, hints and their settings. No model runs."""

import numpy as np
import pytest

from antiphon.api.media.preferences import preferences_for
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.errors import ProtocolError
from antiphon.inference.composed.dictation import letters, pauses
from antiphon.inference.composed.dictation.hints import Hints
from antiphon.inference.composed.floor import Caller, Floor, Move
from antiphon.inference.composed.models.whisper import Heard, HeardWord
from antiphon.inference.link.messages import ModelOffer
from tests.api import wire
from tests.api.rig import Rig
from tests.inference.test_utterance import listen, recognise, speech


def heard(text, mean_logprob=-0.3):
    """A word that ends with ~ is doubtful."""
    words = [
        HeardWord(word.rstrip("~"), at, at + 1, -1.5 * word.endswith("~"))
        for at, word in enumerate(text.split())
    ]
    return Heard(words, [], 0.0, mean_logprob, [])


def text_of(reading):
    return " ".join(word.text for word in reading.words)


@pytest.mark.parametrize(
    ("quiet_ms", "released", "move"),
    [(2280, False, Move.LISTEN), (2300, False, Move.START), (100, True, Move.START)],
)
def test_eagerness_does_not_shorten_the_wait_but_a_released_hold_ends_it(quiet_ms, released, move):
    caller = Caller(0, 900, quiet_ms, "words", True, released=released, dictation_ms=2300)
    assert Floor("high").step(5000, caller, 160) is move


def test_letters_that_join_a_reported_one_are_not_lost():
    def joining(window):
        words = recognise(window, " KIM".__getitem__).words
        spelled = HeardWord("-".join(word.text for word in words), words[0].start, words[-1].end)
        return Heard([spelled], [], 0.0, -0.1, [])

    _, reported, _ = listen(speech([(15, 50)] * 3), recognise=joining)
    assert [word.text for _, word in reported] == ["K", "I", "M"]


def test_pauses_are_shortened_and_words_keep_their_true_times():
    levels = np.repeat([0.001, 0.2, 0.001, 0.1, 0.001], [10, 20, 75, 20, 16])
    noise = np.random.default_rng(0).standard_normal(len(levels) * 320)
    audio, kept = pauses.shortened((noise * levels.repeat(320)).astype(np.float32))
    assert len(audio) == len(kept) * 320 and len(kept) < 85
    assert {*range(10, 30), *range(105, 125)} <= set(kept)
    second = Heard([HeardWord("two", list(kept).index(105), len(kept))], [], 0.0, 0.0, [])
    assert pauses.restored(second, kept).words == [HeardWord("two", 105, 141)]


@pytest.mark.parametrize(("rival_logprob", "spelled"), [(-1.2, "A-N-D"), (-5.0, "A-N-B")])
def test_habit_settles_a_close_call_between_letters_but_not_a_clear_one(rival_logprob, spelled):
    habit, logprobs = np.full((27, 27, 26), -20.0), np.full(26, -30.0)
    habit[0, 13, 3], logprobs[1], logprobs[3] = 0, -0.5, rival_logprob
    words = [HeardWord("It's", 0, 1), HeardWord("A-N-B", 1, 2, letters={4: logprobs})]
    assert [word.text for word in letters.likeliest(words, habit)] == ["It's", spelled]


HINTS = Hints(["Xarelto", "Marit", "Anselm  Quigley", "Kelmscott", "<|endoftext|>"])


def test_only_a_doubtful_word_that_sounds_like_a_hint_costs_a_second_reading():
    assert HINTS.worth_trying(heard("the Kalmskot~ office").words)[0] == "Kelmscott"
    assert not HINTS.worth_trying(heard("it has some merit").words)
    assert not HINTS.worth_trying(heard("blue~ pyjamas~").words)


@pytest.mark.parametrize(
    ("second", "chosen"),
    [
        (heard("I am anselm quigley."), "I am Anselm Quigley."),
        (heard("I am Anselm Quigly.~"), "I am Anselm Quigley."),
        (heard("I am handsome quickly."), "I am Anson Wiggly."),
        (heard("I am Anselm Quigley.", mean_logprob=-1), "I am Anson Wiggly."),
    ],
)
def test_a_second_reading_counts_only_if_it_hears_a_hint(second, chosen):
    first = heard("I am Anson~ Wiggly.~")
    assert text_of(HINTS.choose(first, second, ["Anselm Quigley"])) == chosen


@pytest.mark.parametrize(
    ("name", "value", "told"),
    [
        ("hints", [f"a{n}" for n in range(201)], "200 terms"),
        ("hints", ["a" * 65], "64 characters"),
        ("hints", ["a b c d e"], "4 words"),
        ("hints", [" "], "a letter or a digit"),
        ("hints", ["a\0"], "control characters"),
        ("hints", "Marit, Quigley", "a list of strings"),
        ("dictation", "on", "auto"),
        ("dictation_pause_ms", 5001, "5000"),
        ("read_back", True, "characters"),
    ],
)
def test_each_limit_is_stated(name, value, told):
    (event,) = Rig().send(wire.start(antiphon={name: value}))
    assert told in event["error"]["message"]
    assert event["error"]["param"] == f"session.antiphon.{name}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dictation", "auto"),
        ("dictation_pause_ms", 2300),
        ("read_back", "characters"),
        ("hints", ["Marit"]),
    ],
)
def test_an_engine_without_it_refuses_it_by_name(name, value):
    with pytest.raises(ProtocolError) as raised:
        preferences_for(SessionConfig(model="m", antiphon={name: value}), "m", ModelOffer(4, {}))
    assert raised.value.body().param == f"session.antiphon.{name}"
