"""Every way to close a session, from every state and racing with every other."""

from itertools import permutations

import pytest

from antiphon.api.conversation.journal import Ended, Metered
from antiphon.api.delegation import jobs
from antiphon.api.protocol import limits
from antiphon.api.protocol.errors import ProtocolError, ServerError
from antiphon.inference.link import messages as link
from tests.api import wire
from tests.api.delegation.bench import responses
from tests.backend import call, say
from tests.long_calls.resume_rig import Site

CLOSE = {"type": "session.close"}


def lead(site):
    return next(worker for worker in site.workers if worker.relay is site.call.seats.relay)


def handing_off(site):
    for worker in site.workers:
        worker.frozen = worker is not lead(site)
    site.call.seats.move()
    assert site.session.crew.spare


def without_worker(site):
    for worker in site.workers:
        worker.abort()
    site.tick()


def delegating(*steps, **options):
    def enter(site):
        site.ask("book Thursday")
        site.respond(*steps, **options)

    return enter


def draining_response(site):
    delegating(say("Booked."), until="response.output_text.delta")(site)
    site.send(CLOSE)


def fail_engine(site):
    if instance := site.session.crew.lead:
        lead(site).relay.receive(link.Failed("live_1", instance.epoch, "It broke."))
    site.call.close("connection_lost", ServerError("engine_failed", "It broke."))


STATES = {
    "talking": lambda site: site.words("hello there"),
    "appending": lambda site: site.send(wire.append("thinking")),
    "playing a fixture": lambda site: site.send(wire.fixture(wire.tone(1))),
    "handing off": handing_off,
    "without a worker": without_worker,
    "streaming": delegating(say("Booked."), until="response.output_text.delta"),
    "calling a tool": delegating(call("book")),
    "closing": draining_response,
    "away": Site.drop,
    "resumed": Site.resume,
    "rebuilt and away": Site.crash,
    "moved and resumed": lambda site: (site.move(), site.resume()),
}
ENDINGS = [
    lambda site: (site.send(CLOSE), site.wait(limits.DRAIN_TIMEOUT_S)),
    lambda site: site.call.close("close_requested"),
    lambda site: site.call.lose("remote_hangup"),
    lambda site: site.call.curtail(None, ProtocolError("invalid_api_key", "It is revoked.")),
    lambda site: site.wait(limits.MAX_SESSION_S),
    lambda site: (site.drop(), site.wait(limits.DEFAULT_RESUME_GRACE_S)),
    fail_engine,
]


class Listener:
    """A sideband, which hears the end also when the client cannot."""

    def __init__(self):
        self.closes = []

    def deliver(self, output):
        self.closes += (one for one in output if one.type == "session.closed")

    def reflect(self, message):
        pass


@pytest.mark.parametrize("stride", [5, pytest.param(1, marks=pytest.mark.soak)])
@pytest.mark.parametrize("state", STATES)
def test_a_session_closes_once_whatever_races_with_it(state, stride):
    for first, second in list(permutations(ENDINGS, 2))[
        list(STATES).index(state) % stride :: stride
    ]:
        site = Site(webhooks=["book"], delegation=responses())
        site.tick(3)
        STATES[state](site)
        site.call.attach(listener := Listener())
        first(site)
        site.resume()
        second(site)
        site.call.release(ServerError("server_shutting_down", "The server is shutting down."))
        for worker in site.workers:
            worker.frozen = False
        site.tick(2)
        [closed], [ended] = listener.closes, site.store.of(Ended)
        assert ended is site.store.entries[-1] and ended.reason == closed.reason
        assert ended.seconds == closed.usage.seconds
        assert all(one.seconds <= ended.seconds for one in site.store.of(Metered))
        assert len(site.events("session.closed")) == (not site.client.cut)
        assert not (site.slots or site.outbox or site.pending(jobs.Respond | jobs.Invoke))
        assert not any(worker.relay.seats for worker in site.workers)


def test_a_copy_that_was_replaced_leaves_no_end_and_no_slot():
    site = Site(delegation=responses())
    site.ask("book Thursday")
    site.call.abandon(ProtocolError("connection_replaced", "It moved."))
    for end in ENDINGS:
        end(site)
    assert not (site.store.of(Ended) or site.events("session.closed"))
    assert not (site.slots or site.pending(jobs.Respond))
