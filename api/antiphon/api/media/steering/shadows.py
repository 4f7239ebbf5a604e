"""Which of a media process's calls have shadows. It does no I/O and reads no clock."""

import logging
import math
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from antiphon.api.fleet.rollout.orders import Mirror, falls_in
from antiphon.api.media.call import Call
from antiphon.api.media.relay import Relay
from antiphon.api.media.steering.charter import Charter
from antiphon.api.media.steering.gauge import Gauge
from antiphon.api.media.steering.shadow import Shadow
from antiphon.api.protocol.errors import ProtocolError
from antiphon.inference.link import messages as link

log = logging.getLogger(__name__)

# After shadows were shed or refused, none is opened for this long.
REST_S = 5
# A long call's history takes time to encode.
_MOST_OPENED_AT_ONCE = 2


@dataclass(eq=False)
class _Subject:
    """A call in one run. It is `spent` if it is outside the share, or its shadow has failed."""

    call: Call
    mirror: Mirror
    spent: bool
    counted: bool = False
    shed: bool = False
    rest_until_s: float = -math.inf


@dataclass
class _Pair:
    shadow: Shadow
    gauge: Gauge
    lead_epoch: int


class Shadows:
    def __init__(
        self, charter: Charter, relays: Iterable[Relay], is_strained: Callable[[], bool]
    ) -> None:
        self.running: dict[_Subject, _Pair] = {}
        self._charter, self._relays, self._is_strained = charter, relays, is_strained
        self._subjects: dict[tuple[Call, str], _Subject] = {}
        self._rest_until_s = -math.inf

    def tick(self, now_s: float) -> None:
        batches = defaultdict[Relay, list[link.InputFrame]](list)
        for pair in self.running.values():
            batches[pair.shadow.relay] += pair.shadow.tick(now_s)
        for relay, frames in batches.items():
            if frames:
                relay.send(link.Tick(frames))

    def sweep(self, calls: Sequence[Call], now_s: float) -> None:
        self._subjects = dict(self._choose(calls))
        if self._subjects and self._is_strained():
            self._rest_until_s = now_s + REST_S
        wanted = set(self._subjects.values())
        for subject, pair in list(self.running.items()):
            self._review(subject, pair, subject in wanted, now_s)
        room = _MOST_OPENED_AT_ONCE
        for subject in self._subjects.values():
            if subject.spent or subject in self.running or now_s < subject.rest_until_s:
                continue
            if now_s < self._rest_until_s:
                self._count_shed(subject)
            elif room and subject.call.session.crew.lead:
                room -= self._open(subject, now_s)

    def _choose(self, calls: Sequence[Call]) -> Iterable[tuple[tuple[Call, str], _Subject]]:
        orders = self._charter.orders
        # Orders that are not current may have missed a project's opting out.
        if not (orders.mirrors and orders.allows("shadowing") and self._charter.is_judged):
            return
        for call in calls:
            session = call.session
            mirror = orders.mirrors.get(session.model)
            if mirror and session.caller.project_id in orders.consenting:
                key = call, mirror.id
                yield (
                    key,
                    self._subjects.get(key)
                    or _Subject(
                        call, mirror, spent=not falls_in(mirror.percent, mirror.id, session.id)
                    ),
                )

    def _review(self, subject: _Subject, pair: _Pair, wanted: bool, now_s: float) -> None:
        shadow, mirror, lead = pair.shadow, subject.mirror, subject.call.session.crew.lead
        evidence = self._charter.evidence[mirror.id]
        if shadow.opened:
            self._count(subject)
        shadow.pour(evidence.candidate)
        pair.gauge.pour(evidence.baseline)
        if shadow.ending == "failed":
            self._fail(subject)
        elif shadow.ending or now_s < self._rest_until_s:
            self._count_shed(subject)
            subject.rest_until_s = now_s + REST_S
        # After a compaction or a change of voice, the shadow too starts again from the memory.
        elif (
            wanted and lead and lead.epoch == pair.lead_epoch and self._suits(shadow.relay, mirror)
        ):
            return
        subject.call.session.crew.tap = subject.call.seats.course.mirror_id = None
        del self.running[subject]
        shadow.close()

    def _open(self, subject: _Subject, now_s: float) -> bool:
        session, mirror = subject.call.session, subject.mirror
        able = [
            one
            for one in self._relays
            if self._suits(one, mirror) and mirror.engine in one.offers
            if one.listed and not one.frozen
        ]
        if not able:
            self._count_shed(subject)
            subject.rest_until_s = now_s + 1
            return False
        relay, crew = (
            min(able, key=lambda one: (one.load(mirror.engine), len(one.shadows))),
            session.crew,
        )
        assert crew.lead
        try:
            setup = session.setup_for(mirror.engine, relay.offers[mirror.engine])
        except ProtocolError:
            self._fail(subject)
            return False
        shadow = Shadow(f"shadow_{secrets.token_hex(16)}", relay, now_s)
        shadow.open(setup, session.memory.entries())
        self.running[subject] = _Pair(shadow, Gauge(session), crew.lead.epoch)
        crew.tap, subject.call.seats.course.mirror_id = shadow.hear, mirror.id
        return True

    def _suits(self, relay: Relay, mirror: Mirror) -> bool:
        """Callers that it had before the run began must have left."""
        idle = relay.version == mirror.version and relay.duty == "serving" and not relay.seats
        return idle and not self._charter.stops(relay, mirror.engine)

    def _count(self, subject: _Subject) -> None:
        if not subject.counted:
            evidence, subject.counted = self._charter.evidence[subject.mirror.id], True
            evidence.baseline.sessions += 1
            evidence.candidate.sessions += 1

    def _count_shed(self, subject: _Subject) -> None:
        self._charter.evidence[subject.mirror.id].shed += not subject.shed
        subject.shed = True

    def _fail(self, subject: _Subject) -> None:
        """It gets no other, as it may be what crashes the candidate."""
        log.info("The shadow of session %s failed.", subject.call.session.id)
        self._count(subject)
        self._charter.evidence[subject.mirror.id].candidate.errors += 1
        subject.spent = True
