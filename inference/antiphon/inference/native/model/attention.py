"""Causal attention over a paged cache, for all three transformers, live steps and prefill alike.

The functions here state the arithmetic and serve the CPU. `kernels` does the same on a GPU.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from antiphon.inference.native.model.pages import COUNT, PINNED, SKIPPED, START, TABLE
from antiphon.inference.native.model.shapes import Stack

_MAX_PERIOD = 10_000


@dataclass(frozen=True)
class View:
    """What every layer of one pass needs to know of its positions.

    `turns` is [batch, frames, 2, 2, head_dim]: the cosines and signed sines of the rotary angles,
    at a frame's own position and at the one from which it sees the pinned prompt. That second
    position leaves out the frames that have slid away, so the prompt never recedes past the window.
    """

    spans: Tensor
    turns: Tensor
    window: int


def make_view(spans: Tensor, frames: int, head_dim: int, window: int, rotary: bool = True) -> View:
    own = spans[:, START, None] + torch.arange(frames, device=spans.device)
    positions = torch.stack([own, own.clamp(max=window - 1)], -1) * rotary
    channels = torch.arange(head_dim, device=spans.device)
    # Single precision would blur the angles of a call that lasts hours.
    rates = torch.exp((channels // 2).double() * (-2 * math.log(_MAX_PERIOD) / head_dim))
    angles = positions[..., None] * (rates * (channels % 2 * 2 - 1))
    return View(spans, torch.stack([angles.cos(), angles.sin()], -2).float(), window)


class Cache:
    """Keys and values, [layer, 2, page, head, frame, head_dim].

    An 8-bit cache has a scale for each head of each frame.
    """

    def __init__(
        self, stack: Stack, pages: int, page_frames: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        shape = stack.layers, 2, pages, stack.heads, page_frames
        self.data = torch.zeros(*shape, stack.head_dim, device=device, dtype=dtype)
        self.scales = torch.zeros(shape, device=device) if dtype == torch.int8 else None
        self._attend = attend
        if device.type == "cuda":
            # Triton comes only with the CUDA builds of torch.
            from antiphon.inference.native.model import kernels

            self._attend = kernels.attend

    @staticmethod
    def frame_bytes(stack: Stack, dtype: torch.dtype) -> int:
        head_bytes = stack.head_dim * dtype.itemsize + (4 if dtype == torch.int8 else 0)
        return stack.layers * 2 * stack.heads * head_bytes

    def attend(self, layer: int, projected: Tensor, view: View) -> Tensor:
        """Stores the keys and values of [batch, frames, 3 * dim], and answers its queries."""
        scales = None if self.scales is None else self.scales[layer]
        qkv = projected.unflatten(-1, (3, -1, self.data.shape[-1]))
        return self._attend(qkv, self.data[layer], scales, view).flatten(2)

    def wipe(self, pages: Tensor) -> None:
        self.data.index_fill_(2, pages, 0)
        if self.scales is not None:
            self.scales.index_fill_(2, pages, 0)


def attend(qkv: Tensor, data: Tensor, scales: Tensor | None, view: View) -> Tensor:
    """`qkv` is [batch, frames, 3, heads, head_dim]; `data` and `scales` are one layer's."""
    answers = torch.zeros_like(qkv[:, :, 0])
    page_frames = data.shape[-2]
    for row, span in enumerate(view.spans.tolist()):
        start, count, pinned = span[START], span[COUNT], span[PINNED]
        if not count:
            continue
        query, key, value = qkv[row, :count].float().unbind(1)
        own, from_prompt = view.turns[row, :count].unbind(1)
        new = torch.arange(start, start + count)
        oldest = (new + 1 - (view.window - pinned)).clamp(min=pinned)
        prompt = torch.arange(min(pinned, start + count))
        seen = torch.cat([prompt, torch.arange(min(int(oldest[0]), start + count), start + count)])
        entries = seen // page_frames - span[SKIPPED] * (seen >= pinned)
        table = view.spans[row, TABLE:].long()
        pages, offsets = table[entries % len(table)], seen % page_frames

        # Indexing by page and offset puts the frames first: [frames, 2, heads, head_dim].
        fresh = torch.stack([_rotate(key, own), value], 1)
        if scales is not None:
            scale = fresh.abs().amax(-1).clamp(min=1e-20) / 127
            scales[:, pages[-count:], :, offsets[-count:]] = scale
            fresh = (fresh / scale[..., None]).round()
        data[:, pages[-count:], :, offsets[-count:]] = fresh.to(data.dtype)
        stored = data[:, pages, :, offsets].float()
        if scales is not None:
            stored *= scales[:, pages, :, offsets][..., None]

        keys, values = stored.unbind(1)
        parts = (from_prompt, keys[: len(prompt)]), (own, keys[len(prompt) :])
        scores = torch.cat(
            [torch.einsum("qhd,khd->hqk", _rotate(query, t), k) for t, k in parts], 2
        )
        visible = (seen <= new[:, None]) & ((seen < pinned) | (seen >= oldest[:, None]))
        weights = (scores / math.sqrt(qkv.shape[-1])).masked_fill(~visible, -math.inf).softmax(-1)
        answers[row, :count] = torch.einsum("hqk,khd->qhd", weights, values)
    return answers


def _rotate(x: Tensor, turns: Tensor) -> Tensor:
    """Turns each pair of neighbouring channels of [frames, heads, head_dim]."""
    swapped: Tensor = x.unflatten(-1, (-1, 2)).flip(-1).flatten(-2)
    return x * turns[:, None, 0] + swapped * turns[:, None, 1]
