"""Hanging up after the goodbye, on a supplied clock. The test plays the voice and the backend."""

import pytest

from antiphon.api.delegation import jobs
from antiphon.api.media.ending.hangup import LINGER_MS, MOST_WORDLESS_MS
from antiphon.inference.link.entries import Bookmark, CallerTurn, Passage, Unspoken, Word
from tests.api.delegation.bench import CREATE, LOOKUP, Bench, output, responses
from tests.backend import call, say
from tests.long_calls.resume_rig import RESUME, Site

LINGER = LINGER_MS // 20
END = {"type": "antiphon.call.end", "event_id": "end"}
MAY_END = {"events": True, "end_call": True}


def agent(**settings):
    return Bench(delegation=responses(**settings), antiphon=MAY_END)


def stays_open(bench, frames=3 * LINGER):
    bench.tick(frames)
    return not bench.events("session.closed")


def closes(bench):
    bench.tick(LINGER + 5)
    (closed,) = bench.events("session.closed")
    assert closed["reason"] == "close_requested" and not bench.errors
    return closed


def chat(bench, caller, voice):
    bench.words(caller)
    bench.words(voice, "assistant")
    bench.tick()


def judge(bench, probability):
    answer = {"type": "predicate", "name": "call_is_over", "probability": probability}
    bench.tell(bench.pending(jobs.Decide)[0], jobs.Decided({"answers": [answer]}))


def test_the_function_is_offered_only_on_opt_in_and_may_be_described_by_the_session():
    own = {"type": "function", "name": "end_call", "description": "Only once it is paid."}
    plain, offered, described = (
        Bench(delegation=responses(tools=[own])),
        agent(),
        agent(tools=[own]),
    )
    for bench in plain, offered, described:
        bench.ask("Hang up")
        assert bench.requests[0].tools == ["end_call"]
        bench.respond(call("end_call"))
    assert described.requests[0].body["tools"] == [own]
    assert [len(bench.client_calls) for bench in (plain, offered, described)] == [1, 0, 0]
    assert stays_open(plain)
    without = Bench(delegation=responses())
    chat(without, "Goodbye", "Bye.")
    without.ask("Hang up")
    assert without.requests[0].tools == [] and not without.ordered(jobs.Decide)


@pytest.mark.parametrize("goodbye_first", [True, False])
def test_the_call_closes_only_once_the_backends_goodbye_has_played(goodbye_first):
    bench = agent()
    bench.ask("Cancel it and hang up")
    if goodbye_first:
        bench.respond(say("Goodbye."), call("end_call"))
    else:
        bench.respond(call("end_call"))
        bench.respond(say("Goodbye."))
    assert [one["by"] for one in bench.events("antiphon.call.ending")] == ["agent"]
    assert stays_open(bench) and bench.spoken == "Goodbye."
    assert len(bench.requests) == 2 - goodbye_first and not bench.invoked
    bench.finish_speaking()
    assert stays_open(bench, LINGER - 5)
    closes(bench)
    assert bench.outcomes == ["completed"]


def test_another_function_of_the_same_response_is_finished_first():
    bench = agent(tools=[LOOKUP])
    bench.ask("Check my order and hang up")
    bench.respond(call("end_call"), call("lookup", call_id="one"))
    assert stays_open(bench, MOST_WORDLESS_MS // 20 + 5)
    bench.send(output("one"))
    bench.send(CREATE)
    bench.respond(say("It has left. Goodbye."))
    bench.finish_speaking()
    closes(bench)


def test_a_caller_who_speaks_while_the_backend_thinks_is_not_hung_up_on():
    bench = agent()
    bench.ask("That is all")
    bench.note(CallerTurn(True))
    bench.words("Wait")
    bench.end_turn()
    bench.respond(call("end_call"))
    assert "goes on" in bench.requests[-1].outputs[0]
    bench.respond()
    assert stays_open(bench) and not bench.events("antiphon.call.ending") and not bench.errors


@pytest.mark.parametrize(
    ("words", "kept"),
    [("Wait, one more thing", True), ("I", True), ("Okay no", True), ("All right, mhm", False)],
)
def test_words_in_the_goodbye_keep_the_call_and_murmurs_do_not(words, kept):
    bench = agent()
    bench.ask("That is all")
    bench.respond(say("Goodbye."), call("end_call"))
    bench.words(words)
    bench.finish_speaking()
    assert stays_open(bench) == kept == bool(bench.events("antiphon.call.kept"))


@pytest.mark.parametrize(
    "event",
    [
        {"type": "antiphon.floor.hold"},
        {"type": "antiphon.turn.create", "text": "Wait"},
        {"type": "session.update", "session": {"antiphon": {"end_call": False}}},
    ],
    ids=["hold", "typing", "setting"],
)
def test_other_ways_to_keep_the_call(event):
    bench = Site(antiphon=RESUME | MAY_END)
    chat(bench, "Goodbye", "Bye.")
    judge(bench, 0.99)
    bench.send(event)
    assert stays_open(bench) and len(bench.events("antiphon.call.kept")) == 1


def test_the_backend_is_asked_about_an_exchange_that_the_voice_had_alone():
    bench = agent()
    chat(bench, "Hello", "How can I help?")
    assert not bench.ordered(jobs.Decide)
    chat(bench, "Thanks", "You are welcome.")
    judge(bench, 0.8)
    assert stays_open(bench) and len(bench.ordered(jobs.Decide)) == 1
    chat(bench, "Bye", "Goodbye.")
    bench.words("Oh wait")
    assert not bench.pending(jobs.Decide)
    chat(bench, "No, bye", "Goodbye.")
    assert bench.pending(jobs.Decide)[0].job.talk[-1]["content"].endswith("Goodbye.")
    judge(bench, 0.95)
    closes(bench)


def test_a_backend_that_cannot_be_asked_is_reported_once_and_ends_nothing():
    bench = Bench(antiphon=MAY_END)
    for _ in range(2):
        chat(bench, "Bye", "Goodbye.")
        bench.fail(kind=jobs.Decide)
    assert stays_open(bench) and bench.errors == ["backend_failed"]


def test_a_clients_event_waits_for_the_voices_own_words_but_not_for_its_own_task():
    bench = Bench(antiphon={"events": True}, delegation={"type": "client"})
    bench.ask("Hang up")
    bench.note(Unspoken(cues=("Say goodbye.",)))
    (ending,) = bench.send(END)
    assert (ending["by"], ending["client_event_id"]) == ("client", "end")
    assert stays_open(bench)
    bench.note(Unspoken(Passage("Goodbye.")), Word("user", "now", 0, 20))
    assert stays_open(bench)
    bench.note(Unspoken())
    assert closes(bench)["client_event_id"] == "end"


def test_the_event_needs_the_opt_in():
    assert Bench().refused(END) == ("event_not_allowed", "type")


def test_noise_delays_the_end_but_not_for_ever():
    bench = Bench(antiphon={"events": True})
    bench.note(Bookmark(0))
    bench.send(END)
    assert stays_open(bench, MOST_WORDLESS_MS // 20 - 5)
    closes(bench)


def test_a_session_in_standby_ends_without_waking():
    bench = Bench(antiphon={"events": True}, wake_policy={"type": "speech"})
    bench.send(END)
    assert closes(bench)["usage"]["seconds"] == 0


@pytest.mark.parametrize("by", ["client", "review"])
def test_an_ending_waits_for_a_client_that_is_away_and_outlasts_its_process(by):
    site = Site(antiphon=RESUME | MAY_END)
    if by == "client":
        site.send(END)
    else:
        chat(site, "Bye", "Goodbye.")
    site.drop()
    assert stays_open(site)
    site.move()
    site.resume()
    if by == "review":
        site.tick(3)
        judge(site, 0.99)
    assert closes(site).get("client_event_id") == {"client": "end"}.get(by)
