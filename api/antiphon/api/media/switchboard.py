"""A media process's calls, the connections that carry them, and their tick."""

import asyncio
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from antiphon.api.conversation.heritage import Heritage
from antiphon.api.conversation.journal import Caller
from antiphon.api.conversation.outbox import MAX_JOURNALS, Outbox
from antiphon.api.fleet import control
from antiphon.api.media.admission import Admission
from antiphon.api.media.call import Call
from antiphon.api.media.clock import Punctuality
from antiphon.api.media.dispatch import Dispatch
from antiphon.api.media.relay import Relay
from antiphon.api.media.resume.revival import rebuild
from antiphon.api.media.session import Session, State
from antiphon.api.media.steering.helm import Helm
from antiphon.api.media.webrtc.peer import Peer
from antiphon.api.media.webrtc.port import Port
from antiphon.api.media.websocket import WebSocket
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.errors import (
    ProtocolError,
    connection_replaced,
    no_time,
    shutting_down,
    too_many_connections,
)
from antiphon.api.protocol.limits import (
    CONNECT_TIMEOUT_S,
    MAX_CONNECTIONS,
    MAX_SIDEBANDS,
    MAX_STANDBY_SESSIONS,
)
from antiphon.api.protocol.permissions import Via
from antiphon.api.telemetry.readings import Readings
from antiphon.api.telemetry.recorder import Recorder
from antiphon.inference.link.messages import InputFrame

# Load is measured, and telemetry taken, once in each span.
SPAN_S = 0.25


class Switchboard:
    def __init__(
        self,
        udp: socket.socket,
        models: Sequence[str],
        relays: Sequence[Relay],
        on_ticket: Callable[[], None],
    ) -> None:
        self.calls: dict[str, Call] = {}
        self.outbox = Outbox()
        self.dispatch = Dispatch()
        self.port = Port(udp, lambda: self.accepting, on_ticket)
        self._models, self._relays = models, relays
        self.punctuality = Punctuality()
        self.admission = Admission(self.calls.values(), relays)
        self._recorder = Recorder(self.calls.values(), relays, self.punctuality)
        self._span_ends_s, self._late_ticks = time.monotonic() + SPAN_S, 0
        self.helm = Helm(self.calls.values(), relays, self._is_tight)
        self._sockets: set[WebSocket] = set()
        # For forks whose sockets are on their way, each with the time at which it is given up.
        self._heritages: dict[str, tuple[Heritage, float]] = {}
        self._stopping = False

    @property
    def connections(self) -> int:
        return len(self._sockets) + len(self.port.peers)

    @property
    def accepting(self) -> bool:
        full = self.connections >= MAX_CONNECTIONS or len(self.outbox) >= MAX_JOURNALS
        return not (full or self._stopping)

    def tick(self, now_s: float) -> None:
        self.port.read(now_s)
        self.dispatch.tick(now_s)
        self.outbox.tapes.keep_within_bound()
        frames: dict[Relay, list[InputFrame]] = {relay: [] for relay in self._relays}
        for session_id, call in list(self.calls.items()):
            if call.session.state is State.CLOSED:
                del self.calls[session_id]
                self._recorder.end(call)
            elif (frame := call.tick(now_s)) and (seated := call.seats.relay):
                frames[seated].append(frame)
        for relay, batch in frames.items():
            relay.tick(batch, now_s)
        for client in list(self._sockets):
            client.after_tick(now_s)
        self.port.after_tick(now_s)
        self.helm.tick(now_s)
        if now_s >= self._span_ends_s:
            self._end_span(now_s)

    def wants(self, given: control.Handover) -> bool:
        return not (given.starts_call and self.admission.strain)

    def readings(self) -> Readings:
        queues = len(self.outbox), self.dispatch.open_jobs
        return self._recorder.hand_over(self.helm.charter, self.admission.headroom.load, *queues)

    def steer(self, request: control.Steer) -> control.Findings:
        self.port.allows_sped = request.orders.allows("sped")
        self.port.allows_tickets = request.orders.allows("instant_connect")
        return self.helm.steer(request, time.monotonic())

    def end_calls(self) -> None:
        self._stopping = True
        for call in list(self.calls.values()):
            call.release(shutting_down())
        for peer in self.port.peers.values():
            if peer.call is None:
                peer.finish()

    def begin(self, request: control.Begin, answer: Callable[[control.Answer], None]) -> None:
        peer = request.peer
        if peer and (peer.identity != self.port.identity or self.port.is_spent(peer.id)):
            answer(control.Outcome(None, stale=True))
            return
        # A ticket's peer may hold the last connection itself.
        if self._stopping or not (self.accepting or (peer and peer.id in self.port.peers)):
            answer(control.Outcome.of(too_many_connections()))
            return
        if strain := self.admission.strain:
            self._recorder.refusals[strain] += 1
            answer(control.Outcome.of(no_time()))
            return
        call = self._new_call(request.session_id, request.caller, request.grant)
        call.session.by_secret, call.session.heritage = request.by_secret, request.heritage
        self.admission.reserve(call, "webrtc" if peer else "websocket")
        if peer:
            call.session.transport = "webrtc"
            self.port.join(peer.id, call, peer.terms)

        def on_begun() -> None:
            if call.session.state is State.RUNNING:
                answer(control.Outcome(None))
            else:
                answer(control.Outcome.of(call.session.refusal or _closed_at_once()))

        call.begin(SessionConfig.model_validate(request.config), on_begun)

    def bequeath(self, request: control.Bequeath) -> None:
        now_s = time.monotonic()
        self._heritages = {name: one for name, one in self._heritages.items() if one[1] > now_s}
        self._heritages[request.session_id] = request.heritage, now_s + CONNECT_TIMEOUT_S

    async def revive(self, request: control.Revive) -> control.Outcome:
        try:
            # A long call's history would hold up the tick, and nothing else knows this session yet.
            session, tether = await asyncio.to_thread(
                rebuild, request, self._models, time.monotonic(), time.time()
            )
        except ProtocolError as error:
            return control.Outcome.of(error)
        if not self.accepting:
            return control.Outcome.of(too_many_connections())
        self.evict({session.id: request.epoch - 1})
        if (newer := self.calls.get(session.id)) and newer.session.journal.epoch > request.epoch:
            return control.Outcome(None, stale=True)
        self._add(session).take_up(tether)
        return control.Outcome(None)

    def rejoin(self, request: control.Rejoin) -> control.Outcome:
        call, peer = self.calls.get(request.session_id), request.peer
        if not (call and call.tether and call.session.state is State.RUNNING):
            return control.Outcome(None, stale=True)
        if not self.accepting:
            return control.Outcome.of(too_many_connections())
        self.port.join(peer.id, call, peer.terms, request.after)
        return control.Outcome(None)

    def evict(self, epochs: Mapping[str, int]) -> None:
        for session_id, epoch in epochs.items():
            if (call := self.calls.get(session_id)) and call.session.journal.epoch <= epoch:
                call.abandon(connection_replaced())
            self.outbox.discard(session_id, epoch)

    def find(self, session_id: str) -> control.Found:
        call = self.calls.get(session_id)
        if call is None or call.session.state is not State.RUNNING:
            return control.Found(running=False)
        epoch = call.session.journal.epoch
        found = partial(control.Found, True, call.has_connected, len(call.sidebands), epoch=epoch)
        if isinstance(peer := call.client, Peer):
            return found(peer.id, peer.terms)
        return found()

    def census(self) -> control.Census:
        calls = [call for call in self.calls.values() if call.session.state is not State.CLOSED]
        listeners = [sideband.caller for call in calls for sideband in call.sidebands]
        return control.Census({one.session.id: one.session.caller for one in calls}, listeners)

    def enforce(self, verdicts: Sequence[control.Verdict]) -> None:
        rulings = {one.caller: (one.warning, one.error()) for one in verdicts}
        for call in self.calls.values():
            if ruling := rulings.get(call.session.caller):
                call.curtail(*ruling)
            for sideband in call.sidebands:
                warning, error = rulings.get(sideband.caller, (None, None))
                # Listening uses no quota, so only a fault of the key itself ends it.
                if error and not warning:
                    sideband.leave("expired", error)

    async def adopt(self, client: socket.socket, given: control.Handover) -> None:
        if is_new := given.starts_call:
            # Before any `await`, since api takes a call that is not counted to have ended.
            call = self._new_call(given.session_id, given.caller, given.grant)
            call.session.heritage, _ = self._heritages.pop(given.session_id, (None, 0))
            self.admission.reserve(call, "websocket")
        elif found := self.calls.get(given.session_id):
            call = found
        else:
            return
        join = partial(self._join, call, given)
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: WebSocket(given, call, join, self._sockets), client.dup()
            )
        except OSError:
            if is_new:
                call.close("connection_lost")

    def _join(self, call: Call, given: control.Handover, client: WebSocket) -> bool:
        """api has checked all this, but the call may have moved on since."""
        session, via = call.session, given.via
        if given.after is not None:
            return call.rejoin(client, None, given.after)
        if via is Via.SOCKET:
            call.client = client
            return session.state is not State.CLOSED
        if session.state is not State.RUNNING:
            return False
        if via is Via.SIDEBAND:
            if len(call.sidebands) >= MAX_SIDEBANDS:
                return False
            call.attach(client)
        elif call.has_connected:
            return False
        else:
            blocked, call.client = call.client, client
            if isinstance(blocked, Peer):
                blocked.finish()
            call.connect(None)
        return True

    def _new_call(self, session_id: str, caller: Caller, grant: control.Grant) -> Call:
        now_s = time.monotonic()
        session = Session(
            session_id, caller, self._models, now_s, time.time() - now_s, grant.longest_s
        )
        session.notice.text = grant.notice
        return self._add(session)

    def _add(self, session: Session) -> Call:
        call = Call(session, self._relays, self.outbox, self.dispatch, self._has_standby_room)
        call.seats.course.charter = self.helm.charter
        if older := self.calls.get(session.id):
            self._recorder.end(older)
        self.calls[session.id] = call
        return call

    def _end_span(self, now_s: float) -> None:
        late_ticks = self.punctuality.late_ticks
        self.admission.end_span(now_s, late_ticks > self._late_ticks)
        self._span_ends_s, self._late_ticks = now_s + SPAN_S, late_ticks
        self._recorder.end_span(now_s)

    def _is_tight(self) -> bool:
        return not self.accepting or self.admission.headroom.is_tight

    def _has_standby_room(self) -> bool:
        sessions = (call.session for call in self.calls.values() if call.session.stream)
        return sum(bool(one.config.wake_policy) for one in sessions) < MAX_STANDBY_SESSIONS


def _closed_at_once() -> ProtocolError:
    return ProtocolError("handshake_failed", "The connection ended before the session started.")
