"""What the benchmark says, and in which voice."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

SHORT_REPLIES = "You are a voice assistant. Answer in one short sentence."
LONG_REPLIES = "You are a talkative storyteller. Always answer at length, in ten long sentences."
PAUSE_RANGE_MS = (200, 990)


class Line(NamedTuple):
    text: str
    voice: str


@dataclass(frozen=True, slots=True)
class CaseSet:
    """`questions` maps each to a pattern for its accepted answers. In `turns`, `|` is a pause."""

    voices: tuple[str, ...]
    backchannel_voices: tuple[str, ...]
    questions: dict[str, str]
    prompts: tuple[str, ...]
    interruptions: tuple[str, ...]
    backchannels: tuple[str, ...]
    turns: tuple[str, ...]

    def paused_turns(self, pauses: int) -> list[Line]:
        """Turns with this many pauses in all, of lengths spread evenly over their range."""
        low_ms, high_ms = PAUSE_RANGE_MS
        lengths_ms = [low_ms + (high_ms - low_ms) * n // max(1, pauses - 1) for n in range(pauses)]
        random.Random(0).shuffle(lengths_ms)
        turns, texts = itertools.cycle(self.turns), []
        while lengths_ms:
            text, *phrases = next(turns).split(" | ")
            for phrase in phrases:
                text += f" <{lengths_ms.pop()}> {phrase}" if lengths_ms else f" {phrase}"
            texts.append(text)
        return cast(texts, self.voices, len(texts))


def cast(texts: Sequence[str], voices: Sequence[str], count: int) -> list[Line]:
    """Deals the voices out over the texts. A text that comes round again gets the next voice."""
    rounds = (divmod(number, len(texts)) for number in range(count))
    return [Line(texts[index], voices[(index + lap) % len(voices)]) for lap, index in rounds]
