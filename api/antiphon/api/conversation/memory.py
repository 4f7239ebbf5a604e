"""All that an engine needs to take a session up, folded from the journal's entries as they come."""

from collections import deque

from antiphon.api.protocol.limits import MAX_HISTORY_CHARS, MAX_HISTORY_MESSAGES
from antiphon.inference.link.entries import (
    Bookmark,
    CallerTurn,
    Context,
    Entry,
    Policy,
    Replay,
    Said,
    Say,
    Seed,
    Summary,
    Task,
    TaskEnded,
    Unspoken,
    Word,
)

# More than the native model's window holds.
MOST_REPLAY_BYTES = 128 * 1024
_AT_REST = Bookmark(), CallerTurn(False), Unspoken()


class Memory:
    """It has every rule, all that is unfinished, and the latest of the rest."""

    def __init__(self, most_chars: int = MAX_HISTORY_CHARS + MAX_HISTORY_MESSAGES) -> None:
        self.revision, self._most_chars = 0, most_chars
        self.clear()

    def clear(self) -> None:
        self.bookmark = Bookmark()
        self._turn, self._unspoken = CallerTurn(False), Unspoken()
        self._story: list[Entry] = []
        self._replays = deque[Replay]()
        self._chars = self._replay_bytes = 0

    def add(self, entry: Entry) -> None:
        self.revision += 1
        story = self._story
        match entry:
            case Bookmark():
                self.bookmark = entry
            case CallerTurn():
                self._turn = entry
            case Unspoken():
                self._unspoken = entry
            case Replay():
                self._replays.append(entry)
                self._replay_bytes += len(entry.tokens)
                while self._replay_bytes > MOST_REPLAY_BYTES:
                    self._replay_bytes -= len(self._replays.popleft().tokens)
            case TaskEnded(task):
                story[:] = [e for e in story if not (isinstance(e, Task) and e.number == task)]
            case Said(speech):
                story[:] = [e for e in story if not (isinstance(e, Say) and e.speech == speech)]
            case Policy() | Summary():
                story[:] = [e for e in story if type(e) is not type(entry)]
                story.insert(0 if isinstance(entry, Summary) else len(story), entry)
            case _:
                story.append(entry)
                self._chars += _history_chars(entry)
                if self._chars > self._most_chars:
                    self._forget_oldest()

    def entries(self) -> list[Entry]:
        entries = self.bookmark, *self._story, *self._replays, self._turn, self._unspoken
        standing = Bookmark | CallerTurn | Unspoken
        return [one for one in entries if not (isinstance(one, standing) and one in _AT_REST)]

    def _forget_oldest(self) -> None:
        """A tenth at a time, since each pass goes through all of it."""
        kept = []
        for entry in self._story:
            if self._chars > 0.9 * self._most_chars and (chars := _history_chars(entry)):
                self._chars -= chars
            else:
                kept.append(entry)
        self._story = kept


def _history_chars(entry: Entry) -> int:
    is_rule = isinstance(entry, Context) and entry.kind == "instructions"
    return len(entry.text) + 1 if isinstance(entry, Word | Seed | Context) and not is_rule else 0
