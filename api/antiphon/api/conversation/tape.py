"""The audio of sessions with `store: true`, from when it passes until api has it on disk.

As with journals, api pulls and acknowledges. If it falls too far behind, a recording is given up.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from itertools import islice

from antiphon.inference.link.audio import FRAME_BYTES
from antiphon.inference.link.entries import Record

# For all of a process's tapes together: 256 MiB, or 46 minutes of calls.
MAX_HELD_FRAMES = (256 << 20) // (2 * FRAME_BYTES)
# This bounds the time that one answer takes from the audio.
MAX_ANSWER_FRAMES = 200
_LEAST_TAKE_FRAMES = 10


class Take(Record, frozen=True):
    """Both speakers' frames from number `first` on, where no bytes mean silence."""

    session_id: str
    first: int
    caller: list[bytes]
    assistant: list[bytes]
    failed: bool = False
    # After a resume elsewhere, the frames before these may be missing.
    after_gap: bool = False

    @property
    def end(self) -> int:
        return self.first + len(self.caller)


class Tape:
    def __init__(self, session_id: str, on_failed: Callable[[], None], first: int = 0) -> None:
        self.session_id = session_id
        self.closed = self.failed = False
        self.caller: deque[bytes] = deque()
        self.assistant: deque[bytes] = deque()
        self._stored = self._first = first
        self._on_failed = on_failed

    def close(self) -> None:
        # The output is a frame or two behind.
        self.assistant.extend([b""] * (len(self.caller) - len(self.assistant)))
        self.closed = True

    def fail(self) -> None:
        if not self.failed:
            self.failed, self.caller, self.assistant = True, deque(maxlen=0), deque(maxlen=0)
            self._on_failed()

    def take(self, most_frames: int) -> Take | None:
        ready = min(len(self.caller), len(self.assistant))
        if ready < _LEAST_TAKE_FRAMES and not (self.closed or self.failed):
            return None
        count = min(ready, most_frames)
        sides = list(islice(self.caller, count)), list(islice(self.assistant, count))
        return Take(self.session_id, self._stored, *sides, self.failed, self._stored == self._first)

    def acknowledge(self, end: int) -> None:
        while self._stored < end and self.caller and self.assistant:
            self._stored += 1
            self.caller.popleft()
            self.assistant.popleft()


class Tapes:
    def __init__(self) -> None:
        self.open: dict[str, Tape] = {}

    def add(self, tape: Tape) -> None:
        self.open[tape.session_id] = tape

    def keep_within_bound(self) -> None:
        tapes = self.open.values()
        while sum(len(one.caller) for one in tapes) > MAX_HELD_FRAMES:
            max(tapes, key=lambda one: len(one.caller)).fail()

    def acknowledge(self, ends: Mapping[str, int], discarded: Iterable[str]) -> None:
        for session_id, end in ends.items():
            if tape := self.open.pop(session_id, None):
                tape.acknowledge(end)
                if tape.failed or tape.caller or not tape.closed:
                    # It goes to the back, so that every tape gets its turn.
                    self.add(tape)
        for session_id in discarded:
            if tape := self.open.pop(session_id, None):
                tape.fail()

    def takes(self) -> list[Take]:
        takes, room = [], MAX_ANSWER_FRAMES
        for tape in self.open.values():
            if room > 0 and (take := tape.take(room)):
                takes.append(take)
                room -= len(take.caller)
        return takes
