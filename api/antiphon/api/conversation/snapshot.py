"""Writes down what a scribe has in hand. All use of its insides is here."""

from msgspec import Struct, msgpack

from antiphon.api.conversation.journal import Journal, JournalEntry
from antiphon.api.conversation.phrases import Phrase
from antiphon.api.conversation.scribe import Scribe
from antiphon.inference.link.entries import Word

# Its name among a checkpoint's parts.
PART = "scribe"


class _Notes(Struct):
    # Each one's words, and when it was last heard.
    phrases: list[tuple[list[Word], int]]
    counts: dict[str, int]
    start_ms: int
    calls: dict[str, str]
    replies_ms: dict[int, int]


def save(scribe: Scribe) -> bytes:
    turns = scribe._turns
    phrases = [(one.words, one.heard_ms) for one in turns._phrases]
    notes = _Notes(phrases, dict(turns._counts), turns._start_ms, scribe._calls, {})
    notes.replies_ms = dict(scribe.replies_ms)
    return msgpack.encode(notes)


def restore(scribe: Scribe, data: bytes) -> None:
    notes, turns = msgpack.decode(data, type=_Notes), scribe._turns
    for words, heard_ms in notes.phrases:
        turns._phrases.append(phrase := Phrase(words[0].role, words[0].start_ms))
        for word in words:
            phrase.add(word, heard_ms)
        scribe.now_ms = max(scribe.now_ms, phrase.heard_ms)
    turns._counts.update(notes.counts)
    turns._start_ms, turns._turns, turns.deadline_ms = notes.start_ms, None, 0
    scribe._calls = notes.calls
    scribe.replies_ms.update(notes.replies_ms)


def last_messages(session_id: str, data: bytes) -> list[JournalEntry]:
    """Those that were not final yet, of a session that nobody will take up."""
    scribe = Scribe(journal := Journal(session_id), None)
    restore(scribe, data)
    scribe.tick(scribe.now_ms, closing=True)
    return journal.entries
