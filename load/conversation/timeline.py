"""Draws a call as two speakers on one time axis."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from load.caller import Caller
from load.signals import WINDOW_MS, Span, levels_db

_WIDTH_IN = 13
_CHARACTERS_ACROSS = 190


def draw(caller: Caller, end_ms: float, title: str, path: Path) -> None:
    figure = Figure(figsize=(_WIDTH_IN, 4), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True)
    rows = (
        (top, "Caller", caller.microphone, caller.said, "#1f6fb2"),
        (bottom, "Assistant", caller.speaker, _replies(caller, end_ms), "#d9730d"),
    )
    for axes, name, track, captions, colour in rows:
        envelope = 10 ** (levels_db(track.between(0, end_ms), track.rate_hz) / 20)
        envelope /= envelope.max(initial=0.01)
        time_s = np.arange(len(envelope)) * WINDOW_MS / 1000
        axes.fill_between(time_s, -envelope, envelope, color=colour, linewidth=0.4)
        for span, text in captions:
            width = max(12, round(_CHARACTERS_ACROSS * span.length_ms / end_ms))
            label = textwrap.fill(text, width, max_lines=3, placeholder=" …")
            axes.text(span.start_ms / 1000, 1.1, label, fontsize=8, va="bottom", parse_math=False)
        for span, _ in caller.said:
            axes.axvspan(span.start_ms / 1000, span.end_ms / 1000, color="#1f6fb2", alpha=0.08)
        axes.set(ylabel=name, yticks=[], ylim=(-1.1, 2.1), xlim=(0, end_ms / 1000))
        axes.spines[["top", "right", "left"]].set_visible(False)
    top.set_title(title, loc="left")
    bottom.set_xlabel("Seconds")
    figure.savefig(path, dpi=110)


def _replies(caller: Caller, end_ms: float) -> list[tuple[Span, str]]:
    """Each run of the assistant's speech, with the text that arrived since the one before."""
    runs: list[Span] = []
    for sound in caller.sounds(0, end_ms):
        if runs and sound.start_ms - runs[-1].end_ms < 700:
            sound = Span(runs.pop().start_ms, sound.end_ms)
        runs.append(sound)
    since_ms = [0, *(run.end_ms for run in runs)]
    return [(run, caller.answered(since_ms[n], run.end_ms)) for n, run in enumerate(runs)]
