"""A test engine whose every sample depends on all that its session has heard and been told.

Its sound is a hash chain. One half runs over the caller's audio, and is reported in tokens now and
then. The other runs over the session's words, appends and tasks, which no token holds. A frame
that is lost, doubled or out of order, or an entry likewise, changes all that follows.

As a program it is a real worker: `python -m tests.long_calls.witness SOCKET`.
"""

import asyncio
import hashlib
import sys
from pathlib import Path

from antiphon.inference.engine import Spoken
from antiphon.inference.link.audio import FRAME_BYTES, FRAME_MS
from antiphon.inference.link.entries import (
    Bookmark,
    Context,
    Replay,
    Said,
    Say,
    Summary,
    Task,
    TaskEnded,
    Word,
)
from antiphon.inference.link.messages import Applied, ModelOffer
from antiphon.inference.worker import serve

SECRET = "secret"
# Longer than what a spare gets in one go.
REPLAY_FRAMES = 60
WORD_FRAMES = 17
# Frames that start so make it hand over a task, and take its worker down.
ASK, POISON = b"ask!", b"die!"


class Crash(BaseException):
    """Takes the whole worker down."""


def chain(state, data):
    return hashlib.blake2b(state + data, digest_size=16).digest()


class WitnessSession:
    def __init__(self, entries):
        self.heard = self.told = self.summary = b""
        self.until = -1
        self.tasks, self.speeches, self.notes = set(), [], []
        self.hushed = self.closed = False
        self.follow(entries, [])

    def follow(self, entries, frames):
        for entry in entries:
            self.learn(entry)
        for frame in frames:
            self.hear(frame.index, frame.heard)
        return True

    def learn(self, entry):
        match entry:
            case Replay() if entry.until > self.until:
                self.heard, self.until = entry.tokens, entry.until
            case Word() | Context():
                self.told = chain(self.told, entry.text.encode())
            case Summary():
                self.summary = entry.text
            case Task():
                self.tasks.add(entry.number)
            case TaskEnded():
                self.tasks.discard(entry.task)
            case Say(last=True):
                self.speeches.append(entry.speech)
            case Said():
                self.speeches.remove(entry.speech)

    def hear(self, index, pcm):
        if index > self.until:
            self.heard, self.until = chain(self.heard, pcm + index.to_bytes(4)), index

    def add_context(self, number, context):
        self.learn(context)
        self.notes.append(Applied(number))

    def direct(self, direction):
        self.learn(direction)

    def hush(self, on):
        self.hushed = on

    def close(self):
        assert not self.closed
        self.closed = True

    def step(self, index, pcm):
        assert not self.closed
        if pcm.startswith(POISON):
            raise Crash
        fresh = [Bookmark(index)] if self.until < 0 else []
        self.hear(index, pcm)
        now_ms = index * FRAME_MS
        if index % WORD_FRAMES == 0:
            role = "user" if self.heard[0] % 2 else "assistant"
            fresh.append(Word(role, self.heard.hex()[:6], now_ms, now_ms + FRAME_MS))
            fresh += [Said(speech, "spoken") for speech in self.speeches[:1]]
        if pcm.startswith(ASK):
            fresh.append(Task(index, "final", "Book it.", now_ms))
        if index % REPLAY_FRAMES == 0:
            fresh += [Replay(self.heard, index), Bookmark(index + 1)]
        for note in fresh:
            self.learn(note)
        notes, self.notes = self.notes + fresh, []
        state = repr([self.heard, self.told, sorted(self.tasks), self.speeches, self.hushed])
        return Spoken(hashlib.shake_128(state.encode()).digest(FRAME_BYTES), notes)


class WitnessEngine:
    step_ms = FRAME_MS

    def __init__(self, capacity=64, history_chars=0):
        self.offer = ModelOffer(capacity, {}, history_chars)

    def open(self, setup, entries):
        return WitnessSession(entries)

    def step(self, batch):
        return [session.step(index, pcm) for session, index, pcm in batch]


if __name__ == "__main__":
    asyncio.run(serve("witness", Path(sys.argv[1]), SECRET, {"echo": WitnessEngine()}))
