"""Decisions delegation, its items, and triggers."""

from antiphon.api.delegation import jobs
from antiphon.api.delegation.backend.events import full_usage
from antiphon.api.protocol import limits
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.server_events import DecisionEvent
from antiphon.inference.link.entries import TaskEnded
from tests.api import wire
from tests.api.delegation.bench import DECISIONS, TOPIC, Bench, trigger

ANSWERS = [{"type": "predicate", "name": None, "probability": 0.9}]
DECIDED = jobs.Decided({"model": "judge", "answers": ANSWERS, "usage": full_usage(None)})
ITEMS = [
    {"role": "developer", "content": "The plan is gold.", "id": "plan"},
    {"role": "user", "content": [{"type": "input_json", "data": {"balance": 12}}]},
    {"role": "assistant", "content": [{"type": "output_text", "text": "Hello."}]},
    {"type": "function_call", "call_id": "a", "name": "lookup", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "a", "output": "shipped"},
]


def deciding():
    bench = Bench(delegation=DECISIONS)
    # The first evaluation only warms the backend.
    assert bench.tell(bench.pending(jobs.Decide)[0], DECIDED) == []
    return bench


def decide(bench):
    return bench.tell(bench.pending(jobs.Decide)[0], DECIDED)


def create(item):
    return {"type": "decision.item.create", "item": item}


def test_a_task_is_evaluated_early_announced_late_and_answered_by_commentary():
    bench = deciding()
    assert bench.started["session"]["delegation"]["acknowledgement_delay_ms"] == 400
    bench.words("How can I help?", "assistant")
    bench.draft("I was charged")
    bench.draft("I was charged twice")
    [order] = bench.pending(jobs.Decide)
    assert [one["content"] for one in order.job.talk] == ["How can I help?", "I was charged twice"]
    assert decide(bench) == []
    [created] = bench.final("I was charged twice.", 1)
    [result] = bench.end_turn()
    assert created["delegation"]["target"] == "decisions" and not bench.pending(jobs.Decide)
    assert result["delegation_id"] == created["delegation"]["id"] and result["trigger_id"] is None
    assert result["event"]["decision"]["answers"] == ANSWERS
    bench.tick(20)
    bench.send(wire.append("commentary") | {"delegation_id": result["delegation_id"]})
    assert bench.notices == ["holding"] and bench.told(TaskEnded) == [TaskEnded(1, "completed")]


def test_a_correction_drops_the_first_evaluation_and_a_failure_is_spoken():
    bench = deciding()
    bench.final("Billing", 1)
    decide(bench)
    bench.final("No, repairs", 2, corrects=1)
    bench.end_turn()
    bench.fail("backend_timeout", jobs.Decide)
    assert not bench.events("decision.event")
    assert bench.errors == ["backend_timeout"] and bench.notices == ["failed"]


def test_items_are_stored_for_evaluations_alone():
    bench = deciding()
    told = len(bench.sent_to_worker)
    created = [bench.send(create(item))[0]["item"] for item in ITEMS]
    assert created[0]["id"] == "plan" and len({item["id"] for item in created}) == len(ITEMS)
    assert bench.refused(create(ITEMS[0])) == ("invalid_value", "item.id")
    delete = {"type": "decision.item.delete", "item_id": "plan"}
    assert bench.send(delete)[0]["item_id"] == "plan"
    assert bench.refused(delete) == ("invalid_value", "item_id")
    assert not bench.pending(jobs.Decide)
    bench.send(now := {"type": "decision.create", "event_id": "once"})
    assert len(bench.pending(jobs.Decide)[0].job.items) == len(ITEMS) - 1
    assert bench.refused(now) == ("invalid_value", "event_id")
    assert decide(bench)[0]["type"] == "decision.event"
    assert len(bench.sent_to_worker) == told
    for _ in range(limits.MAX_DECISION_ITEMS):
        bench.send(create(ITEMS[1]))
    assert bench.errors[-1] == "context_limit_exceeded"


def test_an_update_changes_the_questions_and_keeps_the_model():
    bench, questions = deciding(), [{"type": "predicate", "instructions": "Angry?"}]
    delegation = {"type": "decisions", "decisions": {"questions": questions}}
    bench.send({"type": "session.update", "session": {"delegation": delegation}})
    bench.ask("Grr")
    [order] = bench.pending(jobs.Decide)
    assert (order.job.model, order.job.questions) == ("judge", questions)


def test_a_trigger_runs_in_any_mode_one_evaluation_at_a_time_on_the_latest_words():
    bench = Bench(triggers=[trigger("input")])
    bench.words("Hello", "assistant")
    assert not bench.orders
    [first] = bench.words("My")
    *_, last = bench.words("boiler broke")
    [one] = decide(bench)
    bench.tick(15)
    assert bench.pending(jobs.Decide)[0].job.talk[-1]["content"] == "My boiler broke"
    [two] = decide(bench)
    assert [one["source_event_id"], two["source_event_id"]] == [first["event_id"], last["event_id"]]
    assert one["delegation_id"] is None and one["trigger_id"] != two["trigger_id"]
    assert [order.job.questions for order in bench.orders] == [[TOPIC]] * 2
    bench.words("again")
    bench.tick(15)
    bench.send({"type": "session.update", "session": {"triggers": []}})
    bench.words("and again")
    assert not bench.pending(jobs.Decide) and not bench.notices


def test_a_failing_trigger_rests():
    bench = Bench(triggers=[trigger("input")])
    for _ in range(100):
        bench.words("word")
        if bench.pending(jobs.Decide):
            bench.fail("backend_not_configured", jobs.Decide)
    assert bench.errors == ["backend_not_configured"]


def test_a_triggers_result_goes_only_where_its_transcript_may():
    lists = {"data_channel": {"allowed_server_events": [{"type": "decision.event"}]}}
    client = SessionConfig.model_validate({"model": "echo", "client": lists}).client
    sources = None, "session.input_transcript.delta"
    events = [DecisionEvent(delegation_id=None, event={}, source_event_type=one) for one in sources]
    assert [event.may_reach(client) for event in events] == [True, False]
