"""Speaks a given text as written, while it is still arriving. It needs no language model."""

import re
from collections.abc import Sequence
from dataclasses import replace

from antiphon.inference.composed.compute import IDLE, Compute
from antiphon.inference.composed.models.runtime import Steps
from antiphon.inference.composed.playout import Playout
from antiphon.inference.composed.speakable import SpokenWord
from antiphon.inference.composed.speech import HURRY_MS, Casting, Speech, slack_ms
from antiphon.inference.delegation.agenda import Line
from antiphon.inference.link.entries import Passage

# While it is not wanted yet, recognition and whatever is sounding go first.
_SPARE_TIME_MS = 300
# A word is planned whole, so an endless one would hold the cores.
_ENDLESS_WORD = re.compile(r"\S{48}(?=\S)")


def recited_words(text: str, cast: Casting) -> list[SpokenWord]:
    return cast(text).words(_in_short_words(text), final=True)


def _in_short_words(text: str) -> str:
    return _ENDLESS_WORD.sub(r"\g<0> ", text)


def _as_written(cast: Casting) -> Casting:
    """A session's own pronunciations must not reword a notice that its project requires."""
    return lambda text: replace(cast(text), pronunciations=None)


class Recital:
    def __init__(self, cast: Casting, compute: Compute, line: Line, said_words: int = 0) -> None:
        self.playout = Playout(said_words)
        self.line = line
        self._speech = Speech(_as_written(cast) if line.firm else cast, self.playout)
        self._text = line.text, line.complete
        self._urgent = False
        self._stuck_at: tuple[tuple[str, bool], bool] | None = None
        self._job = compute.submit(self._work(), self._slack_ms)

    @property
    def passage(self) -> Passage:
        return self.line.passage

    def follow(self, urgent: bool) -> None:
        self._job.poll()
        self._text, self._urgent = (self.line.text, self.line.complete), urgent

    def cancel(self) -> None:
        self._job.cancel()

    @property
    def _hurried(self) -> bool:
        """It starts only on a whole clause, or a slow backend would make it stammer."""
        begun = self.playout.pcm or self.playout.said_words
        has_clause = any(mark in self._text[0] for mark in ".,;:?!")
        return self.playout.buffered_ms < HURRY_MS and bool(begun or has_clause)

    def _slack_ms(self) -> float:
        if self._speech.loading or self._stuck_at == (self._text, self._hurried):
            return IDLE
        return max(slack_ms(self.playout), -IDLE if self._urgent else _SPARE_TIME_MS)

    def _work(self) -> Steps[None]:
        words: list[SpokenWord] = []
        read = "", False
        while True:
            hurried, final = self._hurried, read[1]
            if self._speech.loading or self._speech.render(last=False):
                pass
            elif self._speech.has_piece(words, final, hurried):
                self._speech.plan(words, final)
            elif final:
                if not self._speech.render(last=True):
                    break
            elif read != (text := self._text):
                read, words = text, self._speech.words(_in_short_words(text[0]), text[1])
                continue
            else:
                self._stuck_at = read, hurried
            yield
        if self.line.filler:
            # A result may be waiting for it to end.
            self.playout.trim()
        self.playout.complete = True


class Recitals:
    """Keeps the next lines of an agenda ready, so that each can start as soon as it is wanted."""

    def __init__(self, cast: Casting, compute: Compute) -> None:
        self._cast, self._compute = cast, compute
        self._ready: list[Recital] = []

    @property
    def first(self) -> Recital | None:
        return self._ready[0] if self._ready else None

    def follow(self, lines: Sequence[Line], urgent: bool) -> None:
        """Call each frame. The first line is `urgent` if it has the floor, or could have."""
        old = {recital.line: recital for recital in self._ready}
        self._ready = [
            old.pop(line) if line in old else Recital(self._cast, self._compute, line)
            for line in lines[:2]
        ]
        for recital in old.values():
            recital.cancel()
        for recital in self._ready:
            recital.follow(urgent and recital is self.first)

    def adopt(self, recital: Recital) -> None:
        self._ready.insert(0, recital)

    def discard(self, recital: Recital) -> None:
        """It has sounded. If its line is still wanted, that starts afresh."""
        recital.cancel()
        self._ready = [each for each in self._ready if each is not recital]
