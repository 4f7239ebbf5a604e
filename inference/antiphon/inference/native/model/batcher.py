"""Who is in the batch: admission, prefill in the slack, and the live step. One thread calls it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from antiphon.inference.native.model.pages import Span
from antiphon.inference.native.model.tokens import (
    CALLER,
    FREE,
    WIDTH,
    Floats,
    Ints,
    Prompt,
    to_columns,
)

if TYPE_CHECKING:
    from antiphon.inference.native.model.runner import Runner

UNFORCED = np.full(WIDTH, FREE, np.int32)
_REMEMBERED_PASSES = 8


@dataclass(eq=False)
class Lane:
    """One session's place in the batch. It is live once no columns are left to read."""

    slot: int
    random: np.random.Generator
    span: Span = field(default_factory=lambda: Span(0, []))
    columns: Ints = field(init=False)
    previous: Ints = field(init=False)
    # The steps that it was given to prefill.
    given: Ints = field(init=False)
    stepped: int = 0
    encoded: int = 0

    @property
    def live(self) -> bool:
        return self.span.frames >= len(self.columns)


class Stepped(NamedTuple):
    """If it is not `sane`, a number was not finite, and the session cannot go on."""

    tokens: Ints
    audio: Floats
    sane: bool


class Batcher:
    def __init__(self, runner: Runner, clock_s: Callable[[], float] = time.perf_counter) -> None:
        self._runner, self._pages, self._clock_s = runner, runner.pages, clock_s
        self._free_slots = list(range(runner.slots, 0, -1))
        self._waiting: list[Lane] = []
        self._passes_s = {frames: deque([0.0], _REMEMBERED_PASSES) for frames in runner.prefill}

    def open(self, prompt: Prompt, past: Sequence[Ints] | Ints, seed: int) -> Lane | None:
        """Queues the prefill of the prompt, and of the steps that were taken after it.

        The same steps and seed always go on alike, so this also takes over another's session.
        Returns None if there is no room.
        """
        if not self._free_slots:
            return None
        drawn = CALLER * (len(prompt.steps) + len(past))
        lane = Lane(
            self._free_slots.pop(), np.random.Generator(np.random.PCG64(seed).advance(drawn))
        )
        self.rewrite(lane, prompt, past)
        return lane

    def rewrite(self, lane: Lane, prompt: Prompt, past: Sequence[Ints] | Ints) -> None:
        """Gives a session another prompt and past to prefill. Its codec goes on undisturbed."""
        steps = np.concatenate([prompt.steps, np.array(past, np.int32).reshape(-1, WIDTH)])
        assert len(steps) >= 2 and len(prompt.steps) < self._runner.options.window_frames
        self._pages.close(lane.span)
        self._queue(lane, steps)
        lane.span = self._pages.open(len(prompt.steps), lane.columns[: prompt.public_frames])

    def extend(self, lane: Lane, past: Ints) -> None:
        """Adds to the past of a session that has taken no step of its own."""
        lane.random.random(CALLER * len(past))
        self._queue(lane, np.concatenate([lane.given, past]))

    def _queue(self, lane: Lane, steps: Ints) -> None:
        columns = to_columns(steps, self._runner.model.shape.text_tokens)
        lane.given, lane.columns, lane.previous = steps, columns[:-1], columns[-1]
        if lane not in self._waiting:
            self._waiting.append(lane)

    def close(self, lane: Lane) -> None:
        if lane in self._waiting:
            self._waiting.remove(lane)
        self._pages.close(lane.span)
        self._runner.wipe_stale_pages()
        self._runner.wipe_slot(lane.slot)
        self._free_slots.append(lane.slot)

    def prefill(self, slack_s: float) -> bool:
        """Runs one pass, if a session needs one and it fits in the slack."""
        if not self._waiting:
            return False
        # A new call's short prompt goes ahead of a long replay.
        lane = min(self._waiting, key=lambda lane: len(lane.columns) - lane.span.frames)
        self._pages.reuse(lane.span)
        if left := len(lane.columns) - lane.span.frames:
            sizes = [size for size, past in self._passes_s.items() if max(past) <= slack_s]
            if not sizes:
                # One slow pass must not hold up every later one.
                for past in self._passes_s.values():
                    past.append(min(past, key=lambda taken_s: taken_s or np.inf))
                return False
            self._read(lane, min((size for size in sizes if size >= left), default=max(sizes)))
        if lane.live:
            self._waiting.remove(lane)
        return True

    def step(self, batch: Sequence[tuple[Lane, Floats, Ints]]) -> list[Stepped]:
        """Advances each `(live lane, caller's audio, forced step)` by 80 ms."""
        lanes = [lane for lane, _, _ in batch]
        spans = np.stack([self._pages.grow(lane.span, 1) for lane in lanes])
        self._runner.wipe_stale_pages()
        tokens, audio, sane = self._runner.step(
            np.stack([heard for _, heard, _ in batch]),
            np.array([lane.slot for lane in lanes], np.int32),
            np.array([lane.stepped for lane in lanes], np.int32),
            spans,
            np.stack([lane.previous for lane in lanes]),
            np.stack([forced for _, _, forced in batch]),
            np.array([lane.random.random(CALLER) for lane in lanes], np.float32),
        )
        for lane, step in zip(lanes, tokens, strict=True):
            lane.previous = step
            lane.stepped += 1
            self._pages.settle(lane.span)
        return list(map(Stepped, tokens, audio, sane.tolist()))

    def encode(self, batch: Sequence[tuple[Lane, Floats]]) -> Ints:
        """The codes of 80 ms of each lane's second stream: speech that it is made to say."""
        (codes,) = self._runner.encode(
            np.stack([audio for _, audio in batch]),
            np.array([lane.slot + self._runner.slots for lane, _ in batch], np.int32),
            np.array([lane.encoded for lane, _ in batch], np.int32),
        )
        for lane, _ in batch:
            lane.encoded += 1
        return codes.astype(np.int32)

    def _read(self, lane: Lane, size: int) -> None:
        started_s = self._clock_s()
        unread = lane.columns[lane.span.frames :][:size]
        columns = np.zeros((1, size, WIDTH), np.int32)
        columns[0, : len(unread)] = unread
        span = self._pages.grow(lane.span, len(unread))
        self._runner.wipe_stale_pages()
        self._runner.prefill[size](columns, span[None])
        self._pages.settle(lane.span)
        self._passes_s[size].append(self._clock_s() - started_s)
