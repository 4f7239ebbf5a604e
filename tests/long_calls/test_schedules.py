"""Seeded schedules of handoff, compaction, crash, delegation, resume and close."""

import json
import random
from collections import Counter

import pytest

from antiphon.api.conversation.journal import Compacted, Ended, Message, Metered
from antiphon.api.delegation import jobs
from antiphon.api.media.session import State
from antiphon.inference.link.audio import FRAME_BYTES
from antiphon.inference.link.entries import Context, Said, Word
from tests.api import wire
from tests.api.delegation.bench import responses
from tests.backend import call, say
from tests.long_calls import witness
from tests.long_calls.resume_rig import Site

STEPS = 30
# A worker that keeps dying and a client that stays away are the only faults that end a call here.
EXPECTED_ERRORS = {"worker_lost", "peer_timeout", "context_injection_incomplete"}
EXPECTED_ERRORS |= {"session_closed", "server_unavailable", "too_many_delegations"}


class Engine(witness.WitnessEngine):
    def __init__(self):
        super().__init__(history_chars=400)
        self.instances = []

    def open(self, setup, entries):
        self.instances.append(instance := super().open(setup, entries))
        return instance

    @property
    def live(self):
        return [instance for instance in self.instances if not instance.closed]


class Schedule:
    def __init__(self, seed):
        self.chance, self.engine = random.Random(seed), Engine()
        self.site = Site(self.engine, ["book"], delegation=responses())
        self.rules, self.done = [], Counter()

    def run(self):
        site, chance = self.site, self.chance
        weights = {self.drain: 4, self.heal: 5, self.freeze: 2, self.kill: 1, self.note: 6}
        weights |= {self.rule: 2, self.ask: 3, self.work: 6, self.pause: 2, self.close: 0.3}
        weights |= {self.drop: 1, self.resume: 3, self.crash_media: 0.7, self.move: 0.7}
        for act in chance.choices(list(weights), list(weights.values()), k=STEPS):
            if site.session.state is State.RUNNING:
                act()
            site.tick(chance.choice([0, 1, 1, 2, 5, 22]))
        if site.session.state is State.RUNNING:
            self.recover()
        site.call.close("close_requested")
        self.heal_all()
        site.tick(2)
        self.check_records()
        self.check_nothing_leaks()
        self.done.update(handoffs=len(self.engine.instances) - 1)
        self.done.update(compactions=len(site.store.of(Compacted)))
        self.done.update(results=len(site.store.of(Said)))
        return self.done

    @property
    def worker(self):
        return self.chance.choice(self.site.workers)

    @property
    def connected(self):
        return self.site.session.connected and not self.site.client.cut

    def drain(self):
        if (worker := self.worker).up:
            worker.drain()

    def heal(self):
        self.worker.start()

    def heal_all(self):
        for worker in self.site.workers:
            worker.start()

    def freeze(self):
        self.worker.frozen = True

    def kill(self):
        self.worker.abort()
        self.done["crashes"] += 1

    def note(self):
        if self.connected:
            self.site.send(wire.append("thinking", f"Fact {self.chance.random()} is worth noting."))

    def rule(self):
        if self.connected and not self.site.session.delegator.desk.closing:
            self.rules.append(name := f"rule {len(self.rules)}")
            self.site.send(wire.append("instructions", name) | {"event_id": name})

    def ask(self):
        if self.connected:
            self.site.send(wire.audio(witness.ASK * (FRAME_BYTES // 4)))

    def work(self):
        """The backend books once for each request, and then says so."""
        site = self.site
        for order in site.pending(jobs.Summarise):
            site.tell(order, jobs.Summarised("The caller made bookings."))
        if site.pending(jobs.Invoke):
            site.return_()
        elif orders := site.pending(jobs.Respond):
            has_booked = "function_call_output" in json.dumps(orders[0].job.request["input"][-2:])
            site.respond(say("Booked.") if has_booked else call("book", n=orders[0].number))

    def pause(self):
        self.site.wait(self.chance.choice([1, 6]))

    def close(self):
        if self.connected:
            self.site.send({"type": "session.close"})

    def drop(self):
        if self.connected:
            self.site.drop()

    def resume(self):
        if resumed := self.site.resume():
            assert resumed["lost"] == 0
            self.done["resumes"] += 1

    def crash_media(self):
        self.site.crash()
        self.done["media crashes"] += 1

    def move(self):
        self.site.move()

    def recover(self):
        """Once the faults are over, one instance serves the call, and knows all that is open."""
        site = self.site
        self.heal_all()
        self.resume()
        site.tick(60)
        if site.session.state is not State.RUNNING:
            return
        late_frames = site.session.stream.pacer.late_frames
        site.tick(5)
        assert site.session.stream.pacer.late_frames == late_frames
        lead, *spares = self.engine.live
        assert len(spares) == bool(site.session.crew.spare)
        desk = site.session.delegator.desk
        assert lead.tasks == {delegation.task for delegation in desk.open}
        assert set(lead.speeches) == {key for key, speech in desk.speeches.items() if speech.whole}
        entries = site.session.memory.entries()
        rules = [e.text for e in entries if isinstance(e, Context) and e.kind == "instructions"]
        taken = [event["client_event_id"] for event in site.events("session.instructions.appended")]
        assert rules == taken == self.rules

    def check_records(self):
        site, store = self.site, self.site.store
        assert set(site.errors) <= EXPECTED_ERRORS
        numbers = [event["sequence_number"] for event in site.seen if "sequence_number" in event]
        assert numbers == list(range(1, len(numbers) + 1))
        (ended,) = store.of(Ended)
        assert ended is store.entries[-1] and len(site.events("session.closed")) <= 1
        assert all(one.seconds <= ended.seconds for one in store.of(Metered))
        words = Counter(word for one in store.of(Message) for word in one.text.split())
        heard = Counter(word.text for word in store.of(Word))
        # A media process takes with it what came after its last checkpoint: up to a second of
        # words, the start of a delegation, or the news that a result was spoken.
        crashes = self.done["media crashes"]
        assert words <= heard and (heard - words).total() <= 3 * crashes
        assert set(words.values()) <= {1}
        spoken = [said.speech for said in store.of(Said)]
        assert len(spoken) - len(set(spoken)) <= crashes
        begun = [event["delegation"]["id"] for event in site.events("session.delegation.created")]
        over = [event["delegation_id"] for event in site.events("antiphon.delegation.ended")]
        assert len(set(begun)) == len(begun) and len(set(over)) == len(over)
        assert site.client.cut or len(set(begun) - set(over)) <= crashes
        bookings = {(one.job.delegation_id, one.job.call_id) for one in site.ordered(jobs.Invoke)}
        assert len(bookings) == len(dict(bookings))

    def check_nothing_leaks(self):
        site = self.site
        assert not (self.engine.live or site.slots or site.outbox or site.dispatch._jobs)
        assert not any(worker.relay.seats for worker in site.workers)


@pytest.mark.parametrize(
    "seeds",
    [range(100), *(pytest.param(range(n, 10_000, 10), marks=pytest.mark.soak) for n in range(10))],
    ids=repr,
)
def test_every_invariant_holds_and_nothing_leaks(seeds):
    done = Counter()
    for seed in seeds:
        try:
            done += Schedule(seed).run()
        except BaseException as error:
            error.add_note(f"The seed was {seed}.")
            raise
    print(done)
    assert all(done[kind] for kind in ("handoffs", "compactions", "crashes", "results", "resumes"))
