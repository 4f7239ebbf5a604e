"""Turns sessions' 20 ms frames into one batch every 80 ms, on a thread of its own.

Media's ticks still set each session's time: it takes a step only when it has the frames for one.
"""

import math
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
from antiphon.inference.native.model.shapes import STEP_MS, STEP_SAMPLES
from antiphon.inference.native.model.tokens import Floats, Ints, Prompt

BLOCK_FRAMES = STEP_MS // FRAME_MS
_STEP_S = STEP_MS / 1000
# A few sessions' extra step fits in this much slack.
_CATCH_UP_S = 0.02
# Five seconds. Beyond it, the model misses the oldest frame.
_MOST_FRAMES = 250
_SAFETY_S = 0.003
_REMEMBERED_STEPS = 25


class Input(NamedTuple):
    """With `dictated` audio, which may be silence, the model is made to say that and `text`.

    A `spare` frame holds no speech, so a session that has fallen behind can skip it.
    """

    frame: int
    heard: bytes
    spare: bool
    dictated: bytes | None = None
    text: Sequence[int] = ()


class Block(NamedTuple):
    """A step's answer, begun at the time of `frame`. It is the model's `own` if none was forced."""

    frame: int
    step: Ints
    audio: Floats
    own: bool
    heard_until: int = -1


@dataclass(eq=False)
class Line:
    """What a session shares with the stepper. Each queue has one writer and one reader."""

    seed: int
    # A prompt, and what to prefill after it. None stands for the session's own latest steps.
    pasts: deque[tuple[Prompt, Ints | None]] = field(default_factory=deque)
    # Steps that another instance has taken since, and how many of those are prefilled by now.
    followed: deque[Ints] = field(default_factory=deque)
    warm_steps: int = -1
    inputs: deque[Input] = field(default_factory=lambda: deque(maxlen=_MOST_FRAMES))
    blocks: deque[Block] = field(default_factory=deque)
    fault: Exception | None = None
    closed: bool = False


@dataclass(slots=True)
class _Seat:
    lane: Lane
    steps: deque[Ints]
    dictation: Dictation = field(default_factory=Dictation)
    in_phase: bool = False
    followed_steps: int = 0


def frames_to_take(waiting: int, in_phase: bool) -> int:
    """Silence makes up a short block, which moves a session into phase so that it waits least.

    That happens as it joins, and once more if its ticks come so near a step that one misses it.
    """
    if not in_phase and waiting % BLOCK_FRAMES:
        return waiting % BLOCK_FRAMES
    return min(waiting, BLOCK_FRAMES) if waiting >= BLOCK_FRAMES - 1 else 0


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
        while True:
            self._changed.clear()
            if not self.run_step():
                self._changed.wait(min(1, self._next_step_s - self._clock_s()))

    def run_step(self) -> bool:
        """One live step or one pass of prefill. False if there is nothing to do for now."""
        self._seat_lines()
        live = {line: seat for line, seat in self._seats.items() if seat.lane.live}
        for inputs in (line.inputs for line in live):
            while len(inputs) >= 2 * BLOCK_FRAMES and all(
                inputs[n].spare for n in range(BLOCK_FRAMES)
            ):
                for _ in range(BLOCK_FRAMES):
                    inputs.popleft()
        now_s = self._clock_s()
        if not live:
            self._next_step_s = math.inf
        elif self._next_step_s == math.inf:
            self._next_step_s = now_s
        slack_s = self._next_step_s - now_s
        if slack_s <= 0:
            self._next_step_s += (-slack_s // _STEP_S + 1) * _STEP_S
            counts = {
                line: frames_to_take(len(line.inputs), s.in_phase) for line, s in live.items()
            }
            if counts := {line: count for line, count in counts.items() if count}:
                self._step(counts)
                self.recent_steps_s.append(self._clock_s() - now_s)
            return True
        behind = [line for line in live if len(line.inputs) >= 2 * BLOCK_FRAMES]
        behind = [line for line in behind if live[line].in_phase]
        if behind and slack_s >= _CATCH_UP_S:
            self._step(dict.fromkeys(behind, BLOCK_FRAMES))
            return True
        return self._batcher.prefill(slack_s - _SAFETY_S)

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
            while line.followed:
                seat.steps.extend(more := line.followed.popleft())
                seat.followed_steps += len(more)
                self._batcher.extend(seat.lane, more)
            if seat.lane.live:
                line.warm_steps = seat.followed_steps

    def _past(self, line: Line, steps: deque[Ints]) -> tuple[Prompt, list[Ints]]:
        prompt, given = line.pasts.popleft()
        steps.extend(() if given is None else given)
        return prompt, list(steps)[len(prompt.steps) - self._window_frames :]

    def _step(self, counts: dict[Line, int]) -> None:
        lines, seats = list(counts), [self._seats[line] for line in counts]
        blocks = [[line.inputs.popleft() for _ in range(count)] for line, count in counts.items()]
        times = [
            block[-1].frame + min(len(line.inputs), BLOCK_FRAMES - 1)
            for line, block in zip(lines, blocks, strict=True)
        ]
        batch = [
            (seat.lane, _join([frame.heard for frame in block]), seat.dictation.next_step())
            for seat, block in zip(seats, blocks, strict=True)
        ]
        results = self._batcher.step(batch)
        for line, frame, block, (*_, forced), result in zip(
            lines, times, blocks, batch, results, strict=True
        ):
            self._seats[line].in_phase = True
            if result.sane:
                self._seats[line].steps.append(result.tokens)
                own, until = forced is UNFORCED, block[-1].frame
                line.blocks.append(Block(frame, result.tokens, result.audio, own, until))
            else:
                line.fault = ArithmeticError("the model gave a number that is not finite")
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
    return from_pcm(b"".join(frame or SILENCE for frame in frames).rjust(2 * STEP_SAMPLES, b"\0"))
