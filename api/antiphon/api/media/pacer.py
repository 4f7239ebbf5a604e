"""Keeps the output a steady stream of frames, however the worker's answers arrive.

Each tick opens one slot in the stream. A frame leaves the moment that it has a slot, so the output
is never ahead of the clock.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from antiphon.api.media.levels import PauseDetector
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Word
from antiphon.inference.link.messages import ReplyTiming

# Two ticks, less a little for a timer that fires early.
FILL_AFTER_S = (2 * FRAME_MS - 5) / 1000
# More than a worker can owe before it is given up. Beyond it, the oldest frame is dropped.
MAX_QUEUED_FRAMES = 250


class Frame(NamedTuple):
    """Audio (no bytes for silence), the slot it was made for, and what counts if it is sent."""

    slot: int
    pcm: bytes
    notes: Sequence[Word | ReplyTiming] = ()


class Pacer:
    def __init__(self) -> None:
        self.late_frames = 0
        self.next_slot = 0
        self._opened_s: deque[float] = deque()
        self._queue: deque[Frame] = deque(maxlen=MAX_QUEUED_FRAMES)
        self._pauses = PauseDetector()

    @property
    def open_slots(self) -> int:
        return len(self._opened_s)

    def tick(self, now_s: float) -> list[tuple[int, Frame]]:
        """Returns the frames to send now, each with the slot that it takes."""
        self._opened_s.append(now_s)
        due = self._release()
        while self._opened_s and now_s - self._opened_s[0] >= FILL_AFTER_S:
            self.late_frames += 1
            due.append(self._fill(Frame(self.next_slot, b"")))
        return due

    def push(self, frame: Frame) -> list[tuple[int, Frame]]:
        self._queue.append(frame)
        return self._release()

    def discard(self) -> None:
        self._queue.clear()

    def _release(self) -> list[tuple[int, Frame]]:
        due = []
        while self._queue:
            head = self._queue[0]
            # Frames queue only behind silence that was filled in. Pauses pay that delay back.
            behind = len(self._queue) > len(self._opened_s)
            if behind and not head.notes and self._pauses.is_spare(head.pcm):
                self._queue.popleft()
            elif self._opened_s:
                self._pauses.follow(head.pcm)
                due.append(self._fill(self._queue.popleft()))
            else:
                break
        return due

    def _fill(self, frame: Frame) -> tuple[int, Frame]:
        self._opened_s.popleft()
        self.next_slot += 1
        return self.next_slot - 1, frame
