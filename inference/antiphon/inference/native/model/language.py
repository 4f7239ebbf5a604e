"""The temporal transformer, which reads a column, and the depth transformer, which samples."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from antiphon.inference.native.model.attention import Cache, make_view
from antiphon.inference.native.model.pages import COUNT, START, TABLE
from antiphon.inference.native.model.shapes import CODEBOOKS, Shape
from antiphon.inference.native.model.tokens import FREE
from antiphon.inference.native.model.transformer import language_layer, rms_norm, transform
from antiphon.inference.native.model.weights import Weights

# The smallest page that the tensor cores take.
_DEPTH_PAGE = 16


@dataclass(frozen=True)
class Sampling:
    """The published settings. A `top_k` of 1 is greedy."""

    text_temperature: float = 0.7
    text_top_k: int = 25
    audio_temperature: float = 0.8
    audio_top_k: int = 250


class LanguageModel:
    def __init__(self, weights: Weights, shape: Shape) -> None:
        """Empties `weights`, so that the tensors which it rearranges are not held twice."""
        self.shape = shape
        names = ["text_emb.weight", *(f"emb.{n}.weight" for n in range(2 * CODEBOOKS))]
        sizes = torch.tensor([len(weights[name]) for name in names])
        self._embeddings = torch.cat([weights[name] for name in names])
        self.device, self.dtype = self._embeddings.device, self._embeddings.dtype
        self._first_rows = (sizes.cumsum(0) - sizes).to(self.device)
        self._temporal = [
            language_layer(weights, f"transformer.layers.{n}") for n in range(shape.temporal.layers)
        ]
        self._out_norm = rms_norm(weights["out_norm.alpha"])
        self._text_out = weights["text_linear.weight"]
        steps = range(CODEBOOKS)
        self._depth_in = torch.cat([weights[f"depformer_in.{n}.weight"] for n in steps])
        self._depth_embeddings = [weights["depformer_text_emb.weight"]]
        self._depth_embeddings += [weights[f"depformer_emb.{n}.weight"] for n in steps[:-1]]
        layers = [f"depformer.layers.{n}" for n in range(shape.depth.layers)]
        self._depth = [[language_layer(weights, at, step) for at in layers] for step in steps]
        self._audio_out = [weights[f"linears.{n}.weight"] for n in steps]
        weights.clear()

    def read(self, columns: Tensor, spans: Tensor, cache: Cache, window_frames: int) -> Tensor:
        """[batch, frames, 17] columns to [batch, frames, dim] states."""
        x = functional.embedding(columns + self._first_rows, self._embeddings).sum(2)
        view = make_view(spans, columns.shape[1], self.shape.temporal.head_dim, window_frames)
        return self._out_norm(transform(self._temporal, x, cache, view))

    def sample(
        self, state: Tensor, forced: Tensor, draws: Tensor, sampling: Sampling
    ) -> tuple[Tensor, list[Tensor]]:
        """The text token and the 8 codes that follow [batch, dim], and the logits of each.

        `forced` holds steps. The [batch, 9] `draws`, uniform in [0, 1), are all the randomness,
        so a session's tokens do not depend on who else is in the batch.
        """
        batch, depth = len(state), self.shape.depth
        logits = [functional.linear(state, self._text_out)]
        drawn = _draw(logits[0], draws[:, 0], sampling.text_temperature, sampling.text_top_k)
        tokens = [torch.where(forced[:, 0] == FREE, drawn, forced[:, 0])]
        inputs = functional.linear(state, self._depth_in).view(batch, CODEBOOKS, 1, -1)
        cache = Cache(depth, batch, _DEPTH_PAGE, self.device, self.dtype)
        spans = torch.zeros(batch, TABLE + 1, device=self.device, dtype=torch.int32)
        spans[:, COUNT], spans[:, TABLE] = 1, torch.arange(batch, device=self.device)
        view = make_view(spans, 1, depth.head_dim, CODEBOOKS, rotary=False)
        for step, layers in enumerate(self._depth):
            spans[:, START] = step
            x = inputs[:, step] + self._depth_embeddings[step][tokens[-1][:, None]]
            x = transform(layers, x, cache, view)
            logits.append(functional.linear(x[:, 0], self._audio_out[step]))
            given, draw = forced[:, step + 1], draws[:, step + 1]
            drawn = _draw(logits[-1], draw, sampling.audio_temperature, sampling.audio_top_k)
            tokens.append(torch.where(given == FREE, drawn, given))
        return torch.stack(tokens, 1), logits


def _draw(logits: Tensor, draws: Tensor, temperature: float, top_k: int) -> Tensor:
    best, tokens = logits.topk(top_k)
    below = (best.float() / temperature).softmax(1).cumsum(1)[:, :-1] <= draws[:, None]
    return tokens.gather(1, below.sum(1, keepdim=True))[:, 0]
