"""Measures how a stretch of speech sounds, and how far apart two voices are. It needs no model."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from antiphon.inference.composed.models.runtime import Floats
from antiphon.inference.composed.models.whisper_encoder import SAMPLE_RATE_HZ
from antiphon.inference.link.entries import Voiceprint
from antiphon.inference.link.pcm import level_db

# Vowels say most about a voice, and are least disturbed by another.
_VOWEL_RANGE_DB, _MOST_VOWEL_FRAMES = 6, 48
_FFT_SAMPLES = 1024
# What a telephone line carries.
_EDGES = (np.geomspace(150, 3600, 17) * _FFT_SAMPLES / SAMPLE_RATE_HZ).astype(int)
_PERIODS = slice(SAMPLE_RATE_HZ // 400, SAMPLE_RATE_HZ // 70)
_PERIODIC, _LEAST_PITCHES = 0.4, 3
# One speaker's utterances differ by about this much.
_PITCH_SEMITONES, _TIMBRE_DB = 4.0, 4.0


def usual_db(levels_db: Collection[float]) -> float:
    """The level of an ordinary vowel. People say a word or two far louder than the rest."""
    return sorted(levels_db)[len(levels_db) * 7 // 10]


def measure(frames: Sequence[Floats]) -> Voiceprint:
    """`frames` are consecutive, and at least two."""
    levels_db = [level_db(frame) for frame in frames[1:]]
    loudest = np.argsort(levels_db)[::-1][:_MOST_VOWEL_FRAMES]
    level = usual_db(levels_db)
    vowels = [at for at in loudest.tolist() if levels_db[at] >= level - _VOWEL_RANGE_DB]
    pairs = np.array([np.concat(frames[at : at + 2]) for at in vowels])
    power = np.abs(np.fft.rfft(pairs * np.hanning(pairs.shape[1]), _FFT_SAMPLES)) ** 2 + 1e-12
    timbre_db = 10 * np.log10(np.add.reduceat(power, _EDGES, axis=1)[:, :-1]).mean(axis=0)
    correlation = np.fft.irfft(power)
    by_period = correlation[:, _PERIODS] / correlation[:, :1]
    periods = (by_period.argmax(axis=1) + _PERIODS.start)[by_period.max(axis=1) > _PERIODIC]
    pitch = None
    if len(periods) >= _LEAST_PITCHES:
        pitch = 12 * math.log2(SAMPLE_RATE_HZ / np.median(periods))
    return Voiceprint(level, pitch, tuple((timbre_db - timbre_db.mean()).tolist()))


def distance(one: Voiceprint, other: Voiceprint) -> float:
    """About 1 for one speaker, however loud."""
    timbre = float(np.std(np.subtract(one.timbre_db, other.timbre_db))) / _TIMBRE_DB
    if one.pitch_semitones is None or other.pitch_semitones is None:
        return timbre
    return math.hypot(timbre, (one.pitch_semitones - other.pitch_semitones) / _PITCH_SEMITONES)


def blend(old: Voiceprint, new: Voiceprint, share: float) -> Voiceprint:
    """`share` is how far it moves toward the new one."""

    def mix(before: float, after: float) -> float:
        return before + share * (after - before)

    pitches = [one.pitch_semitones for one in (old, new) if one.pitch_semitones is not None]
    pitch = mix(pitches[0], pitches[-1]) if pitches else None
    timbre_db = tuple(map(mix, old.timbre_db, new.timbre_db, strict=True))
    return Voiceprint(mix(old.level_db, new.level_db), pitch, timbre_db)
