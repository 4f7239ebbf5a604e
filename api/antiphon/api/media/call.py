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
from antiphon.api.media.seats import Seats
from antiphon.api.media.session import Session, State
from antiphon.api.media.stream import ClientOutput, Line
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.errors import ProtocolError, session_failed
from antiphon.api.protocol.permissions import Via
from antiphon.api.protocol.server_events import CloseReason, ErrorEvent
from antiphon.inference.link import messages as link

log = logging.getLogger(__name__)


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
        self.seats = Seats(session, relays, has_standby_room, self._step, time.monotonic)
        self.client: Client | None = None
        self.sidebands: list[Sideband] = []
        self._outbox, self._dispatch = outbox, dispatch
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
            self._pass_on()
        except Exception:
            # Calls share a tick and a link, so one's fault must not get past it.
            log.exception("Session %s failed", session.id)
            session.close("connection_lost", time.monotonic(), session_failed())
            self._pass_on()
        return result

    def _pass_on(self) -> None:
        session = self.session
        self.seats.settle()
        while session.to_api:
            self._dispatch.submit(session.to_api.pop(0), self._take_news, time.monotonic())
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
