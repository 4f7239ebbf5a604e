"""The backend may start while the caller speaks, and nothing is done until they have finished."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.api.delegation import jobs
from antiphon.inference.link.entries import CallerTurn, Say, Task, TaskEnded
from tests.api import wire
from tests.api.delegation.bench import CREATE, LOOKUP, OWN, Bench, output, responses, typed
from tests.backend import call, fault_in, item, say

TUESDAY, THURSDAY = call("book", day="Tuesday"), call("book", day="Thursday")


def booker(by_webhook=True, **settings):
    webhooks = ["book", "get_slots"] * by_webhook
    return Bench(webhooks, delegation=responses(**settings), antiphon=OWN)


def bookings(bench):
    whole = (one for one in bench.client_calls if one["status"] == "completed")
    calls = bench.invoked + [(one["name"], one["arguments"]) for one in whole]
    return [json.loads(arguments)["day"] for name, arguments in calls if name == "book"]


def test_early_work_is_unseen_and_then_spoken_with_no_new_request_or_holding_phrase():
    bench = booker()
    bench.words("Is")
    bench.draft("is Thursday free")
    bench.respond(call("get_slots"))
    bench.return_()
    bench.respond(say("It is."))
    assert [event.get("delta") for event in bench.seen[1:]] == ["Is"] and not bench.spoken
    bench.words("Thursday free?")
    assert bench.final("Is Thursday free?", 1)[0]["type"] == "session.delegation.created"
    assert bench.spoken == "It is." and len(bench.requests) == 2 and not bench.notices
    assert str(bench.requests[1].body["input"]).lower().count("is thursday") == 1


@pytest.mark.parametrize("change", ["text", "context", "withdrawn"])
def test_early_work_that_no_longer_holds_is_discarded(change):
    bench = booker()
    bench.draft("Book Tuesday")
    bench.respond(say("Booking Tuesday."), TUESDAY)
    if change == "context":
        bench.send(wire.append("thinking", "Tuesday is a holiday."))
    if change == "withdrawn":
        bench.note(Task(1, "withdrawn", "", 0))
    bench.final("Book Tuesday, no, Thursday" if change == "text" else "Book Tuesday", 1)
    bench.respond(THURSDAY)
    bench.end_turn()
    assert bookings(bench) == ["Thursday"] and not bench.spoken


def test_a_new_draft_stops_the_old_ones_request():
    bench = booker()
    bench.draft("Book")
    bench.draft("Book Tuesday")
    assert [order.job.request["input"][-1]["content"] for order in bench.pending(jobs.Respond)] == [
        "Book Tuesday"
    ]


@pytest.mark.parametrize("by_webhook", [True, False])
@pytest.mark.parametrize("recognised", [True, False], ids=["as a correction", "as a new request"])
def test_tuesday_no_thursday_makes_one_booking(by_webhook, recognised):
    bench = booker(by_webhook)
    bench.words("Book me Tuesday.")
    bench.final("Book me Tuesday.", 1)
    bench.respond(TUESDAY)
    bench.tick(30)
    bench.draft("No, Thursday.", 2, corrects=1 if recognised else None)
    bench.respond(THURSDAY)
    bench.words("No, Thursday.")
    bench.final("No, Thursday.", 2, corrects=1 if recognised else None)
    assert bookings(bench) == []
    bench.end_turn()
    assert bookings(bench) == ["Thursday"] and bench.outcomes == ["superseded"]
    _, second = bench.requests
    assert second.asked == "Book me Tuesday. No, Thursday."
    assert str(second.body["input"]).count("Tuesday") == 1
    # Clients wait for the end of each response that they have seen start.
    assert len(bench.nested("response.completed")) == len(bench.nested("response.created")) == 2


@pytest.mark.parametrize("delegated", [False, True], ids=["as a murmur", "as a task"])
def test_okay_while_a_tool_runs_makes_one_booking(delegated):
    bench = booker()
    bench.ask("Book Thursday.")
    bench.respond(THURSDAY)
    bench.note(CallerTurn(True))
    bench.words("Okay.")
    if delegated:
        bench.final("Okay.")
        assert "no result yet" in str(bench.requests[1].body["input"])
        # A small model books again all the same.
        bench.respond(call("book", '{ "day":"Thursday" }'))
    bench.end_turn()
    bench.return_()
    while bench.pending(jobs.Respond):
        bench.respond(say("Booked."))
    bench.finish_speaking()
    assert bookings(bench) == ["Thursday"] and set(bench.outcomes) == {"completed"}


@pytest.mark.parametrize("by_webhook", [True, False])
@pytest.mark.parametrize("returns", ["before the repeat", "while it is held", "after the turn"])
def test_a_call_that_the_backend_saw_unfinished_is_not_made_again(by_webhook, returns):
    def finish_at(moment):
        if moment == returns and by_webhook:
            bench.return_()
        elif moment == returns:
            bench.send(output("a"))
            bench.send(CREATE)

    bench = booker(by_webhook)
    bench.ask("Book Thursday.")
    bench.respond(call("book", call_id="a", day="Thursday"))
    bench.final("Okay.")
    finish_at("before the repeat")
    bench.respond(THURSDAY)
    finish_at("while it is held")
    bench.end_turn()
    finish_at("after the turn")
    while bench.pending(jobs.Respond):
        bench.respond(say("Booked."))
    bench.finish_speaking()
    assert bookings(bench) == ["Thursday"] and bench.outcomes == ["completed"] * 2
    # Asked for with its result known, it is a new booking.
    bench.ask("And one for my sister.")
    bench.respond(THURSDAY)
    assert bookings(bench) == ["Thursday"] * 2


def test_words_before_a_held_call_do_not_keep_it_from_being_overtaken():
    bench = booker()
    bench.final("Book me Tuesday.")
    bench.respond(say("Booking Tuesday."), TUESDAY)
    bench.final("No, Thursday.")
    bench.respond(THURSDAY)
    bench.end_turn()
    assert bookings(bench) == ["Thursday"]
    assert bench.requests[1].asked == "Book me Tuesday. No, Thursday."


def test_a_response_that_runs_out_of_room_after_some_output_is_not_asked_for_again():
    bench = booker(tools=[{"type": "mcp", "server_label": "bank"}])
    bench.words("Good morning.", "assistant")
    bench.ask("Pay it.")
    bench.respond(item(type="mcp_call", id="mcp_1", name="pay"), until="response.output_item.done")
    bench.fail(too_long=True)
    assert len(bench.requests) == 1 and bench.outcomes == ["failed"]
    bench.ask("Did it go through?")
    assert "Good morning" not in str(bench.requests[1].body["input"])


@pytest.mark.parametrize("by_webhook", [True, False])
@pytest.mark.parametrize("slow", [True, False])
def test_a_correction_after_the_call_has_left_gets_its_result_and_silences_it(by_webhook, slow):
    bench = booker(by_webhook)
    bench.ask("Book Tuesday.")
    bench.respond(call("book", call_id="a", day="Tuesday"))
    bench.ask("No, Thursday.", corrects=bench.task)
    assert len(bench.requests) == 1
    bench.wait(6 * slow)
    if by_webhook:
        bench.return_('"booking 81"')
    else:
        assert bench.send(output("a", "booking 81")) + bench.send(CREATE) == []
    assert ("no result yet" if slow else "booking 81") in str(bench.requests[1].body["input"])
    bench.respond(say("Shall I move it?"))
    assert len(bench.requests) == 2 and bench.spoken == "Shall I move it?"
    bench.ask("Yes.")
    assert "booking 81" in str(bench.requests[2].body["input"])


def test_a_result_that_is_not_yet_spoken_can_be_overtaken():
    bench = booker()
    bench.ask("Is Tuesday free?", number=1)
    bench.respond(say("Tuesday is free."))
    bench.ask("I mean Thursday.", corrects=1)
    assert bench.told(TaskEnded) == [TaskEnded(1, "cancelled")]


def test_another_question_is_answered_while_a_tool_hangs():
    bench = booker()
    bench.ask("Book Thursday.")
    bench.respond(THURSDAY)
    bench.ask("When do you shut?")
    bench.respond(say("At five."))
    bench.wait(30)
    bench.return_()
    bench.respond(say(" Booked."))
    assert bench.spoken == "At five. Booked." and bench.requests[2].outputs == ['{"ok": true}']


def test_a_read_only_client_function_waits_for_the_final_only():
    bench = Bench(delegation=responses(tools=[LOOKUP]), antiphon={"read_only": ["lookup"]})
    bench.draft("Order 1?")
    bench.respond(call("lookup"))
    assert not bench.client_calls
    bench.final("Order 1?", 1)
    assert len(bench.client_calls) == 1


@pytest.mark.parametrize(
    ("tool", "early"),
    [
        ({"type": "web_search"}, True),
        ({"type": "mcp", "allowed_tools": {"read_only": True}}, True),
        ({"type": "mcp", "server_label": "bank"}, False),
        ({"type": "shell"}, False),
    ],
)
def test_a_backend_that_can_act_by_itself_starts_only_when_the_turn_has_ended(tool, early):
    bench = booker(tools=[tool])
    bench.draft("Pay it")
    bench.final("Pay it", 1)
    assert len(bench.requests) == early
    bench.end_turn()
    assert len(bench.requests) == 1


def test_no_held_call_leaves_once_the_session_is_closing():
    bench = booker()
    bench.ask("Book Thursday.")
    rest = bench.respond(THURSDAY, until="response.output_item.done")
    assert bench.send({"type": "session.close"}) == []
    list(rest)
    assert bench.tick()[-1]["type"] == "session.closed" and not bench.invoked


STEPS = (
    *("draft", "final", "correct", "withdraw", "end turn", "type", "cancel", "said", "wait"),
    *("say", "book", "client call", "read", "half", "fail", "return", "output", "create"),
)
REPLIES = {
    "say": [say("So it is.")],
    "book": [say("One moment."), call("book", day="Monday")],
    "client call": [call("lookup"), call("book", day="Friday")],
    "read": [call("get_slots")],
}


@settings(max_examples=300)
@given(st.lists(st.sampled_from(STEPS), max_size=40))
def test_whatever_happens_nothing_acts_early_and_everything_ends(steps):
    bench, turn_open, finals = booker(), False, []
    for number, step in enumerate(steps, 1):
        acted = len(bookings(bench)) + len(bench.client_calls)
        turn_open = step in ("draft", "final", "correct") or (turn_open and step != "end turn")
        match step:
            case "draft":
                bench.draft(f"Request {number % 2}", number)
            case "final" | "correct":
                corrects = finals[-1] if finals and step == "correct" else None
                bench.final(f"Request {number % 2}", number, corrects)
                finals.append(number)
            case "withdraw":
                bench.note(Task(number, "withdrawn", "", 0))
            case "end turn":
                bench.note(Task(number, "withdrawn", "", 0), CallerTurn(False))
            case "type":
                bench.send(typed("Typed"))
            case "create":
                bench.send(CREATE)
            case "cancel" if created := bench.events("session.delegation.created"):
                target = created[-1]["delegation"]["id"]
                bench.send({"type": "antiphon.delegation.cancel", "delegation_id": target})
            case "said":
                bench.finish_speaking()
            case "wait":
                bench.wait(70)
            case "output" if bench.client_calls:
                bench.send(output(bench.client_calls[-1]["call_id"]))
            case "return" if bench.pending(jobs.Invoke):
                bench.return_()
            case "half" if bench.pending(jobs.Respond):
                bench.respond(call("lookup"), say("Half of"), until="response.output_text.delta")
                bench.fail()
            case "fail" if bench.pending(jobs.Respond):
                bench.fail("backend_rejected")
            case _ if step in REPLIES and bench.pending(jobs.Respond):
                bench.respond(*REPLIES[step])
        assert not turn_open or len(bookings(bench)) + len(bench.client_calls) == acted

    bench.note(Task(0, "withdrawn", "", 0), CallerTurn(False))
    for _ in range(12):
        if bench.pending(jobs.Respond):
            bench.respond(say("Done."))
        while bench.pending(jobs.Invoke):
            bench.return_()
        bench.finish_speaking()
        bench.wait(130)
    assert sorted(one.task for one in bench.told(TaskEnded)) == finals
    assert not bench.session.delegator.busy
    assert not any(fault_in(request.body) for request in bench.requests)
    assert len(bench.nested("response.created")) == sum(
        len(bench.nested(f"response.{end}")) for end in ("completed", "incomplete", "failed")
    )
    assert {say.speech for say in bench.told(Say)} == {s.speech for s in bench.told(Say) if s.last}
