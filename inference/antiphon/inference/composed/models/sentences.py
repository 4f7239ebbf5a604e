"""A sentence encoder: a short text in, each layer's token states out."""

from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from antiphon.inference.composed.models.embeddings import Embeddings
from antiphon.inference.composed.models.runtime import Floats, load_graph
from antiphon.inference.delegation.decision import Judge

# Bounds the time of a run. Callers cut longer texts into sentences.
_MOST_TOKENS = 64


class SentenceEncoder:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self._graph = load_graph(folder / "encoder.onnx", most_threads=1)
        self._embeddings = Embeddings(folder / "embeddings.npy")

    def __call__(self, text: str) -> Floats:
        """[layers, tokens, width], with the opening and closing marks among the tokens."""
        *tokens, closing = self._tokenizer.encode(
            text, encode_special_tokens=True, padding=None, truncation=None
        ).ids
        embedded = self._embeddings[[*tokens[:_MOST_TOKENS], closing]]
        return np.asarray(self._graph.run(None, {"x": embedded[None]})[0])


def load_judge(folder: Path) -> Judge:
    return Judge.load(SentenceEncoder(folder), folder)
