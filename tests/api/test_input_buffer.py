import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from antiphon.api.media.input_buffer import InputBuffer
from antiphon.inference.link.audio import FRAME_BYTES, SILENCE
from tests.api.wire import sounding, speech

phases = st.floats(0.0001, 0.0199)


def chunks(frames, chunk_ms, arrival=lambda due_s: due_s):
    """The stream cut into `(arrival time, audio)`, in order."""
    pcm, size, latest_s = b"".join(frames), chunk_ms * FRAME_BYTES // 20, 0
    for index, at in enumerate(range(0, len(pcm), size)):
        latest_s = max(latest_s, arrival(index * chunk_ms / 1000))
        yield latest_s, pcm[at : at + size]


def play(arrivals, phase_s=0.01):
    """`(tick time, frame)` until the buffer is empty."""
    buffer, arrivals, played = InputBuffer(), list(arrivals)[::-1], []
    end_s = arrivals[0][0] + 1
    while (now_s := phase_s + len(played) * 0.02) < end_s or buffer.backlog_s:
        while arrivals and arrivals[-1][0] <= now_s:
            arrived_s, pcm = arrivals.pop()
            buffer.push(pcm, arrived_s)
        played.append((now_s, buffer.pop(now_s)))
    return played


def heard(played):
    return [frame for _, frame in played]


def delay_s(played, frames, frame):
    return next(at for at, one in played if one == frame) - frames.index(frame) * 0.02


def room_noise(count, rms):
    noise = np.random.default_rng(0).normal(0, rms, (count, FRAME_BYTES // 2))
    return [row.astype("<i2").tobytes() for row in noise]


@given(phases)
def test_punctual_20_ms_chunks_wait_under_one_tick(phase_s):
    frames = speech(30) + [SILENCE] * 50 + speech(30, 30)
    played = play(chunks(frames, 20), phase_s)
    assert all(0 <= delay_s(played, frames, frame) < 0.02 for frame in sounding(frames))


@given(phases, st.randoms(use_true_random=False))
def test_100_ms_chunks_with_jitter_leave_no_hole_in_speech(phase_s, rng):
    frames = speech(100) + [SILENCE] * 50 + speech(100, 100)
    played = play(chunks(frames, 100, lambda due_s: due_s + rng.uniform(0, 0.019)), phase_s)
    for words in frames[:100], frames[150:]:
        first = heard(played).index(words[0])
        assert heard(played)[first : first + 100] == words
        assert delay_s(played, frames, words[0]) < 0.062


def test_recurring_jitter_is_allowed_for_before_the_caller_speaks():
    rng = random.Random(1)
    frames = [SILENCE] * 150 + speech(100)
    arrival = lambda due_s: due_s + rng.choice([0, 0, 0, 0.06])  # noqa: E731
    played = heard(play(chunks(frames, 20, arrival)))
    first = played.index(frames[150])
    assert played[first : first + 100] == frames[150:]


@pytest.mark.parametrize("pause", [[SILENCE] * 150, room_noise(150, 200)], ids=["silent", "noisy"])
@pytest.mark.parametrize("chunk_ms", [20, 100])
def test_after_a_stall_and_burst_no_speech_is_lost_and_the_delay_returns(pause, chunk_ms):
    before, after = speech(60), speech(20, 60)
    frames = pause + before + pause + after
    stalled = lambda due_s: 3.8 if 3.2 <= due_s < 3.8 else due_s  # noqa: E731
    played = play(chunks(frames, chunk_ms, stalled))
    assert [frame for frame in heard(played) if frame in before + after] == before + after
    assert delay_s(played, frames, before[-1]) > 0.5
    usual_s = delay_s(play(chunks(frames, chunk_ms)), frames, after[0])
    assert delay_s(played, frames, after[0]) == pytest.approx(usual_s)


def test_the_short_silence_inside_a_word_is_not_cut():
    word = speech(10) + [SILENCE] * 4 + speech(10, 10)
    played = heard(play(chunks([SILENCE] * 100 + word * 10, 20, lambda due_s: max(due_s, 3))))
    first = played.index(word[0])
    assert [frame or SILENCE for frame in played[first : first + 240]] == word * 10


def test_a_fast_clock_at_the_client_does_not_build_up_delay():
    frames = [frame for n in range(40) for frame in speech(25, 25 * n) + [SILENCE] * 25]
    played = play(chunks(frames, 20, lambda due_s: due_s * 0.995))
    last = sounding(frames)[-25]
    assert delay_s(played, frames, last) + 0.005 * frames.index(last) * 0.02 < 0.04


@given(st.lists(st.tuples(st.integers(1, 6_000), st.floats(0, 0.4)), min_size=1, max_size=30))
def test_any_chunks_at_any_times_come_out_whole_and_in_order(plan):
    total = sum(samples for samples, _ in plan)
    pcm = (3_000 + np.arange(total) % 20_000).astype("<i2").tobytes()
    arrivals, at, now_s = [], 0, 0
    for samples, gap_s in plan:
        now_s += gap_s
        arrivals.append((now_s, pcm[at : at + 2 * samples]))
        at += 2 * samples
    frames = sounding(heard(play(arrivals)))
    assert {len(frame) for frame in frames} == {FRAME_BYTES}
    assert b"".join(frames) == pcm + bytes(-len(pcm) % FRAME_BYTES)
