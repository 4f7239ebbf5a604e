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
from antiphon.api.media.resume.tether import Tether
from antiphon.api.media.seats import Seats
from antiphon.api.media.session import Session, State
from antiphon.api.media.stream import ClientOutput, Line
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.errors import ProtocolError, connection_replaced, session_failed
from antiphon.api.protocol.permissions import Via
from antiphon.api.protocol.server_events import CloseReason, ErrorEvent
from antiphon.inference.link import messages as link

log = logging.getLogger(__name__)


class Client(Protocol):
    def deliver(self, output: list[ClientOutput]) -> None:
        """It is also called, perhaps with nothing, once the session has closed."""

    def dismiss(self, error: ProtocolError | None) -> None:
        """Closes the connection of a session that may go on."""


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
        clock_s: Callable[[], float] = time.monotonic,
    ) -> None:
        self.session, self._clock_s = session, clock_s
        self.seats = Seats(session, relays, has_standby_room, self._step, clock_s)
        self.client: Client | None = None
        self.tether: Tether | None = None
        # A resuming client whose handshake is under way.
        self._successor: Client | None = None
        self.sidebands: list[Sideband] = []
        self._outbox, self._dispatch = outbox, dispatch
        self._on_begun: Callable[[], None] | None = None
        self._in_outbox = False

    def begin(self, config: SessionConfig, on_begun: Callable[[], None]) -> None:
        """`on_begun` is called once the session runs, or is closed."""
        self._on_begun = on_begun
        self._step(self.session.begin, config, self._clock_s())

    def connect(self, line: Line | None) -> None:
        self._step(self.session.connect, line)

    @property
    def has_connected(self) -> bool:
        return self.session.connected or self.tether is not None

    def lose(self, reason: CloseReason, error: ProtocolError | None = None) -> None:
        """The client's connection has ended."""
        if reason == "connection_lost" and self.tether and self.session.state is State.RUNNING:
            self._dismiss(error)
            self._step(self.tether.hold, self._clock_s())
        else:
            self.close(reason, error)

    def take_up(self, tether: Tether) -> None:
        """Its session was built from a checkpoint."""
        self.tether = tether
        self._step(self.session.advance)

    def expect(self, client: Client | None) -> None:
        """The newest connection wins, also over one that is not established yet."""
        older, self._successor = self._successor, client
        if older and older is not client:
            older.dismiss(None)

    def rejoin(self, client: Client, line: Line | None, after: int) -> bool:
        """Gives the call to a client that has had the events up to number `after`."""
        if self.tether is None or self.session.state is not State.RUNNING:
            return False
        self.expect(client)
        self._dismiss(connection_replaced())
        self.client, self._successor = client, None
        client.deliver(self.tether.rejoin(line, after, self._clock_s()))
        return True

    def release(self, error: ProtocolError) -> None:
        """Lets a resumable session go, for another process to take up, and ends any other."""
        if self.tether is None or self.session.state is not State.RUNNING:
            self.close("connection_lost", error)
        elif self.session.delegator.desk.closing:
            self.close("close_requested")
        else:
            self._step(self.tether.release, self._clock_s())
            self.abandon(error)

    def abandon(self, error: ProtocolError) -> None:
        """The session is another's now, so this copy ends and leaves no record of that."""
        session = self.session
        if session.state is State.RUNNING and session.stream:
            self._dismiss(error)
            for sideband in self.sidebands:
                sideband.leave("connection_lost", error)
            if session.stream.tape:
                session.stream.tape.close()
            session.state = State.CLOSED
            self._step(session.delegator.desk.drop_all)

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
        if self.tether and self.tether.has_timers:
            self._step(self.tether.tick, now_s)
        return self._step(self.session.tick, now_s)

    def close(self, reason: CloseReason, error: ProtocolError | None = None) -> None:
        self._step(self.session.close, reason, self._clock_s(), error)

    def curtail(self, warning: tuple[str, str] | None, error: ProtocolError | None) -> None:
        self._step(self.session.curtail, warning, error, self._clock_s())

    def _take_news(self, number: int, news: News) -> None:
        self._step(self.session.take_news, number, news)

    def _obey(self, message: bytes, via: Via, sideband: Sideband | None) -> None:
        try:
            self.session.receive(message, self._clock_s(), via)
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
            session.close("connection_lost", self._clock_s(), session_failed())
            self._pass_on()
        return result

    def _pass_on(self) -> None:
        session = self.session
        self.seats.settle()
        own = session.config.antiphon if session.connected else None
        if own and own.resume and not self.tether:
            self.tether = Tether(session)
        orders = session.to_api.copy()
        session.to_api.clear()
        for order in self.tether.screen(orders, self._clock_s()) if self.tether else orders:
            self._dispatch.submit(order, self._take_news, self._clock_s())
        if not self._in_outbox and session.stream:
            self._in_outbox = True
            self._outbox.add(session.journal)
            if session.stream.tape:
                self._outbox.tapes.add(session.stream.tape)
        if self._on_begun and session.state is not State.OPENING:
            on_begun, self._on_begun = self._on_begun, None
            on_begun()
        if session.to_client or session.state is State.CLOSED:
            output = session.to_client.copy()
            session.to_client.clear()
            self._deliver(output)
        if self.tether and session.state is State.RUNNING:
            self.tether.save(self._clock_s())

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
        if self.tether:
            output = self.tether.number(output, self._clock_s())
        if self.client:
            self.client.deliver(output)
        if self.session.state is State.CLOSED:
            self.expect(None)

    def _dismiss(self, error: ProtocolError | None) -> None:
        client, self.client = self.client, None
        if client:
            client.dismiss(error)

    def _reflect(self, message: bytes) -> None:
        for sideband in self.sidebands:
            sideband.reflect(message)
