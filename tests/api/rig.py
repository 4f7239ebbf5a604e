"""A session joined to a real scheduler and echo engine, on a supplied clock."""

import json

from antiphon.api.conversation.journal import Caller
from antiphon.api.media.session import Session
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.permissions import Via
from antiphon.inference.echo import EchoEngine
from antiphon.inference.link import messages as link
from antiphon.inference.scheduler import Scheduler
from tests.api import wire


class Rig:
    def __init__(self):
        self.now_s = 0.0
        self.session = Session("live_1", Caller("proj_1", None), ["echo"], 0.0, 1_800_000_000)
        self.engine = EchoEngine()
        self.scheduler = Scheduler({"echo": self.engine})
        self.frames, self.sent_to_worker = [], []
        self.refusal = None
        self._events = []

    @property
    def has_worker(self):
        return self.session.crew.lead is not None

    def send(self, event, via=Via.SOCKET):
        """Returns the events that follow at once."""
        message = event if isinstance(event, bytes) else json.dumps(event).encode()
        try:
            self.session.receive(message, self.now_s, via)
        except ProtocolError as error:
            self.session.report(error)
        return self.take()

    def tick(self, count=1, notes=(), answer=True):
        """`notes` come with the engine's frame. Without `answer`, the worker sees no frame."""
        for _ in range(count):
            self.now_s += 0.02
            if (frame := self.session.tick(self.now_s)) and answer:
                self._to_worker(link.Tick([frame]), notes)
            self._flush()
        return self.take()

    def take(self):
        self._flush()
        events, self._events = self._events, []
        return events

    def _to_worker(self, message, notes=()):
        self.sent_to_worker.append(message)
        for answer in self.scheduler.handle(self, message):
            if isinstance(answer, link.Opened):
                self.session.opened(self.now_s)
                self.session.crew.opened(answer)
            elif isinstance(answer, link.Followed):
                self.session.crew.followed(answer)
            else:
                for frame in answer.frames:
                    frame.notes.extend(notes)
                    self.session.take_output(frame)

    def _flush(self):
        crew = self.session.crew
        if self.session.needs_worker and crew.wants_instance:
            if self.refusal:
                self.session.refuse(self.refusal, self.now_s)
            else:
                self.session.open_instance(self.engine.offer)
        while crew.to_worker:
            self._to_worker(crew.to_worker.pop(0))
        if not self.session.needs_worker and self.has_worker:
            crew.dismiss()
            self._flush()
        for item in self.session.to_client:
            if isinstance(item, bytes):
                self.frames.append(item)
            else:
                check = json.loads if item.type.startswith("antiphon.") else wire.official
                self._events.append(check(item.encode()))
        self.session.to_client.clear()


def running(**session):
    rig = Rig()
    [started] = rig.send(wire.start(**session))
    assert started["type"] == "session.started", started
    rig.started = started["session"]
    return rig
