"""A reply's sound and words, written by the compute thread and played by the frame clock."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from antiphon.inference.link.audio import FRAME_BYTES, FRAME_MS, FRAME_SAMPLES
from antiphon.inference.link.entries import Word
from antiphon.inference.link.pcm import from_pcm, to_pcm

_BYTES_PER_MS = FRAME_BYTES // FRAME_MS
_READY_MS = 60
_FAINT, _BREATH_MS = 0.005, 40


@dataclass(frozen=True, slots=True)
class Mark:
    """Where a word lies in the reply's sound."""

    text: str
    start_ms: int
    end_ms: int


class Playout:
    """Once it has sound, one thread only appends and the other only plays, so there is no lock."""

    def __init__(self, said_words: int = 0) -> None:
        """It counts on from `said_words`, which another instance has spoken."""
        self.said_words = said_words
        self.pcm = bytearray()
        self.marks = deque[Mark]()
        self.complete = False
        self._played_ms = 0
        self._word_start_ms = 0
        self._word_end_ms = 0
        self._gain = 1.0

    @property
    def buffered_ms(self) -> int:
        return len(self.pcm) // _BYTES_PER_MS - self._played_ms

    @property
    def ready(self) -> bool:
        """Whether there is enough sound to start on."""
        return self.buffered_ms >= _READY_MS or self.complete

    @property
    def finished(self) -> bool:
        return self.complete and self.buffered_ms <= 0

    def skip(self, duration_ms: int) -> None:
        """Drops silence from the start. Call it before there is any sound to play."""
        self._played_ms += duration_ms

    def trim(self) -> None:
        """Drops the silence from the end, but for a breath. Call it once all sound is written."""
        loud = np.flatnonzero(np.abs(from_pcm(bytes(self.pcm))) > _FAINT)
        end_ms = int(loud.max(initial=0)) * FRAME_MS // FRAME_SAMPLES + _BREATH_MS
        del self.pcm[end_ms * _BYTES_PER_MS :]

    def play(self, now_ms: int, gain: float) -> tuple[bytes, list[Word]]:
        """The next frame, and the words that start in it. A `gain` of zero fades out and pauses."""
        starved = self.buffered_ms < FRAME_MS and not self.complete
        if starved or gain == self._gain == 0:
            return b"", []
        at_ms = self._played_ms
        first = at_ms * _BYTES_PER_MS
        pcm = bytes(self.pcm[first : first + FRAME_BYTES]).ljust(FRAME_BYTES, b"\0")
        if not gain == self._gain == 1:
            pcm = to_pcm(from_pcm(pcm) * np.linspace(self._gain, gain, FRAME_SAMPLES, dtype="f"))
        self._gain = gain
        if gain == 0:
            # Take up again from the start of the word that was cut.
            if at_ms < self._word_end_ms:
                self._played_ms = self._word_start_ms
            return pcm, []
        self._played_ms += FRAME_MS
        words = []
        while self.marks and (self.marks[0].start_ms < self._played_ms or self.finished):
            mark = self.marks.popleft()
            self._word_start_ms, self._word_end_ms = mark.start_ms, mark.end_ms
            start_ms, end_ms = (now_ms + max(0, ms - at_ms) for ms in (mark.start_ms, mark.end_ms))
            words.append(Word("assistant", mark.text, start_ms, end_ms))
        self.said_words += len(words)
        return pcm, words
