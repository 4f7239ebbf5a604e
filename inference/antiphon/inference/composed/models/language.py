"""A ChatML language model whose cache follows a prompt that keeps changing at its end."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from antiphon.inference.composed.models.chat import Chat
from antiphon.inference.composed.models.decoder import (
    DecoderState,
    continuation,
    earlier_endings,
    shared_prefix,
)
from antiphon.inference.composed.models.embeddings import Embeddings
from antiphon.inference.composed.models.runtime import Floats, Steps, load_graph, log_softmax

# Nothing more urgent can start during a run, and each token costs more as the context grows.
_PREFILL_TOKENS, _HALVED_AT_TOKENS = 20, 2000
# For reading that nobody waits for yet. It costs a little more in all.
_READ_AHEAD_TOKENS = 10
_GUESSED_TOKENS = 3
# Greedy decoding loops, so a word loses this much for each token of a phrase that it would repeat.
_REPEAT_PENALTY, _LONGEST_REPEAT = 1.2, 16


class LanguageModel(Chat):
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        super().__init__(folder)
        self._graph = load_graph(folder / "decoder.onnx")
        self._embeddings = Embeddings(folder / "embeddings.npy")
        self.context_tokens: int = config["max_position_embeddings"]
        self._shape = (
            config["num_hidden_layers"],
            config["num_key_value_heads"],
            self.context_tokens,
            config["hidden_size"] // config["num_attention_heads"],
        )
        self._stops = set(self._tokenizer.added_tokens)

    def new_state(self) -> DecoderState:
        return DecoderState(self._graph, *self._shape)

    def prefill(
        self, state: DecoderState, prompt: Sequence[int], scored: Sequence[int] = ()
    ) -> Steps[list[Floats]]:
        """Makes the cache hold `prompt`. Returns the logits after each `scored` position."""
        del state.tokens[min([shared_prefix(state.tokens, prompt), *scored]) :]
        logits: list[Floats] = []
        most = _PREFILL_TOKENS if scored else _READ_AHEAD_TOKENS
        while (at := len(state.tokens)) < len(prompt):
            part = prompt[at : at + most * _HALVED_AT_TOKENS // (_HALVED_AT_TOKENS + at)]
            logits.extend(
                self._read(state, part, [p - at for p in scored if 0 <= p - at < len(part)])
            )
            yield
        return logits

    def generate(
        self, state: DecoderState, logits: Floats, source: Sequence[int]
    ) -> Iterator[list[int]]:
        """Greedy tokens from `logits` on, one model run per item, until the message ends.

        Replies often quote the question, so phrases of `source` are tried several tokens at once.
        """
        base = len(state.tokens)
        reply: list[int] = []
        rows = [logits]
        guessed: list[int] = []
        while True:
            known = len(reply)
            for row, expected in zip(rows, [*guessed, None], strict=True):
                token = self._choose(row, reply)
                if token in self._stops:
                    yield reply[known:]
                    return
                reply.append(token)
                if token != expected:
                    break
            del state.tokens[base + len(reply) - 1 :]
            yield reply[known:]
            guessed = continuation(reply, source, _GUESSED_TOKENS)
            rows = list(self._read(state, [reply[-1], *guessed], range(len(guessed) + 1)))

    def chance(self, logits: Floats, tokens: Sequence[int]) -> float:
        return float(np.exp(log_softmax(logits)[list(tokens)]).sum())

    def _read(self, state: DecoderState, tokens: Sequence[int], rows: Sequence[int]) -> Floats:
        return state.read(tokens, self._embeddings[tokens], rows)[0]

    def _choose(self, logits: Floats, reply: list[int]) -> int:
        repeats: dict[int, int] = {}
        for end, length in earlier_endings(reply, reply, _LONGEST_REPEAT):
            repeats[reply[end]] = max(length, repeats.get(reply[end], 0))
        for token, length in repeats.items():
            # The rest of a word, or of a number, must come as it is.
            if self.decode([token]).startswith(" "):
                logits[token] -= _REPEAT_PENALTY * length
        return int(logits.argmax())
