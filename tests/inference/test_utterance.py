"""The streaming rules, with a scripted recogniser: each frame's samples hold its word's number."""

import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from antiphon.inference.composed.hearing import Sound
from antiphon.inference.composed.models.whisper import Heard, HeardWord
from antiphon.inference.composed.utterance import LONGEST_WINDOW_MS, Utterance

FRAME = 320


def sound(number):
    return Sound(np.full(FRAME, number, np.float32), voiced=number > 0, strong=number > 0)


def recognise(window, spell=lambda number: f"w{number}"):
    words, at = [], 0
    for number, run in itertools.groupby(window.audio[::FRAME].astype(int)):
        length = len(list(run))
        if number:
            # A word that the window cuts off is misheard.
            cut = at + length == len(window.audio) // FRAME and not window.paused
            words.append(HeardWord("wrong" if cut else spell(number), at, at + length))
        at += length
    return Heard(words, [], 0.0, -0.1, [])


def listen(frames, delay_frames=2, recognise=recognise):
    """Returns the utterance, each word with when it was reported, and the longest window."""
    utterance, reported, reading, longest_ms = Utterance([sound(frames[0])], 0), [], None, 0
    for index, number in enumerate([*frames[1:], *[0] * (45 + 3 * delay_frames)], 1):
        utterance.add(sound(number))
        words = []
        if reading and index >= reading[0]:
            words, reading = utterance.read(reading[1], recognise(reading[1]), []), None
        if window := utterance.next_window(reading is not None, overlapping=False):
            reading = index + delay_frames, window
            longest_ms = max(longest_ms, window.end_ms - window.start_ms)
        reported += [(index * 20, word) for word in words + utterance.flush(closing=False)]
    return utterance, reported, longest_ms


def speech(lengths):
    runs = ([n] * length + [0] * gap for n, (length, gap) in enumerate(lengths, 1))
    return list(itertools.chain.from_iterable(runs))


@given(
    st.lists(
        st.tuples(st.integers(8, 30), st.sampled_from([0, 0, 0, 2, 5, 30])), min_size=1, max_size=80
    ),
    st.integers(1, 12),
)
def test_every_word_is_reported_once_in_order_at_its_own_time(lengths, delay_frames):
    frames = speech(lengths)
    utterance, reported, _ = listen(frames, delay_frames)
    expected = [f"w{n}" for n in range(1, len(lengths) + 1)]
    assert [word.text for _, word in reported] == expected == utterance.text.split()
    assert [word.start_ms for _, word in reported] == [
        frames.index(n) * 20 for n in range(1, len(lengths) + 1)
    ]
    assert utterance.caller.settled


def test_words_stream_during_a_long_monologue_from_a_short_window():
    _, reported, longest_ms = listen(speech([(15, 0)] * 400))
    assert max(at_ms - word.end_ms for at_ms, word in reported) < 1500
    assert longest_ms < 9000


def test_a_reported_word_that_is_later_spelled_anew_is_not_repeated():
    def fickle(window):
        late = window.end_ms > 2500
        return recognise(
            window, lambda n: "Jon" if n == 2 and late else f"w{n}" if n != 2 else "John"
        )

    utterance, reported, _ = listen(speech([(15, 0)] * 12), recognise=fickle)
    assert [word.text for _, word in reported] == ["w1", "John", *(f"w{n}" for n in range(3, 13))]
    assert "Jon" in utterance.text


def test_digits_that_join_a_reported_number_are_not_lost():
    def joining(window):
        words = recognise(window, str).words
        number = HeardWord("".join(word.text for word in words), words[0].start, words[-1].end)
        return Heard([number], [], 0.0, -0.1, [])

    _, reported, _ = listen(speech([(15, 50)] * 3), recognise=joining)
    assert [word.text for _, word in reported] == ["1", "2", "3"]


def test_a_blip_is_no_word():
    utterance, reported, _ = listen(speech([(2, 0)]))
    assert not reported and utterance.caller.verdict == "nothing"


@pytest.mark.parametrize("pause_level, verdict", [(0.9, "nothing"), (0.3, "words")])
def test_a_sound_that_goes_on_as_loud_through_the_pause_is_no_word(pause_level, verdict):
    utterance = Utterance([sound(1)], 0)
    for frame in [sound(1)] * 10 + [Sound(np.full(FRAME, pause_level, np.float32))] * 3:
        utterance.add(frame)
    window = utterance.next_window(busy=False, overlapping=False)
    utterance.read(window, Heard([HeardWord("two", 0, 10)], [], 0.0, -0.1, []), [])
    assert utterance.caller.verdict == verdict
    assert len(utterance.flush(closing=True)) == (verdict == "words")


@pytest.mark.parametrize("gap", [0, 30])
def test_a_doubtful_word_waits_for_what_follows_to_correct_it(gap):
    def doubting(window):
        heard = recognise(window)
        if window.end_ms < 1500 and len(heard.words) > 1:
            heard.words[1] = dataclasses.replace(heard.words[1], text="wrong", logprob=-1.5)
        return heard

    _, reported, _ = listen(speech([(15, 0), (8, gap), *[(15, 0)] * 10]), recognise=doubting)
    assert [word.text for _, word in reported] == [f"w{n}" for n in range(1, 13)]
    assert reported[0][0] < 1800


def test_doubt_never_leaves_a_gap_that_a_client_would_take_for_the_end_of_the_turn():
    def doubting(window):
        heard = recognise(window)
        heard.words[2:] = [dataclasses.replace(word, logprob=-1.5) for word in heard.words[2:]]
        return heard

    _, reported, _ = listen(speech([(15, 0), (15, 12)] * 8), recognise=doubting)
    assert [word.text for _, word in reported] == [f"w{n}" for n in range(1, 17)]
    assert max(b[0] - a[0] for a, b in itertools.pairwise(reported)) < 700


def test_first_words_over_a_reply_are_soon_read_again():
    utterance, read_at_ms = Utterance([sound(1)], 0), []
    for _ in range(60):
        utterance.add(sound(1))
        if window := utterance.next_window(busy=False, overlapping=True):
            utterance.read(window, Heard([HeardWord("Stop", 0, 5)], [], 0.0, -0.1, []), [])
            read_at_ms.append(window.end_ms)
    assert read_at_ms == [200, 280, 360, 440, 520, 600, 1000]


def test_the_window_is_bounded_even_if_no_two_passes_agree():
    def restless(window):
        return recognise(window, lambda n: f"w{n}x{window.end_ms}")

    _, reported, longest_ms = listen(speech([(15, 0)] * 200), recognise=restless)
    assert longest_ms <= LONGEST_WINDOW_MS
    assert 195 <= len(reported) <= 205
