"""The Mimi codec, streamed one 80 ms frame at a time for any set of slots.

Signals are [batch, time, channels], which makes every convolution one matrix product. `slots` picks
each row's memory, and slot 0 takes the padding rows. `counts` are the frames that each has had.
"""

import torch
from torch import Tensor
from torch.nn import functional

from antiphon.inference.native.model.attention import Cache, make_view
from antiphon.inference.native.model.pages import PAGE_FRAMES, pages_for
from antiphon.inference.native.model.shapes import (
    CODEBOOKS,
    CODEC_STRIDES,
    CODEC_WINDOW,
    CodecShape,
)
from antiphon.inference.native.model.transformer import codec_layer, transform
from antiphon.inference.native.model.weights import Weights

# The transformers run at twice the frame rate, each slot on a fixed ring of pages.
_TICKS = 2
_RING_PAGES = pages_for(CODEC_WINDOW + _TICKS) + 1
_GROUPS = ("rvq_first", 1), ("rvq_rest", CODEBOOKS - 1)


class _Convolution:
    """A causal convolution that remembers each slot's latest input."""

    def __init__(self, weight: Tensor, bias: Tensor | None, stride: int, slots: int) -> None:
        _, inputs, self._kernel = weight.shape
        self._weight, self._bias, self._stride = weight.transpose(1, 2).flatten(1), bias, stride
        self.past = weight.new_zeros(slots, self._kernel - stride, inputs)

    def __call__(self, x: Tensor, slots: Tensor) -> Tensor:
        if kept := self.past.shape[1]:
            x = torch.cat([self.past[slots], x], 1)
            self.past[slots] = x[:, -kept:]
        windows = x.flatten(1).unfold(1, self._weight.shape[1], self._stride * x.shape[2])
        return functional.linear(windows.contiguous(), self._weight, self._bias)


class _Half:
    """What the encoder and the decoder have in common."""

    def __init__(self, weights: Weights, shape: CodecShape, side: str, slots: int) -> None:
        self._weights, self._side, self._slots = weights, side, slots
        self._convolutions: dict[str, _Convolution] = {}
        self._stack = shape.stack
        at = f"{side}_transformer.transformer.layers"
        self._layers = [codec_layer(weights, f"{at}.{n}") for n in range(shape.stack.layers)]
        device = self._layers[0].feed_in.device
        dtype = torch.float16 if device.type == "cuda" else torch.float32
        self._cache = Cache(shape.stack, slots * _RING_PAGES, PAGE_FRAMES, device, dtype)
        self._rings = torch.arange(slots * _RING_PAGES, device=device).view(slots, -1)
        self._books = [
            [_codebook(weights, f"quantizer.{group}.vq.layers.{n}._codebook") for n in range(count)]
            for group, count in _GROUPS
        ]

    def wipe(self, slot: int) -> None:
        self._cache.wipe(self._rings[slot])
        for convolution in self._convolutions.values():
            convolution.past[slot] = 0

    def _add(self, name: str, stride: int = 1) -> None:
        at = f"{self._side}.model.{name}.conv.conv"
        weight, bias = self._weights[f"{at}.weight"], self._weights[f"{at}.bias"]
        self._convolutions[name] = _Convolution(weight, bias, stride, self._slots)

    def _add_residual(self, number: int) -> None:
        self._add(f"{number}.block.1")
        self._add(f"{number}.block.3")

    def _convolve(self, name: int | str, x: Tensor, slots: Tensor) -> Tensor:
        return self._convolutions[str(name)](functional.elu(x), slots)

    def _residual(self, number: int, x: Tensor, slots: Tensor) -> Tensor:
        hidden = self._convolve(f"{number}.block.1", x, slots)
        return x + self._convolve(f"{number}.block.3", hidden, slots)

    def _transform(self, x: Tensor, slots: Tensor, counts: Tensor) -> Tensor:
        none = torch.zeros_like(slots)
        head = torch.stack([counts * _TICKS, (slots > 0) * _TICKS, none, none], 1)
        spans = torch.cat([head, self._rings[slots]], 1).int()
        view = make_view(spans, _TICKS, self._stack.head_dim, CODEC_WINDOW)
        return transform(self._layers, x, self._cache, view)


class Encoder(_Half):
    def __init__(self, weights: Weights, shape: CodecShape, slots: int) -> None:
        super().__init__(weights, shape, "encoder", slots)
        self._add("0")
        for n, stride in enumerate(CODEC_STRIDES):
            self._add_residual(3 * n + 1)
            self._add(str(3 * n + 3), stride)
        self._add("14")
        halve = weights["downsample.conv.conv.conv.weight"]
        self._halve = self._convolutions["halve"] = _Convolution(halve, None, _TICKS, slots)
        self._lengths = [[book.square().sum(1) for book in group] for group in self._books]

    def __call__(self, audio: Tensor, slots: Tensor, counts: Tensor) -> Tensor:
        """[batch, 1920] samples to [batch, 8] codes."""
        x = self._convolutions["0"](audio[..., None], slots)
        for n in range(len(CODEC_STRIDES)):
            x = self._convolve(3 * n + 3, self._residual(3 * n + 1, x, slots), slots)
        x = self._transform(self._convolve(14, x, slots), slots, counts)
        # This one convolution was trained with its first input repeated in the place of silence.
        past = self._halve.past
        past[slots] = torch.where(counts[:, None, None] == 0, x[:, :1], past[slots])
        latent = self._halve(x, slots)[:, 0]
        codes = []
        for (group, _), books, lengths in zip(_GROUPS, self._books, self._lengths, strict=True):
            rest = latent @ self._weights[f"quantizer.{group}.input_proj.weight"][..., 0].T
            for book, length in zip(books, lengths, strict=True):
                codes.append(torch.addmm(length, rest, book.T, alpha=-2).argmin(1))
                rest = rest - book[codes[-1]]
        return torch.stack(codes, 1)


class Decoder(_Half):
    def __init__(self, weights: Weights, shape: CodecShape, slots: int) -> None:
        super().__init__(weights, shape, "decoder", slots)
        # [channels, 1, kernel] scales each channel by itself.
        double = weights["upsample.convtr.convtr.convtr.weight"][:, 0]
        self._add_spread("double", torch.diag_embed(double.T, dim1=0, dim2=1), None)
        self._add("0")
        for n in range(len(CODEC_STRIDES)):
            at = f"decoder.model.{3 * n + 2}.convtr.convtr"
            self._add_spread(str(3 * n + 2), weights[f"{at}.weight"], weights[f"{at}.bias"])
            self._add_residual(3 * n + 3)
        self._add("14")
        self._latents = torch.stack(
            [
                book @ weights[f"quantizer.{group}.output_proj.weight"][..., 0].T
                for (group, _), books in zip(_GROUPS, self._books, strict=True)
                for book in books
            ]
        )

    def __call__(self, codes: Tensor, slots: Tensor, counts: Tensor) -> Tensor:
        """[batch, 8] codes to [batch, 1920] samples."""
        books = torch.arange(CODEBOOKS, device=codes.device)
        x = self._convolutions["double"](self._latents[books, codes].sum(1, keepdim=True), slots)
        x = self._transform(x.view(len(x), _TICKS, -1), slots, counts)
        x = self._convolutions["0"](x, slots)
        for n, stride in enumerate(reversed(CODEC_STRIDES)):
            x = self._convolve(3 * n + 2, x, slots).view(len(x), x.shape[1] * stride, -1)
            x = self._residual(3 * n + 3, x, slots)
        return self._convolve(14, x, slots)[..., 0]

    def _add_spread(self, name: str, weight: Tensor, bias: Tensor | None) -> None:
        """A transposed convolution, [inputs, outputs, 2 * stride], as an ordinary one.

        That one reads two inputs, and makes a whole stride of outputs side by side.
        """
        stride = weight.shape[2] // 2
        weight = weight.unflatten(2, (2, stride)).flip(2).permute(3, 1, 0, 2).flatten(0, 1)
        bias = None if bias is None else bias.repeat(stride)
        self._convolutions[name] = _Convolution(weight, bias, 1, self._slots)


def _codebook(weights: Weights, at: str) -> Tensor:
    return weights[f"{at}.embedding_sum"] / weights[f"{at}.cluster_usage"].clamp(min=1e-5)[:, None]
