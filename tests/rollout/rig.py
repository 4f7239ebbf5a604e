"""One media process's real calls, helm and relays, and workers, on a supplied clock."""

import json

from antiphon.api.conversation.journal import Caller
from antiphon.api.conversation.outbox import Outbox
from antiphon.api.fleet.control import Revive
from antiphon.api.fleet.rollout.orders import Orders, Steer
from antiphon.api.fleet.rollout.tally import Evidence
from antiphon.api.media.call import Call
from antiphon.api.media.dispatch import Dispatch
from antiphon.api.media.resume.revival import rebuild
from antiphon.api.media.session import Session, State
from antiphon.api.media.steering.helm import Helm
from antiphon.api.protocol.errors import connection_replaced
from antiphon.api.protocol.permissions import Via
from tests.api import wire
from tests.long_calls import fleet
from tests.long_calls.resume_rig import UNIX_S, Client, Store, carried
from tests.long_calls.witness import WitnessEngine

STEER_TICKS = 20


class Worker(fleet.Worker):
    def __init__(self, name, version, engine=None, region="north", models=("echo",)):
        self.engine, self.got = engine or WitnessEngine(), []
        self._labels = version, region
        super().__init__(name, dict.fromkeys(models, self.engine))

    def drain(self, on=True):
        super().drain(on)
        self.relay.version, self.relay.region = self._labels

    def send(self, message):
        self.got.append(message)
        super().send(message)


class Line:
    def __init__(self, site, session):
        self.site, self.store, self.outbox, self.seen = site, Store(), Outbox(), []
        self.client = Client(self.seen)
        self.carry(session)
        self.call.client = self.client

    def carry(self, session):
        site, self.session = self.site, session
        about = site.relays, self.outbox, Dispatch(), lambda: True, lambda: site.now_s
        site.calls[session.id] = self.call = Call(session, *about)
        self.call.seats.course.charter = site.helm.charter

    def send(self, event):
        self.call.receive(json.dumps(event).encode(), Via.SOCKET)

    def resume_on(self, site):
        """Another media process takes it up from its checkpoint."""
        started = next(one for one in self.seen if one["type"] == "antiphon.session.resumable")
        self.call.release(connection_replaced())
        self.store.follow(self.outbox)
        place = 1, len(self.store.entries), 0, self.store.parts, UNIX_S + 1e6
        request = Revive(self.session.id, self.session.caller, *place, started["token"], 0)
        session, tether = rebuild(request, ["echo"], site.now_s, UNIX_S + site.now_s)
        self.site, self.outbox = site, Outbox()
        self.carry(session)
        self.call.take_up(tether)
        assert self.call.rejoin(Client(self.seen), None, 0)

    @property
    def worker(self):
        return next((one for one in self.site.workers if one.relay is self.call.seats.relay), None)

    @property
    def version(self):
        return self.worker and self.worker.relay.version

    @property
    def errors(self):
        return [one["error"]["message"] for one in self.seen if one["type"] == "error"]

    @property
    def closed(self):
        return self.session.state is State.CLOSED


class Site:
    """It plays api too: `orders` reach the helm every 0.4 s, and `evidence` has its findings."""

    def __init__(self, *workers, **orders):
        self.now_s, self.workers, self.calls, self.lines = 0.0, workers, {}, []
        self.relays = [worker.relay for worker in workers]
        self.strained, self.current, self.evidence, self._ticks = False, True, Evidence(), 0
        self.helm = Helm(self.calls.values(), self.relays, lambda: self.strained)
        self.order(**orders)

    def order(self, **orders):
        self.orders = Orders(**orders)
        self.steer()

    def steer(self):
        request = carried(Steer(self.orders, self.current))
        self.findings = carried(self.helm.steer(request, self.now_s))
        for evidence in self.findings.evidence.values():
            self.evidence.add(evidence)

    def dial(self, project_id="proj_1", **settings):
        caller, name = Caller(project_id, None), f"live_{len(self.lines)}"
        self.lines.append(line := Line(self, Session(name, caller, ["echo"], self.now_s, UNIX_S)))
        line.send(wire.start(**settings))
        self.deliver()
        return line

    def run(self, seconds):
        for _ in range(round(seconds * 50)):
            self.now_s, self._ticks = self.now_s + 0.02, self._ticks + 1
            batches = {relay: [] for relay in self.relays}
            for call in self.calls.values():
                if frame := call.tick(self.now_s):
                    batches[call.seats.relay].append(frame)
            for relay, batch in batches.items():
                relay.tick(batch, self.now_s)
            self.helm.tick(self.now_s)
            self.deliver()
            if self._ticks % STEER_TICKS == 0:
                self.steer()

    deliver = fleet.Fleet.deliver
