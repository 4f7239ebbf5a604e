"""The benchmark's tables and plot."""

import statistics
from pathlib import Path

from antiphon.inference.native.bench.results import Curve, Results
from antiphon.inference.native.model.shapes import STEP_MS


def tables(results: Results) -> str:
    lines = [f"{results.size} model, random weights; {results.device}; {results.versions}", ""]
    lines += _table("System, cache, context", "Sessions", "p50 ms", "p99 ms", "GPU memory GB")
    for curve in results.curves:
        for point in curve.points:
            sessions = f"**{point.sessions}**" if point is curve.best else point.sessions
            figures = point.p50_ms, point.p99_ms, point.memory_gb
            lines.append(_row(_label(curve), sessions, *(f"{x:.1f}" for x in figures)))
    lines += ["", "Bold is the most sessions that fitted with p99 under 80 ms. Our memory leaves"]
    lines += ["out the cache's idle pages, which are held from the start all the same.", ""]
    heads = "Live sessions", "Beside the model", "Step ms", "Late steps", "Prefill ms", "Reading ms"
    lines += _table(*heads)
    lines += [
        _row(
            f"{run.sessions} at {run.frames} frames",
            run.beside,
            _spread(run.steps_ms),
            f"{sum(taken_ms > STEP_MS for taken_ms in run.steps_ms)} of {len(run.steps_ms)}",
            _spread(run.prefills_ms),
            _spread(run.recognitions_ms),
        )
        for run in results.live
    ]
    lines += ["", "Times there are the median, then the worst."]
    lines += ["", *_table("Cache", "Logit error", "KL divergence, nats", "Same top token")]
    lines += [
        _row(
            f"{error.cache_bits}-bit",
            f"{error.relative_error:.2%}",
            f"{error.mean_kl_nats:.1e}",
            f"{error.same_top_token:.1%}",
        )
        for error in results.errors
    ]
    return "\n".join(lines)


def plot(results: Results, path: Path) -> None:
    # Optional, so imported late.
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    time, memory = figure.subplots(1, 2)
    for curve in results.curves:
        sessions, style = (
            [p.sessions for p in curve.points],
            "-" if curve.system != "moshi" else "--",
        )
        p50_ms, p99_ms = [p.p50_ms for p in curve.points], [p.p99_ms for p in curve.points]
        (line,) = time.plot(sessions, p99_ms, style, marker=".", label=_label(curve))
        time.fill_between(sessions, p50_ms, p99_ms, color=line.get_color(), alpha=0.2)
        memory.plot(sessions, [p.memory_gb for p in curve.points], style, marker=".")
    time.axhline(STEP_MS, color="black", linewidth=0.8)
    time.set(xlabel="Sessions", ylabel="Step at p99, shaded down to p50 (ms)", ylim=(0, None))
    memory.set(xlabel="Sessions", ylabel="GPU memory in use (GB)", ylim=(0, None))
    figure.legend(loc="outside right center", frameon=False)
    figure.suptitle(f"{results.size} model on {results.device}")
    figure.savefig(path, dpi=110)


def _label(curve: Curve) -> str:
    context = f"{curve.frames} frames" if curve.frames else "prompt only"
    return f"{curve.system}, {curve.cache_bits}-bit, {context}"


def _row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def _table(*heads: str) -> list[str]:
    return [_row(*heads), "|---" * len(heads) + "|"]


def _spread(times_ms: list[float]) -> str:
    return f"{statistics.median(times_ms):.0f}, {max(times_ms):.0f}" if times_ms else ""
