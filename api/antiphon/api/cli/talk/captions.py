"""Both speakers' words, as lines of text."""

from dataclasses import dataclass
from typing import TextIO

LINE_IDLE_MS = 1500
_LABEL_COLUMNS = 11
_ERASE_LINE_ABOVE = "\x1b[F\x1b[K"
_WRAP_OFF, _WRAP_ON = "\x1b[?7l", "\x1b[?7h"


def printable(text: str) -> str:
    """Blanks whatever could steer a terminal or break a line."""
    return "".join(character if character.isprintable() else " " for character in text)


@dataclass(slots=True)
class _Line:
    speaker: str
    text: str = ""
    changed_ms: float = 0

    def __str__(self) -> str:
        return f"{self.speaker}:".ljust(_LABEL_COLUMNS) + self.text.strip()


class Captions:
    """Each speaker has one open line, so that words said at once do not interleave.

    A terminal shows open lines as they grow. Anything else gets each line once it is complete.
    """

    def __init__(self, out: TextIO, columns: int) -> None:
        self._out, self._columns = out, columns
        self._live = out.isatty()
        self._open: dict[str, _Line] = {}  # The oldest first.
        self._rows_drawn = 0

    def add(self, speaker: str, delta: str, now_ms: float) -> None:
        for number, word in enumerate(printable(delta).split(" ")):
            piece = f" {word}" if number else word
            line = self._open.get(speaker)
            if line and self._live and len(str(line)) + len(piece) >= self._columns:
                self._complete(speaker)
            if word or speaker in self._open:
                line = self._open.setdefault(speaker, _Line(speaker))
                line.text += piece
                line.changed_ms = now_ms
        self._draw([])

    def tick(self, now_ms: float) -> None:
        for speaker, line in list(self._open.items()):
            if now_ms - line.changed_ms >= LINE_IDLE_MS:
                self._complete(speaker)

    def finish(self) -> None:
        for speaker in list(self._open):
            self._complete(speaker)

    def _complete(self, speaker: str) -> None:
        """Older lines complete with it, which keeps the order in which they began."""
        speakers = list(self._open)
        self._draw([self._open.pop(name) for name in speakers[: speakers.index(speaker) + 1]])

    def _draw(self, complete: list[_Line]) -> None:
        text = _ERASE_LINE_ABOVE * self._rows_drawn + "".join(f"{line}\n" for line in complete)
        if self._live:
            # A line that wrapped, with wide characters or after a resize, could not be erased.
            text += "".join(f"{_WRAP_OFF}{line}{_WRAP_ON}\n" for line in self._open.values())
            self._rows_drawn = len(self._open)
        self._out.write(text)
        self._out.flush()
