"""What a call that lasts all day holds in media, and the counters that it must not outgrow."""

import gc
import itertools
import statistics
import struct
import sys
from types import FunctionType, ModuleType

import pytest

from antiphon.api.conversation.allowance import HOUR_MS
from antiphon.api.conversation.journal import Ended, Journal, Metered
from antiphon.api.conversation.tape import Take
from antiphon.api.delegation import jobs
from antiphon.api.media.webrtc.rtp import AudioLine
from antiphon.api.protocol import limits
from antiphon.api.records.spool import Spool
from antiphon.inference.link.audio import FRAME_BYTES, FRAME_MS
from antiphon.inference.link.entries import Word
from antiphon.inference.link.messages import ReplyTiming
from tests import backend
from tests.api import wire
from tests.api.delegation.bench import Bench, responses
from tests.api.webrtc.test_parts import Unprotected
from tests.long_calls.talk import REPLIES, Talk


def held_bytes(root):
    seen, waiting, total = set(), [root], 0
    while waiting:
        if id(one := waiting.pop()) not in seen and not isinstance(one, type | ModuleType):
            seen.add(id(one))
            total += sys.getsizeof(one)
            is_function = isinstance(one, FunctionType)
            waiting += (one.__closure__ or ()) if is_function else gc.get_referents(one)
    return total


def speak(talk, role, text):
    at_ms = talk.session.stream.frames * FRAME_MS
    talk.note(*(Word(role, word, at_ms, at_ms + FRAME_MS) for word in text.split()))


def busy_round(talk, number):
    """A request with a tool call, its result, a note and some chat, each with its own words."""
    speak(talk, "user", request := f"Please look up order {number} for me.")
    talk.final(request)
    talk.end_turn()
    if talk.session.config.delegation.type == "responses":
        talk.respond(backend.call("get_order", number=number))
        talk.return_()
        talk.respond(backend.say(f"Order {number} has shipped."))
    else:
        named = talk.events("session.delegation.created")[-1]["delegation"]["id"]
        talk.send({"type": "antiphon.speech.say", "text": "It shipped.", "delegation_id": named})
    talk.finish_speaking()
    talk.send(wire.append("thinking", f"The caller opened page {number}."))
    talk.note(ReplyTiming({"floor": FRAME_MS * (number % 40)}))
    speak(talk, "assistant", REPLIES[number % len(REPLIES)])
    for order in talk.pending(jobs.Summarise):
        talk.tell(order, jobs.Summarised(f"The caller asked about orders up to {number}."))


def sizes_over(talk, rounds, frames_each, samples=100):
    journal, sizes = talk.session.journal, []
    speak(talk, "user", "My name is Maria Delgado.")
    for number in range(rounds):
        busy_round(talk, number)
        talk.tick(max(0, (number + 1) * frames_each - talk.session.stream.frames))
        journal.acknowledge(journal.end)
        assert talk.errors == []
        for kept_by_the_test in talk.seen, talk.frames, talk.sent_to_worker, talk.orders:
            kept_by_the_test.clear()
        if number % (rounds // samples) == 0:
            sizes.append(held_bytes(talk.session))
    return sizes


def check_flat(talk, sizes, least_compactions):
    quarters = itertools.batched(sizes, len(sizes) // 4, strict=True)
    means = [round(statistics.mean(quarter)) for quarter in quarters]
    print(f"bytes: {means}, at most {max(sizes)}; {talk.session.crew.lead.epoch} compactions")
    assert means[3] < 1.05 * max(means[1:3]) and max(sizes) < 2 << 20
    assert talk.session.crew.lead.epoch >= least_compactions
    assert "Maria Delgado" in talk.summary and talk.scheduler.sessions.total() == 1


def test_memory_levels_off(monkeypatch):
    monkeypatch.setattr("antiphon.api.delegation.thread.MAX_HISTORY_BYTES", 4 << 10)
    monkeypatch.setattr(limits, "MAX_PAST_DELEGATIONS", 16)
    talk = Talk(2_000)
    check_flat(talk, sizes_over(talk, rounds=240, frames_each=50, samples=80), 20)


@pytest.mark.soak
@pytest.mark.parametrize("delegation", [{"type": "client"}, responses()])
def test_memory_is_flat_for_eight_hours(delegation):
    talk = Talk(7_680, delegation=delegation, webhooks=["get_order"])
    sizes = sizes_over(talk, rounds=3_600, frames_each=400, samples=400)
    assert talk.session.usage_s >= 8 * 3_600
    check_flat(talk, sizes, 200)


def test_a_journal_drops_what_is_stored_and_keeps_its_numbers():
    journal = Journal("live_1")
    assert [journal.add(Metered(n)) for n in range(4)] == [0, 1, 2, 3]
    for end in 3, 1:
        journal.acknowledge(end)
    page = journal.unstored(64)
    assert (page.first, page.entries, journal.unstored_s) == (3, [Metered(3)], 1)
    assert journal.add(Ended("expired", 4, 0)) == 4 and not journal.settled
    journal.acknowledge(99)
    assert journal.settled and journal.end == 5 and journal.entries == []


def test_a_call_ends_once_too_much_of_it_is_unstored(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNSTORED_S", 2)
    bench = Bench()
    for _ in range(3):
        bench.tick(100)
        bench.session.journal.acknowledge(bench.session.journal.end)
    assert bench.errors == []
    bench.tick(160)
    assert bench.errors == ["session_storage_failed"] and bench.events("session.closed")


def test_limits_on_commands_start_afresh_each_hour(monkeypatch):
    monkeypatch.setattr(limits, "MAX_APPENDS", 2)
    monkeypatch.setattr(limits, "MAX_KEPT_BYTES", 1_100)
    talk, say = Talk(), {"type": "antiphon.speech.say", "text": "Hello."}
    for hour in 1, 2:
        for command in 3 * [wire.append("thinking"), say]:
            talk.send(command)
        assert talk.errors == 2 * hour * ["context_limit_exceeded"]
        talk.session.stream.frames += HOUR_MS // FRAME_MS
        talk.tick()
    assert len(talk.events("session.thinking.appended")) == 4


def test_an_open_delegation_stays_known_while_old_ones_are_forgotten(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PAST_DELEGATIONS", 2)
    talk, names = Talk(), []

    def complete(name):
        return talk.send({"type": "antiphon.delegation.complete", "delegation_id": name})[-1]

    still_open = talk.ask("Where is my order?")
    for _ in range(12):
        names.append(talk.ask("And the other one?"))
        complete(names[-1])
    assert complete(names[0])["error"]["param"] == "delegation_id"
    assert complete(still_open)["outcome"] == "completed"


def test_call_ids_stay_unique_when_they_are_no_longer_remembered(monkeypatch):
    monkeypatch.setattr("antiphon.api.delegation.toolbox._MAX_CALL_IDS", 2)
    bench = Bench(delegation=responses(), webhooks=["get_order"])
    for call_id in "aabcac":
        bench.ask("Where is my order?")
        bench.respond(backend.call("get_order", call_id=call_id))
        bench.return_()
        bench.respond(backend.say("It shipped."))
    assert len({order.job.call_id for order in bench.ordered(jobs.Invoke)}) == 6


def test_a_recording_goes_on_past_the_sizes_that_a_header_holds(tmp_path):
    spool, frame = Spool(tmp_path), wire.speech(1)
    assert spool.write([Take("live_1", 0, frame, frame)]) == []
    last = 13 * HOUR_MS // FRAME_MS
    with spool.path("live_1").open("r+b") as file:
        file.truncate(44 + last * 2 * FRAME_BYTES)
        assert spool.write([Take("live_1", last, frame, frame)]) == []
        assert struct.unpack("<4xI32xI", file.read(44)) == (0xFFFF_FFFF, 0xFFFF_FFFF)
        file.seek(-2 * FRAME_BYTES, 2)
        assert file.read() == 2 * frame[0]


def test_rtp_counters_wrap_without_a_gap():
    sender, receiver = (AudioLine(Unprotected, Unprotected, 111, ssrc) for ssrc in (1, 2))
    sender._sequence, sender._timestamp = 0xFFFF - 20, 0xFFFF_FFFF - 30 * 960
    tone, heard = wire.tone(1.2), []
    for at in range(60):
        receiver.receive(sender.packet(tone[at * FRAME_BYTES :][:FRAME_BYTES]), 0.02 * at)
        heard.append(receiver.input.pop(0.02 * at + 0.01))
    assert min(map(wire.peak, heard[5:])) > 4_000
    assert receiver._reception.report(2).packets_lost == 0 and sender.report(2)
