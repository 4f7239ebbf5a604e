"""HarperValleyBank's calls: a recogniser's timed words, and the turns that people transcribed."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from antiphon.inference.link.entries import Role, Word

_ROLES: dict[str, Role] = {"caller": "user", "agent": "assistant"}
_TAG = re.compile(r"\[.*\]|<.*>")


@dataclass(frozen=True)
class Call:
    """`turns` has each word's reference turn, or None where people heard no speech."""

    name: str
    words: list[Word]
    turns: list[int | None]


def read_call(path: Path) -> Call:
    words: list[Word] = []
    turns: list[int | None] = []
    count, holder = 0, None
    for segment in sorted(json.loads(path.read_bytes()), key=lambda one: one["start_ms"]):
        role = _ROLES[segment["speaker_role"]]
        is_speech = any(not _TAG.fullmatch(one) for one in segment["human_transcript"].split())
        if is_speech and role != holder:
            count, holder = count + 1, role
        timed = zip(
            segment["transcript"].split(),
            segment["word_offsets_ms"],
            segment["word_durations_ms"],
            strict=True,
        )
        for text, offset_ms, duration_ms in timed:
            if not _TAG.fullmatch(text):
                start_ms = segment["start_ms"] + offset_ms
                words.append(Word(role, text, start_ms, start_ms + duration_ms))
                turns.append(count if is_speech else None)
    return Call(path.stem, words, turns)
