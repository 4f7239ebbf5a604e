"""Times the native engine's step against the number of sessions, with random weights.

With a GPU it runs the full-size model, and without one a small model. It downloads nothing.
The `moshi` package is measured too and a plot is drawn, where that and matplotlib are installed.
"""

import argparse
import dataclasses
import gc
import itertools
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import torch

from antiphon.inference.native.bench import ours, recogniser, report
from antiphon.inference.native.bench.results import Results
from antiphon.inference.native.model import shapes
from antiphon.inference.native.model.language import LanguageModel
from antiphon.inference.native.model.runner import Options, Runner
from antiphon.inference.native.model.weights import random_weights


def measure(steps: int | None, with_peer: bool) -> Iterator[tuple[str, Results]]:
    """Yields the results so far after each stage."""
    versions = f"torch {torch.__version__}"
    if full := torch.cuda.is_available():
        device, dtype, shape = torch.device("cuda"), torch.bfloat16, shapes.FULL
        results = Results(torch.cuda.get_device_name(), versions, "Full-size")
        # More than fit, so that memory or time is what stops both systems.
        most = int(2.2 * torch.cuda.get_device_properties(device).total_memory / 1e9)
        goal, steps = 64, steps or 50
    else:
        device, dtype, shape = torch.device("cpu"), torch.float32, shapes.SMALL
        results = Results("CPU", versions, "Small")
        most, goal, steps = 4, 1, steps or 20
        torch.set_num_threads(1)
        # The peer's compiler would take most of the minute.
        os.environ["NO_TORCH_COMPILE"] = "1"
    # As in a worker.
    sys.setswitchinterval(0.0005)
    model = LanguageModel(random_weights(shapes.language_manifest(shape), device, dtype), shape)
    codec = random_weights(shapes.codec_manifest(shape.codec), device, torch.float32)
    results.errors = ours.logit_errors(model)
    yield "logit errors", results
    for eight_bit, share in itertools.product((True, False), (1, 2)):
        frames = shape.window_frames // share
        trial = ours.Trial(Runner(model, codec, Options(frames, most, eight_bit)))
        if eight_bit and share == 2:
            results.curves.append(trial.curve(False, steps))
        results.curves.append(trial.curve(True, steps))
        del trial
        gc.collect()
        yield f"{'8-bit' if eight_bit else 'plain'} cache at {frames} frames", results
    whisper = recogniser.random_whisper(recogniser.WHISPER_BASE if full else recogniser.TOY, device)
    for share in 1, 2:
        frames = shape.window_frames // share
        trial = ours.Trial(runner := Runner(model, codec, Options(frames, goal * share + 1, True)))
        for beside in (None, False), (whisper, False), (whisper, True):
            results.live.append(trial.live(runner.slots - 1, steps, *beside))
        del trial, runner, beside
        gc.collect()
        yield f"live at {frames} frames", results
    if with_peer and find_spec("moshi"):
        from antiphon.inference.native.bench import peer

        del model, codec, whisper
        gc.collect()
        torch.cuda.empty_cache()
        # In a new process, so that nothing of ours is in its way.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            run = process.submit(peer.measure, shape, device, dtype, most * 2 // 3, steps)
            results.curves += run.result()
        yield "the moshi package", results


def main() -> None:
    parser = argparse.ArgumentParser(prog="antiphon bench native", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=Path(), help="folder for native.md, .json and .png")
    add("--steps", type=int, help="steps to time at each point (default: 50, or 20 on a CPU)")
    add("--no-peer", action="store_true", help="leave out the moshi package")
    args = parser.parse_args()
    if args.steps is not None and args.steps < 10:
        parser.error("--steps must be at least 10")
    args.out.mkdir(parents=True, exist_ok=True)
    started_s = time.monotonic()
    for stage, results in measure(args.steps, not args.no_peer):
        print(f"{time.monotonic() - started_s:4.0f} s  {stage}", file=sys.stderr)
        (args.out / "native.json").write_text(json.dumps(dataclasses.asdict(results)))
        (args.out / "native.md").write_text(report.tables(results) + "\n")
    print(report.tables(results))
    if find_spec("matplotlib"):
        report.plot(results, args.out / "native.png")


if __name__ == "__main__":
    main()
