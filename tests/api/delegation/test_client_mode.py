"""Client delegation, its timers, and Antiphon's own commands."""

import pytest

from antiphon.api.protocol import limits
from antiphon.inference.link import messages as link
from antiphon.inference.link.entries import Context, Policy, Say, StopSpeech, Task, TaskEnded, Tool
from tests.api import wire
from tests.api.delegation.bench import CREATE, LOOKUP, OWN, Bench, responses, typed
from tests.backend import say


def answer(delegation_id, kind="commentary", content="Order 52 has shipped."):
    return wire.append(kind, content) | {"delegation_id": delegation_id}


def contexts(bench):
    return [one.context for one in bench.sent_to_worker if isinstance(one, link.Append)]


def delayed(delay_ms):
    return {"type": "client", "acknowledgement_delay_ms": delay_ms}


def test_only_a_final_task_reaches_the_client_and_commentary_is_its_result():
    bench = Bench()
    assert bench.draft("Where is") + bench.note(Task(1, "withdrawn", "", 0)) == []
    [created] = bench.final("Where is order 52?")
    assert created["delegation"]["target"] == "client" and created["offset_ms"] == 60
    assert "order" not in str(created)
    for kind in "thinking", "commentary", "commentary":
        bench.send(answer(created["delegation"]["id"], kind))
    assert [context.task for context in contexts(bench)] == [None, bench.task, bench.task]
    assert bench.told(TaskEnded) == [TaskEnded(bench.task, "completed")]
    assert bench.refused(answer("delegation_9")) == ("invalid_value", "delegation_id")
    assert not bench.orders


def test_the_holding_phrase_comes_after_its_delay_unless_an_append_comes_first():
    bench = Bench()
    bench.ask("Where is my order?")
    assert bench.notices == ["holding"]
    bench.send({"type": "session.update", "session": {"delegation": delayed(400)}})
    bench.send({"type": "session.update", "session": {"delegation": {"type": "client"}}})
    bench.ask("And my refund?")
    bench.tick(15)
    assert bench.notices == ["holding"]
    bench.tick(5)
    assert bench.notices == ["holding"] * 2
    bench.ask("And my voucher?")
    bench.ask("And my points?")
    bench.send(wire.append("thinking", ""))
    bench.tick(50)
    assert bench.notices == ["holding"] * 2


def test_an_unanswered_delegation_is_mentioned_and_then_given_up_but_may_still_be_answered():
    bench = Bench()
    delegation_id = bench.ask("Where is my order?")
    bench.wait(9)
    bench.send(answer(delegation_id, "thinking", "Still looking."))
    bench.wait(9)
    assert bench.notices == ["holding"]
    for _ in range(limits.CLIENT_TIMEOUT_S):
        bench.wait(1)
    assert bench.notices == ["holding", *["waiting"] * 4, "failed"]
    assert bench.errors == ["delegation_timeout"]
    bench.send(answer(delegation_id))
    assert contexts(bench)[-1].kind == "commentary"


@pytest.mark.parametrize(
    ("session", "first_s", "waitings"), [({}, 10, 0), ({"delegation": {"type": "client"}}, 40, 2)]
)
def test_a_client_that_ignores_delegations_gets_no_error_and_its_caller_no_long_wait(
    session, first_s, waitings
):
    def seconds_to_give_up():
        delegation_id, seconds = bench.ask("Where is my order?"), 0
        while bench.notices[-1] != "failed":
            bench.wait(1)
            seconds += 1
        return delegation_id, seconds

    bench = Bench(**session)
    assert seconds_to_give_up()[1] == first_s
    assert bench.notices == ["holding", *["waiting"] * waitings, "failed"]
    late, seconds = seconds_to_give_up()
    assert seconds == 3 and not bench.errors
    assert [event["code"] for event in bench.events("info")] == ["delegation_timeout"] * 2
    bench.send(answer(late))
    assert contexts(bench)[-1].kind == "commentary"
    assert seconds_to_give_up()[1] > 100 and bench.errors == ["delegation_timeout"]


def test_an_answer_without_an_id_also_ends_the_waiting():
    bench = Bench()
    bench.ask("Where is my order?")
    bench.send(answer(None))
    bench.wait(60)
    bench.wait(100)
    assert bench.notices == ["holding"] and not bench.errors and bench.told(TaskEnded)


def test_a_result_that_a_correction_overtook_is_remembered_and_not_announced():
    bench = Bench(antiphon=OWN)
    first = bench.ask("Is Tuesday free?")
    second = bench.ask("No, Thursday.", corrects=bench.task)
    bench.send(answer(first, content="Tuesday is free."))
    bench.send(answer(second, content="Thursday is full."))
    late, current = contexts(bench)
    assert late.kind == "thinking" and "Tuesday is free." in late.text
    assert current == Context("commentary", "Thursday is full.", bench.task)
    assert bench.outcomes == ["superseded", "completed"]
    texts = [event["text"] for event in bench.events("antiphon.delegation.task")]
    assert texts == ["Is Tuesday free?", "No, Thursday."]


def test_the_oldest_delegation_gives_way_when_too_many_are_open():
    bench = Bench()
    for number in range(limits.MAX_OPEN_DELEGATIONS + 1):
        bench.ask("Anything?", number=number)
    assert bench.errors == ["too_many_delegations"] and bench.told(TaskEnded)[0].task == 0


@pytest.mark.parametrize(("verb", "outcome"), [("complete", "completed"), ("cancel", "cancelled")])
def test_a_client_can_end_a_delegation_in_silence(verb, outcome):
    bench = Bench(antiphon=OWN, delegation=delayed(400))
    command = {"type": f"antiphon.delegation.{verb}", "delegation_id": bench.ask("Note that down")}
    bench.send(command)
    bench.send(command)
    bench.wait(200)
    assert bench.outcomes == [outcome] and bench.told(TaskEnded) == [TaskEnded(bench.task, outcome)]
    assert not bench.notices and not bench.errors


def test_exact_words_are_said_and_speech_is_stopped():
    bench = Bench(antiphon=OWN)
    delegation_id = bench.ask("What is my code?")
    words = {"type": "antiphon.speech.say", "text": "It is A7.", "event_id": "mine"}
    bench.send(words | {"delegation_id": delegation_id})
    [said] = bench.told(Say)
    assert (said.text, said.last, said.task) == ("It is A7.", True, bench.task)
    [stopped] = bench.send({"type": "antiphon.speech.stop", "event_id": "hush"})
    assert (stopped["type"], stopped["client_event_id"]) == ("antiphon.speech.stopped", "hush")
    [ended] = bench.finish_speaking("interrupted")
    assert (ended["outcome"], ended["client_event_id"]) == ("interrupted", "mine")
    assert bench.told(StopSpeech) and bench.outcomes == ["completed"]
    bench.send(wire.fixture(wire.tone(1)))
    assert bench.refused(words)[0] == "fixture_active"


@pytest.mark.parametrize(
    "command",
    [
        {"type": "antiphon.speech.stop"},
        {"type": "decision.create", "event_id": "a"},
        typed("Hello"),
        CREATE,
    ],
)
def test_a_command_needs_its_mode_or_the_opt_in(command):
    assert Bench().refused(command) == ("event_not_allowed", "type")


def test_the_voice_learns_the_policy_and_each_change_of_tools():
    bench = Bench(["book"], delegation=responses(tools=[LOOKUP]), antiphon={"delegate": "always"})
    lookup = Tool("lookup", "Finds an order.")
    assert bench.sent_to_worker[0].entries == [Policy("every", (lookup,), backend=True)]
    bench.ask("Hello")
    bench.respond(say("Hello."))
    for tools in [], []:
        bench.send({"type": "session.update", "session": {"delegation": responses(tools=tools)}})
    assert [one.tools for one in bench.told(Policy)] == [(lookup, Tool("book")), (Tool("book"),)]


def test_the_journal_rebuilds_what_is_unfinished_and_nothing_else():
    bench = Bench(delegation=responses())
    bench.ask("First?", number=1)
    bench.respond(say("One."))
    bench.finish_speaking()
    bench.ask("Second?", number=2)
    bench.respond(say("Two is"), until="response.output_text.done")
    bench.tick()
    entries = bench.session.memory.entries()
    assert [one.number for one in entries if isinstance(one, Task)] == [2]
    assert "".join(one.text for one in entries if isinstance(one, Say)) == "Two is"
    assert sum(isinstance(one, Policy) for one in entries) == 1


def test_delegated_work_wakes_a_session_and_keeps_it_awake():
    standby = {"wake_policy": {"type": "speech"}, "idle_timeout_s": 1}
    bench = Bench(delegation=responses(), **standby)
    bench.send(typed("Where is my order?"))
    bench.send(CREATE)
    bench.tick(200)
    assert bench.has_worker and bench.events("session.resumed")
    bench.respond(say("On its way."))
    bench.finish_speaking()
    bench.tick(100)
    assert bench.spoken == "On its way." and not bench.has_worker
