"""Prints raw results as Markdown tables."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import mean, median

import numpy as np

from load.conversation import background, dictation, languages
from load.conversation.scoring import DRAWN_SPEECH_MS
from load.conversation.trials import NO_REPLY_MS, Record

# One system's records, by measure.
type Results = dict[str, list[Record]]


def report(systems: dict[str, Results]) -> str:
    rows = [["Measure", *systems]]
    for title, measure, describe in _ROWS:
        if any(results.get(measure) for results in systems.values()):
            cells = (results.get(measure) for results in systems.values())
            rows.append([title, *(describe(records) if records else "-" for records in cells)])
    parts = [table(rows)]
    for name, results in systems.items():
        if timed := [record for record in results.get("questions", []) if record["stages_ms"]]:
            parts.append(_stages(name, timed))
        parts += [
            f"{name}: `{failure['measure']}` ended early: {failure['error']}"
            for failure in results.get("failures", [])
        ]
    return "\n\n".join(parts)


def _stages(name: str, records: list[Record]) -> str:
    stages = dict.fromkeys(stage for record in records for stage in record["stages_ms"])
    times = {stage: [record["stages_ms"].get(stage, 0) for record in records] for stage in stages}
    times["transport"] = [r["reply_ms"] - sum(r["stages_ms"].values()) for r in records]
    times["total"] = [record["reply_ms"] for record in records]
    rows = [
        [stage, *(f"{value:,.0f}" for value in (mean(ms), median(ms), np.percentile(ms, 95)))]
        for stage, ms in times.items()
    ]
    return table([[f"Reply time of {name}, ms (n={len(records)})", "Mean", "Median", "p95"], *rows])


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    padded = (map(str.ljust, line, widths, strict=True) for line in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def _share(flags: Sequence[object]) -> str:
    count = sum(map(bool, flags))
    return f"{count} of {len(flags)} ({count / len(flags):.0%})" if flags else "-"


def _reply_time(records: list[Record], percentile: int = 50) -> str:
    times_ms = [record["reply_ms"] for record in records]
    note = f", {missed} unanswered" if (missed := times_ms.count(NO_REPLY_MS)) else ""
    return f"{np.percentile(times_ms, percentile):,.0f} ms (n={len(times_ms)}{note})"


def _own_reply_time(records: list[Record]) -> str:
    own = [record for record in records if not record.get("handed_over")]
    note = f"; {len(records) - len(own)} handed over" if len(own) < len(records) else ""
    return (_reply_time(own) if own else "-") + note


def _turns(records: list[Record]) -> str:
    return _reply_time([turn for record in records for turn in record["turns"]])


def _stop_time(records: list[Record]) -> str:
    return f"{median(record['stop_ms'] for record in records):,.0f} ms (n={len(records)})"


def _pauses(records: list[Record]) -> str:
    return _share([p["drawn_ms"] > DRAWN_SPEECH_MS for record in records for p in record["pauses"]])


def _word_errors(records: list[Record]) -> str:
    words = sum(record["words"] for record in records)
    return f"{sum(record['word_errors'] for record in records) / max(1, words):.1%} (n={words})"


def _noise(records: list[Record]) -> str:
    replies, heard = (sum(bool(record[key]) for record in records) for key in ("replied", "heard"))
    return f"{replies} of {len(records)}; heard words in {heard}"


def _echo(records: list[Record]) -> str:
    replies, heard, faults = (
        sum(bool(record[key]) for record in records) for key in ("replied", "heard_itself", "fault")
    )
    return f"{replies} of {len(records)}; heard words in {heard}, broke off in {faults}"


def _lateness(records: list[Record]) -> str:
    if not all(record["steady"] for record in records):
        return "no steady stream"
    late, frames = (sum(record[key] for record in records) for key in ("late_frames", "frames"))
    text = f"worst {max(r['worst_late_ms'] for r in records):.0f} ms; {late} of {frames:,} late"
    if "filled_frames" in records[0]:
        text += f", {records[0]['filled_frames']} filled"
    return text


def _memory(records: list[Record]) -> str:
    known = [kind for kind in ("rss", "pss") if f"{kind}_mb" in records[0]]
    return ", ".join(f"{records[0][f'{kind}_mb']:,.0f} MB {kind.upper()}" for kind in known) or "-"


_ROWS: list[tuple[str, str, Callable[[list[Record]], str]]] = [
    ("End of speech to first sound of the answer, median", "questions", _reply_time),
    ("The same, p95", "questions", lambda records: _reply_time(records, 95)),
    ("The same on real callers' turns, median", "real", _own_reply_time),
    ("Simple questions answered right", "questions", lambda rs: _share([r["right"] for r in rs])),
    ("Start of an interruption to silence, median", "interruptions", _stop_time),
    (
        "Backchannels talked through",
        "backchannels",
        lambda rs: _share([not r["fault"] for r in rs]),
    ),
    ("Synthesised pauses that draw over 500 ms of speech", "pauses", _pauses),
    ("Real callers' pauses that do", "real", _pauses),
    ("Word errors on real callers", "real", _word_errors),
    ("Dictations cut into", "dictation", dictation.describe_cuts),
    ("Wrong captures", "dictation", dictation.describe_captures),
    ("Right, and in the usual form", "dictation", dictation.describe_form),
    ("End of a dictation to the reply, median", "dictation", dictation.describe_wait),
    ("Rare terms missed", "hints", partial(dictation.describe_hints, terms=True)),
    ("Word errors on other speech", "hints", partial(dictation.describe_hints, terms=False)),
    ("Replies to noise", "noise", _noise),
    ("Replies to its own voice at -20 dB", "echo", _echo),
    ("False replies or interruptions, second speaker at -15 dB", "background", background.describe),
    ("Replies to a caller who drops by 15 dB", "quiet", background.describe_quiet),
    ("Replies in the caller's language, with a backend", "languages", languages.describe),
    ("The same with none", "languages_alone", languages.describe),
    ("Frame lateness with the api process frozen", "frozen", _lateness),
    ("Reply time with it frozen, median", "frozen", _turns),
    ("Conversations at once", "concurrent", lambda records: str(len(records))),
    ("Their frame lateness", "concurrent", _lateness),
    ("Their reply time, median", "concurrent", _turns),
    ("Their memory, all processes", "concurrent", _memory),
    ("Start to ready, models cached", "start", lambda records: f"{records[0]['ready_s']:.1f} s"),
]
