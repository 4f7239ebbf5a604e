"""A transformer decoder's cache, shared by the recogniser and the language model."""

import mmap
import sys
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnxruntime as ort

from antiphon.inference.composed.models.runtime import Floats


class DecoderState:
    """The tokens that a decoder has read, with their keys and values.

    The graph writes the cache in place, so going back is only a matter of cutting `tokens`.
    """

    def __init__(
        self, graph: ort.InferenceSession, layers: int, heads: int, capacity: int, head_size: int
    ) -> None:
        self.tokens: list[int] = []
        self._graph = graph
        self._capacity = capacity
        self._binding = graph.io_binding()
        self._results = [o.name for o in graph.get_outputs() if not o.name.startswith("present_")]
        shape = (layers, 2, 1, heads, capacity, head_size)
        # A mapping of its own costs memory only where it is written, and all of it goes back.
        memory = mmap.mmap(-1, 4 * int(np.prod(shape)), flags=mmap.MAP_PRIVATE)
        if sys.platform == "linux":
            # With huge pages, the first token would touch the whole of it.
            memory.madvise(mmap.MADV_NOHUGEPAGE)
        self._cache = np.frombuffer(memory, np.float32).reshape(shape)
        for layer, pair in enumerate(self._cache):
            for part, array in zip("kv", pair, strict=True):
                value = ort.OrtValue.ortvalue_from_numpy(array)
                self._binding.bind_ortvalue_input(f"past_{part}{layer}", value)
                self._binding.bind_ortvalue_output(f"present_{part}{layer}", value)

    def bind(self, inputs: Mapping[str, np.ndarray]) -> None:
        for name, array in inputs.items():
            self._binding.bind_cpu_input(name, array)

    def read(self, tokens: Sequence[int], embedded: Floats, rows: Sequence[int]) -> list[Floats]:
        """Appends `tokens`, and returns each of the graph's results for the chosen `rows`."""
        length = len(self.tokens) + len(tokens)
        if length > self._capacity:
            raise ValueError(f"{length} tokens do not fit a cache of {self._capacity}")
        inputs: dict[str, np.ndarray] = {
            "x": embedded[None],
            "rows": np.array(rows, np.int64),
            "last_position": np.array([length - 1], np.int32),
            "length": np.array(length, np.int32),
        }
        self.bind(inputs)
        for name in self._results:
            self._binding.bind_output(name)
        self._graph.run_with_iobinding(self._binding)
        self.tokens += tokens
        results = self._binding.get_outputs()[-len(self._results) :]
        return [result.numpy()[0] for result in results]


def shared_prefix(first: Sequence[object], second: Sequence[object]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def earlier_endings(
    tokens: Sequence[int], source: Sequence[int], longest: int
) -> Iterator[tuple[int, int]]:
    """Each place in `source` that follows the end of `tokens`, and how many tokens match there."""
    ending = tokens[: -longest - 1 : -1]
    for end in range(1, len(source)):
        if source[end - 1] == ending[0]:
            yield end, shared_prefix(ending, source[max(0, end - longest) : end][::-1])


def continuation(tokens: Sequence[int], source: Sequence[int], most: int) -> list[int]:
    """Guesses how `tokens` go on: as `source` did, after the last place that ends most like them.

    Checking several guessed tokens in one run costs little more than making one.
    """
    matches = ((length, end) for end, length in earlier_endings(tokens, source, 3))
    _, end = max(matches, default=(0, len(source)))
    return list(source[end : end + max(0, most)])
