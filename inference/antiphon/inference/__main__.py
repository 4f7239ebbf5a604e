"""The worker program, which `antiphon serve` and `antiphon worker` start.

`prepare` downloads and converts the models, then exits and so frees the memory that this took.
`work` loads them and serves the link. `check` does both for `antiphon doctor`, but asks each engine
a question in the place of serving.
"""

import argparse
import gc
import os
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import uvloop

from antiphon.inference.composed import catalog
from antiphon.inference.device import choose_device
from antiphon.inference.echo import EchoEngine
from antiphon.inference.engine import Engine, StartError
from antiphon.inference.link.connection import SECRET_VARIABLE
from antiphon.inference.link.entries import COMPOSED, DEFAULT_MODELS, ECHO, MODELS, NATIVE
from antiphon.inference.link.logs import start_logging
from antiphon.inference.worker import serve

if TYPE_CHECKING:
    from antiphon.inference.composed.parts import Parts


def load(
    models: Sequence[str], capacity: int | None
) -> tuple[dict[str, Engine[Any]], Parts | None]:
    engines: dict[str, Engine[Any]] = {ECHO: EchoEngine(capacity)}
    if set(models) == {ECHO}:
        return engines, None
    # Imported late, so that a worker without them starts at once and stays small.
    from antiphon.inference.composed.engine import ComposedEngine
    from antiphon.inference.composed.parts import Parts

    parts = Parts.start(choose_device(models), with_samples=NATIVE in models)
    engines[COMPOSED] = ComposedEngine(parts, capacity)
    if NATIVE in models:
        from antiphon.inference.native.engine import NativeEngine

        engines[NATIVE] = NativeEngine.start(parts, capacity)
    return {model: engines[model] for model in models}, parts


def check(models: Sequence[str], capacity: int | None) -> bool:
    from antiphon.inference import checkup

    stage = "device"
    try:
        print(f"ok      device: {choose_device(models)}")
        stage = "weights"
        prepare(models)
        engines, parts = load(models, capacity)
    except StartError as error:
        print(f"FAILED  {stage}: {error}")
        return False
    rooms = (f"{model} takes {engine.offer.capacity} sessions" for model, engine in engines.items())
    print(f"ok      weights: {'; '.join(rooms)}")
    faults = []
    for model in models:
        if parts and model != ECHO:
            exchange = checkup.ask(parts, model, engines[model])
            faults.append(exchange.fault)
            print(f"FAILED  {model}: {exchange.fault}" if exchange.fault else f"ok      {model}")
            print(*(f"        {side}: {text}" for side, text in vars(exchange).items()), sep="\n")
    return not any(faults)


def prepare(models: Sequence[str]) -> None:
    # Exiting by an exception removes a half-converted model.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    if set(models) == {ECHO}:
        return
    # Before any download, which for the native model is 17 GB.
    device = choose_device(models)
    if NATIVE in models:
        from antiphon.inference.native import checkpoint

        if (name := checkpoint.chosen()) not in checkpoint.RANDOM_MODELS:
            checkpoint.fetch(name)
    catalog.prepare(lambda line: print(line, file=sys.stderr))
    # A wrong setting stops the server here, where a worker would be restarted for ever.
    from antiphon.inference.composed.context import history_tokens
    from antiphon.inference.composed.voices.installed import stock

    history_tokens()
    catalog.fluent_languages()
    stock()
    if device == "cuda":
        catalog.fetch(catalog.RECOGNISER)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m antiphon.inference", description=__doc__)
    parser.add_argument("command", choices=["prepare", "work", "check"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=DEFAULT_MODELS)
    parser.add_argument("--id", default="worker")
    parser.add_argument("--socket", type=Path, default="worker.sock")
    parser.add_argument("--capacity", type=int, help="most sessions of each model")
    parser.add_argument("--listener", type=int, help="the descriptor of a TCP port to serve too")
    args = parser.parse_args()
    start_logging(args.id)
    if args.command == "prepare":
        prepare(args.models)
        return
    if args.command == "check":
        sound = check(args.models, args.capacity)
        sys.stdout.flush()
        os._exit(0 if sound else 1)
    # Ctrl-C reaches the whole process group, but the parent ends calls before it stops us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    engines, _ = load(args.models, args.capacity)
    # A full collection over the loaded libraries would take longer than a frame.
    gc.freeze()
    # The frame clock waits this long for the GIL, each time that a model's Python code holds it.
    sys.setswitchinterval(0.0005)
    remote = socket.socket(fileno=args.listener) if args.listener else None
    uvloop.run(serve(args.id, args.socket, os.environ[SECRET_VARIABLE], engines, remote))
    # A normal exit would tear the runtime down under a model that is still running.
    os._exit(0)


if __name__ == "__main__":
    try:
        main()
    except StartError as error:
        sys.exit(f"antiphon: {error}")
