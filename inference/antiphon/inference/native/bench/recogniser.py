"""The load that callers' speech puts on the recogniser, which shares the GPU with the model."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch

from antiphon.inference.gpu.whisper import BatchedWhisper, Facts, Question
from antiphon.inference.native.model.shapes import Manifest, Stack
from antiphon.inference.native.model.weights import random_weights

WHISPER_BASE, TOY = Stack(6, 512, 8, 2048), Stack(1, 32, 2, 64)
# Half the callers speak at any time. Each is reread this often, in this many runs of the decoder.
_SPEAKING_SHARE, _REREAD_S, _RUNS = 0.5, 0.4, 4
_CLIP_SAMPLES, _TOKENS, _VOCABULARY, _MELS = 4 * 16_000, 20, 51_865, 80


def random_whisper(stack: Stack, device: torch.device) -> BatchedWhisper:
    dim = stack.dim
    layers: Manifest = {"encoder.conv1": (dim, _MELS, 3), "encoder.conv2": (dim, dim, 3)}
    for side, kinds in ("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"]):
        layers[f"{side}.layer_norm"] = (dim,)
        for at in (f"{side}.layers.{n}" for n in range(stack.layers)):
            layers |= {f"{at}.fc1": (stack.hidden, dim), f"{at}.fc2": (dim, stack.hidden)}
            layers |= {f"{at}.{kind}_layer_norm": (dim,) for kind in (*kinds, "final")}
            parts = "q", "k", "v", "out"
            layers |= {f"{at}.{kind}.{part}_proj": (dim, dim) for kind in kinds for part in parts}
    manifest: Manifest = {f"{at}.bias": shape[:1] for at, shape in layers.items()}
    layers["decoder.embed_tokens"] = _VOCABULARY, dim
    layers |= {"encoder.embed_positions": (1500, dim), "decoder.embed_positions": (448, dim)}
    manifest |= {f"{at}.weight": shape for at, shape in layers.items()}
    filters = np.random.default_rng(0).random((_MELS, 201), np.float32)
    aligned = [[stack.layers - 1, head] for head in range(stack.heads)]
    facts = Facts(stack.heads, aligned, filters, np.zeros(_VOCABULARY, np.float32), 4, 0, 24)
    return BatchedWhisper(
        random_weights(manifest, torch.device("cpu"), torch.float32), facts, device
    )


@contextmanager
def recognising(whisper: BatchedWhisper, sessions: int) -> Iterator[list[float]]:
    """Runs on its own thread, as in a worker. Yields a list that gains each pass's time in ms."""
    passes_ms: list[float] = []
    stop = threading.Event()
    audio = np.random.default_rng(0).standard_normal(_CLIP_SAMPLES, np.float32)

    def run() -> None:
        next_s, gap_s = time.perf_counter(), _REREAD_S / (sessions * _SPEAKING_SHARE)
        runs_left: dict[float, int] = {}
        while runs_left or not stop.wait(max(0, next_s - time.perf_counter())):
            while next_s <= time.perf_counter() and not stop.is_set():
                runs_left[next_s] = _RUNS
                next_s += gap_s
            whisper.answer([Question(asked_s, audio, range(_TOKENS)) for asked_s in runs_left])
            ended = [asked_s for asked_s, left in runs_left.items() if left == 1]
            passes_ms.extend((time.perf_counter() - asked_s) * 1000 for asked_s in ended)
            runs_left = {asked_s: left - 1 for asked_s, left in runs_left.items() if left > 1}

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run)
        try:
            yield passes_ms
        finally:
            stop.set()
        running.result()
