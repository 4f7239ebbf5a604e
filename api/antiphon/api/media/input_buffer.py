"""Turns audio that comes in chunks, unevenly, into one frame per tick, with the least delay.

Frame `n` of the caller's stream has an *offset* at any moment: that time less `n` frames. Frames
that arrive on time all arrive at one offset, and late ones at a higher one. The buffer plays at
just above the offset that recent chunks needed. It moves there only in pauses, by cutting a quiet
frame or adding a silent one.
"""

from collections import deque

from antiphon.api.media.levels import PauseDetector
from antiphon.inference.link.audio import FRAME_BYTES, FRAME_MS, SILENCE

FRAME_S = FRAME_MS / 1000

# Lateness is remembered as the worst offset in each of the last few spans.
_SPAN_S = 0.5
_SPANS = 6
# Keeps the delay from flapping when chunks arrive right on a tick.
_HYSTERESIS_S = 0.002
# How long part of a frame waits for the rest, before it is taken for the end of the audio.
_REMAINDER_WAIT_S = 0.5


class InputBuffer:
    """The owner bounds it, by checking `backlog_s` before each `push`."""

    def __init__(self) -> None:
        self._frames: deque[bytes] = deque()
        self._remainder = b""
        self._frames_taken = 0
        self._pauses = PauseDetector()
        self._starved = True
        self._pushed_s = self._span_start_s = float("-inf")
        self._worst_offsets_s: deque[float] = deque(maxlen=_SPANS)
        self._target_offset_s = 0.0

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
            self._aim(now_s, count)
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
            and self._slack_s(now_s) >= FRAME_S + _HYSTERESIS_S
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
        self._worst_offsets_s.clear()
        self._span_start_s = float("-inf")

    def _aim(self, now_s: float, chunk_frames: int) -> None:
        offset_s = now_s - (self._frames_taken + len(self._frames)) * FRAME_S
        worst = self._worst_offsets_s
        if now_s - self._span_start_s >= _SPAN_S:
            self._span_start_s = now_s
            worst.append(offset_s)
        worst[-1] = max(worst[-1], offset_s)
        # The second worst: jitter recurs and is allowed for, while one stall is forgiven at once.
        recurring_s = sorted(worst)[-2:][0]
        # A client that sends long chunks keeps looser time, and has put up with delay already.
        margin_s = min(chunk_frames - 1, 4) * FRAME_S / 4
        self._target_offset_s = max(recurring_s, offset_s) + margin_s

    def _slack_s(self, now_s: float) -> float:
        return now_s - self._frames_taken * FRAME_S - self._target_offset_s

    def _take(self) -> bytes:
        self._frames_taken += 1
        return self._frames.popleft()
