"""Turns sessions' 20 ms frames into one batch every 80 ms, on a thread of its own.

Media's ticks are the only clock: a step is due when the frames for it have come.
"""

import logging
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from antiphon.inference.link.audio import FRAME_MS, SILENCE
from antiphon.inference.link.pcm import from_pcm
from antiphon.inference.native.dictation import Dictation
from antiphon.inference.native.model import tokens
from antiphon.inference.native.model.batcher import UNFORCED, Batcher, Lane
from antiphon.inference.native.model.shapes import STEP_MS
from antiphon.inference.native.model.tokens import Floats, Ints, Prompt

log = logging.getLogger(__name__)

BLOCK_FRAMES = STEP_MS // FRAME_MS
# Media processes tick out of phase, so the batch waits this long for a session, but no longer.
_PATIENCE_FRAMES = 2
# Five seconds. Beyond it, the model misses the oldest frame.
_MOST_FRAMES = 250
_SAFETY_S = 0.003
_REMEMBERED_STEPS = 25


class Input(NamedTuple):
    """With `dictated` audio, which may be silence, the model is made to say that and `text`."""

    frame: int
    heard: bytes
    dictated: bytes | None = None
    text: Sequence[int] = ()


class Block(NamedTuple):
    """The answer to four frames. It is the model's `own` if nothing was forced."""

    last_frame: int
    step: Ints
    audio: Floats
    own: bool


@dataclass(eq=False)
class Line:
    """What a session shares with the stepper. Each queue has one writer and one reader."""

    seed: int
    # A prompt, and what to prefill after it. None stands for the session's own latest steps.
    pasts: deque[tuple[Prompt, Ints | None]] = field(default_factory=deque)
    inputs: deque[Input] = field(default_factory=lambda: deque(maxlen=_MOST_FRAMES))
    blocks: deque[Block] = field(default_factory=deque)
    fault: Exception | None = None
    closed: bool = False


@dataclass(slots=True)
class _Seat:
    lane: Lane
    steps: deque[Ints]
    dictation: Dictation = field(default_factory=Dictation)


def is_due(waiting_frames: Sequence[int]) -> bool:
    """Sessions that fall out of step come back into it, since they wait for each other."""
    fewest, most = min(waiting_frames, default=0), max(waiting_frames, default=0)
    return fewest >= BLOCK_FRAMES or most >= BLOCK_FRAMES + _PATIENCE_FRAMES


class Stepper:
    def __init__(
        self, batcher: Batcher, window_frames: int, clock_s: Callable[[], float] = time.monotonic
    ) -> None:
        self.recent_steps_s = deque([0.0], _REMEMBERED_STEPS)
        self._batcher, self._window_frames, self._clock_s = batcher, window_frames, clock_s
        self._arriving = deque[Line]()
        self._seats: dict[Line, _Seat] = {}
        self._changed = threading.Event()
        self._next_step_s = math.inf

    def add(self, line: Line) -> None:
        self._arriving.append(line)

    def wake(self) -> None:
        self._changed.set()

    def run_forever(self) -> None:
        try:
            while self._changed.wait():
                self._changed.clear()
                while self.run_step():
                    pass
        except Exception:
            # A device's faults are lasting, and only a new process gets a sound one.
            log.exception("The native model failed")
            os._exit(1)

    def run_step(self) -> bool:
        """One live step or one pass of prefill. False if there is nothing to do for now."""
        self._seat_lines()
        live = [line for line, seat in self._seats.items() if seat.lane.live]
        if is_due([len(line.inputs) for line in live]):
            self._step([line for line in live if len(line.inputs) >= BLOCK_FRAMES], len(live))
            return True
        slack_s = self._next_step_s - self._clock_s() - _SAFETY_S if live else math.inf
        return self._batcher.prefill(slack_s)

    def _seat_lines(self) -> None:
        # Counted first: whoever made room for these has closed by now.
        arrivals = len(self._arriving)
        for line in [line for line in self._seats if line.closed or line.fault]:
            self._batcher.close(self._seats.pop(line).lane)
        if not self._seats:
            self.recent_steps_s.extend([0.0] * _REMEMBERED_STEPS)
        for line in (self._arriving.popleft() for _ in range(arrivals)):
            if line.closed:
                continue
            steps = deque[Ints](maxlen=self._window_frames)
            if lane := self._batcher.open(*self._past(line, steps), line.seed):
                self._seats[line] = _Seat(lane, steps)
            else:
                line.fault = RuntimeError("the device has no room for the session")
        for line, seat in self._seats.items():
            if line.pasts:
                self._batcher.rewrite(seat.lane, *self._past(line, seat.steps))

    def _past(self, line: Line, steps: deque[Ints]) -> tuple[Prompt, list[Ints]]:
        prompt, given = line.pasts.popleft()
        steps.extend(() if given is None else given)
        return prompt, list(steps)[len(prompt.steps) - self._window_frames :]

    def _step(self, lines: list[Line], live: int) -> None:
        started_s = self._clock_s()
        # A session that is catching up steps between the others' steps, and must not move them.
        if 2 * len(lines) > live or started_s > self._next_step_s:
            self._next_step_s = started_s + STEP_MS / 1000
        seats = [self._seats[line] for line in lines]
        blocks = [[line.inputs.popleft() for _ in range(BLOCK_FRAMES)] for line in lines]
        batch = [
            (seat.lane, _join([frame.heard for frame in block]), seat.dictation.next_step())
            for seat, block in zip(seats, blocks, strict=True)
        ]
        results = self._batcher.step(batch)
        for line, block, (*_, forced), result in zip(lines, blocks, batch, results, strict=True):
            if result.sane:
                self._seats[line].steps.append(result.tokens)
                line.blocks.append(
                    Block(block[-1].frame, result.tokens, result.audio, forced is UNFORCED)
                )
            else:
                line.fault = ArithmeticError("the model gave a number that is not finite")
        self.recent_steps_s.append(self._clock_s() - started_s)
        self._dictate(seats, blocks)

    def _dictate(self, seats: list[_Seat], blocks: list[list[Input]]) -> None:
        sounding = {
            seat.lane: _join([frame.dictated for frame in block])
            for seat, block in zip(seats, blocks, strict=True)
            if any(frame.dictated for frame in block)
        }
        encoded = self._batcher.encode(list(sounding.items())).tolist() if sounding else []
        codes = dict(zip(sounding, encoded, strict=True))
        for seat, block in zip(seats, blocks, strict=True):
            silenced = any(frame.dictated is not None for frame in block)
            text = [token for frame in block for token in frame.text]
            seat.dictation.add(codes.get(seat.lane, tokens.SILENCE if silenced else None), text)


def _join(frames: Sequence[bytes | None]) -> Floats:
    return from_pcm(b"".join(frame or SILENCE for frame in frames))
