"""Owns the device: the weights, the caches, and the graphs that run on them."""

from __future__ import annotations

import timeit
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from antiphon.inference.gpu.graphs import Graphed, batch_sizes, graph_pool
from antiphon.inference.native.model.attention import Cache
from antiphon.inference.native.model.language import LanguageModel, Sampling
from antiphon.inference.native.model.mimi import Decoder, Encoder
from antiphon.inference.native.model.pages import (
    COUNT,
    PAGE_FRAMES,
    START,
    TABLE,
    Pages,
    most_pages,
    pages_for,
)
from antiphon.inference.native.model.shapes import STEP_SAMPLES
from antiphon.inference.native.model.tokens import ASSISTANT, CALLER, FREE, WIDTH
from antiphon.inference.native.model.weights import Weights

# A pass of the shorter length costs little more than reading the weights.
PASS_FRAMES = PAGE_FRAMES, 4 * PAGE_FRAMES
# Allowed at full size for a session's codec with its share of the graphs, and for all the rest.
_SESSION_BYTES, _WORKING_BYTES = 24 << 20, 2 << 30


class NoRoomError(Exception):
    """The device has no memory for even one session."""


@dataclass(frozen=True)
class Options:
    window_frames: int
    most_sessions: int
    eight_bit: bool = False
    sampling: Sampling = field(default_factory=Sampling)


class Runner:
    """Session slots run from 1 to `slots`. Each has a second encoder stream, at `slots` more."""

    def __init__(self, model: LanguageModel, codec: Weights, options: Options) -> None:
        self.model, self.options = model, options
        device, shape = model.device, model.shape
        dtype = torch.int8 if options.eight_bit else model.dtype
        self.page_bytes = PAGE_FRAMES * Cache.frame_bytes(shape.temporal, dtype)
        session_pages = most_pages(options.window_frames)
        self.slots, pool = options.most_sessions, graph_pool(device)
        if device.type == "cuda":
            # The codec runs in single precision, which otherwise leaves the tensor cores idle.
            torch.set_float32_matmul_precision("high")
            torch.cuda.empty_cache()
            free_bytes = torch.cuda.mem_get_info(device)[0] - _WORKING_BYTES
            session_bytes = session_pages * self.page_bytes + _SESSION_BYTES
            self.slots = min(self.slots, free_bytes // session_bytes)
            if self.slots < 1:
                raise NoRoomError(
                    f"a session needs {session_bytes / 1e9:.1f} GB beside the weights"
                )
        # Each slot has room for a full window, so a running session never lacks a page.
        count = self.slots * session_pages + pages_for(PASS_FRAMES[-1])
        self.pages = Pages(count, options.window_frames, PASS_FRAMES[-1])
        self.cache = Cache(shape.temporal, count, PAGE_FRAMES, device, dtype)
        self.encoder = Encoder(codec, shape.codec, 2 * self.slots + 1)
        self.decoder = Decoder(codec, shape.codec, self.slots + 1)

        def ints(*size: int) -> Tensor:
            return torch.zeros(size, dtype=torch.int32, device=device)

        rows, sizes, width = self.slots, batch_sizes(self.slots), self.pages.row_width
        streams = torch.zeros(rows, STEP_SAMPLES, device=device), ints(rows), ints(rows)
        draws = torch.zeros(rows, CALLER, device=device)
        blanks = *streams, ints(rows, width), ints(rows, WIDTH), ints(rows, WIDTH), draws
        self.step = Graphed(self._step, blanks, sizes, pool)
        self.encode = Graphed(lambda *stream: [self.encoder(*stream)], streams, sizes, pool)
        self.prefill = {
            frames: Graphed(self._prefill, [ints(1, frames, WIDTH), ints(1, width)], [1], pool)
            for frames in PASS_FRAMES
        }

    def most_within(self, budget_ms: float) -> tuple[int, float]:
        """The most sessions whose step takes no longer at a full window, and the time it takes.

        It writes to the cache, so call it before any session opens.
        """
        window_frames = self.options.window_frames
        for sessions in reversed(batch_sizes(self.slots)):
            spans = np.zeros((sessions, self.pages.row_width), np.int32)
            spans[:, START], spans[:, COUNT] = window_frames - 1, 1
            pages = np.arange(sessions * pages_for(window_frames)).reshape(sessions, -1)
            spans[:, TABLE : TABLE + pages.shape[1]] = pages
            audio, draws = (np.zeros((sessions, n), np.float32) for n in (STEP_SAMPLES, CALLER))
            steps = np.zeros((sessions, WIDTH), np.int32)
            step = partial(self.step, audio, steps[:, 0], steps[:, 0], spans, steps, steps, draws)
            taken_ms = 1000 * min(timeit.repeat(step, number=1, repeat=3))
            self.cache.wipe(torch.from_numpy(pages[:, -1]).to(self.model.device))
            if taken_ms <= budget_ms:
                return sessions, taken_ms
        return 0, taken_ms

    def wipe_slot(self, slot: int) -> None:
        self.encoder.wipe(slot)
        self.encoder.wipe(slot + self.slots)
        self.decoder.wipe(slot)

    def wipe_stale_pages(self) -> None:
        if stale := self.pages.take_stale():
            self.cache.wipe(torch.tensor(stale, device=self.model.device))

    def _step(
        self,
        audio: Tensor,
        slots: Tensor,
        counts: Tensor,
        spans: Tensor,
        previous: Tensor,
        forced: Tensor,
        draws: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's step of tokens, its audio, and whether all its numbers were finite."""
        heard = self.encoder(audio, slots, counts)
        heard = torch.where(forced[:, CALLER:] == FREE, heard, forced[:, CALLER:])
        column = previous.clone()
        column[:, CALLER] = heard[:, 0]
        state = self.model.read(column[:, None], spans, self.cache, self.options.window_frames)
        said, logits = self.model.sample(state[:, 0], forced, draws, self.options.sampling)
        codes = torch.cat([previous[:, ASSISTANT, None], said[:, ASSISTANT + 1 :]], 1)
        sound = self.decoder(codes, slots, counts)
        sane = (torch.cat(logits, 1).sum(1) + sound.sum(1) + audio.sum(1)).isfinite()
        return torch.cat([said, heard], 1).int(), sound, sane

    def _prefill(self, columns: Tensor, spans: Tensor) -> tuple[Tensor]:
        """Returns one number, so that the caller waits for the pass and can time it."""
        states = self.model.read(columns, spans, self.cache, self.options.window_frames)
        return (states[:, 0, 0].float(),)
