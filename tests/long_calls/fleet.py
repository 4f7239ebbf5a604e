"""Sessions, relays and workers' schedulers joined in one process, on a supplied clock."""

import json
from collections import deque
from pathlib import Path

import msgspec

from antiphon.api.conversation.journal import Caller
from antiphon.api.media.relay import Relay
from antiphon.api.media.seats import Seats
from antiphon.api.media.session import Session, State
from antiphon.api.protocol.errors import ProtocolError
from antiphon.inference.link import messages as link
from antiphon.inference.link.entries import COMPOSED
from antiphon.inference.scheduler import Scheduler
from tests.api import wire
from tests.long_calls.witness import Crash


def _carried(message, kind):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(message), type=kind)


class Worker:
    """It stands in for the relay's connection. While `frozen`, messages wait for it."""

    def __init__(self, name, engines):
        self.relay = Relay(name, Path(), "")
        self.relay._link = self
        self.engines, self.scheduler = engines, Scheduler(engines)
        self.inbox, self.frozen, self.up, self.crashes = deque(), False, False, 0
        self.start()

    def start(self):
        self.up, self.frozen, self.relay._listening = True, False, True
        self.drain(False)

    def drain(self, on=True):
        duty = "draining" if on else "serving"
        offers = {name: engine.offer for name, engine in self.engines.items()}
        self.relay.receive(link.Welcome(self.relay.worker_id, offers, duty))

    def send(self, message):
        if self.up:
            self.inbox.append(_carried(message, link.ToWorker))

    def abort(self, fault=None):
        self.up, self.crashes = False, self.crashes + 1
        self.inbox.clear()
        self.scheduler.disconnect(self)
        self.relay.lost(fault)

    def run(self):
        while self.inbox and not self.frozen:
            try:
                answers = self.scheduler.handle(self, self.inbox.popleft())
            except Crash:
                self.abort()
                return
            for answer in answers:
                self.relay.receive(_carried(answer, link.FromWorker))

    @property
    def sessions(self):
        return self.scheduler.sessions.total()


class Line:
    """One client. `outputs` has each frame that counted at the link."""

    def __init__(self, fleet, name, settings):
        self.session = Session(name, Caller("proj_1", None), fleet.models, fleet.now_s, 1.8e9)
        self.events, self.frames, self.outputs, self.journal = [], [], [], []
        add = self.session.journal.add
        self.session.journal.add = lambda entry: (self.journal.append(entry), add(entry))[1]
        self._fleet, take = fleet, self.session.take_output
        self.session.take_output = lambda frame: (self.outputs.append(frame), take(frame))
        relays = [worker.relay for worker in fleet.workers]
        self.seats = Seats(self.session, relays, lambda: True, self.step, lambda: fleet.now_s)
        self.send(wire.start(**settings))

    def send(self, event):
        try:
            self.step(self.session.receive, json.dumps(event).encode(), self._fleet.now_s)
        except ProtocolError as error:
            self.step(self.session.report, error)

    def step(self, act, *args):
        result = act(*args)
        self.seats.settle()
        for item in self.session.to_client:
            if isinstance(item, bytes):
                self.frames.append(item)
            else:
                self.events.append(json.loads(item.encode()))
        self.session.to_client.clear()
        return result

    def got(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def errors(self):
        return [event["error"]["code"] for event in self.got("error")]

    @property
    def worker(self):
        return next((one for one in self._fleet.workers if one.relay is self.seats.relay), None)

    @property
    def epoch(self):
        return self.session.crew.lead and self.session.crew.lead.epoch

    @property
    def closed(self):
        return self.session.state is State.CLOSED


class Fleet:
    def __init__(self, *engines):
        """Each worker's `engines` are by model name."""
        self.now_s, self.models, self.lines = 0.0, list(engines[0]), []
        self.workers = [Worker(f"worker-{n}", one) for n, one in enumerate(engines)]

    def dial(self, **settings):
        settings = {"model": self.models[0]} | settings
        self.lines.append(line := Line(self, f"live_{len(self.lines)}", settings))
        self.deliver()
        return line

    def tick(self, count=1):
        for _ in range(count):
            self.now_s += 0.02
            batches = {worker.relay: [] for worker in self.workers}
            for line in self.lines:
                if not line.closed and (frame := line.step(line.session.tick, self.now_s)):
                    batches[line.seats.relay].append(frame)
            for relay, batch in batches.items():
                relay.tick(batch, self.now_s)
            self.deliver()

    def until(self, condition, most_s=30):
        deadline_s = self.now_s + most_s
        while not condition():
            assert self.now_s < deadline_s
            self.tick()

    def deliver(self):
        while busy := [worker for worker in self.workers if worker.inbox and not worker.frozen]:
            for worker in busy:
                worker.run()

    def hand_off(self, line):
        (old := line.worker).drain()
        self.until(lambda: not old.sessions)
        old.drain(False)


class VoiceFleet(Fleet):
    """Two workers share one set of real models, which takes a step for each in a frame."""

    def __init__(self, engines, model=COMPOSED):
        super().__init__(*[{model: engines[model]}] * 2)
        self._engines = engines

    def deliver(self):
        super().deliver()
        for worker in self.workers:
            if worker.sessions:
                self._engines.run_step()

    def hang_up(self):
        """Checks that the calls had no error, and leave nothing behind."""
        for line in self.lines:
            assert line.errors == []
            line.send({"type": "session.close"})
        self.deliver()
        assert not any(worker.sessions for worker in self.workers)
        self._engines.settle()
