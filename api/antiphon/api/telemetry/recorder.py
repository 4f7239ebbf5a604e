"""Media's side of telemetry. It reads what sessions count anyway, so a frame costs nothing more."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from antiphon.api.media.call import Call
from antiphon.api.media.clock import Punctuality
from antiphon.api.media.relay import Relay
from antiphon.api.media.steering.charter import Charter
from antiphon.api.media.webrtc.peer import Peer
from antiphon.api.media.websocket import WebSocket
from antiphon.api.protocol.errors import ServerError
from antiphon.api.telemetry.readings import WHOLE_REPLY, Histogram, Place, Readings, Room, Sheet
from antiphon.api.telemetry.trips import Trip

log = logging.getLogger(__name__)

SAMPLE_INTERVAL_S = 1


@dataclass(slots=True)
class _Mark:
    """How far a call has been counted. Its last worker answers for it until it has another."""

    place: Place
    frames: int
    late_ticks: int
    late_frames: int = 0
    due_s: float = 0


def _place(relay: Relay, engine: str) -> Place:
    return Place(relay.worker_id, engine, relay.version, relay.region)


class Recorder:
    def __init__(
        self, calls: Collection[Call], relays: Collection[Relay], punctuality: Punctuality
    ) -> None:
        self.refusals = Counter[str]()
        self._calls, self._relays, self._punctuality = calls, relays, punctuality
        self._sheets = defaultdict[Place, Sheet](Sheet)
        self._tick_lateness = Histogram()
        self._marks: dict[Call, _Mark] = {}

    def end_span(self, now_s: float) -> None:
        self._tick_lateness.observe(self._punctuality.unread_s)
        self._punctuality.unread_s.clear()
        for relay in self._relays:
            if (trips := relay.trips.end_span()) and relay.seats:
                for engine in {seats.model for seats in relay.seats.values()}:
                    sheet = self._sheets[_place(relay, engine)]
                    for source, times_s in zip(Trip._fields, zip(*trips, strict=True), strict=True):
                        sheet.delay(source).observe(times_s)
        for call in self._calls:
            if (mark := self._marks.get(call) or self._begin(call)) and now_s >= mark.due_s:
                mark.due_s = now_s + SAMPLE_INTERVAL_S
                self._sample(call, self._count(call, mark), now_s)

    def end(self, call: Call) -> None:
        session = call.session
        if mark := self._marks.get(call) or self._begin(call):
            sheet = self._count(call, mark)
            del self._marks[call]
            reason, error = session.ending or ("resumed_elsewhere", None)
            failed = isinstance(error, ServerError)
            sheet.ended += 1
            sheet.failed += failed
            facts = {"usage_s": session.usage_s, "late_frames": mark.late_frames}
            code = error and error.code
            _log(call, mark, f"ended as {reason}", reason=reason, error=code, **facts)
        elif isinstance(refusal := session.refusal, ServerError):
            self.refusals["slots" if refusal.code == "server_at_capacity" else "unavailable"] += 1
            log.info("Session %s was refused: %s", session.id, refusal.code)

    def hand_over(self, charter: Charter, load_share: float, journals: int, jobs: int) -> Readings:
        rooms = {
            _place(relay, engine): _room(relay, engine, charter)
            for relay in self._relays
            for engine in relay.offers
        }
        counted = dict(self._sheets), self._tick_lateness, dict(self.refusals)
        self._sheets.clear()
        self.refusals.clear()
        self._tick_lateness = Histogram()
        return Readings(*counted, rooms, load_share, journals, jobs)

    def _begin(self, call: Call) -> _Mark | None:
        if (stream := call.session.stream) is None:
            return None
        engine, relay = call.session.model, call.seats.relay or call.seats.last_relay
        place = _place(relay, engine) if relay else Place("", engine, "", "")
        mark = self._marks[call] = _Mark(place, stream.first_frame, self._punctuality.late_ticks)
        _log(call, mark, "started", transport=call.session.transport)
        return mark

    def _count(self, call: Call, mark: _Mark) -> Sheet:
        stream, late_ticks = call.session.stream, self._punctuality.late_ticks
        assert stream
        sheet, frames = self._sheets[mark.place], stream.frames - mark.frames
        filled = stream.pacer.late_frames - mark.late_frames
        sheet.frames += frames
        sheet.filled_frames += filled
        sheet.delayed_frames += max(0, min(frames - filled, late_ticks - mark.late_ticks))
        mark.frames, mark.late_ticks = stream.frames, late_ticks
        mark.late_frames += filled
        timings = call.session.scribe.timings
        while timings:
            if isinstance(timing := timings.popleft(), int):
                sheet.delay("delegation").observe([timing / 1000])
            else:
                for stage, ms in (timing | {WHOLE_REPLY: sum(timing.values())}).items():
                    sheet.reply(stage).observe([ms / 1000])
        if (relay := call.seats.relay) and (
            place := _place(relay, mark.place.engine)
        ) != mark.place:
            mark.place = place
            _log(call, mark, f"moved to {place.worker}")
        return sheet

    def _sample(self, call: Call, sheet: Sheet, now_s: float) -> None:
        client, stream = call.client, call.session.stream
        if stream and stream.frames and isinstance(client, WebSocket | Peer):
            sheet.delay("jitter_buffer").observe([stream.input_delay_s])
            if (round_trip_s := client.take_round_trip_s(now_s)) is not None:
                sheet.delay("network").observe([round_trip_s / 2])


def _room(relay: Relay, engine: str, charter: Charter) -> Room:
    own = len({key[0] for key, seats in relay.seats.items() if seats.model == engine})
    pace = relay.trips.pace
    usable = relay.listed and relay.duty == "serving" and not charter.bars(relay, engine)
    slots = relay.offers[engine].capacity * usable
    used = max(own, pace.sessions.get(engine, 0) if pace else 0)
    free = 0 if relay.trips.is_strained or relay.frozen else max(0, slots - used)
    return Room(own, slots, free, pace.busy_share if pace else 0)


def _log(call: Call, mark: _Mark, what: str, **facts: object) -> None:
    session = call.session
    facts |= {"project_id": session.caller.project_id, **mark.place._asdict()}
    log.info("Session %s %s.", session.id, what, extra={"facts": facts})
