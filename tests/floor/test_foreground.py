"""Whose speech counts, on made-up voices: a pitch and its harmonics. No model runs here."""

import numpy as np
import pytest

from antiphon.inference.composed.foreground import Foreground
from antiphon.inference.composed.hearing import Sound
from antiphon.inference.link.pcm import level_db

LOW, HIGH = (110, 1.0), (230, 0.3)


def voice(kind, db, frames=40):
    pitch_hz, slope = kind
    time_s = np.arange(frames * 320) / 16_000
    wave = sum(np.sin(2 * np.pi * n * pitch_hz * time_s) / n**slope for n in range(1, 16))
    wave = (wave * 10 ** ((db - level_db(wave)) / 20)).astype(np.float32)
    return [Sound(frame, True, True) for frame in wave.reshape(frames, -1)]


def pause(frames=15):
    return [Sound(np.zeros(320, np.float32))] * frames


def heard(foreground, sounds, overlapping=False):
    """How many frames count as the caller's voice, in a stretch that is then closed."""
    count = 0
    for sound in sounds + pause():
        count += sum(one.voiced for one in foreground.sift(sound, count > 0, overlapping))
    if count:
        foreground.close(had_words=True)
    return count


def acquainted():
    foreground = Foreground()
    assert heard(foreground, voice(LOW, -20)) == 40
    return foreground


@pytest.mark.parametrize("overlapping", [False, True])
def test_another_voice_far_below_the_caller_is_not_heard(overlapping):
    foreground = acquainted()
    assert [heard(foreground, voice(HIGH, -35), overlapping) for _ in range(3)] == [0, 0, 0]
    assert heard(foreground, voice(LOW, -24), overlapping) == 40


def test_a_turn_ends_although_the_background_talks_on():
    foreground = acquainted()
    heard(foreground, voice(HIGH, -35))
    assert 40 <= heard(foreground, voice(LOW, -20) + voice(HIGH, -35, 300)) <= 55


@pytest.mark.parametrize("other", [HIGH, LOW])
def test_so_does_the_first_turn_of_a_call_even_if_the_voices_are_alike(other):
    assert 40 <= heard(Foreground(), voice(LOW, -20) + voice(other, -35, 300)) <= 95


@pytest.mark.parametrize("crowded", [False, True])
def test_a_caller_who_drops_their_voice_loses_nothing(crowded):
    foreground = acquainted()
    if crowded:
        heard(foreground, voice(HIGH, -35))
    assert [heard(foreground, voice(LOW, -38, n)) for n in (40, 120, 30)] == [40, 120, 30]
    assert foreground.caller.level_db < -30


def test_one_loud_word_does_not_make_the_rest_background():
    foreground = Foreground()
    assert heard(foreground, voice(HIGH, -10, 6) + voice(LOW, -21, 90)) == 96
    assert heard(foreground, voice(HIGH, -26)) == 40


def test_a_caller_who_is_quiet_from_the_start_is_never_doubted():
    foreground = Foreground()
    assert [heard(foreground, voice(kind, -50)) for kind in (LOW, HIGH, LOW)] == [40] * 3


def test_one_shout_does_not_make_the_callers_usual_voice_background():
    foreground = Foreground()
    assert [heard(foreground, voice(LOW, db)) for db in (-35, -35, -18, -35)] == [40] * 4
    assert foreground.caller.level_db < -28


def test_the_caller_displaces_a_background_that_spoke_first():
    foreground = Foreground()
    turns = (HIGH, -35), (LOW, -20), (HIGH, -35)
    assert [heard(foreground, voice(*turn)) for turn in turns] == [40, 40, 0]


@pytest.mark.parametrize(("admits", "db", "frames"), [("all", -35, 40), ("none", -20, 0)])
def test_a_setting_or_a_hold_overrules_it(admits, db, frames):
    foreground = acquainted()
    foreground.admits = admits
    assert heard(foreground, voice(HIGH, db)) == frames


@pytest.mark.parametrize("seed", range(5))
def test_any_mix_of_voices_and_closings_gives_each_frame_an_answer(seed):
    random, foreground = np.random.default_rng(seed), Foreground()
    for _ in range(60):
        kind, db = (LOW, HIGH)[random.integers(2)], random.uniform(-60, -10)
        foreground.admits = random.choice(["near", "all", "none"], p=[0.8, 0.1, 0.1])
        flags = random.random(2) < 0.5
        for sound in voice(kind, db, random.integers(1, 60)) + pause(random.integers(15)):
            assert foreground.sift(sound, *flags)[-1].audio.shape == sound.audio.shape
        if random.random() < 0.4:
            foreground.close(had_words=random.random() < 0.5)
