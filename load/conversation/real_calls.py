"""The callers' turns in a folder of HarperValleyBank calls (`ID.json` and `ID.caller.flac`)."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from antiphon.api.cli.talk.audio import RATE_HZ, read_audio
from antiphon.inference.link.pcm import Samples
from load.conversation.cases import PAUSE_RANGE_MS
from load.signals import Clip, Span, levels_db, sounds

TURN_GAP_MS = 1000
MARGIN_MS = 200
SPEECH_RANGE_DB = 30
_TAG = re.compile(r"\[.*?\]|<.*?>")

type Segment = dict[str, Any]


def read_turns(folder: Path) -> list[Clip]:
    turns = []
    for path in sorted(folder.glob("*.json")):
        samples = read_audio(path.with_suffix(".caller.flac"))
        turns += [_clip(samples, group) for group in _groups(json.loads(path.read_text()))]
    return turns


def _groups(segments: list[Segment]) -> Iterator[list[Segment]]:
    """Runs of the caller's segments, with no long gap and no word from the agent between them."""
    spoken = [segment for segment in segments if _words(segment)]
    group: list[Segment] = []
    for segment in sorted(spoken, key=lambda segment: segment["start_ms"]):
        by_caller = segment["speaker_role"] == "caller"
        if group and (not by_caller or segment["offset_ms"] - _end_ms(group[-1]) >= TURN_GAP_MS):
            yield group
            group = []
        if by_caller:
            group.append(segment)
    if group:
        yield group


def _clip(call: Samples, group: list[Segment]) -> Clip:
    start_ms, end_ms = max(0, group[0]["offset_ms"] - MARGIN_MS), _end_ms(group[-1]) + MARGIN_MS
    samples = call[start_ms * RATE_HZ // 1000 : end_ms * RATE_HZ // 1000]
    floor_db = float(levels_db(samples).max()) - SPEECH_RANGE_DB
    spans = sounds(samples, above_db=floor_db, bridge_ms=PAUSE_RANGE_MS[0])
    gaps = (Span(before.end_ms, after.start_ms) for before, after in itertools.pairwise(spans))
    return Clip(
        samples,
        " ".join(word for segment in group for word in _words(segment)),
        Span(spans[0].start_ms, spans[-1].end_ms),
        tuple(gap for gap in gaps if gap.length_ms < TURN_GAP_MS),
    )


def _words(segment: Segment) -> list[str]:
    return _TAG.sub(" ", segment["human_transcript"]).split()


def _end_ms(segment: Segment) -> int:
    return int(segment["offset_ms"] + segment["duration_ms"])
