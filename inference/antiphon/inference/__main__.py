"""The worker program, which `antiphon serve` starts.

`prepare` downloads and converts the models, then exits and so frees the memory that this took.
`work` loads them and serves the link.
"""

import argparse
import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import uvloop

from antiphon.inference.composed import catalog
from antiphon.inference.echo import EchoEngine
from antiphon.inference.engine import Engine, StartError
from antiphon.inference.link.connection import SECRET_VARIABLE
from antiphon.inference.link.entries import MODELS
from antiphon.inference.worker import serve


def load(model: str, capacity: int | None) -> Engine[Any]:
    if model == "echo":
        return EchoEngine(capacity)
    # Imported late, so that a worker without it starts at once and stays small.
    from antiphon.inference.composed.engine import ComposedEngine

    return ComposedEngine.start(capacity)


def prepare(models: Sequence[str]) -> None:
    # Exiting by an exception removes a half-converted model.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        if "antiphon-composed" in models:
            catalog.prepare(lambda line: print(line, file=sys.stderr))
    except StartError as error:
        sys.exit(f"antiphon: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m antiphon.inference", description=__doc__)
    parser.add_argument("command", choices=["prepare", "work"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--id", default="worker")
    parser.add_argument("--socket", type=Path, default="worker.sock")
    parser.add_argument("--capacity", type=int, help="most sessions of each model")
    args = parser.parse_args()
    logging.basicConfig(format=f"%(asctime)s {args.id} %(levelname)s %(message)s")
    if args.command == "prepare":
        prepare(args.models)
        return
    # Ctrl-C reaches the whole process group, but the parent ends calls before it stops us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    engines = {model: load(model, args.capacity) for model in args.models}
    # A full collection over the loaded libraries would take longer than a frame.
    gc.freeze()
    # The frame clock waits this long for the GIL, each time that a model's Python code holds it.
    sys.setswitchinterval(0.0005)
    uvloop.run(serve(args.id, args.socket, os.environ[SECRET_VARIABLE], engines))
    # A normal exit would tear the runtime down under a model that is still running.
    os._exit(0)


if __name__ == "__main__":
    main()
