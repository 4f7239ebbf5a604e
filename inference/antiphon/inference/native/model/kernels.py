"""`attention.attend` as two Triton kernels.

A live step is bound by reading the cache, so the second kernel reads each session's own pages once
and widens 8-bit values only in registers. Neither torch's attention nor cuDNN's takes pages,
8-bit values or a pinned prompt.
"""

from typing import TYPE_CHECKING

import triton
import triton.language as tl
from torch import Tensor

from antiphon.inference.native.model import pages

if TYPE_CHECKING:
    from antiphon.inference.native.model.attention import View

_START, _COUNT = tl.constexpr(pages.START), tl.constexpr(pages.COUNT)
_PINNED, _SKIPPED = tl.constexpr(pages.PINNED), tl.constexpr(pages.SKIPPED)
_TABLE = tl.constexpr(pages.TABLE)
# Queries to a tile, warps and pipeline stages. The tensor cores take no fewer than 16 rows.
LIVE_LAUNCH, PREFILL_LAUNCH = (16, 2, 3), (64, 4, 3)


def attend(qkv: Tensor, data: Tensor, scales: Tensor | None, view: "View") -> Tensor:
    batch, frames, _, heads, head_dim = qkv.shape
    answers = qkv.new_empty(batch, frames, heads, head_dim)
    shared = qkv, view.turns, view.spans, *data, *((None, None) if scales is None else scales)
    sizes = frames, heads, head_dim, data.shape[-2], view.spans.shape[1]
    tile, warps, stages = LIVE_LAUNCH if frames <= LIVE_LAUNCH[0] else PREFILL_LAUNCH
    _store[heads, batch, frames](*shared, *sizes, num_warps=1)
    _answer[heads, batch, triton.cdiv(frames, tile)](
        *shared, answers, *sizes, view.window, tile, num_warps=warps, num_stages=stages
    )
    return answers


@triton.jit
def _rotated(x: tl.tensor, turns: tl.tensor, channels: tl.tensor, DIM: tl.constexpr) -> tl.tensor:
    own, other = tl.load(x + channels).to(tl.float32), tl.load(x + (channels ^ 1)).to(tl.float32)
    return own * tl.load(turns + channels) + other * tl.load(turns + DIM + channels)


@triton.jit
def _put(
    x: tl.tensor, data: tl.tensor, scales: tl.tensor, at: tl.tensor, DIM: tl.constexpr
) -> None:
    if scales is not None:
        # The sum carries a NaN into the scale, where the maximum would drop it.
        scale = tl.maximum(tl.max(tl.abs(x)), 1e-20) / 127 + 0 * tl.sum(x)
        tl.store(scales + at, scale)
        x = tl.floor(x / scale + 0.5)
    tl.store(data + at * DIM + tl.arange(0, DIM), x.to(data.dtype.element_ty))


@triton.jit
def _store(
    qkv: tl.tensor,
    turns: tl.tensor,
    spans: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    key_scales: tl.tensor,
    value_scales: tl.tensor,
    FRAMES: tl.constexpr,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    PAGE: tl.constexpr,
    ROW: tl.constexpr,
) -> None:
    head, row, frame = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    span = spans + row * ROW
    if frame < tl.load(span + _COUNT):
        position = tl.load(span + _START) + frame
        entry = (position // PAGE - tl.load(span + _SKIPPED)) % (ROW - _TABLE)
        at = (tl.load(span + _TABLE + entry).to(tl.int64) * HEADS + head) * PAGE + position % PAGE
        token, channels = row * FRAMES + frame, tl.arange(0, DIM)
        key = qkv + ((token * 3 + 1) * HEADS + head) * DIM
        _put(_rotated(key, turns + token * 4 * DIM, channels, DIM), keys, key_scales, at, DIM)
        value = tl.load(key + HEADS * DIM + channels).to(tl.float32)
        _put(value, values, value_scales, at, DIM)


@triton.jit
def _answer(
    qkv: tl.tensor,
    turns: tl.tensor,
    spans: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    key_scales: tl.tensor,
    value_scales: tl.tensor,
    answers: tl.tensor,
    FRAMES: tl.constexpr,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    PAGE: tl.constexpr,
    ROW: tl.constexpr,
    WINDOW: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    head, row, first = tl.program_id(0), tl.program_id(1), tl.program_id(2) * TILE
    span = spans + row * ROW
    start, pinned = tl.load(span + _START), tl.load(span + _PINNED)
    end = start + tl.minimum(tl.load(span + _COUNT), first + TILE)
    frames = first + tl.arange(0, TILE)[:, None]
    tokens, positions = row * FRAMES + tl.minimum(frames, FRAMES - 1), start + frames
    channels, offsets = tl.arange(0, DIM)[None, :], tl.arange(0, PAGE)
    operand: tl.constexpr = (keys if key_scales is None else qkv).dtype.element_ty

    # A running softmax in base 2: the highest score, the sum of weights, the weighted values.
    top = tl.full([TILE], -1e30, tl.float32)
    total = tl.zeros([TILE], tl.float32)
    mixed = tl.zeros([TILE, DIM], tl.float32)
    for sliding in tl.static_range(2):
        turn = turns + (tokens * 2 + 1 - sliding) * 2 * DIM
        query = _rotated(qkv + (tokens * 3 * HEADS + head) * DIM, turn, channels, DIM).to(operand)
        if sliding:
            oldest = tl.maximum(positions + 1 - (WINDOW - pinned), pinned)
            low, high, skipped = tl.min(oldest), end, tl.load(span + _SKIPPED)
        else:
            oldest = positions * 0
            low, high, skipped = pinned * 0, tl.minimum(pinned, end), pinned * 0
        newest = tl.minimum(positions, high - 1)
        for page in range(low // PAGE, tl.cdiv(high, PAGE)):
            held = tl.load(span + _TABLE + (page - skipped) % (ROW - _TABLE)).to(tl.int64)
            at = (held * HEADS + head) * PAGE
            within, seen = offsets[:, None] * DIM + channels, page * PAGE + offsets
            scores = tl.dot(query, tl.trans(tl.load(keys + at * DIM + within).to(operand)))
            if key_scales is not None:
                scores *= tl.load(key_scales + at + offsets)[None, :]
            visible = (seen[None, :] >= oldest) & (seen[None, :] <= newest)
            scores = tl.where(visible, scores * (1.4426950408889634 / DIM**0.5), -float("inf"))
            higher = tl.maximum(top, tl.max(scores, 1))
            weights, fade = tl.exp2(scores - higher[:, None]), tl.exp2(top - higher)
            top, total = higher, total * fade + tl.sum(weights, 1)
            if value_scales is not None:
                weights *= tl.load(value_scales + at + offsets)[None, :]
            value = tl.load(values + at * DIM + within).to(operand)
            mixed = tl.dot(weights.to(operand), value, mixed * fade[:, None])
    answer = mixed / tl.where(total == 0, 1, total)[:, None]
    tl.store(answers + (tokens * HEADS + head) * DIM + channels, answer, frames < FRAMES)
