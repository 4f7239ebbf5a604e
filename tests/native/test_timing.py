"""The engine's small state machines: when to step, what to force, and when to play."""

import random

import numpy as np
import pytest

from antiphon.inference.native.dictation import Dictation
from antiphon.inference.native.model.pages import PAGE_FRAMES, Pages, most_pages, pages_for
from antiphon.inference.native.model.tokens import FREE, PAD, WORD_NEXT
from antiphon.inference.native.own_voice import OwnVoice
from antiphon.inference.native.stepper import Block, frames_to_take

PIECES = {10: "\u2581Hel", 11: "lo", 12: "\u2581you"}


@pytest.mark.parametrize("seed", range(30))
def test_a_session_falls_into_phase_with_the_batch_and_stays_there(seed):
    chance = random.Random(seed)
    first_ms, jitter_ms = chance.uniform(0, 80), chance.uniform(0, 15)
    ticks_ms = np.array([first_ms + 20 * n + chance.uniform(0, jitter_ms) for n in range(800)])
    taken = []
    for now_ms in range(160, 15_000, 80):
        waiting = (ticks_ms <= now_ms).sum() - sum(taken)
        taken.append(frames_to_take(waiting, in_phase=bool(taken)))
        assert waiting - taken[-1] <= 5
    assert sorted(taken[1:])[:2] in ([4, 4], [3, 4])


def test_a_stalled_session_sits_a_step_out():
    assert [frames_to_take(waiting, True) for waiting in range(6)] == [0, 0, 0, 3, 4, 4]


def test_dictation_lines_text_and_codes_up_as_the_model_does():
    dictation, forced = Dictation(), []
    for codes, text in ([1] * 8, [10, 11]), ([2] * 8, []), *[(None, [])] * 3:
        dictation.add(codes, text)
        forced.append(dictation.next_step()[:3].tolist())
    assert forced == [
        [WORD_NEXT, FREE, FREE],
        [10, 1, FREE],
        [11, 2, 1],
        [PAD, FREE, 2],
        [FREE] * 3,
    ]


def play(script, arrivals, silenced=()):
    """`script` has each step's text token and loudness; `arrivals` each one's delay in frames."""
    voice = OwnVoice(lambda t: PIECES.get(t, ""), lambda ts: "".join(PIECES[t] for t in ts)[1:], 2)
    sounding, words = [], []
    for index in range(4 * len(script) + 10):
        for number, (token, level) in enumerate(script):
            if index == 4 * number + 3 + arrivals[number]:
                voice.take(
                    Block(4 * number + 3, np.array([token]), np.full(1920, level, "f"), True)
                )
        pcm, said = voice.play(index, index in silenced)
        sounding += [index] * bool(pcm)
        words += [(word.text, word.start_ms // 20) for word in said]
    return sounding, words


SCRIPT = [(10, 0), (11, 0.1), (12, 0.1), (PAD, 0.1), (PAD, 1e-4), (PAD, 0), (PAD, 0.1)]


def test_speech_plays_at_a_fixed_lag_with_its_words_and_exact_silence():
    sounding, words = play(SCRIPT, [1, 2, 1, 2, 1, 1, 2])
    assert sounding == [*range(9, 21), *range(29, 33)]
    assert words == [("Hello", 9), ("you", 17)]


def test_a_late_step_loses_no_speech_and_a_pause_pays_the_delay_back():
    assert play(SCRIPT, [1, 1, 5, 2, 1, 1, 1])[0] == [*range(9, 13), *range(16, 24), *range(29, 33)]


def test_silenced_speech_fades_in_a_frame_and_its_words_do_not_count():
    assert play(SCRIPT, [1] * 7, range(14, 50)) == ([*range(9, 15)], [("Hello", 9)])


@pytest.mark.parametrize("seed", range(20))
def test_pages_never_run_out_and_are_never_written_by_two(seed):
    chance, window, slots = random.Random(seed), 300 + seed, 3
    pages, spans = Pages(slots * most_pages(window) + pages_for(256), window, 256), []
    for _ in range(600):
        if len(spans) < slots:
            pinned = chance.randrange(window)
            spans.append(pages.open(pinned, np.full((pinned, 1), chance.randrange(4), np.int32)))
        span = chance.choice(spans)
        pages.reuse(span)
        first = span.frames // PAGE_FRAMES - span.skipped_pages
        pages.grow(span, chance.choice([1, 1, 64, 256]))
        others = {page for other in spans if other is not span for page in other.pages}
        assert others.isdisjoint(span.pages[first:])
        pages.settle(span)
        assert len(span.pages) <= most_pages(window)
        if chance.random() < 0.1:
            pages.close(spans.pop(chance.randrange(len(spans))))
    for span in spans:
        pages.close(span)
    assert len(pages._holders) == len(pages._cached)
