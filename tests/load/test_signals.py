import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from antiphon.inference.link.pcm import level_db
from load.formats import FORMATS
from load.playout import Playout
from load.signals import NOISES, Track, noise, sounds
from load.voices import SPEECH_DB, speak


def signal(*parts):
    """Joins `(milliseconds, amplitude)` parts of a square wave."""
    levels = np.concatenate([np.full(24 * ms, amplitude) for ms, amplitude in parts])
    return (levels * (-1) ** np.arange(len(levels))).astype(np.float32)


def test_sounds_have_exact_edges_and_bridge_only_short_silences():
    samples = signal((103, 0), (300, 0.1), (150, 0), (100, 0.1), (400, 0), (54, 0.1), (20, 0))
    assert sounds(samples) == [(103, 653), (1053, 1107)]


def test_a_ducked_voice_is_audible_and_room_noise_is_not():
    assert sounds(signal((100, 0.01), (300, 0.001))) == [(0, 100)]
    assert sounds(signal((0, 0))) == []


def test_a_track_is_silent_outside_its_audio_and_grows():
    track = Track(1000)
    track.mix(0, np.ones(2, np.float32))
    track.mix(1, np.ones(2, np.float32))
    track.mix(200_000, np.ones(1, np.float32))
    assert track.between(-2, 4).tolist() == [0, 0, 1, 2, 1, 0]
    assert track.between(199_999, 200_002).tolist() == [0, 1, 0]
    assert track.between(-9, -7).tolist() == [0, 0]


def test_a_burst_plays_in_order_with_its_silences():
    playout = Playout(1000)
    assert [playout.place(20, silent, 900) for silent in (False, True, False)] == [900, 920, 940]
    assert playout.place(20, False, 5000) == 5000


def test_a_stall_delays_sound_until_the_next_silence():
    playout = Playout(1000)
    arrivals = [(0, False), (60, False), (60, False), (60, True), (80, True), (100, True)]
    assert [playout.place(20, silent, at) for at, silent in arrivals][:3] == [0, 60, 80]
    assert playout.place(20, False, 120) == 120


@given(st.lists(st.tuples(st.integers(0, 700), st.integers(1, 100), st.booleans())))
def test_sound_never_plays_early_or_over_other_sound(chunks):
    playout, now_ms, sound_end = Playout(1000), 0, 0
    for wait_ms, length, silent in chunks:
        now_ms += wait_ms
        start = playout.place(length, silent, now_ms)
        assert start >= now_ms
        if not silent:
            assert start >= sound_end
            sound_end = start + length


@pytest.mark.parametrize("kind", NOISES)
def test_noise_has_the_level_asked_for(kind):
    assert level_db(noise(kind, 2, db=-40).samples) == pytest.approx(-40, abs=0.1)


@pytest.mark.parametrize("audio_format", FORMATS, ids=str)
def test_formats_round_trip(audio_format):
    samples = np.linspace(-0.5, 0.5, 999, dtype=np.float32)
    assert audio_format.decode(audio_format.encode(samples)) == pytest.approx(samples, abs=0.02)


def test_synthetic_speech_fills_its_clip_but_for_the_pause():
    clip = speak("I went to <640> the shop.")
    (pause,) = clip.pauses
    first, second = sounds(clip.samples, bridge_ms=400)
    assert clip.text == "I went to the shop."
    assert pause.length_ms == pytest.approx(640)
    expected = (0, *pause, clip.speech.end_ms)
    assert (*first, *second) == pytest.approx(expected, abs=10)


def test_mhm_is_a_hum_and_not_three_letters():
    clip = speak("Mhm.")
    power = np.abs(np.fft.rfft(clip.samples)) ** 2
    assert clip.speech.length_ms < 800
    assert power[np.fft.rfftfreq(len(clip.samples), 1 / 24_000) > 3000].sum() < 0.005 * power.sum()
    assert level_db(clip.samples) == pytest.approx(SPEECH_DB, abs=1)
