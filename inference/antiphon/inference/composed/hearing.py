"""Decides for each frame whether the caller's voice is in it."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from antiphon.inference.composed.echo_guard import EchoGuard, Source
from antiphon.inference.composed.models import whisper_encoder
from antiphon.inference.composed.models.runtime import Floats
from antiphon.inference.link.audio import SAMPLE_RATE_HZ, SILENCE, Resampler
from antiphon.inference.link.pcm import from_pcm, level_db
from antiphon.inference.link.voice_detector import VoiceDetector

_SPEECH_STARTS, _SPEECH_ENDS = 0.45, 0.25
_NOISE_FRAMES = 100
_ABOVE_NOISE_DB = 7
_BELOW_PEAK_DB = 33
_FADED_DB = 14
_PEAK_DECAY_DB = 0.1
_FAINTEST_DBFS = -66


@dataclass(frozen=True, slots=True)
class Sound:
    """One frame at the recogniser's rate, with our own echo taken out.

    A voiced frame is `strong` unless it is the fading end of a syllable. `new_echo` says that the
    voice in the last few frames was ours after all. A `doubtful` sound is left in but not judged:
    it may be our echo, or a quiet caller.
    """

    audio: Floats
    voiced: bool = False
    strong: bool = False
    new_echo: bool = False
    doubtful: bool = False


class Hearing:
    """Silero knows speech from noise but is slow to notice its end; loudness is the reverse."""

    def __init__(self) -> None:
        self._guard = EchoGuard()
        self._resample = Resampler(SAMPLE_RATE_HZ, whisper_encoder.SAMPLE_RATE_HZ)
        self._detector = VoiceDetector()
        self._speech = False
        self._unvoiced_db = deque[float]([_FAINTEST_DBFS], _NOISE_FRAMES)
        self._peak_db = -np.inf

    @property
    def echo_delay_ms(self) -> int | None:
        return self._guard.delay_ms

    def played(self, pcm: bytes) -> None:
        self._guard.played(from_pcm(pcm or SILENCE))

    def hear(self, pcm: bytes) -> Sound:
        pcm = pcm or SILENCE
        audio = from_pcm(self._resample(pcm))
        heard_db = level_db(audio - audio.mean())
        source = self._guard.hear(from_pcm(pcm), self._speech)
        echo = source is not Source.ROOM
        judged = np.zeros_like(audio) if echo else audio
        if (chance := self._detector.hear(judged)) is not None:
            self._speech = chance > (_SPEECH_ENDS if self._speech else _SPEECH_STARTS)
        self._peak_db -= _PEAK_DECAY_DB
        noise_db = sorted(self._unvoiced_db)[len(self._unvoiced_db) // 4]
        if echo or not self._speech:
            self._unvoiced_db.append(heard_db)
            if source is Source.ASSUMED_ECHO:
                return Sound(audio, doubtful=heard_db > noise_db + _ABOVE_NOISE_DB)
            return Sound(judged, new_echo=source is Source.NEW_ECHO)
        self._peak_db = max(self._peak_db, heard_db)
        quiet_db = max(noise_db + _ABOVE_NOISE_DB, self._peak_db - _BELOW_PEAK_DB, _FAINTEST_DBFS)
        voiced = heard_db > quiet_db
        return Sound(audio, voiced, voiced and heard_db > self._peak_db - _FADED_DB)
