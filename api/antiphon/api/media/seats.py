"""Finds workers for one session's engine instances, and carries their messages."""

from collections.abc import Callable, Sequence
from typing import Protocol

from antiphon.api.conversation.handoff import Outgoing
from antiphon.api.fleet.placement import best
from antiphon.api.media.relay import Relay
from antiphon.api.media.session import Session, State
from antiphon.api.media.steering.course import Course
from antiphon.api.protocol.errors import ProtocolError, ServerError
from antiphon.inference.link import messages as link

# How long to wait before asking again: without a working engine, and with one.
RETRY_S, HANDOFF_RETRY_S = 0.1, 1
# A lost worker's sessions arrive this many at a time, so that the others' frames stay on time.
MOST_ARRIVING = 8

# The worker names fields of its `Setup`, and the client knows them by these names.
_PARAMS = {
    "model": "session.model",
    "voice": "session.audio.output.voice",
    "instructions": "session.instructions",
    "eagerness": "session.speech_eagerness",
    "entries": "session.input",
    "input": "session.input",
}

type Answer = link.OutputFrame | link.Opened | link.Followed | link.Refused | link.Failed


class Step(Protocol):
    """Runs `act`, and then passes on whatever came of it."""

    def __call__[*Args](self, act: Callable[[*Args], None], *args: *Args) -> None: ...


class Seats:
    def __init__(
        self,
        session: Session,
        relays: Sequence[Relay],
        has_standby_room: Callable[[], bool],
        step: Step,
        clock: Callable[[], float],
    ) -> None:
        self._session, self._crew, self._relays = session, session.crew, relays
        self._has_standby_room, self._step, self._clock = has_standby_room, step, clock
        self.course = Course(session)
        # Raises if the process has no time for the session that is starting.
        self.check_time: Callable[[], None] = lambda: None
        self.spares_strained = True
        self._by_epoch: dict[int, Relay] = {}
        self._refused: set[Relay] = set()
        # The last to lead, which is blamed for the frames that are late.
        self.last_relay: Relay | None = None
        self._late_frames = 0

    @property
    def relay(self) -> Relay | None:
        """That of the instance which leads."""
        return self._by_epoch[lead.epoch] if (lead := self._crew.lead) else None

    @property
    def model(self) -> str:
        return self._session.model

    @property
    def moving(self) -> bool:
        return self._crew.spare is not None

    @property
    def arriving(self) -> bool:
        return self.moving and self._is_stranded

    def of(self, epoch: int) -> Relay:
        return self._by_epoch[epoch]

    def leave(self, epoch: int) -> None:
        """Gives up that instance at once, even if there is no other."""
        self._step(self._crew.drop, epoch)

    # What a relay tells of its worker.

    def answered(self, answer: Answer) -> None:
        self._step(self._take, answer)

    def move(self) -> None:
        if self._crew.may_open:
            self._step(self._place)

    def frozen(self, epoch: int) -> None:
        """The lead is kept until another worker has taken the session, in case none does."""
        crew = self._crew
        if relay := self._by_epoch.get(epoch):
            self.course.blame(relay, epoch)
        if (spare := crew.spare) is None:
            crew.hurry(RETRY_S)
            self.move()
            return
        if spare.epoch != epoch:
            replaceable = spare.opened
        else:
            replaceable = bool(crew.lead or ((other := self._choose()) and not other.frozen))
        if replaceable and epoch in self._by_epoch:
            self._step(crew.drop, epoch)

    def lost(self, relay: Relay) -> None:
        epochs = [epoch for epoch, one in self._by_epoch.items() if one is relay]
        self.course.blame(relay, epochs[0])
        self._step(self._session.lose_worker, epochs, self._clock())

    def settle(self) -> None:
        """Call it after every input to the session."""
        session, crew = self._session, self._crew
        if crew.wants_instance and session.needs_worker:
            self._place()
        if self._by_epoch and not session.needs_worker:
            crew.dismiss()
            self._refused.clear()
        while crew.to_worker:
            self._send(crew.to_worker.pop(0))
        if session.stream and (late := session.stream.pacer.late_frames - self._late_frames):
            self._late_frames += late
            if blamed := self.relay or self.last_relay:
                blamed.late_frames += late

    def _send(self, message: Outgoing) -> None:
        epoch = (message.frames[0] if isinstance(message, link.Tick) else message).epoch
        if relay := self._by_epoch.get(epoch):
            relay.send(message)
            if isinstance(message, link.Close):
                del self._by_epoch[epoch], relay.seats[message.session_id, epoch]
                self.last_relay = relay

    def _take(self, answer: Answer) -> None:
        session, crew = self._session, self._crew
        if isinstance(answer, link.OutputFrame):
            session.take_output(answer)
            return
        self.course.note(self._by_epoch[answer.epoch], answer)
        match answer:
            case link.Followed():
                crew.followed(answer)
            case link.Opened():
                self._refused.clear()
                session.opened(self._clock())
                if session.needs_worker:
                    crew.opened(answer)
            case link.Refused():
                crew.drop(answer.epoch)
                if answer.code == "invalid_value" and not session.is_under_way:
                    error = ProtocolError(
                        "invalid_value", answer.message, _PARAMS.get(answer.param or "")
                    )
                    session.refuse(error, self._clock())
                else:
                    self._refused.add(self._by_epoch[answer.epoch])
                    if answer.code == "busy_with_trial":
                        session.vigil.extend()
            case link.Failed() if crew.lead and crew.lead.epoch != answer.epoch:
                crew.fail(answer.epoch)
            case link.Failed():
                error = ServerError("engine_failed", answer.message)
                session.close("connection_lost", self._clock(), error)

    def _place(self) -> None:
        session, crew, model = self._session, self._crew, self.model
        if self.spares_strained and not session.is_under_way:
            self._refused.update(one for one in self._relays if one.trips.is_strained)
        relay = self._choose()
        try:
            if not session.is_under_way:
                self._admit(relay)
            elif relay is None or crew.suspicion.yields_turn():
                crew.put_off(RETRY_S if self._is_stranded else HANDOFF_RETRY_S)
                self._refused.clear()
                return
            elif self._is_stranded and relay.count_arriving() >= MOST_ARRIVING:
                return
            if relay:
                epoch = session.open_instance(relay.offers[model])
                self._by_epoch[epoch], relay.seats[session.id, epoch] = relay, self
                if session.is_under_way and self._is_stranded:
                    relay.arrivals.append((session.id, epoch))
        except ProtocolError as error:
            if relay and session.is_under_way:
                self._refused.add(relay)
            else:
                self._refused.clear()
                session.refuse(error, self._clock())

    @property
    def _is_stranded(self) -> bool:
        return self.relay is None or self.relay.frozen

    def _choose(self) -> Relay | None:
        """Every placement comes through here: a start, a handoff and a failover."""
        own, home = self.relay, None
        able = [one for one in self._relays if one.listed and self.model in one.offers]
        if own:
            able = [one for one in able if one is not own and not one.frozen]
        able = self.course.narrow(able, self._refused, own)
        if own and not own.frozen:
            able = [one for one in able if one.duty != "draining"]
            # A renewal on its own worker takes no second slot, so even a draining one will do.
            if self._crew.renewing and own not in self._refused:
                able.append(home := own)
        return best(able, self.model, self._refused, own) or home

    def _admit(self, relay: Relay | None) -> None:
        """Raises if a session that starts or wakes can have no worker."""
        session, model = self._session, self.model
        if session.state is State.OPENING:
            self.check_time()
        starts_asleep = session.state is State.OPENING and session.config.wake_policy
        if starts_asleep and not self._has_standby_room():
            message = "There is no room for another session with a wake_policy. Try again later."
            raise ServerError("server_at_capacity", message)
        if relay:
            return
        self.course.check([one for one in self._relays if model in one.offers])
        if not self._refused:
            raise ServerError("server_unavailable", f"'{model}' is loading. Try again shortly.")
        if not starts_asleep:
            message = f"Every '{model}' slot is in use. Try again later."
            raise ServerError("server_at_capacity", message)
        # A worker would only have checked its settings, and got the slot back.
        self._refused.clear()
        session.opened(self._clock())
