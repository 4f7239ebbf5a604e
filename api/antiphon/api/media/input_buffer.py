"""Turns a WebSocket's audio, which comes in chunks and unevenly, into one frame per tick.

TCP loses nothing, and a client may stop or run ahead at will, so speech passes untouched. The delay
moves only in pauses, by cutting a quiet frame or adding a silent one.
"""

from collections import deque

from antiphon.api.media.lateness import HYSTERESIS_S, Lateness
from antiphon.api.media.levels import PauseDetector
from antiphon.inference.link.audio import FRAME_BYTES, FRAME_MS, SILENCE

FRAME_S = FRAME_MS / 1000

# How long part of a frame waits for the rest, before it is taken for the end of the audio.
_REMAINDER_WAIT_S = 0.5


class InputBuffer:
    """The owner bounds it, by checking `backlog_s` before each `push`."""

    def __init__(self) -> None:
        self._frames: deque[bytes] = deque()
        self._remainder = b""
        self._frames_taken = 0
        self._pauses = PauseDetector()
        self._lateness = Lateness()
        self._starved = True
        self._pushed_s = float("-inf")
        self._margin_s = 0.0

    @property
    def backlog_s(self) -> float:
        return len(self._frames) * FRAME_S

    def push(self, pcm: bytes, now_s: float) -> None:
        """Takes any whole number of samples, in the link's format."""
        self._pushed_s = now_s
        data = self._remainder + pcm
        count = len(data) // FRAME_BYTES
        self._remainder = data[count * FRAME_BYTES :]
        if count:
            self._lateness.arrived((self._frames_taken + len(self._frames)) * FRAME_S, now_s)
            # A client that sends long chunks keeps looser time, and has put up with delay already.
            self._margin_s = min(count - 1, 4) * FRAME_S / 4
            self._frames.extend(data[n * FRAME_BYTES : (n + 1) * FRAME_BYTES] for n in range(count))

    def pop(self, now_s: float) -> bytes:
        """This tick's frame. No bytes mean silence."""
        frames = self._frames
        if self._remainder and not frames and now_s - self._pushed_s > _REMAINDER_WAIT_S:
            frames.append(self._remainder.ljust(FRAME_BYTES, b"\0"))
            self._remainder = b""
        if not frames:
            self._starved = True
            self._pauses.follow(b"")
            return b""
        if self._slack_s(now_s) < 0 and (self._starved or self._pauses.is_spare(frames[0])):
            return b""
        while (
            len(frames) > 1
            and self._slack_s(now_s) >= FRAME_S + HYSTERESIS_S
            and self._pauses.is_spare(frames[0])
        ):
            self._take()
        self._starved = False
        frame = self._take()
        self._pauses.follow(frame)
        return b"" if frame == SILENCE else frame

    def discard(self) -> None:
        """Drops what is waiting, and with it the offsets that counted on playing it."""
        self._frames.clear()
        self._remainder = b""
        self._lateness = Lateness()

    def _slack_s(self, now_s: float) -> float:
        return self._lateness.overdue_s(self._frames_taken * FRAME_S, now_s) - self._margin_s

    def _take(self) -> bytes:
        self._frames_taken += 1
        return self._frames.popleft()
