"""The jitter buffer with real Opus, on a supplied clock."""

import functools
import itertools
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.api.media.levels import rms
from antiphon.api.media.webrtc import opus
from antiphon.api.media.webrtc.jitter_buffer import MAX_PACKETS, JitterBuffer
from antiphon.api.media.webrtc.stretch import Sustain, shorten
from antiphon.inference.link.audio import FRAME_BYTES, SILENCE
from antiphon.inference.link.pcm import from_pcm, to_pcm

PITCH_HZ = 140


def vowel(frames, pitch_hz=PITCH_HZ):
    phase = 2 * np.pi * pitch_hz * np.arange(frames * 480) / 24_000
    return to_pcm(sum(np.sin(n * phase) * 0.2 / n for n in range(1, 8)).astype(np.float32))


def pitch_of(pcm):
    samples = from_pcm(pcm)
    return np.abs(np.fft.rfft(samples, 48_000)).argmax() / 2


@functools.cache
def encoded(*runs, loss_percent=0):
    """Packets for so many frames of a vowel, of silence, of a vowel, and so on."""
    pcm = b"".join(SILENCE * n if odd % 2 else vowel(n) for odd, n in enumerate(runs))
    encoder = opus.Encoder()
    encoder.expect_loss(loss_percent)
    return [encoder.encode(pcm[at : at + FRAME_BYTES]) for at in range(0, len(pcm), FRAME_BYTES)]


def play(packets, arrival=lambda n: n * 0.02, phase_s=0.01, stamp=lambda n: 960 * n):
    """The frames and their delays. `arrival` gives None for a lost packet."""
    due = sorted((at, n) for n in range(len(packets)) if (at := arrival(n)) is not None)[::-1]
    buffer, frames, delays_s = JitterBuffer(), [], []
    while due:
        now_s = phase_s + len(frames) * 0.02
        while due and due[-1][0] <= now_s:
            at, n = due.pop()
            buffer.push(stamp(n) % (1 << 32), packets[n], at)
        frames.append(buffer.pop(now_s) or SILENCE)
        delays_s.append(buffer.delay_s)
    return frames, delays_s


def loud(frames):
    return [rms(frame) > 1_000 for frame in frames]


def decoded(packets):
    return list(map(opus.Decoder().decode, packets))


@settings(max_examples=20)
@given(st.floats(0.0001, 0.0199), st.integers(0, (1 << 32) - 1) | st.just((1 << 32) - 9_600))
def test_a_clean_link_waits_under_one_tick_and_is_not_touched(phase_s, first_stamp):
    packets = encoded(30, 30, 30)
    frames, delays_s = play(packets, phase_s=phase_s, stamp=lambda n: first_stamp + 960 * n)
    assert frames == decoded(packets)
    assert all(0 <= delay_s < 0.02 for delay_s in delays_s)


def test_reordered_and_repeated_packets_play_in_order_once_the_jitter_is_known():
    packets, rng = encoded(0, 100, 100), Random(1)
    frames, _ = play(packets, lambda n: n * 0.02 + rng.choice([0, 0.045]))
    first = frames.index(decoded(packets)[105])
    assert frames[first : first + 90] == decoded(packets)[105:195]
    buffer = JitterBuffer()
    for n in 1, 0, 1, 0, 2:
        buffer.push(960 * n, encoded(3)[n], 0)
    assert [buffer.pop(n * 0.02) for n in range(3)] == decoded(encoded(3))


@pytest.mark.parametrize("loss_percent", [0, 10], ids=["concealed", "fec"])
@pytest.mark.parametrize("seed", range(5))
def test_loss_and_jitter_leave_no_hole_and_little_delay(seed, loss_percent):
    rng = Random(seed)
    arrival = lambda n: None if rng.random() < 0.1 else n * 0.02 + rng.uniform(0, 0.04)  # noqa: E731
    frames, delays_s = play(encoded(500, loss_percent=loss_percent), arrival)
    assert all(rms(frame) > 300 for frame in frames[10:])
    assert abs(pitch_of(b"".join(frames)) - PITCH_HZ) < 3
    assert np.mean(delays_s) < 0.05


def test_fec_restores_what_concealment_cannot():
    pcm, errors = vowel(20) + vowel(20, 220), []
    for loss_percent in 0, 20:
        encoder = opus.Encoder(opus.Settings(speech_mode=True))
        encoder.expect_loss(loss_percent)
        packets = [encoder.encode(pcm[at : at + 960]) for at in range(0, len(pcm), 960)]
        assert opus.has_fec(packets[21]) == bool(loss_percent)
        # The change of pitch is lost, and its successor comes in time to stand for it.
        frames, _ = play(packets, lambda n: None if n == 20 else 0.4 if n == 21 else n * 0.02)
        errors.append(np.std(from_pcm(frames[20]) - from_pcm(decoded(packets)[20])))
    assert errors[1] < errors[0] / 2


def test_a_late_packet_is_covered_and_the_delay_is_won_back_within_the_same_sound():
    frames, delays_s = play(encoded(200), lambda n: 2.05 if 100 <= n < 103 else n * 0.02)
    assert all(loud(frames[2:]))
    assert max(delays_s) > 0.04 and delays_s[-1] < 0.035
    assert abs(pitch_of(b"".join(frames[98:125])) - PITCH_HZ) < 3
    steps = np.abs(np.diff(from_pcm(b"".join(frames))))
    assert steps[48_000:].max() < 1.5 * steps[4_800:47_000].max()


def test_after_a_stall_and_burst_no_speech_is_lost_and_the_delay_returns():
    words = [5, 3] * 10
    packets = encoded(0, 150, *words, 0, 100)
    frames, delays_s = play(packets, lambda n: 3.8 if 160 <= n < 190 else n * 0.02)
    assert sum(is_loud for is_loud, _ in itertools.groupby(loud(frames))) in (10, 11)
    assert max(delays_s) > 0.5 and delays_s[-1] < 0.02


@pytest.mark.parametrize("gap_frames", [20, 250, 900])
def test_audio_after_an_outage_or_dtx_plays_at_once(gap_frames):
    packets = encoded(20, gap_frames, 20)
    frames, delays_s = play(packets, lambda n: None if 25 < n < 20 + gap_frames else n * 0.02)
    assert all(loud(frames[-18:])) and delays_s[-1] < 0.02
    assert frames[20 + gap_frames - 3] == SILENCE


@pytest.mark.parametrize("jump", [1 << 30, -(1 << 30), 5 * 48_000, -5 * 48_000])
def test_a_jump_in_timestamps_costs_no_audio(jump):
    frames, _ = play(encoded(100), stamp=lambda n: 960 * n + jump * (n >= 50))
    assert frames == decoded(encoded(100))


@pytest.mark.parametrize("drift_ppm", [200, -200])
@pytest.mark.parametrize("pause_frames", [0, 40], ids=["unbroken", "pausing"])
@pytest.mark.parametrize("minutes", [4, pytest.param(60, marks=pytest.mark.soak)])
def test_a_drifting_clock_leaves_the_delay_flat(minutes, pause_frames, drift_ppm):
    packets = encoded(100 - pause_frames, pause_frames) * (30 * minutes)
    _, delays_s = play(packets, lambda n: n * 0.02 * (1 + drift_ppm / 1e6))
    assert min(delays_s) > -0.001 and max(delays_s) < 0.045


def test_a_sender_far_ahead_of_real_time_is_bounded():
    buffer, [packet] = JitterBuffer(), encoded(1)
    for n in range(5_000):
        buffer.push(7 * n, packet, 0)
    assert len(buffer._packets) == MAX_PACKETS


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(st.integers(-3_000, 9_000), st.binary(max_size=30), st.integers(0, 3)),
        max_size=40,
    )
)
def test_any_packets_at_any_times_give_whole_frames(plan):
    buffer, stamp, now_s = JitterBuffer(), 0, 0.0
    for step, payload, ticks in plan:
        buffer.push(stamp := (stamp + step) % (1 << 32), payload, now_s)
        for _ in range(ticks):
            now_s += 0.02
            assert len(buffer.pop(now_s)) in (0, FRAME_BYTES)


@given(st.integers(70, 400))
def test_stretching_keeps_the_pitch(pitch_hz):
    pcm = vowel(4, pitch_hz)
    shorter, longer = shorten(pcm), pcm + Sustain(pcm).more(480)
    assert len(shorter) < len(pcm) < len(longer)
    for changed in shorter, longer:
        assert abs(pitch_of(changed) - pitch_hz) < 3


def test_noise_is_not_shortened():
    noise = to_pcm(np.random.default_rng(0).normal(0, 0.1, 960).astype(np.float32))
    assert shorten(noise) == noise
