"""Keeps a resumable session while its client is away, and writes its checkpoints.

It does no I/O and reads no clock. While the client is away, the session's timeline and its usage
stand still, and it keeps its worker. What must happen only once waits until a checkpoint that
records it is stored, which a process that has been replaced never achieves.
"""

import hashlib
import math
import secrets
from collections.abc import Sequence

from antiphon.api.conversation.journal import Activity, Checkpoint, Message
from antiphon.api.delegation import jobs
from antiphon.api.media.dispatch import PATIENCE_S
from antiphon.api.media.resume import snapshot
from antiphon.api.media.resume.backlog import Backlog, Kept, Numbered
from antiphon.api.media.session import Session, State
from antiphon.api.media.stream import ClientOutput, Line
from antiphon.api.protocol import limits
from antiphon.api.protocol import server_events as events
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.items import CLIENT_CALLS
from antiphon.inference.link.entries import Context

CHECKPOINT_INTERVAL_S = 1
# The longest that events wait for a checkpoint, since captions are among them.
GATE_S = 1
# A client may have been cut off for this long before the server notices.
_UNNOTICED_S = 60


def token_digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tether:
    """Make it once the client has connected. `until_s` is set while the client is away."""

    def __init__(
        self, session: Session, token: str | None = None, stored: Sequence[str] = ()
    ) -> None:
        self._session, self._journal = session, session.journal
        self._desk, self._toolbox = session.delegator.desk, session.delegator.toolbox
        self._grace_s = self._desk.own.resume_grace_s or limits.DEFAULT_RESUME_GRACE_S
        self.until_s: float | None = None
        self._backlog = Backlog(self._grace_s + _UNNOTICED_S)
        self._greeting: list[events.ServerEvent] = []
        self._rebuilt = token is not None
        if token is None:
            token = f"rt_{secrets.token_hex(24)}"
            greeting = events.Resumable(session_id=session.id, token=token, grace_s=self._grace_s)
            self._greeting.append(greeting)
        self._digest = token_digest(token)
        self._writer = snapshot.Writer(session, self._backlog, token, stored)
        # The last checkpoint's time and number, and how much of the journal has been looked at.
        self._written_s, self._written, self._seen = -math.inf, -1, self._journal.end
        self._is_urgent, self._is_wanted = True, False
        self._gated: list[Numbered] = []
        # Each waits for a checkpoint from this entry's number on, until this time.
        self._gate: tuple[int, float] | None = None
        self._orders: dict[int, tuple[jobs.Order, int, float]] = {}
        # The gate takes the place of the scribe's own wait.
        session.scribe.storing_ms = 0

    def go_on_from(
        self, kept: list[Kept], last: int, dropped: int, until_s: float, now_s: float
    ) -> None:
        """Takes the events of a session that was built from a checkpoint."""
        backlog, self.until_s = self._backlog, until_s
        backlog.dropped = dropped
        for one in kept:
            if one[0] > dropped:
                backlog.keep(one, now_s)
        backlog.last = last

    # The connection.

    def hold(self, now_s: float) -> None:
        self._session.connected, self.until_s = False, now_s + self._grace_s
        self._is_wanted = True

    def rejoin(self, line: Line | None, after: int, now_s: float) -> list[ClientOutput]:
        """Returns the new connection's first events."""
        session, backlog = self._session, self._backlog
        self._desk.skip_to(now_s)
        session.plug(line)
        missed, backlog.last = backlog.after(after), max(backlog.last, after)
        resumed = events.Resumed(
            session_id=session.id,
            missed=len(missed),
            lost=max(0, backlog.dropped - after),
            rebuilt=self._rebuilt,
            audio_format=None if line else session.config.audio.format,
        )
        self.until_s, self._rebuilt, self._is_wanted = None, False, True
        # Those at the gate still wait there.
        self._gated = [one for one in self._gated if one.kept[0] > after]
        first_gated = self._gated[0].kept[0] if self._gated else math.inf
        return [resumed, *(Numbered.of(one) for one in missed if one[0] < first_gated)]

    @property
    def has_timers(self) -> bool:
        return bool(self._orders) or self.until_s is not None

    def tick(self, now_s: float) -> None:
        session, crew = self._session, self._session.crew
        for number, (_, _, due_s) in list(self._orders.items()):
            if now_s >= due_s:
                self._orders.pop(number, None)
                session.take_news(number, jobs.API_LOST)
        if self.until_s is None:
            return
        if now_s >= self.until_s:
            message = f"The client did not resume within {self._grace_s} seconds."
            session.close("connection_lost", now_s, ProtocolError("peer_timeout", message))
            return
        session.advance()
        # A spare would wait for frames, and nobody is there to notice a seam.
        if crew.lead and crew.spare and crew.spare.opened:
            crew.drop(crew.lead.epoch)

    # What leaves.

    def number(self, output: list[ClientOutput], now_s: float) -> list[ClientOutput]:
        """Returns what the client is to get now."""
        ready: list[ClientOutput] = []
        for item in output:
            if isinstance(item, bytes):
                ready.append(item)
                continue
            if isinstance(item, events.ResponseEvent) and item.event["type"] in jobs.ENDINGS:
                self._is_wanted = True
            if self._must_be_stored(item):
                self._is_urgent = True
                self._gate = self._journal.end, self._gate[1] if self._gate else now_s + GATE_S
            (self._gated if self._gate else ready).append(self._backlog.add(item, now_s))
        if gate := self._gate:
            closed = self._session.state is State.CLOSED
            if closed or now_s >= gate[1] or self._has_stored(gate[0]):
                ready += self._gated
                self._gated, self._gate = [], None
        ready += self._greeting
        self._greeting.clear()
        return ready

    def screen(
        self, messages: list[jobs.Order | jobs.Drop], now_s: float
    ) -> list[jobs.Order | jobs.Drop]:
        """Returns what api is to get now."""
        orders, ready = self._orders, []
        for message in messages:
            if isinstance(message, jobs.Order) and self._acts(message.job):
                orders[message.number] = message, self._journal.end, now_s + PATIENCE_S
                self._is_urgent = True
            elif not orders.pop(message.number, None):
                ready.append(message)
        stored = [number for number, (_, end, _) in orders.items() if self._has_stored(end)]
        return [*ready, *(orders.pop(number)[0] for number in stored)]

    # Checkpoints.

    def save(self, now_s: float) -> None:
        """Call it after every input to the session, once its events are numbered."""
        journal = self._journal
        if news := journal.end - self._seen:
            self._seen = journal.end
            for entry in journal.entries[-news:]:
                self._is_urgent |= isinstance(entry, Message)
                self._is_wanted |= isinstance(entry, Context | Activity)
        is_due = self._is_wanted or now_s >= self._written_s + CHECKPOINT_INTERVAL_S
        # While api is away, checkpoints would only pile up.
        if self._is_urgent or (is_due and journal.is_stored(self._written)):
            self._write(now_s, released=False)

    def release(self, now_s: float) -> None:
        """Writes the last checkpoint."""
        self._write(now_s, released=True)
        self._written_s = math.inf

    def _write(self, now_s: float, released: bool) -> None:
        offset_s, parts = self._session.unix_offset_s, self._writer.changes(released)
        # A crash may come at any time before the next checkpoint.
        latest_s = now_s + self._grace_s + (0 if released else CHECKPOINT_INTERVAL_S)
        until_s = min(self.until_s or latest_s, self._session.ends_s)
        entry = Checkpoint(self._digest, parts, now_s + offset_s, until_s + offset_s, released)
        self._written_s, self._written = now_s, self._journal.add(entry)
        self._is_urgent = self._is_wanted = False

    def _has_stored(self, number: int) -> bool:
        """Whether there is a checkpoint from that entry on, and the latest is stored."""
        return self._written >= number and self._journal.is_stored(self._written)

    def _must_be_stored(self, event: events.ServerEvent) -> bool:
        match event:
            case events.MessageFinal() | events.AcknowledgementFinal() | events.ContextAppended():
                return True
            case events.ResponseEvent(event={"type": "response.output_item.done", "item": item}):
                return item["type"] in CLIENT_CALLS and not self._toolbox.classify(item)[1]
        return False

    def _acts(self, job: jobs.Job) -> bool:
        if isinstance(job, jobs.Invoke):
            return not self._toolbox.classify({"type": "function_call", "name": job.name})[1]
        return isinstance(job, jobs.Respond) and job.acts and job.response_id is not None
