"""Runs a function of batched tensors from NumPy arrays: on a GPU, as one CUDA graph per size."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

type Arrays = Sequence[NDArray[Any]]


def batch_sizes(most: int) -> list[int]:
    """Padding rows read no cache, so a few sizes are enough."""
    return [*(size for size in (1, 4, 8, *range(16, most, 16)) if size < most), most]


def graph_pool(device: torch.device) -> Any:
    """Memory for the graphs of one thread. All threads share a stream, so none overlap."""
    return torch.cuda.graph_pool_handle() if device.type == "cuda" else None


class Graphed:
    def __init__(
        self,
        function: Callable[..., Sequence[Tensor]],
        blanks: Sequence[Tensor],
        sizes: Sequence[int],
        pool: Any,
    ) -> None:
        """`blanks` are the arguments at the largest size, all zeros, which must mean padding.

        Without a `pool`, nothing is captured.
        """
        self._function, self._inputs = function, blanks
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Sequence[Tensor]]] = {}
        # The largest first, so that the others fit in its memory.
        for size in sorted(sizes, reverse=True) if pool else ():
            arguments = [blank[:size] for blank in blanks]
            # Kernels compile on their first run, which a capture does not allow.
            function(*arguments)
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), pool=pool):
                self._graphs[size] = graph, function(*arguments)

    def __call__(self, *arrays: NDArray[Any]) -> Arrays:
        rows = len(arrays[0])
        for tensor, array in zip(self._inputs, arrays, strict=True):
            tensor.zero_()
            tensor[:rows].copy_(torch.from_numpy(array), non_blocking=True)
        if self._graphs:
            graph, results = self._graphs[min(size for size in self._graphs if size >= rows)]
            graph.replay()
        else:
            results = self._function(*(tensor[:rows] for tensor in self._inputs))
        # The first of these copies is the only wait for the device.
        return [result[:rows].cpu().numpy() for result in results]
