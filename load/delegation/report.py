"""Prints raw results as a Markdown table."""

from collections.abc import Callable, Iterator
from statistics import mean, median

import numpy as np

from load.conversation.report import Results, table
from load.conversation.trials import NO_REPLY_MS, Record

type Rows = Iterator[list[str]]


def report(results: Results) -> str:
    rows = [
        row
        for name, describe in _PARTS.items()
        if results.get(name)
        for row in describe(results[name])
    ]
    return table([["Measure", "Result"], *rows])


def _times(records: list[Record], key: str) -> str:
    times_ms = [record[key] for record in records]
    note = f", {missed} never" if (missed := times_ms.count(NO_REPLY_MS)) else ""
    spread = f"p95 {np.percentile(times_ms, 95):,.0f}, n={len(times_ms)}{note}"
    return f"{median(times_ms):,.0f} ms ({spread})"


def _with_tool(records: list[Record]) -> Rows:
    yield ["End of speech to the backend request that was used", _times(records, "request_ms")]
    yield ["End of speech to the webhook, for a tool that acts", _times(records, "release_ms")]
    if called := [record for record in records if "requests" in record]:
        yield ["End of speech to the holding phrase", _times(called, "holding_ms")]
        requests, calls = (mean(one[key] for one in called) for key in ("requests", "tool_calls"))
        yield ["Early requests, and tool calls, per task", f"{requests:.1f} and {calls:.1f}"]
    yield ["First clause of the result to its first sound", _times(records, "result_ms")]


def _at_once(records: list[Record]) -> Rows:
    yield ["The same from a backend that takes 400 ms", _times(records, "result_ms")]
    yield ["End of speech to that result", _times(records, "answer_ms")]


def _warm_and_cold(records: list[Record]) -> Rows:
    warm, cold = ([one for one in records if one["warm"] == kind] for kind in (True, False))
    warm_ms, cold_ms = (median(one["first_token_ms"] for one in kind) for kind in (warm, cold))
    yield [
        f"First token on llama.cpp, {records[0]['input_tokens']:,} tokens of input",
        f"{warm_ms:,.0f} ms warm, {cold_ms:,.0f} ms cold ({warm_ms / cold_ms:.0%}, n={len(warm)})",
    ]
    yield ["Session start to warm", f"{median(one['waited_ms'] for one in warm) / 1000:.0f} s"]


def _hanging(records: list[Record]) -> Rows:
    late, filled, frames, spoken = (
        sum(record[key] for record in records)
        for key in ("late_frames", "filled_frames", "frames", "spoken")
    )
    worst_ms = max(record["worst_late_ms"] for record in records)
    yield [
        "Frames while a tool hangs for 30 s",
        f"{late} of {frames:,} late, {filled} filled; worst {worst_ms:.0f} ms",
    ]
    turns = [turn for record in records for turn in record["turns"]]
    right = sum(turn["right"] for turn in turns)
    yield ["Questions meanwhile", f"{right} of {len(turns)} right, in {_times(turns, 'reply_ms')}"]
    yield ["Its result spoken in the end", f"{spoken} of {len(records)}"]


def _decisions(records: list[Record]) -> Rows:
    hand_off, local, misses, alarms = (
        sum(record[key] for record in records)
        for key in ("delegate", "local", "misses", "false_alarms")
    )
    total = hand_off + local
    right = total - misses - alarms
    yield ["Right decisions", f"{right} of {total} ({right / total:.1%})"]
    yield ["Misses: kept local, should be delegated", f"{misses} of {hand_off}"]
    yield ["False alarms: delegated, should be local", f"{alarms} of {local}"]


_PARTS: dict[str, Callable[[list[Record]], Rows]] = {
    "tool": _with_tool,
    "quick": _at_once,
    "warm": _warm_and_cold,
    "hang": _hanging,
    "decisions": _decisions,
}
