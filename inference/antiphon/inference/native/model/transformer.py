"""The layers of the temporal, depth and codec transformers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor
from torch.nn import functional

from antiphon.inference.native.model.attention import Cache, View
from antiphon.inference.native.model.weights import Weights

type Transform = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Layer:
    attention_norm: Transform
    attention_in: Tensor
    attention_out: Tensor
    feed_norm: Transform
    feed_in: Tensor
    activate: Transform
    feed_out: Tensor


def rms_norm(gain: Tensor) -> Transform:
    return partial(
        functional.rms_norm, normalized_shape=[gain.numel()], weight=gain[0, 0], eps=1e-8
    )


def language_layer(weights: Weights, at: str, step: int | None = None) -> Layer:
    """The depth transformer has other weights for each `step`."""
    gating = "gating" if step is None else f"gating.{step}"
    return Layer(
        rms_norm(weights[f"{at}.norm1.alpha"]),
        weights[f"{at}.self_attn.in_projs.{step or 0}.weight"],
        weights[f"{at}.self_attn.out_projs.{step or 0}.weight"],
        rms_norm(weights[f"{at}.norm2.alpha"]),
        weights[f"{at}.{gating}.linear_in.weight"],
        _gate,
        weights[f"{at}.{gating}.linear_out.weight"],
    )


def codec_layer(weights: Weights, at: str) -> Layer:
    def norm(n: int) -> Transform:
        gain, bias = weights[f"{at}.norm{n}.weight"], weights[f"{at}.norm{n}.bias"]
        return partial(functional.layer_norm, normalized_shape=gain.shape, weight=gain, bias=bias)

    def scaled(name: str, n: int) -> Tensor:
        return weights[f"{at}.{name}.weight"] * weights[f"{at}.layer_scale_{n}.scale"][:, None]

    return Layer(
        norm(1),
        weights[f"{at}.self_attn.in_projs.0.weight"],
        scaled("self_attn.out_projs.0", 1),
        norm(2),
        weights[f"{at}.linear1.weight"],
        functional.gelu,
        scaled("linear2", 2),
    )


def transform(layers: Sequence[Layer], x: Tensor, cache: Cache, view: View) -> Tensor:
    """Runs [batch, frames, dim] through the layers, in place."""
    # The matrix products add into the stream themselves, which saves a kernel each.
    stream = x.view(-1, x.shape[-1])
    for number, layer in enumerate(layers):
        projected = functional.linear(layer.attention_norm(x), layer.attention_in)
        stream.addmm_(cache.attend(number, projected, view).flatten(0, 1), layer.attention_out.T)
        hidden = layer.activate(functional.linear(layer.feed_norm(stream), layer.feed_in))
        stream.addmm_(hidden, layer.feed_out.T)
    return x


def _gate(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, -1)
    return functional.silu(gate) * value
