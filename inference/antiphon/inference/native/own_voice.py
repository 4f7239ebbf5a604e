"""The model's own speech, from 80 ms blocks to 20 ms frames with their words."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from antiphon.inference.link.audio import FRAME_MS, FRAME_SAMPLES
from antiphon.inference.link.entries import Word
from antiphon.inference.link.pcm import Samples, level_db, to_pcm
from antiphon.inference.native.model.shapes import STEP_MS
from antiphon.inference.native.model.tokens import TEXT
from antiphon.inference.native.stepper import BLOCK_FRAMES, Block

# The codec's silence is faint noise, and clients that detect speech by energy need none.
_SILENT_DBFS = -62
_WORD_START = "\u2581"
_LONGEST_WORD_PIECES = 16


@dataclass(slots=True)
class _Frame:
    """Each of its `words` has a number of steps, of which all but the last have sounded."""

    due_index: int
    audio: Samples | None
    words: list[tuple[str, int]] = field(default_factory=list)


class OwnVoice:
    def __init__(
        self,
        piece: Callable[[int], str],
        decode: Callable[[list[int]], str],
        lag_frames: int,
    ) -> None:
        """`piece` is "" for a token that is no text. A step may take `lag_frames` to come back."""
        self.late_frames = 0
        self._piece, self._decode, self._lag_frames = piece, decode, lag_frames
        self._frames = deque[_Frame]()
        self._word: list[int] = []
        self._gain = 0.0
        self._sounding = False

    def take(self, block: Block) -> None:
        audible = block.own and level_db(block.audio) > _SILENT_DBFS
        frames = [
            _Frame(block.frame + self._lag_frames + number, audio if audible else None)
            for number, audio in enumerate(block.audio.reshape(BLOCK_FRAMES, -1))
        ]
        # Text runs a step ahead of sound, so a word of one token is known to be whole in time.
        token = int(block.step[TEXT])
        piece = self._piece(token) if block.own else ""
        if not piece or piece.startswith(_WORD_START) or len(self._word) >= _LONGEST_WORD_PIECES:
            if block.own and (text := "".join(self._decode(self._word).split())):
                frames[0].words.append((text, len(self._word)))
            self._word = []
        if piece:
            self._word.append(token)
        self._frames += frames

    def play(self, index: int, silenced: bool) -> tuple[bytes, list[Word]]:
        frames = self._frames
        # After a late step, pauses pay the delay back.
        while frames and frames[0].due_index < index and (silenced or _is_spare(frames[0])):
            frames.popleft()
        if not frames or (frames[0].due_index > index and not self._sounding):
            self.late_frames += self._sounding
            return b"", []
        frame, gain, self._gain = frames.popleft(), self._gain, float(not silenced)
        self._sounding = frame.audio is not None and not silenced
        now_ms = index * FRAME_MS
        words = [
            Word("assistant", text, max(0, now_ms - (steps - 1) * STEP_MS), now_ms + STEP_MS)
            for text, steps in ([] if silenced else frame.words)
        ]
        if frame.audio is None or gain == self._gain == 0:
            return b"", words
        if gain == self._gain:
            return to_pcm(frame.audio), words
        return to_pcm(frame.audio * np.linspace(gain, self._gain, FRAME_SAMPLES, dtype="f")), words


def _is_spare(frame: _Frame) -> bool:
    return frame.audio is None and not frame.words
