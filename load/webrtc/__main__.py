"""Measures Antiphon's WebRTC path beside a stock aiortc server, and prints a table."""

import argparse
import asyncio
import gc
import json
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from antiphon.api.cli.talk.audio import AudioFileError
from antiphon.api.cli.talk.connection import CallError
from load.conversation.__main__ import CASE_SETS, stop_on_signals
from load.conversation.measures import Material
from load.conversation.real_calls import read_turns
from load.conversation.report import table
from load.conversation.trials import Record
from load.webrtc import bad_link, buffering, codec, connect, cpu, replies, simulated
from load.webrtc.bench import Bench, Row

# In the order of the table. The Opus settings get a table of their own.
MEASURES: dict[str, tuple[Callable[[Bench], Awaitable[Record]], Callable[[Record], list[Row]]]] = {
    "connect": (connect.measure, connect.rows),
    "handshake": (connect.losses, connect.losses_rows),
    "cpu": (cpu.measure, cpu.rows),
    "buffering": (buffering.measure, buffering.rows),
    "stalls": (bad_link.stalls, bad_link.stalls_rows),
    "words": (bad_link.words, bad_link.words_rows),
    "simulated": (simulated.words, simulated.words_rows),
    "lossy": (replies.on_bad_link, replies.on_bad_link_rows),
    "drift": (simulated.drift, simulated.drift_rows),
    "page": (replies.in_page, replies.in_page_rows),
    "wire": (replies.at_wire, replies.at_wire_rows),
    "frozen": (replies.with_api_frozen, replies.with_api_frozen_rows),
    "opus": (codec.measure, lambda record: []),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m load.webrtc", description=__doc__)
    add = parser.add_argument
    add("--only", type=_measures, default=list(MEASURES), help=f"any of {','.join(MEASURES)}")
    add("--cases", choices=CASE_SETS, default="tune", help="keep 'test' for published figures")
    add("--calls", type=Path, metavar="FOLDER", help="real calls, for word errors")
    add("--scale", type=float, default=1, help="multiplies the number of trials")
    add("--out", type=Path, default=Path("load/results/webrtc"), metavar="FOLDER")
    add("--merge", type=Path, metavar="JSON", help="earlier results, for the measures not run")
    args = parser.parse_args()
    if args.calls and not any(args.calls.glob("*.json")):
        parser.error(f"{args.calls} holds no calls")
    return args


def _measures(text: str) -> list[str]:
    names = [name for name in text.split(",") if name]
    if unknown := set(names) - set(MEASURES):
        raise argparse.ArgumentTypeError(f"unknown measure: {', '.join(unknown)}")
    return names


def report(results: dict[str, Record]) -> str:
    done = {name: record for name, record in results.items() if "error" not in record}
    lines = [["Measure", "Stock aiortc", "Antiphon", "Goal", "Met"]] + [
        [*row[:4], {True: "yes", False: "NO", None: ""}[row.met]]
        for name, (_, rows) in MEASURES.items()
        if name in done
        for row in rows(done[name])
    ]
    parts = [table(lines)] if lines[1:] else []
    if "opus" in done:
        parts.append(codec.report(done["opus"]))
    parts += [f"`{name}` failed: {results[name]['error']}" for name in results if name not in done]
    return "\n\n".join(parts)


async def run(name: str, bench: Bench) -> Record:
    # A full collection would pause the relay and the callers for tens of milliseconds.
    gc.collect()
    gc.freeze()
    started_s = time.monotonic()
    try:
        return await MEASURES[name][0](bench)
    except (CallError, TimeoutError) as error:
        return {"error": str(error) or "it timed out"}
    except ExceptionGroup as group:
        return {"error": repr(group.exceptions[0])}
    finally:
        print(f"{name} took {time.monotonic() - started_s:.0f} s", file=sys.stderr)


def main() -> int:
    args, results = parse_arguments(), dict[str, Record]()
    stop_on_signals()
    try:
        if args.merge:
            results = json.loads(args.merge.read_text())
        args.out.mkdir(parents=True, exist_ok=True)
        real_turns = read_turns(args.calls) if args.calls else []
        bench = Bench(Material(CASE_SETS[args.cases], real_turns, args.out), args.scale)
        for name in args.only:
            results[name] = asyncio.run(run(name, bench)) | {"cases": args.cases}
            (args.out / "results.json").write_text(json.dumps(results, indent=1))
    except (AudioFileError, OSError, json.JSONDecodeError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        return 130
    finally:
        print(report(results))
    return int(any("error" in record for record in results.values()))


if __name__ == "__main__":
    sys.exit(main())
