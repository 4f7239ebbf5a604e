"""Holds scripted conversations with each system in turn, and prints the results side by side."""

import argparse
import asyncio
import gc
import json
import os
import re
import signal
import sys
import time
from pathlib import Path

from antiphon.api.cli.talk.audio import AudioFileError
from antiphon.api.cli.talk.connection import CallError
from load import voices
from load.conversation import held_out_cases, tuning_cases
from load.conversation.measures import DIVISIBLE, MEASURES, Material, Run, default_counts, warm_up
from load.conversation.real_calls import read_turns
from load.conversation.report import Results, report
from load.conversation.systems import System, running

CASE_SETS = {"tune": tuning_cases.CASES, "test": held_out_cases.CASES}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m load.conversation", description=__doc__)
    add = parser.add_argument
    add(
        "systems",
        nargs="*",
        type=_system,
        metavar="NAME=TARGET",
        help="a URL, or a command to launch with {port} in it; a NAME that starts with "
        "'antiphon' is asked for its reply stages",
    )
    add("--cases", choices=CASE_SETS, default="tune", help="keep 'test' for published figures")
    add("--calls", type=Path, metavar="FOLDER", help="real calls, for the measure 'real'")
    add("--only", type=_measures, default=list(MEASURES), help=f"any of {','.join(MEASURES)}")
    add("--count", type=_count, action="append", default=[], metavar="[NAME.]MEASURE=N")
    divisible = " and ".join(DIVISIBLE)
    add("--at-once", type=_positive, default=1, metavar="N", help=f"calls at once, in {divisible}")
    add("--part", type=_part, default=(1, 1), metavar="K/N", help=f"a part of {divisible}")
    add("--model", default="gpt-live-1")
    add("--key", default=os.environ.get("ANTIPHON_API_KEY"), help="for systems given by URL")
    add("--out", type=Path, default=Path("load/results"), metavar="FOLDER")
    add(
        "--merge",
        type=Path,
        action="append",
        default=[],
        metavar="JSON",
        help="start from earlier results; with no system, just print them",
    )
    add("--verbose", action="store_true", help="print each trial's record")
    args = parser.parse_args()
    if not args.systems and not args.merge:
        parser.error("give a system to measure, or results to print with --merge")
    if unknown := {key.rpartition(".")[0] for key, _ in args.count} - {"", *dict(args.systems)}:
        parser.error(f"--count names no system: {', '.join(unknown)}")
    if args.part != (1, 1) and not set(args.only) <= set(DIVISIBLE):
        parser.error(f"--part needs --only, with no measures but {divisible}")
    if args.calls and not any(args.calls.glob("*.json")):
        parser.error(f"{args.calls} holds no calls")
    return args


def _system(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([\w-]+)=((?:https?|wss?)://.+|.*\{port\}.*)", text)):
        raise argparse.ArgumentTypeError("expected NAME=URL, or NAME=COMMAND with {port} in it")
    return match[1], match[2]


def _measures(text: str) -> list[str]:
    if unknown := set(text.split(",")) - set(MEASURES):
        raise argparse.ArgumentTypeError(f"unknown measure: {', '.join(unknown)}")
    return text.split(",")


def _count(text: str) -> tuple[str, int]:
    if not (match := re.fullmatch(rf"((?:[\w-]+\.)?(?:{'|'.join(MEASURES)}))=(\d+)", text)):
        raise argparse.ArgumentTypeError("expected a count such as pauses=30 or peer.pauses=30")
    return match[1], int(match[2])


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("expected a whole number from 1")
    return int(text)


def _part(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)) or not 0 < int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError("expected a part such as 2/3")
    return int(match[1]), int(match[2])


def prepare(args: argparse.Namespace) -> dict[str, dict[str, Run]]:
    """Makes every clip, and returns each system's runs."""
    real_turns = read_turns(args.calls) if args.calls else []
    material = Material(CASE_SETS[args.cases], real_turns, args.out, args.at_once, args.part)
    counts = default_counts(material) | dict(args.count)
    plans = {
        name: {"warm-up": warm_up(material, 1)}
        | {
            measure: MEASURES[measure](material, count)
            for measure in args.only
            if (count := counts.get(f"{name}.{measure}", counts[measure]))
        }
        for name, _ in args.systems
    }
    voices.unload()
    # A full collection of all that is loaded would pause the caller for tens of milliseconds.
    gc.collect()
    gc.freeze()
    return plans


async def measure(
    system: System, name: str, run: Run, results: Results, verbose: bool, part: str = "1/1"
) -> None:
    """Its records replace earlier ones, but for those of the other parts of the same division."""
    started_s = time.monotonic()
    parts = part.partition("/")[2]
    others = {f"{number}/{parts}" for number in range(1, int(parts) + 1)} - {part}
    results[name] = [old for old in results.get(name, []) if old.get("part") in others]
    results["failures"] = [old for old in results.get("failures", []) if old["measure"] != name]
    try:
        async for record in run(system):
            results[name].append(record | {"part": part} if others else record)
            if verbose:
                print(json.dumps(record), file=sys.stderr)
    except CallError as error:
        results["failures"].append({"measure": name, "error": str(error)})
    print(f"{system.name}: {name} took {time.monotonic() - started_s:.0f} s", file=sys.stderr)


async def benchmark(
    args: argparse.Namespace, plans: dict[str, dict[str, Run]], systems: dict[str, Results]
) -> None:
    for name, target in args.systems:
        results = systems.setdefault(name, {})
        async with running(name, target, args.key, args.model, args.out / f"{name}.log") as system:
            if system.ready_s is not None:
                results["start"] = [{"ready_s": system.ready_s}]
            for measure_name, run in plans[name].items():
                try:
                    part = "{}/{}".format(*args.part) if measure_name in DIVISIBLE else "1/1"
                    await measure(system, measure_name, run, results, args.verbose, part)
                finally:
                    saved = {"cases": args.cases, "systems": systems}
                    (args.out / "results.json").write_text(json.dumps(saved, indent=1))


def stop_on_signals() -> None:
    """Like Ctrl-C, so that a frozen process is thawed and a launched system stopped."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))


def main() -> int:
    args = parse_arguments()
    stop_on_signals()
    systems: dict[str, Results] = {}
    try:
        case_sets = {args.cases} if args.systems else set()
        for path in args.merge:
            saved = json.loads(path.read_text())
            case_sets.add(saved["cases"])
            for name, results in saved["systems"].items():
                systems.setdefault(name, {}).update(results)
        if len(case_sets) > 1:
            sys.exit("These results come from different case sets; check --cases.")
        if args.systems:
            args.out.mkdir(parents=True, exist_ok=True)
            print("Preparing the callers' speech...", file=sys.stderr)
            asyncio.run(benchmark(args, prepare(args), systems))
    except (CallError, AudioFileError, OSError, json.JSONDecodeError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        return 130
    finally:
        if any(systems.values()):
            print(report(systems))
    return int(any(results.get("failures") for results in systems.values()))


if __name__ == "__main__":
    sys.exit(main())
