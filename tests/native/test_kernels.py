"""The Triton kernels against the plain arithmetic: on a GPU, or else in Triton's interpreter."""

import os

import numpy as np
import pytest
import torch

from antiphon.inference.native.model import attention
from antiphon.inference.native.model.pages import PAGE_FRAMES, Pages
from antiphon.inference.native.model.shapes import Stack
from tests.native.rig import CPU

GPU = torch.cuda.is_available()
if not GPU:
    os.environ["TRITON_INTERPRET"] = "1"
kernels = pytest.importorskip("antiphon.inference.native.model.kernels", reason="needs Triton")

DEVICE = torch.device("cuda" if GPU else "cpu")
# The interpreter has no bfloat16.
DTYPE, TOLERANCE = (torch.bfloat16, 0.02) if GPU else (torch.float32, 1e-3)
STACK = Stack(layers=1, dim=128 + 128 * GPU, heads=1 + GPU, hidden=0)


@pytest.mark.parametrize(("eight_bit", "pinned"), [(False, 0), (True, 70), (False, 128)])
def test_kernels_agree_through_prefill_and_steps_past_the_window(eight_bit, pinned):
    torch.manual_seed(0)
    window, pages = 200, Pages(20, 200, 256)
    spans = [pages.open(pinned, np.full((pinned, 1), n, np.int32)) for n in range(2)]
    dtype = torch.int8 if eight_bit else DTYPE
    plain, fused = (attention.Cache(STACK, 20, PAGE_FRAMES, on, dtype) for on in (CPU, DEVICE))
    # Each pass: its length, and the real frames of each session in it.
    for size, counts in (64, (50, 0)), (256, (256, 0)), (256, (77, 190)), *[(1, (1, 1))] * 3:
        rows = [pages.grow(span, count) for span, count in zip(spans, counts, strict=True)]
        rows = torch.from_numpy(np.stack([*rows, rows[0] * 0]))
        qkv = torch.randn(3, size, 3, STACK.heads, STACK.head_dim).to(DTYPE)
        expected, got = (
            attend(
                qkv.to(on),
                cache.data[0],
                cache.scales[0] if eight_bit else None,
                attention.make_view(rows.to(on), size, STACK.head_dim, window),
            ).cpu()
            for attend, cache, on in (
                (attention.attend, plain, CPU),
                (kernels.attend, fused, DEVICE),
            )
        )
        for row, count in enumerate(counts):
            pages.settle(spans[row])
            close = {"atol": TOLERANCE, "rtol": TOLERANCE}
            torch.testing.assert_close(got[row, :count], expected[row, :count], **close)
        assert got.isfinite().all()
    assert spans[0].skipped_pages
