"""Times delegation with real speech, and scores the decision to delegate."""

import argparse
import asyncio
import gc
import json
import shlex
import sys
import time
from pathlib import Path

import httpx2

from antiphon.api.cli.talk.connection import CallError
from load import voices
from load.conversation.__main__ import stop_on_signals
from load.conversation.report import Results
from load.conversation.systems import running
from load.delegation import decisions, llama, measures
from load.delegation.report import report
from tests.api.tools.hook import ALLOW_LOOPBACK, Hook
from tests.backend import scripted

# Each with its number of trials.
SPOKEN = {
    "tool": (measures.with_tool, 16),
    "quick": (measures.at_once, 8),
    "hang": (measures.hanging, 1),
    "warm": (measures.warm_and_cold, 1),
}
NAMES = [*SPOKEN, "decisions"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m load.delegation", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=NAMES, default=NAMES)
    add("--count", type=int, metavar="N", help="trials of each spoken measure")
    add("--out", type=Path, default=Path("load/results"), metavar="FOLDER")
    add("--verbose", action="store_true", help="print each trial's record")
    args = parser.parse_args()
    if args.count is not None and args.count < 1:
        parser.error("--count must be at least 1")
    if "warm" in args.only and not llama.program():
        parser.error(f"{llama.MISSING} Or leave 'warm' out, with --only.")
    return args


async def converse(
    runs: dict[str, measures.Run], args: argparse.Namespace, results: Results
) -> None:
    port = llama.free_port()
    with scripted() as backend, Hook() as hook:
        environment = backend.env | ALLOW_LOOPBACK
        environment["ANTIPHON_BACKEND_MODELS"] = json.dumps(
            {"llama": {"url": f"http://127.0.0.1:{port}/v1"}}
        )
        environment["ANTIPHON_BACKEND_TIMEOUT_S"] = str(measures.SLOW_MS // 1000)
        program = str(Path(sys.executable).with_name("antiphon"))
        settings = (f"{name}={value}" for name, value in environment.items())
        command = f"{shlex.join(['env', *settings, program, 'serve'])} --port {{port}}"
        async with running(
            "antiphon", command, None, "gpt-live-1", args.out / "antiphon.log"
        ) as system:
            async with httpx2.AsyncClient(trust_env=False) as http:
                tool = measures.TOOL | {"url": hook.url, "timeout_ms": 2 * measures.HANG_S * 1000}
                headers = {"Authorization": f"Bearer {system.key}"}
                (
                    await http.post(f"{system.url}/tools", json=tool, headers=headers)
                ).raise_for_status()
            for name, run in runs.items():
                started_s, records = time.monotonic(), []
                async for record in run(measures.Bench(system, backend, hook, port, args.out)):
                    records.append(record)
                    if args.verbose:
                        print(json.dumps(record), file=sys.stderr)
                results[name] = records
                print(f"{name} took {time.monotonic() - started_s:.0f} s", file=sys.stderr)


def main() -> int:
    args = parse_arguments()
    stop_on_signals()
    args.out.mkdir(parents=True, exist_ok=True)
    results: Results = {}
    try:
        runs = {
            name: make(args.count or n) for name, (make, n) in SPOKEN.items() if name in args.only
        }
        voices.unload()
        # A full collection would pause the caller.
        gc.collect()
        gc.freeze()
        if runs:
            asyncio.run(converse(runs, args, results))
        if "decisions" in args.only:
            results["decisions"] = decisions.score()
    except (CallError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        return 130
    finally:
        (args.out / "delegation.json").write_text(json.dumps(results, indent=1))
        print(report(results))
    return 0


if __name__ == "__main__":
    sys.exit(main())
