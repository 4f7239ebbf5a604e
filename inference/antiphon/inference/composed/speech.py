"""Speaks a text that is still being written.

Waiting for a whole sentence would cost most of the reply time, and synthesising a few words alone
would make them sound like one. So each piece is planned together with the words around it, its own
frames are cut out of that plan, and one vocoder stream runs across the cuts.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from antiphon.inference.composed.compute import IDLE
from antiphon.inference.composed.models.runtime import Floats
from antiphon.inference.composed.models.voice import HOP_SAMPLES, Voice
from antiphon.inference.composed.playout import Mark, Playout
from antiphon.inference.composed.speakable import SpokenWord
from antiphon.inference.composed.voices.speaker import Speaker
from antiphon.inference.link.audio import SAMPLE_RATE_HZ, Resampler
from antiphon.inference.link.languages import code_of
from antiphon.inference.link.pcm import to_pcm

# A shorter piece would run out before the next one is ready.
_LEAST_LETTERS = 7
# A longer one would hold the cores for too long.
_MOST_LETTERS = 70
# The first sound waits for its whole piece to be planned.
_MOST_FIRST_LETTERS = 24
_WORDS_BEFORE, _WORDS_AFTER = 3, 2
# Planned after a piece whose sentence goes on, so that its pitch does not fall. Never played.
_STAND_INS = {
    "en": "today",
    "es": "también",
    "de": "heute",
    "fr": "demain",
    "it": "domani",
    "pt": "também",
}
# With this much context on each side, a chunk's error is 40 dB under the speech.
_CONTEXT_FRAMES = 8
_FIRST_CHUNK_FRAMES, _CHUNK_FRAMES = 20, 64
_SENTENCE_GAP_MS = 120
_AUDIBLE = 0.004
_BREAKS = {"": "", "clause": ",", "sentence": "."}
# With less sound than this in hand, speak what is written instead of waiting for a whole clause.
HURRY_MS = 260
_SAFE_MS = 200
# Work further ahead than this is likely to be thrown away.
_AHEAD_MS = 2500


def slack_ms(playout: Playout) -> float:
    """How long the work on its next sound can wait."""
    if playout.buffered_ms > _AHEAD_MS:
        return IDLE
    return playout.buffered_ms - _SAFE_MS if playout.pcm else -1


# Who is to speak a text that starts like this.
type Casting = Callable[[str], Speaker]


class Speech:
    def __init__(self, cast: Casting, playout: Playout) -> None:
        self._cast, self._speaker, self._playout = cast, cast(""), playout
        self._planned_words = playout.said_words
        self._planned_samples = 0
        # The current sentence.
        self._first_word = 0
        self._latents: Floats | None = None
        self._rendered_frames = 0
        self._sentence_planned = False

    @property
    def loading(self) -> bool:
        """While its voice is, nothing may be planned."""
        return not self._speaker.voice.done()

    @property
    def _voice(self) -> Voice:
        return self._speaker.voice.result()

    @cached_property
    def _resample(self) -> Resampler:
        return Resampler(self._voice.sample_rate_hz, SAMPLE_RATE_HZ)

    def words(self, text: str, final: bool) -> list[SpokenWord]:
        """Reads the text so far. Its speaker is settled once any of it is planned."""
        if not self._planned_samples:
            self._speaker = self._cast(text)
        return self._speaker.words(text, final)

    def has_piece(self, words: Sequence[SpokenWord], final: bool, hurry: bool) -> bool:
        """Whether a clause is written, or in a `hurry`, enough words to begin one."""
        end, whole = self._next_piece(words, final)
        letters = sum(len(word.spoken) for word in words[self._planned_words : end])
        return whole or (hurry and letters >= _LEAST_LETTERS)

    def plan(self, words: Sequence[SpokenWord], final: bool) -> None:
        start = self._planned_words
        end, _ = self._next_piece(words, final)
        closes = _break_after(words, end - 1, final) == "sentence"
        first = max(self._first_word, start - _WORDS_BEFORE)
        last = end if closes else min(len(words), end + _WORDS_AFTER)
        texts = [_punctuated(words, index) for index in range(first, last)]
        if not closes and _break_after(words, last - 1, final) != "sentence":
            texts.append(_STAND_INS[code_of(self._speaker.style.language)])
        plan = self._voice.plan(texts, self._speaker.style)
        bounds = plan.bounds[start - first : end - first + 1]
        offset = self._planned_samples - bounds[0] * HOP_SAMPLES
        times_ms = [(offset + b * HOP_SAMPLES) * 1000 // self._voice.sample_rate_hz for b in bounds]
        self._playout.marks.extend(
            Mark(word.written, *times_ms[i : i + 2]) for i, word in enumerate(words[start:end])
        )
        piece = plan.latents[:, bounds[0] : bounds[-1]]
        self._latents = piece if self._latents is None else np.concat([self._latents, piece], 1)
        self._planned_samples += piece.shape[1] * HOP_SAMPLES
        self._planned_words, self._sentence_planned = end, closes

    def render(self, last: bool) -> bool:
        """Renders one chunk of what is planned. With `last`, nothing more will be."""
        if self._latents is None:
            return False
        closes = self._sentence_planned or last
        start, planned = self._rendered_frames, self._latents.shape[1]
        most = _CHUNK_FRAMES if self._playout.pcm else _FIRST_CHUNK_FRAMES
        end = min(start + most, planned if closes else planned - _CONTEXT_FRAMES)
        if end <= start:
            return False
        first = max(0, start - _CONTEXT_FRAMES)
        audio = self._voice.render(self._latents[:, first : end + _CONTEXT_FRAMES])
        self._write(audio[(start - first) * HOP_SAMPLES : (end - first) * HOP_SAMPLES])
        self._rendered_frames = end
        if closes and end == planned:
            gap = np.zeros(self._voice.sample_rate_hz * _SENTENCE_GAP_MS // 1000, np.float32)
            self._write(gap)
            self._planned_samples += len(gap)
            self._first_word, self._latents, self._rendered_frames = self._planned_words, None, 0
        return True

    def _next_piece(self, words: Sequence[SpokenWord], final: bool) -> tuple[int, bool]:
        """Where it ends, and whether more words would leave that unchanged."""
        letters, most = 0, _MOST_LETTERS if self._planned_samples else _MOST_FIRST_LETTERS
        for index in range(self._planned_words, len(words)):
            letters += len(words[index].spoken)
            pause = _break_after(words, index, final)
            if pause == "sentence" or letters >= (_LEAST_LETTERS if pause else most):
                return index + 1, True
        # A word is blurred unless it is planned with the true next one.
        return len(words) - 1, False

    def _write(self, audio: Floats) -> None:
        if not self._playout.pcm:
            audible = np.abs(audio) > _AUDIBLE
            silent = int(audible.argmax()) if audible.any() else len(audio)
            self._playout.skip(silent * 1000 // self._voice.sample_rate_hz)
        self._playout.pcm += self._resample(to_pcm(audio))


def _break_after(words: Sequence[SpokenWord], index: int, final: bool) -> str:
    if index + 1 == len(words):
        return "sentence" if final else words[index].ends
    return max(words[index].ends, words[index + 1].break_before, key=list(_BREAKS).index)


def _punctuated(words: Sequence[SpokenWord], index: int) -> str:
    spoken = words[index].spoken
    return spoken + _BREAKS[_break_after(words, index, False)] if spoken[-1:].isalnum() else spoken
