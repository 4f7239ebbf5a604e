"""Joins a session to a worker, to whichever transport carries it, and to its sidebands."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from antiphon.api.conversation.journal import Caller
from antiphon.api.conversation.outbox import Outbox
from antiphon.api.delegation.jobs import News
from antiphon.api.media.dispatch import Dispatch
from antiphon.api.media.relay import Relay
from antiphon.api.media.session import Session, State
from antiphon.api.media.stream import ClientOutput, Line
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.errors import ProtocolError, ServerError, session_failed
from antiphon.api.protocol.permissions import Via
from antiphon.api.protocol.server_events import CloseReason, ErrorEvent
from antiphon.inference.link import messages as link

log = logging.getLogger(__name__)

# The worker names fields of its `Setup`, and the client knows them by these names.
_PARAMS = {
    "model": "session.model",
    "voice": "session.audio.output.voice",
    "instructions": "session.instructions",
    "eagerness": "session.speech_eagerness",
    "entries": "session.input",
    "input": "session.input",
}


class Client(Protocol):
    def deliver(self, output: list[ClientOutput]) -> None:
        """It is also called, perhaps with nothing, once the session has closed."""


class Sideband(Client, Protocol):
    caller: Caller

    def reflect(self, message: bytes) -> None: ...

    def leave(self, reason: CloseReason, error: ProtocolError | None = None) -> None: ...


class Call:
    """After every input, it passes on what the session has for the worker, api and the client."""

    def __init__(
        self,
        session: Session,
        relays: Sequence[Relay],
        outbox: Outbox,
        dispatch: Dispatch,
        has_standby_room: Callable[[], bool],
    ) -> None:
        self.session = session
        self.relay: Relay | None = None
        self.client: Client | None = None
        self.sidebands: list[Sideband] = []
        self._relays, self._outbox, self._dispatch = relays, outbox, dispatch
        self._has_standby_room = has_standby_room
        self._full: set[Relay] = set()
        self._on_begun: Callable[[], None] | None = None
        self._in_outbox = False

    def begin(self, config: SessionConfig, on_begun: Callable[[], None]) -> None:
        """`on_begun` is called once the session runs, or is closed."""
        self._on_begun = on_begun
        self._step(self.session.begin, config, time.monotonic())

    def connect(self, line: Line | None) -> None:
        self._step(self.session.connect, line)

    def attach(self, sideband: Sideband) -> None:
        assert self.session.stream
        self.sidebands.append(sideband)
        self.session.stream.reflect = self._reflect

    def detach(self, sideband: Sideband) -> None:
        # A new list, because one may leave while all are being written to.
        self.sidebands = [one for one in self.sidebands if one is not sideband]
        if self.session.stream and not self.sidebands:
            self.session.stream.reflect = None

    def receive(self, message: bytes, via: Via, sideband: Sideband | None = None) -> None:
        self._step(self._obey, message, via, sideband)

    def report(self, error: ProtocolError, sideband: Sideband | None = None) -> None:
        """A sideband's mistakes are its own, and no business of the client's."""
        if sideband:
            sideband.deliver([ErrorEvent(error=error.body())])
        else:
            self._step(self.session.report, error)

    def tick(self, now_s: float) -> link.InputFrame | None:
        return self._step(self.session.tick, now_s)

    def close(self, reason: CloseReason, error: ProtocolError | None = None) -> None:
        self._step(self.session.close, reason, time.monotonic(), error)

    def curtail(self, warning: tuple[str, str] | None, error: ProtocolError | None) -> None:
        self._step(self.session.curtail, warning, error, time.monotonic())

    def worker_lost(self) -> None:
        error = ServerError("worker_lost", "The worker that ran this session stopped.")
        self.close("connection_lost", error)

    def from_worker(
        self, answer: link.OutputFrame | link.Opened | link.Refused | link.Failed
    ) -> None:
        match answer:
            case link.OutputFrame():
                self._step(self.session.take_output, answer)
            case link.Opened():
                self._step(self.session.opened, time.monotonic())
            case link.Refused(code="at_capacity") if self.relay:
                self._full.add(self.relay)
                self._step(self._release)
            case link.Refused():
                param = _PARAMS.get(answer.param or "")
                error = ProtocolError("invalid_value", answer.message, param)
                self._step(self.session.refuse, error, time.monotonic())
            case link.Failed():
                self.close("connection_lost", ServerError("engine_failed", answer.message))

    def _take_news(self, number: int, news: News) -> None:
        self._step(self.session.take_news, number, news)

    def _obey(self, message: bytes, via: Via, sideband: Sideband | None) -> None:
        try:
            self.session.receive(message, time.monotonic(), via)
        except ProtocolError as error:
            self.report(error, sideband)

    def _step[*Args, Result](self, act: Callable[[*Args], Result], *args: *Args) -> Result | None:
        session, result = self.session, None
        try:
            result = act(*args)
            if self.relay is None and session.needs_worker:
                self._place()
            self._pass_on()
        except Exception:
            # Calls share a tick and a link, so one's fault must not get past it.
            log.exception("Session %s failed", session.id)
            session.close("connection_lost", time.monotonic(), session_failed())
            self._pass_on()
        return result

    def _pass_on(self) -> None:
        session = self.session
        while self.relay and session.to_worker:
            self.relay.send(session.to_worker.pop(0))
        while session.to_api:
            self._dispatch.submit(session.to_api.pop(0), self._take_news, time.monotonic())
        if not session.needs_worker:
            self._release()
            self._full.clear()
        if not self._in_outbox and session.journal.entries:
            self._in_outbox = True
            self._outbox.add(session.journal)
            if session.stream and session.stream.tape:
                self._outbox.tapes.add(session.stream.tape)
        if self._on_begun and session.state is not State.OPENING:
            on_begun, self._on_begun = self._on_begun, None
            on_begun()
        if session.to_client or session.state is State.CLOSED:
            output = session.to_client.copy()
            session.to_client.clear()
            self._deliver(output)

    def _deliver(self, output: list[ClientOutput]) -> None:
        for sideband in self.sidebands:
            sideband.deliver([item for item in output if not isinstance(item, bytes)])
        if self.session.stream and (permissions := self.session.config.client):
            # Later snapshots would give away what `session.started` was hidden for.
            hidden = not permissions.may_receive("session.started")
            output = [
                item.brief() if hidden and not isinstance(item, bytes) else item
                for item in output
                if isinstance(item, bytes) or item.may_reach(permissions)
            ]
        if self.client:
            self.client.deliver(output)

    def _reflect(self, message: bytes) -> None:
        for sideband in self.sidebands:
            sideband.reflect(message)

    def _place(self) -> None:
        """Asks the least busy worker that has not yet said that it is full."""
        session, model = self.session, self.session.model
        willing = [one for one in self._relays if model in one.offers and one not in self._full]
        starts_asleep = session.state is State.OPENING and session.config.wake_policy
        try:
            if starts_asleep and not self._has_standby_room():
                message = (
                    "There is no room for another session with a wake_policy. Try again later."
                )
                raise ServerError("server_at_capacity", message)
            if willing:
                relay = min(willing, key=lambda one: len(one.calls))
                session.to_worker.append(session.open_request(relay.offers[model]))
                self.relay, relay.calls[session.id] = relay, self
            elif not self._full:
                raise ServerError("server_unavailable", f"'{model}' is loading. Try again shortly.")
            elif starts_asleep:
                # A worker would only have checked its settings, and got the slot back.
                session.opened(time.monotonic())
            else:
                message = f"Every '{model}' slot is in use. Try again later."
                raise ServerError("server_at_capacity", message)
        except ProtocolError as error:
            session.refuse(error, time.monotonic())

    def _release(self) -> None:
        if self.relay:
            self.relay.release(self)
            self.relay = None
