"""One session's shadow: an instance on a candidate's worker that hears the call and is never heard.

It is no part of the session's crew, and holds nothing by which its answers could reach the session.
So none of them is played, journalled, billed or delegated. They are only counted.
"""

from collections import deque
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from antiphon.api.conversation.handoff import Input
from antiphon.api.fleet.rollout.tally import Tally
from antiphon.api.media.pacer import Frame, Pacer
from antiphon.inference.link import messages as link
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import (
    Context,
    Entry,
    Notice,
    Policy,
    Say,
    Seed,
    Setup,
    Summary,
    Task,
    TaskEnded,
    Word,
)

if TYPE_CHECKING:
    from antiphon.api.media.relay import Relay

# A shadow that is further behind has failed, which bounds all that is kept for it.
MOST_OWED_FRAMES = 1_000 // FRAME_MS
_MOST_WAITING = 1_024
OPEN_TIMEOUT_S = 5

type Ending = Literal["failed", "no_room"]


class Shadow:
    def __init__(self, name: str, relay: Relay, now_s: float) -> None:
        self.id, self.relay = name, relay
        self.opened = False
        self.ending: Ending | None = None
        self._asked_s, self._owed_frames = now_s, 0
        self._waiting = deque[Input](maxlen=_MOST_WAITING)
        # The same pacing as a caller's, so that a frame is late for the same reasons.
        self._pacer, self._tally = Pacer(), Tally()

    def open(self, setup: Setup, entries: list[Entry]) -> None:
        """It gets what was said and told. Tokens and unfinished work are the lead's own."""
        known: list[Entry] = [
            replace(one, task=None) if isinstance(one, Context) else one
            for one in entries
            if isinstance(one, Word | Seed | Context | Summary | Policy)
        ]
        self.relay.shadows[self.id] = self
        self.relay.send(link.Open(self.id, 0, setup, known))

    def close(self) -> None:
        # A lost link has freed it, and a new one may be in mid-handshake.
        if self.relay.shadows.pop(self.id, None):
            self.relay.send(link.Close(self.id, 0))

    def hear(self, message: Input) -> None:
        """The call's own step runs this, so it only takes note."""
        if self.opened or not isinstance(message, link.InputFrame):
            self._waiting.append(message)

    def tick(self, now_s: float) -> list[link.InputFrame]:
        """Passes on what it has heard, and returns the frames for the tick's batch."""
        overdue = not self.opened and now_s - self._asked_s > OPEN_TIMEOUT_S
        if overdue or self._owed_frames > MOST_OWED_FRAMES:
            self.ending = self.ending or "failed"
        frames = []
        while self._waiting and self.opened and not self.ending:
            message = replace(self._waiting.popleft(), session_id=self.id, epoch=0)
            if isinstance(message, link.InputFrame):
                self._pacer.tick(now_s)
                self._owed_frames += 1
                self._tally.frames += 1
                frames.append(message)
            elif told := _without_tasks(message):
                self.relay.send(told)
        return frames

    def answered(self, answer: link.Addressed) -> None:
        match answer:
            case link.OutputFrame():
                self._owed_frames -= 1
                self._pacer.push(Frame(answer.index, answer.pcm))
                for note in answer.notes:
                    if isinstance(note, link.ReplyTiming):
                        lag_ms = self._owed_frames * FRAME_MS
                        self._tally.add_replies({sum(note.stages_ms.values()) + lag_ms: 1})
                    elif isinstance(note, Task) and note.stage == "final":
                        # Nothing will work on it, and the engine must not wait for that.
                        self.relay.send(link.Direct(self.id, 0, TaskEnded(note.number)))
            case link.Opened():
                self.opened = True
            case link.Refused() if answer.code != "invalid_value":
                self.ending = "no_room"
            case link.Refused() | link.Failed():
                self.ending = "failed"

    def pour(self, tally: Tally) -> None:
        """Adds what is new since the last time."""
        news, self._tally = self._tally, Tally()
        news.late_frames, self._pacer.late_frames = self._pacer.late_frames, 0
        tally.add(news)


def _without_tasks(message: Input) -> link.ToWorker | None:
    """The shadow says what the lead's tasks came to, but knows none of them by number."""
    match message:
        case link.InputFrame() | link.Direct(direction=Notice() | TaskEnded()):
            return None
        case link.Direct(direction=Say() as piece):
            return replace(message, direction=replace(piece, task=None))
        case link.Append():
            return replace(message, context=replace(message.context, task=None))
    return message
