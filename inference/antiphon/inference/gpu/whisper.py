"""Whisper's network for many callers at once.

On a GPU the whole 30 s window is cheap, and so is reading all of a clip's tokens afresh. That
leaves fixed shapes for CUDA graphs, and nothing to keep between calls but the encoded clips.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from antiphon.inference.gpu.graphs import Graphed, graph_pool

LONGEST_CLIP_SAMPLES = 20 * 16_000
_WINDOW_SAMPLES, _FFT, _HOP, _POSITIONS = 30 * 16_000, 400, 160, 1500
# A live step may have to wait for one batch, so batches stay small.
_BATCH_SIZES = 1, 2, 4, 8
_TOKEN_COUNTS = 48, 256
_KEPT_CLIPS = 128


@dataclass(frozen=True)
class Facts:
    """From the model's configuration. `banned` is -inf for each token that may not be chosen."""

    heads: int
    alignment_heads: Sequence[Sequence[int]]
    mel_filters: NDArray[np.float32]
    banned: NDArray[np.float32]
    prompt_length: int
    no_speech: int
    openings: int
    language_tokens: Sequence[int] = ()
    letter_tokens: Sequence[Sequence[int]] = ()


class Question(NamedTuple):
    """Questions with the same `key` are about the same audio, which is then encoded only once."""

    key: Hashable
    audio: NDArray[np.float32]
    tokens: Sequence[int]
    # Where the prompt proper starts, after any primer.
    start: int = 0


class Answer(NamedTuple):
    """The first three say what follows each token, and `openings` what may follow the prompt."""

    tokens: NDArray[np.int64]
    logprobs: NDArray[np.float32]
    attention: NDArray[np.float32]
    no_speech: NDArray[np.float32]
    openings: NDArray[np.int64]
    opening_chances: NDArray[np.float32]
    languages: NDArray[np.float32]
    # After each token, the log probabilities of the letters.
    letters: NDArray[np.float32]


class BatchedWhisper:
    def __init__(self, weights: Mapping[str, Tensor], facts: Facts, device: torch.device) -> None:
        """`weights` have the names that `transformers` gives them."""
        dtype = torch.float16 if device.type == "cuda" else torch.float32
        self._weights = {n.removeprefix("model."): t.to(device, dtype) for n, t in weights.items()}
        self._facts = facts
        self._filters = torch.from_numpy(facts.mel_filters).to(device)
        self._banned = torch.from_numpy(facts.banned).to(device)
        self._languages = torch.tensor(facts.language_tokens, dtype=torch.int64, device=device)
        self._letters = torch.tensor(facts.letter_tokens, dtype=torch.int64, device=device)
        self._taper = torch.hann_window(_FFT, device=device)
        width = self._weights["decoder.embed_tokens.weight"].shape[1]
        # Slot 0 takes the padding rows. The others are listed by last use, the oldest first.
        self._encoded = torch.zeros(_KEPT_CLIPS + 1, _POSITIONS, width, device=device, dtype=dtype)
        self._slots: dict[Hashable, int] = {object(): slot + 1 for slot in range(_KEPT_CLIPS)}

        rows, pool = _BATCH_SIZES[-1], graph_pool(device)
        slots = torch.zeros(rows, dtype=torch.int64, device=device)
        audio = torch.zeros(rows, LONGEST_CLIP_SAMPLES, device=device)
        self._encode = Graphed(self._encoder, [audio, slots], _BATCH_SIZES, pool)
        self._decode = {
            count: Graphed(
                self._decoder,
                [slots.new_zeros(rows, count), slots, slots.clone()],
                _BATCH_SIZES,
                pool,
            )
            for count in _TOKEN_COUNTS
        }

    def answer(self, questions: Sequence[Question]) -> list[Answer]:
        most = _BATCH_SIZES[-1]
        parts = (questions[first : first + most] for first in range(0, len(questions), most))
        return [answer for part in parts for answer in self._answer(part)]

    def _answer(self, questions: Sequence[Question]) -> list[Answer]:
        fresh = []
        for question in sorted(questions, key=lambda question: question.key not in self._slots):
            if (held := question.key) not in self._slots:
                held = next(iter(self._slots))
                fresh.append(question)
            self._slots[question.key] = self._slots.pop(held)

        def slots(some: Sequence[Question]) -> NDArray[np.int64]:
            return np.array([self._slots[question.key] for question in some])

        if fresh:
            audio = np.zeros((len(fresh), LONGEST_CLIP_SAMPLES), np.float32)
            for row, question in zip(audio, fresh, strict=True):
                row[: len(question.audio)] = question.audio
            self._encode(audio, slots(fresh))
        longest = max(len(question.tokens) for question in questions)
        count = min(count for count in _TOKEN_COUNTS if count >= longest)
        tokens = np.array([[*q.tokens] + [0] * (count - len(q.tokens)) for q in questions])
        starts = np.array([question.start for question in questions])
        return list(map(Answer, *self._decode[count](tokens, slots(questions), starts)))

    def _encoder(self, audio: Tensor, slots: Tensor) -> tuple[()]:
        padded = functional.pad(
            audio, (_FFT // 2, _WINDOW_SAMPLES - audio.shape[1] + _FFT // 2 - 1)
        )
        power = torch.fft.rfft(padded.unfold(1, _FFT, _HOP) * self._taper).abs().square()
        mel = (power @ self._filters.T).clamp(min=1e-10).log10()
        x = ((mel.maximum(mel.amax((1, 2), keepdim=True) - 8) + 4) / 4).to(self._encoded.dtype)
        for stride in 1, 2:
            weight, bias = self._pair(f"encoder.conv{stride}")
            windows = functional.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2)
            x = functional.gelu(functional.linear(windows, weight.flatten(1), bias))
        x = x + self._weights["encoder.embed_positions.weight"]
        for at in self._layers("encoder"):
            x = self._feed(self._attend(x, None, f"{at}.self_attn", causal=False)[0], at)
        self._encoded[slots] = self._norm(x, "encoder.layer_norm")
        return ()

    def _decoder(self, tokens: Tensor, slots: Tensor, starts: Tensor) -> tuple[Tensor, ...]:
        facts, audio, attention = self._facts, self._encoded[slots], []
        embeddings = self._weights["decoder.embed_tokens.weight"]
        x = embeddings[tokens] + self._weights["decoder.embed_positions.weight"][: tokens.shape[1]]
        for number, at in enumerate(self._layers("decoder")):
            x = self._attend(x, None, f"{at}.self_attn", causal=True)[0]
            x, queries, keys = self._attend(x, audio, f"{at}.encoder_attn", causal=False)
            for head in (head for layer, head in facts.alignment_heads if layer == number):
                scores = queries[:, head] @ keys[:, head].mT * keys.shape[-1] ** -0.5
                attention.append(scores.softmax(-1, torch.float32))
            x = self._feed(x, at)
        logits = functional.linear(self._norm(x, "decoder.layer_norm"), embeddings).float()
        allowed = (logits + self._banned).log_softmax(-1)
        logprobs, best = allowed.max(-1)
        rows = torch.arange(len(tokens), device=tokens.device)
        chances, openings = (
            allowed[rows, starts + facts.prompt_length - 1].exp().topk(facts.openings)
        )
        heard = torch.stack(attention).mean(0)[..., : LONGEST_CLIP_SAMPLES // (2 * _HOP)]
        first = logits[rows, starts]
        no_speech = first.softmax(-1)[:, facts.no_speech]
        languages, letters = first[:, self._languages], allowed[:, :, self._letters]
        return best, logprobs, heard, no_speech, openings, chances, languages, letters

    def _attend(
        self, x: Tensor, source: Tensor | None, at: str, causal: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Also returns the queries and keys, [batch, heads, time, size]."""
        normed = self._norm(x, f"{at}_layer_norm")
        source = normed if source is None else source
        queries, keys, values = (
            self._linear(part, f"{at}.{name}_proj")
            .view(len(x), part.shape[1], self._facts.heads, -1)
            .transpose(1, 2)
            for name, part in (("q", normed), ("k", source), ("v", source))
        )
        mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=causal)
        return x + self._linear(mixed.transpose(1, 2).flatten(2), f"{at}.out_proj"), queries, keys

    def _feed(self, x: Tensor, at: str) -> Tensor:
        wide = self._linear(self._norm(x, f"{at}.final_layer_norm"), f"{at}.fc1")
        return x + self._linear(functional.gelu(wide), f"{at}.fc2")

    def _layers(self, side: str) -> list[str]:
        count = sum(name.startswith(side) and name.endswith("fc1.weight") for name in self._weights)
        return [f"{side}.layers.{number}" for number in range(count)]

    def _pair(self, at: str) -> tuple[Tensor, Tensor | None]:
        return self._weights[f"{at}.weight"], self._weights.get(f"{at}.bias")

    def _linear(self, x: Tensor, at: str) -> Tensor:
        return functional.linear(x, *self._pair(at))

    def _norm(self, x: Tensor, at: str) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self._pair(at))
