"""A table of token embeddings that stays on disk."""

import os
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from antiphon.inference.composed.models.runtime import Floats


class Embeddings:
    """Rows are read one by one. A mapping would take in their neighbours, and soon all of it."""

    def __init__(self, path: Path) -> None:
        table = np.load(path, mmap_mode="r")
        self._start, self._row_bytes, self._type = table.offset, table.strides[0], table.dtype
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)

    def __getitem__(self, tokens: Sequence[int]) -> Floats:
        size = self._row_bytes
        rows = b"".join(os.pread(self._file, size, self._start + size * token) for token in tokens)
        return np.frombuffer(rows, self._type).reshape(len(tokens), -1).astype(np.float32)
