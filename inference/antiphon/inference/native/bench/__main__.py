"""Times the native engine's step against the number of sessions, with random weights.

With a GPU it runs the full-size model, and without one a small model. It downloads nothing.
The `moshi` package is measured too and a plot is drawn, where that and matplotlib are installed.
"""

import argparse
import dataclasses
import gc
import json
import multiprocessing
import os
import sys
import time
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


def measure(steps: int | None, with_peer: bool) -> Results:
    started_s = time.monotonic()

    def say(stage: str) -> None:
        print(f"{time.monotonic() - started_s:4.0f} s  {stage}", file=sys.stderr)

    if full := torch.cuda.is_available():
        device, dtype, shape, most, goal = (
            torch.device("cuda"),
            torch.bfloat16,
            shapes.FULL,
            192,
            64,
        )
        results = Results(torch.cuda.get_device_name(), f"torch {torch.__version__}", "Full-size")
        steps = steps or 100
    else:
        device, dtype, shape, most, goal = torch.device("cpu"), torch.float32, shapes.SMALL, 4, 1
        results = Results("CPU", f"torch {torch.__version__}", "Small")
        steps = steps or 20
        torch.set_num_threads(1)
        # The peer's compiler would take most of the minute.
        os.environ["NO_TORCH_COMPILE"] = "1"
    if with_peer and find_spec("moshi"):
        from antiphon.inference.native.bench import peer

        say("the moshi package")
        # Its own process, so that all its memory comes back.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            run = process.submit(peer.measure, shape, device, dtype, most * 2 // 3, steps)
            results.curves += run.result()

    model = LanguageModel(random_weights(shapes.language_manifest(shape), device, dtype), shape)
    codec = random_weights(shapes.codec_manifest(shape.codec), device, torch.float32)
    say("logit errors")
    results.errors = ours.logit_errors(model)
    for eight_bit in False, True:
        for share in 1, 2:
            frames = shape.window_frames // share
            say(f"{'8-bit' if eight_bit else 'plain'} cache, {frames} frames")
            trial = ours.Trial(Runner(model, codec, Options(frames, most, eight_bit)))
            if eight_bit and share == 2:
                results.curves.append(trial.curve(False, steps))
            results.curves.append(trial.curve(True, steps))
            del trial
            gc.collect()
    whisper = recogniser.random_whisper(recogniser.WHISPER_BASE if full else recogniser.TOY, device)
    for share in 1, 2:
        frames = shape.window_frames // share
        say(f"live, {frames} frames")
        trial = ours.Trial(runner := Runner(model, codec, Options(frames, goal * share + 1, True)))
        for beside in (None, False), (whisper, False), (whisper, True):
            results.live.append(trial.live(runner.slots - 1, 2 * steps, *beside))
        del trial, runner
        gc.collect()
    say("done")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(prog="antiphon bench native", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=Path(), help="folder for native.json and native.png")
    add("--steps", type=int, help="steps to time at each point (default: 100, or 20 on a CPU)")
    add("--no-peer", action="store_true", help="leave out the moshi package")
    args = parser.parse_args()
    if args.steps is not None and args.steps < 10:
        parser.error("--steps must be at least 10")
    args.out.mkdir(parents=True, exist_ok=True)
    results = measure(args.steps, not args.no_peer)
    print(report.tables(results))
    (args.out / "native.json").write_text(json.dumps(dataclasses.asdict(results), indent=1))
    if find_spec("matplotlib"):
        report.plot(results, args.out / "native.png")


if __name__ == "__main__":
    main()
