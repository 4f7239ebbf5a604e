"""All that an engine needs to take a session up, folded from the journal's entries as they come."""

from collections import deque
from collections.abc import Callable
from itertools import compress
from typing import cast

from antiphon.api.conversation.journal import Compacted
from antiphon.api.protocol.limits import MAX_HISTORY_CHARS, MAX_HISTORY_MESSAGES
from antiphon.inference.link.entries import (
    Bookmark,
    CallerTurn,
    Context,
    Entry,
    Hold,
    Policy,
    Prefer,
    Replay,
    Said,
    Say,
    Seed,
    Summary,
    Task,
    TaskEnded,
    Unspoken,
    Voiceprint,
    Word,
)

# More than the native model's window holds.
MOST_REPLAY_BYTES = 128 * 1024
# What a chat format puts around a message, in characters of plain English.
_MESSAGE_SIZE = 18
_AT_REST = Bookmark(), CallerTurn(False), Unspoken(), Hold(False)

type Told = Word | Seed | Context


def weigh(text: str) -> int:
    """Its size in characters of plain English. Digits and other scripts take more of a context."""
    return len(text.encode(errors="replace")) + 4 * sum(map(text.count, "0123456789"))


def is_brief(entry: Entry) -> bool:
    return isinstance(entry, Seed) and entry.role == "developer"


class Memory:
    """It has every rule, all that is unfinished, a summary, and the latest of the history.

    History is words, messages and notes. Past `most_chars` its oldest part is lost, which
    compaction forestalls. `added` counts all the entries of it that there have been.
    """

    def __init__(self, most_chars: int = MAX_HISTORY_CHARS + MAX_HISTORY_MESSAGES) -> None:
        self.revision, self.added, self._most_chars = 0, 0, most_chars
        self.clear()

    def clear(self) -> None:
        self.bookmark, self.summary = Bookmark(), ""
        self._turn, self._unspoken = CallerTurn(False), Unspoken()
        self._hold = Hold(False)
        self.voiceprint: Voiceprint | None = None
        # Each entry has a size, which is 0 unless it is history.
        self._story: list[Entry] = []
        self._sizes: list[int] = []
        self._replays = deque[Replay]()
        self._speaker: str | None = None
        self._chars = self._history_size = self._summary_size = self._replay_bytes = 0

    @property
    def unspoken(self) -> Unspoken:
        return self._unspoken

    @property
    def size(self) -> int:
        """How much of an engine's context the summary and the history take."""
        return self._summary_size + self._history_size

    def add(self, entry: Entry | Compacted) -> None:
        self.revision += 1
        match entry:
            case Bookmark():
                self.bookmark = entry
            case CallerTurn():
                self._turn = entry
            case Unspoken():
                self._unspoken = entry
            case Hold():
                self._hold = entry
            case Voiceprint():
                self.voiceprint = entry
            case Replay():
                self._replays.append(entry)
                self._replay_bytes += len(entry.tokens)
                while self._replay_bytes > MOST_REPLAY_BYTES:
                    self._replay_bytes -= len(self._replays.popleft().tokens)
            case TaskEnded(task):
                self._drop(lambda one: isinstance(one, Task) and one.number == task)
            case Said(speech):
                self._drop(lambda one: isinstance(one, Say) and one.speech == speech)
            case Prefer():
                # A new instance has the latest in its `Setup`.
                pass
            case Summary(text):
                self.summary, self._summary_size = text, weigh(text)
            case Compacted():
                self.add(Summary(entry.summary))
                self._forget(len(self._sizes) - self._sizes.count(0) - entry.kept, entry.pinned)
            case Word() | Seed() | Context(kind="thinking" | "commentary"):
                self._add_history(entry)
            case _:
                if isinstance(entry, Policy):
                    self._drop(lambda one: isinstance(one, Policy))
                self._story.append(entry)
                self._sizes.append(0)

    def entries(self) -> list[Entry]:
        first: list[Entry] = [self.bookmark] if self.bookmark not in _AT_REST else []
        first += [Summary(self.summary)] if self.summary else []
        standings = self.voiceprint, self._hold, self._turn, self._unspoken
        last = [one for one in standings if one and one not in _AT_REST]
        return [*first, *self._story, *self._replays, *last]

    def history(self) -> tuple[list[Told], list[int]]:
        """Its entries, and the size of each."""
        entries = cast(list[Told], list(compress(self._story, self._sizes)))
        return entries, list(filter(None, self._sizes))

    def _add_history(self, entry: Told) -> None:
        speaker = entry.role if isinstance(entry, Word) else None
        size = weigh(entry.text) + 1 + _MESSAGE_SIZE * (speaker is None or speaker != self._speaker)
        self._story.append(entry)
        self._sizes.append(size)
        self._speaker, self.added = speaker, self.added + 1
        self._history_size += size
        self._chars += len(entry.text) + 1
        if self._chars > self._most_chars:
            # A tenth at a time, since each pass goes through all of it.
            surplus, count = self._chars - 0.9 * self._most_chars, 0
            for one in self.history()[0]:
                if surplus <= 0:
                    break
                surplus, count = surplus - len(one.text) - 1, count + 1
            self._forget(count, 0)

    def _forget(self, count: int, pinned: int) -> None:
        """The oldest entries of the history, but for the first `pinned` developer messages."""
        stays = [True] * len(self._story)
        for at, size in enumerate(self._sizes):
            if count <= 0:
                break
            if size:
                count, entry = count - 1, cast(Told, self._story[at])
                if pinned and is_brief(entry):
                    pinned -= 1
                else:
                    stays[at] = False
                    self._history_size -= size
                    self._chars -= len(entry.text) + 1
        self._keep(stays)

    def _drop(self, is_over: Callable[[Entry], bool]) -> None:
        pairs = zip(self._story, self._sizes, strict=True)
        self._keep([size > 0 or not is_over(entry) for entry, size in pairs])

    def _keep(self, stays: list[bool]) -> None:
        self._story = list(compress(self._story, stays))
        self._sizes = list(compress(self._sizes, stays))
