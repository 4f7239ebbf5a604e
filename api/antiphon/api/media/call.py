"""Joins a session to a worker and to whichever transport carries it."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from antiphon.api.conversation.outbox import Outbox
from antiphon.api.media.relay import Relay
from antiphon.api.media.session import Session, State
from antiphon.api.media.stream import ClientOutput
from antiphon.api.protocol.errors import ProtocolError, ServerError
from antiphon.api.protocol.server_events import CloseReason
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


class Call:
    """After every input, it passes on what the session has for the worker and the client."""

    def __init__(
        self,
        session: Session,
        relays: Sequence[Relay],
        outbox: Outbox,
        deliver: Callable[[list[ClientOutput]], None],
    ) -> None:
        self.session = session
        self.relay: Relay | None = None
        # Whether the server had no place for it, so that the client should try again later.
        self.turned_away = False
        self._relays, self._outbox, self._deliver = relays, outbox, deliver
        self._full: set[Relay] = set()

    def receive(self, message: bytes) -> None:
        with self._step():
            self.session.receive(message, time.monotonic())

    def report(self, error: ProtocolError) -> None:
        with self._step():
            self.session.report(error)

    def tick(self, now_s: float) -> link.InputFrame | None:
        with self._step():
            return self.session.tick(now_s)

    def close(self, reason: CloseReason, error: ProtocolError | None = None) -> None:
        with self._step():
            self.session.close(reason, time.monotonic(), error)

    def worker_lost(self) -> None:
        error = ServerError("worker_lost", "The worker that ran this session stopped.")
        self.close("connection_lost", error)

    def from_worker(
        self, answer: link.OutputFrame | link.Opened | link.Refused | link.Failed
    ) -> None:
        with self._step():
            match answer:
                case link.OutputFrame():
                    self.session.take_output(answer)
                case link.Opened():
                    self.session.opened(time.monotonic())
                    self._outbox.add(self.session.journal)
                case link.Refused(code="at_capacity") if self.relay:
                    self._full.add(self.relay)
                    self._release()
                case link.Refused():
                    param = _PARAMS.get(answer.param or "")
                    self.session.refuse_start(ProtocolError("invalid_value", answer.message, param))
                case link.Failed():
                    error = ServerError("engine_failed", answer.message)
                    self.session.close("connection_lost", time.monotonic(), error)

    @contextmanager
    def _step(self) -> Iterator[None]:
        session = self.session
        try:
            yield
            if session.state is State.OPENING and self.relay is None:
                self._place()
        except Exception:
            # Calls share a tick and a link, so one's fault must not get past it.
            log.exception("Session %s failed", session.id)
            error = ServerError("internal_error", "The server failed on this session.")
            session.close("connection_lost", time.monotonic(), error)
        while self.relay and session.to_worker:
            self.relay.send(session.to_worker.pop(0))
        if session.state in (State.WAITING, State.CLOSED):
            self._release()
            self._full.clear()
        output = session.to_client.copy()
        session.to_client.clear()
        self._deliver(output)

    def _place(self) -> None:
        """Asks the least busy worker that has not yet said that it is full."""
        session, model = self.session, self.session.model
        willing = [one for one in self._relays if model in one.offers and one not in self._full]
        if not willing:
            session.refuse_start(
                ServerError(
                    "server_at_capacity", f"Every '{model}' slot is in use. Try again later."
                )
                if self._full
                else ServerError("server_unavailable", f"'{model}' is loading. Try again shortly.")
            )
            self.turned_away = True
            session.close("connection_lost", time.monotonic())
            return
        relay = min(willing, key=lambda one: len(one.calls))
        try:
            session.to_worker.append(session.open_request(relay.offers[model]))
        except ProtocolError as error:
            session.refuse_start(error)
        else:
            self.relay, relay.calls[session.id] = relay, self

    def _release(self) -> None:
        if self.relay:
            self.relay.release(self)
            self.relay = None
