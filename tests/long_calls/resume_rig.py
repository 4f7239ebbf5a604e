"""One real `Call` on a supplied clock, whose connection and media process can be lost."""

import itertools
import json

import msgspec

from antiphon.api.conversation.journal import Caller, Checkpoint, Ended, Metered, Page
from antiphon.api.conversation.outbox import Outbox
from antiphon.api.delegation import jobs
from antiphon.api.fleet.control import Revive
from antiphon.api.media.call import Call
from antiphon.api.media.dispatch import Dispatch
from antiphon.api.media.resume.revival import rebuild
from antiphon.api.media.session import Session
from antiphon.api.protocol.errors import connection_replaced
from antiphon.api.protocol.permissions import Via
from antiphon.inference.echo import EchoEngine
from antiphon.inference.link import messages as link
from tests.api import wire
from tests.api.delegation.bench import Bench
from tests.long_calls.fleet import Worker

CALLER, UNIX_S = Caller("proj_1", None), 1.8e9
RESUME = {"resume": True, "events": True}


def carried(message):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(message), type=type(message))


class Client:
    """One connection. Once `cut`, it gets nothing, and the server does not know."""

    def __init__(self, seen):
        self.seen, self.frames, self.cut, self.dismissal = seen, [], False, None

    def deliver(self, output):
        for item in [] if self.cut else output:
            if isinstance(item, bytes):
                self.frames.append(item)
            else:
                self.seen.append(json.loads(item.encode()))

    def dismiss(self, error):
        self.cut, self.dismissal = True, error and error.code


class Store:
    """What api keeps of the journal. It takes pages only while it is `up`."""

    def __init__(self):
        self.entries, self.parts, self.epoch, self.up = [], {}, 0, True

    def follow(self, outbox):
        while self.up and (pages := outbox.pages()):
            page: Page = carried(pages[0])
            assert (page.epoch, page.first) == (self.epoch, len(self.entries))
            self.entries += page.entries
            for entry in page.entries:
                if isinstance(entry, Checkpoint):
                    merged = self.parts | entry.parts
                    self.parts = {name: data for name, data in merged.items() if data is not None}
            outbox.acknowledge({page.session_id: page.end})

    def of(self, kind):
        return [entry for entry in self.entries if isinstance(entry, kind)]


class Scripted(EchoEngine):
    """Adds `notes` to its next frame, and records what each instance was opened with."""

    def __init__(self):
        super().__init__()
        self.notes, self.openings = [], []

    def open(self, setup, entries):
        self.openings.append(list(entries))
        return super().open(setup, entries)

    def step(self, batch):
        for spoken in (results := super().step(batch)):
            spoken.notes.extend(self.notes)
            self.notes = []
        return results


class Tapped(Worker):
    def __init__(self, name, site):
        super().__init__(name, {site.model: site.engine})
        self._site = site

    def send(self, message):
        if isinstance(message, link.Direct):
            self._site.sent_to_worker.append(message)
        super().send(message)


class Site(Bench):
    """`seen` is all that the client got, on every connection. `engine` is for both workers."""

    def __init__(self, engine=None, webhooks=(), model="echo", **session):
        self.now_s, self.engine, self.model = 0.0, engine or Scripted(), model
        self.store, self.seen, self.sent_to_worker = Store(), [], []
        self.orders, self.dropped, self.finished = [], set(), set()
        self.webhooks = [jobs.Webhook(name, "", name.startswith("get_")) for name in webhooks]
        self._numbers, self._said, self._taken = itertools.count(100), set(), 0
        self._start_process(Session("live_1", CALLER, [model], 0.0, UNIX_S))
        self.call.client = self.client = Client(self.seen)
        self.send(wire.start(model=model, **{"antiphon": RESUME} | session))

    @property
    def session(self):
        return self.call.session

    @property
    def after(self):
        return max((event.get("sequence_number", 0) for event in self.seen), default=0)

    @property
    def slots(self):
        return sum(worker.sessions for worker in self.workers)

    def send(self, event):
        self.call.receive(json.dumps(event).encode(), Via.SOCKET)
        return self.take()

    def tick(self, count=1, notes=()):
        if notes:
            self.engine.notes += notes
        for _ in range(count):
            self.now_s += 0.02
            frame = self.call.tick(self.now_s)
            for worker in self.workers:
                leads = frame and worker.relay is self.call.seats.relay
                worker.relay.tick([frame] if leads else [], self.now_s)
            self._settle()
        return self.take()

    def take(self):
        self._settle()
        fresh, self._taken = self.seen[self._taken :], len(self.seen)
        return fresh

    def tell(self, order, news):
        if jobs.is_last(news):
            self.finished.add(order.number)
        self.dispatch.take(carried(jobs.Progress(order.session_id, order.number, news)))
        return self.take()

    # Faults.

    def drop(self):
        self.call.lose("connection_lost")
        self._settle()

    def resume(self):
        """Returns `antiphon.session.resumed`, or None if the session has ended."""
        mark, client = len(self.seen), Client(self.seen)
        if not self.call.rejoin(client, None, self.after):
            return None
        self.client = client
        self._settle()
        return self.seen[mark]

    def crash(self):
        """Another media process takes the session up from what is stored, to wait for `resume`."""
        store, self.client.cut = self.store, True
        for worker in self.workers:
            worker.scheduler.disconnect(worker)
        self.dropped |= {order.number for order in self.orders}
        store.epoch, store.up = store.epoch + 1, True
        usage_s = max((one.seconds for one in store.of(Metered)), default=0)
        place = store.epoch, len(store.entries), usage_s
        until_s, token = store.of(Checkpoint)[-1].until_unix_s, self.token
        request = Revive("live_1", CALLER, *place, store.parts, until_s, token, self.after)
        session, tether = rebuild(carried(request), [self.model], self.now_s, self.now_s + UNIX_S)
        self._start_process(session)
        self.call.take_up(tether)
        self._settle()

    def move(self):
        """As when another gateway asks for it."""
        self.call.release(connection_replaced())
        self._settle()
        # One that was closing has ended instead, and api would refuse to take it up.
        if not self.store.of(Ended):
            self.crash()

    @property
    def token(self):
        return self.events("antiphon.session.resumable")[0]["token"]

    def _start_process(self, session):
        self.workers = [Tapped(f"worker-{n}", self) for n in range(2)]
        self.outbox, self.dispatch = Outbox(), Dispatch()
        self.dispatch.attend(self._take_order, self.now_s)
        relays, clock_s = [worker.relay for worker in self.workers], lambda: self.now_s
        self.call = Call(session, relays, self.outbox, self.dispatch, lambda: True, clock_s)

    def _take_order(self, message):
        if isinstance(message, jobs.Order):
            self.orders.append(carried(message))
            self.dropped.discard(message.number)
            self.finished.discard(message.number)
        else:
            self.dropped.add(message.number)

    def _settle(self):
        while busy := [worker for worker in self.workers if worker.inbox and not worker.frozen]:
            for worker in busy:
                worker.run()
        self.store.follow(self.outbox)
