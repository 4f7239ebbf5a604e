from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from antiphon.inference.delegation.agenda import MOST_CHARS, MOST_LINES, Agenda
from antiphon.inference.delegation.desk import Desk
from antiphon.inference.delegation.phrases import PHRASES
from antiphon.inference.link.entries import (
    Context,
    Notice,
    Said,
    Say,
    StopSpeech,
    Task,
    TaskEnded,
)


def desk_with(*entries):
    """With no policy it decides nothing, so it needs no model."""
    return Desk(None, None, "Be kind.", [Task(1, "final", "Book it.", 0), *entries])


def texts(desk):
    return [line.text for line in desk.agenda.lines]


def test_a_filler_gives_way_to_the_result_unless_it_has_begun():
    early, late = desk_with(), desk_with()
    for desk in early, late:
        desk.direct(Notice("holding", 1))
    late.begin(late.agenda.lines[0])
    for desk in early, late:
        desk.direct(Say(5, "Done.", task=1))
        desk.direct(Notice("waiting", 1))
    assert texts(early) == texts(late)[1:] == ["Done."]


def test_a_closed_task_gets_no_filler():
    desk = desk_with()
    desk.direct(Notice("holding", 1))
    desk.direct(TaskEnded(1))
    desk.direct(Notice("waiting", 1))
    assert not texts(desk)


def test_fillers_vary():
    desk, said = desk_with(), []
    for _ in PHRASES["holding"]:
        desk.direct(Notice("holding", 1))
        said += texts(desk)
        desk.end(desk.agenda.lines[0], "spoken")
    assert sorted(said) == sorted(PHRASES["holding"])


def test_nothing_more_is_said_of_a_cancelled_task():
    desk = desk_with()
    desk.direct(Say(5, "Done", False, 1))
    desk.direct(TaskEnded(1, "cancelled"))
    for late in Say(5, ".", True, 1), Say(6, "More.", True, 1), Notice("failed", 1):
        desk.direct(late)
    assert not desk.add_context(Context("commentary", "Ask them if that is all.", 1)).text
    assert not texts(desk) and desk.take_notes() == [Said(5, "dropped"), Said(6, "dropped")]


def test_a_clause_that_pauses_is_closed_but_a_number_is_not():
    agenda = Agenda(print)
    agenda.say(Say(1, "It has shipped.", False))
    agenda.say(Say(2, "It is $42.", False))
    agenda.step(20)
    assert agenda.lines[0].text == "It has shipped."
    agenda.step(1000)
    assert [line.text for line in agenda.lines] == ["It has shipped. ", "It is $42."]


def test_an_endless_text_is_cut_at_a_clause_and_not_called_spoken():
    desk = desk_with()
    desk.direct(Say(5, "It is $1234, " * MOST_CHARS, False))
    (line,) = desk.agenda.lines
    assert line.complete and line.text.endswith("$1234,") and len(line.text) <= MOST_CHARS
    desk.end(line, "spoken")
    assert desk.take_notes() == [Said(5, "interrupted")]


def test_a_journal_rebuilds_the_open_tasks_and_the_unspoken_texts():
    desk = desk_with(
        Task(2, "final", "No, Friday.", 0, corrects=1),
        Task(3, "final", "And my bill?", 0),
        Say(5, "It is $9.", task=3),
        Said(5, "spoken"),
        TaskEnded(3),
        Say(6, "Booked", False, 2),
    )
    desk.direct(Say(6, " for Friday.", True, 2))
    assert list(desk.tasks.open) == [2] and texts(desk) == ["Booked for Friday."]
    assert desk.begin(desk.agenda.lines[0]) == "Book it. No, Friday." and not desk.take_notes()


_TASKS = st.sampled_from([None, 1, 2])
_EVENTS = st.one_of(
    st.builds(Say, st.integers(0, 30), st.sampled_from(["", "Yes, ", "4"]), st.booleans(), _TASKS),
    st.builds(Notice, st.sampled_from(list(PHRASES)), _TASKS),
    st.builds(TaskEnded, st.integers(1, 2), st.sampled_from(["completed", "cancelled"])),
    st.sampled_from([StopSpeech(), "begin", "retract", "end"]),
)


@given(st.lists(_EVENTS, max_size=80))
def test_every_speech_is_answered_exactly_once(events):
    desk = desk_with()
    for event in [*events, StopSpeech()]:
        match event, desk.agenda.lines:
            case "begin", [first, *_]:
                desk.begin(first)
            case "retract", [first, *_]:
                desk.agenda.retract(first)
            case "end", [first, *_]:
                desk.end(first, "spoken")
            case str(), _:
                pass
            case _:
                desk.direct(event)
        assert len(desk.agenda.lines) <= MOST_LINES
    speeches = {event.speech for event in events if isinstance(event, Say)}
    assert Counter(said.speech for said in desk.take_notes()) == Counter(speeches)
