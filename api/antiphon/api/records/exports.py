"""A transcript as JSON, plain text or WebVTT, written a page of messages at a time."""

import html
import json
import re
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass

from antiphon.api.store.record_tables import MessageRow

# What could end a line, steer a terminal or turn the text around.
_LINE_BREAKS = re.compile(r"\s+")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Format:
    media_type: str
    render: Callable[[MessageRow], str]
    opening: str = ""
    between: str = ""
    ending: str = ""

    async def write(self, pages: AsyncIterator[Sequence[MessageRow]]) -> AsyncIterator[str]:
        yield self.opening
        lead = ""
        async for page in pages:
            yield lead + self.between.join(map(self.render, page))
            lead = self.between
        yield self.ending


def _json(row: MessageRow) -> str:
    names = "role", "text", "start_ms", "end_ms", "interrupted"
    fields = {"id": row.id, "type": row.kind} | {name: getattr(row, name) for name in names}
    return json.dumps(fields, ensure_ascii=False)


def _text(row: MessageRow) -> str:
    return f"[{_clock(row.start_ms)}] {row.role}: {_one_line(row)}\n"


def _cue(row: MessageRow) -> str:
    # A cue must last, and escaping ">" also takes care of "-->".
    times = f"{_clock(row.start_ms)} --> {_clock(max(row.end_ms, row.start_ms + 1))}"
    return f"\n{row.id}\n{times}\n<v {row.role}>{html.escape(_one_line(row), quote=False)}\n"


def _one_line(row: MessageRow) -> str:
    text = _CONTROLS.sub("\ufffd", _LINE_BREAKS.sub(" ", row.text))
    return f"({text})" if row.kind == "acknowledgement" else text


def _clock(ms: int) -> str:
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}.{ms % 1000:03}"


FORMATS = {
    "json": Format("application/json", _json, '{"object": "list", "data": [', ", ", "]}"),
    "text": Format("text/plain", _text),
    "vtt": Format("text/vtt", _cue, "WEBVTT\n"),
}
