"""Which workers one session may have, and on whose account its trouble goes. It does no I/O."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from antiphon.api.fleet.rollout.orders import Plan, falls_in
from antiphon.api.fleet.rollout.tally import Tally
from antiphon.api.media.session import Session
from antiphon.api.media.steering.charter import Charter
from antiphon.api.media.steering.gauge import Gauge
from antiphon.api.protocol.errors import ServerError
from antiphon.inference.link import messages as link

if TYPE_CHECKING:
    from antiphon.api.media.relay import Relay


def switched_off(engine: str) -> ServerError:
    return ServerError("server_unavailable", f"The operator has switched '{engine}' off.")


class Course:
    def __init__(self, session: Session) -> None:
        self.charter = Charter()
        # The shadow run that has a shadow of it now.
        self.mirror_id: str | None = None
        self._session, self._crew = session, session.crew
        self._gauge: Gauge | None = None
        self._counted: set[tuple[str, str]] = set()
        self._blamed: set[int] = set()

    def narrow(
        self, able: list[Relay], refused: Collection[Relay], own: Relay | None
    ) -> list[Relay]:
        """Of the other workers that offer its engine, those to choose from.

        It keeps to its version, then takes the pinned one. A third gets it only if those have no
        worker left, or if the call would otherwise be without an engine.
        """
        charter, engine = self.charter, self._session.model
        if charter.orders.off or charter.orders.mirrors:
            able = [one for one in able if not charter.bars(one, engine)]
        if (plan := charter.orders.plans.get(engine)) is None:
            return able
        versions = self._version(plan), plan.pinned
        serving = [one for one in able if one.version in versions and one.duty == "serving"]
        willing = {
            one.version
            for one in serving
            if not (one.frozen or one in refused or (one.is_remote and one.looks_full(engine)))
        }
        if version := next((one for one in versions if one in willing), None):
            return [one for one in able if one.version == version]
        has_engine = own is not None and not (own.frozen or charter.stops(own, engine))
        if serving and (has_engine or not self._session.is_under_way):
            return serving
        others = [one for one in able if one.version != plan.withdrawn]
        if own and has_engine and own.duty == "serving":
            return others
        return others if any(one not in refused for one in others) else able

    def check(self, offering: Collection[Relay]) -> None:
        """Raises if it is for a switch that no worker can have it."""
        charter, engine = self.charter, self._session.model
        stopped = offering and all(charter.stops(one, engine) for one in offering)
        if stopped or ("engine", engine) in charter.orders.off:
            raise switched_off(engine)

    def note(self, relay: Relay, answer: link.Addressed) -> None:
        invalid = isinstance(answer, link.Refused) and answer.code == "invalid_value"
        if invalid or isinstance(answer, link.Failed):
            self.blame(relay, answer.epoch)

    def blame(self, relay: Relay, epoch: int) -> None:
        """That instance has failed, frozen, lost its worker, or refused the session's settings."""
        if epoch not in self._blamed:
            self._blamed.add(epoch)
            if tally := self._tally(relay.version):
                tally.errors += 1
            if self.mirror_id:
                self.charter.evidence[self.mirror_id].baseline.errors += 1

    def account(self, relay: Relay | None) -> None:
        """While it waits for a worker, the version that last had it is to blame."""
        if relay:
            self._crew.version = relay.version
        if (
            self._session.stream
            and self._crew.version
            and (tally := self._tally(self._crew.version))
        ):
            self._gauge = self._gauge or Gauge(self._session)
            self._gauge.pour(tally)
        else:
            self._gauge = None

    def _version(self, plan: Plan) -> str:
        if version := self._crew.version:
            return plan.pinned if version == plan.withdrawn else version
        ramp = plan.ramp
        if ramp and self.charter.is_judged and falls_in(ramp.percent, ramp.id, self._session.id):
            return ramp.version
        return plan.pinned

    def _tally(self, version: str) -> Tally | None:
        plan = self.charter.orders.plans.get(self._session.model)
        if not (plan and (ramp := plan.ramp) and version in (plan.pinned, ramp.version)):
            return None
        evidence = self.charter.evidence[ramp.id]
        tally = evidence.candidate if version == ramp.version else evidence.baseline
        if (ramp.id, version) not in self._counted:
            self._counted.add((ramp.id, version))
            tally.sessions += 1
        return tally
