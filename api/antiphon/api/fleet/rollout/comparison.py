"""Whether a candidate is worse than its baseline. Each function gives the finding, or None.

It is held to the baseline and to no fixed figure, so trouble that hits both blames neither.
"""

import math

from msgspec import Struct

from antiphon.api.fleet.rollout.tally import Tally
from antiphon.inference.link.audio import FRAME_MS

# One-sided, 99.9%, since the question is asked again every second.
_Z = 3.1
_LEAST_LATE_FRAMES, _LEAST_ERRORS = 5, 3
# For each quantile of reply time, how many replies the baseline needs for its own to be known.
_QUANTILES = {0.5: 10, 0.9: 50}
# A candidate is mute if it gives under a quarter of the replies that are due, once this many are.
_LEAST_REPLIES_DUE = 40


class Margins(Struct):
    """By how much a candidate may be worse."""

    late_percent: float = 1
    error_percent: float = 2
    reply_ms: int = 200


def late_frames(baseline: Tally, candidate: Tally, margins: Margins) -> str | None:
    """They come in bursts, so one that the baseline has too may hit twice as hard by chance."""
    ours, theirs = candidate.late_percent, baseline.late_percent
    most = theirs + min(theirs, 5) + margins.late_percent
    if candidate.late_frames < _LEAST_LATE_FRAMES or ours <= most:
        return None
    return f"{ours:.1f}% of the candidate's frames were late, and {theirs:.1f}% of the baseline's."


def errors(baseline: Tally, candidate: Tally, margins: Margins, span_s: float) -> str | None:
    ours, theirs = _exposed(candidate, span_s), _exposed(baseline, span_s)
    most = baseline.errors / max(theirs, 1) + margins.error_percent / 100
    if candidate.errors < _LEAST_ERRORS or _at_least(candidate.errors, ours) <= most:
        return None
    return (
        f"The candidate had {candidate.errors} errors in {ours} sessions, "
        f"and the baseline {baseline.errors} in {theirs}."
    )


def reply_time(baseline: Tally, candidate: Tally, margins: Margins) -> str | None:
    replies = candidate.replies
    for quantile, least in _QUANTILES.items():
        if baseline.replies >= least and (theirs_ms := baseline.reply_ms(quantile)) is not None:
            most_ms = theirs_ms + margins.reply_ms
            slow = sum(count for ms, count in candidate.replies_ms.items() if ms > most_ms)
            if slow >= _LEAST_ERRORS and _at_least(slow, replies) > 1 - quantile:
                return (
                    f"The candidate replied in {candidate.reply_ms(quantile)} ms at "
                    f"p{100 * quantile:.0f}, and the baseline in {theirs_ms} ms."
                )
    due = round(baseline.replies * candidate.frames / max(baseline.frames, 1))
    # A few quiet callers are no fault of the engine's.
    if (
        min(due, baseline.replies) >= _LEAST_REPLIES_DUE
        and candidate.sessions >= 10
        and (replies < due / 4)
    ):
        return f"The candidate gave {replies} replies where the baseline would have given {due}."
    return None


def _exposed(tally: Tally, span_s: float) -> int:
    """The sessions that could have failed, of which some began before the span did."""
    running = math.ceil(tally.frames * FRAME_MS / 1000 / max(span_s, 1))
    return max(tally.sessions, running, tally.errors)


def _at_least(count: int, of: int) -> float:
    """The lower end of Wilson's interval for the true rate."""
    spread = _Z * math.sqrt(count * (of - count) / of + _Z**2 / 4)
    return (count + _Z**2 / 2 - spread) / (of + _Z**2)
