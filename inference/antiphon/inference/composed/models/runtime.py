"""Loads ONNX graphs for short, urgent runs on a few shared cores."""

import os
from collections.abc import Generator
from pathlib import Path

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

type Floats = NDArray[np.float32]
# Work that yields between model runs, so that something more urgent can go first.
type Steps[Result] = Generator[None, None, Result]

# Small models wait on memory, and more threads than this only add synchronisation.
_MOST_THREADS = 4


def load_graph(path: Path, most_threads: int = _MOST_THREADS) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = min(os.process_cpu_count() or 1, most_threads)
    # Threads spin between the operators of a run, but must not burn a core between runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Shapes change with every run, so memory plans would only pile up.
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    return ort.InferenceSession(path, options, ["CPUExecutionProvider"])


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))


def finish[Result](steps: Steps[Result]) -> Result:
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            result: Result = stop.value
            return result
