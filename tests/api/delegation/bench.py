"""A session on a supplied clock, where the test plays the voice's notes and api's news."""

import itertools

import msgspec

from antiphon.api.delegation import jobs
from antiphon.api.delegation.backend.events import Normaliser
from antiphon.inference.link import messages as link
from antiphon.inference.link.entries import CallerTurn, Notice, Said, Say, Task, Word
from tests import backend
from tests.api import wire
from tests.api.rig import Rig

LOOKUP = {"type": "function", "name": "lookup", "description": "Finds an order."}
TOPIC = {
    "type": "choice",
    "name": "topic",
    "instructions": "What is the call about?",
    "choices": [{"value": "billing"}, {"value": "repairs", "description": "Something broke"}],
}
DECISIONS = {"type": "decisions", "decisions": {"model": "judge", "questions": [TOPIC]}}
OWN = {"events": True}
CREATE = {"type": "response.create"}


def responses(**settings):
    return {"type": "responses", "responses": {"model": "thinker"} | settings}


def trigger(side, *questions):
    source, asked = f"session.{side}_transcript.delta", list(questions) or [TOPIC]
    return {"type": "decisions", "event_type": source, "decisions": {"questions": asked}}


def typed(text):
    item = {"role": "user", "content": [{"type": "input_text", "text": text}]}
    return {"type": "response.item.create", "item": item}


def output(call_id, text="ok"):
    item = {"type": "function_call_output", "call_id": call_id, "output": text}
    return {"type": "response.item.create", "item": item}


class Bench(Rig):
    """`seen` is all that the client got. The voice finishes a text only at `finish_speaking`."""

    def __init__(self, webhooks=(), **session):
        super().__init__()
        self.seen, self.orders, self.dropped, self.finished = [], [], set(), set()
        self.webhooks = [jobs.Webhook(name, "", name.startswith("get_")) for name in webhooks]
        self._numbers, self._said = itertools.count(100), set()
        [self.started, *_] = self.send(wire.start(**session))
        assert self.started["type"] == "session.started", self.started

    def take(self):
        events = [one for one in super().take() if one["type"] != "session.usage.updated"]
        for message in self.session.to_api:
            # As the link would, which also shows that it can.
            message = msgspec.msgpack.decode(msgspec.msgpack.encode(message), type=type(message))
            if isinstance(message, jobs.Order):
                self.orders.append(message)
            else:
                self.dropped.add(message.number)
        self.session.to_api.clear()
        events = [one for one in events if not one["type"].startswith("antiphon.transcript.")]
        self.seen += events
        return events

    def _to_worker(self, message, notes=()):
        if isinstance(message, link.Direct):
            self.sent_to_worker.append(message)
        else:
            super()._to_worker(message, notes)

    # The voice.

    def note(self, *notes):
        return self.tick(notes=notes)

    def words(self, text, role="user"):
        at_ms = self.session.stream.frames * 20
        words = [Word(role, word, at_ms, at_ms + 20) for word in text.split()]
        return self.note(*words)

    def draft(self, text, number=1, corrects=None):
        return self.note(CallerTurn(True), Task(number, "draft", text, 0, corrects))

    def final(self, text, number=None, corrects=None):
        self.task = next(self._numbers) if number is None else number
        return self.note(CallerTurn(True), Task(self.task, "final", text, 0, corrects))

    def end_turn(self):
        return self.note(CallerTurn(False))

    def ask(self, text, **task):
        """A whole turn. Returns the delegation's ID."""
        self.words(text)
        self.final(text, **task)
        self.end_turn()
        return self.events("session.delegation.created")[-1]["delegation"]["id"]

    def finish_speaking(self, outcome="spoken"):
        whole = {say.speech for say in self.told(Say) if say.last} - self._said
        self._said |= whole
        return self.note(*(Said(speech, outcome) for speech in whole))

    def wait(self, seconds):
        self.now_s += seconds
        return self.tick()

    def told(self, kind):
        directions = (one.direction for one in self.sent_to_worker if isinstance(one, link.Direct))
        return [one for one in directions if isinstance(one, kind)]

    @property
    def spoken(self):
        return "".join(say.text for say in self.told(Say))

    @property
    def notices(self):
        return [notice.kind for notice in self.told(Notice)]

    # api.

    def ordered(self, kind):
        """All that were ever ordered, less prefills."""
        orders = (one for one in self.orders if isinstance(one.job, kind))
        return [one for one in orders if getattr(one.job, "response_id", True)]

    def pending(self, kind):
        return [one for one in self.ordered(kind) if one.number not in self.dropped | self.finished]

    @property
    def requests(self):
        return [backend.Request(order.job.request) for order in self.ordered(jobs.Respond)]

    @property
    def invoked(self):
        return [(order.job.name, order.job.arguments) for order in self.ordered(jobs.Invoke)]

    def tell(self, order, news):
        if jobs.is_last(news):
            self.finished.add(order.number)
        self.session.take_news(order.number, news)
        return self.take()

    def stream(self, *steps, order=None):
        """Yields after each event of the answer to the oldest request."""
        order = order or self.pending(jobs.Respond)[0]
        assert not (fault := backend.fault_in(order.job.request)), fault
        normalise = Normaliser(order.job.response_id, order.job.request)
        self.tell(order, jobs.Offered(self.webhooks))
        for given in backend.events(steps, order.job.request):
            for event in normalise(given):
                self.tell(order, jobs.Streamed(event))
            yield given

    def respond(self, *steps, until=None):
        """With `until`, it stops after the first event of that type, and returns the rest."""
        for event in (rest := self.stream(*steps)):
            if event["type"] == until:
                return rest
        self.tick()
        return None

    def fail(self, code="backend_failed", kind=jobs.Respond, too_long=False):
        return self.tell(self.pending(kind)[0], jobs.Failure(code, "It broke.", too_long))

    def return_(self, result='{"ok": true}', fault=None):
        self.tell(self.pending(jobs.Invoke)[0], jobs.Returned(result, fault))
        self.tick()

    # The client.

    def events(self, kind):
        return [event for event in self.seen if event["type"] == kind]

    def nested(self, kind=None):
        events = (one["event"] for one in self.events("response.event"))
        return [event for event in events if kind in (None, event["type"])]

    @property
    def client_calls(self):
        items = (event["item"] for event in self.nested("response.output_item.done"))
        return [item for item in items if item["type"] == "function_call"]

    @property
    def errors(self):
        return [event["error"]["code"] for event in self.events("error")]

    @property
    def outcomes(self):
        return [event["outcome"] for event in self.events("antiphon.delegation.ended")]

    def refused(self, event):
        [error] = self.send(event)
        return error["error"]["code"], error["error"].get("param")
