import itertools
import re

from hypothesis import given
from hypothesis import strategies as st

from antiphon.inference.delegation.decision import Decision
from antiphon.inference.delegation.tasks import MOST_OPEN, SECOND_THOUGHTS_MS, Tasks
from antiphon.inference.link.entries import CallerTurn, Task

DELEGATE, ANSWER = Decision("delegate"), Decision("answer")


def test_a_change_of_punctuation_keeps_the_early_work_but_one_of_amount_does_not():
    tasks = Tasks((notes := []).append)
    for text in "Pay 450", "Pay 450.", "Pay 4.50":
        tasks.draft(text, 0, DELEGATE, paused=True)
    tasks.finalise("Pay, 4.50!", 0, DELEGATE)
    assert [note.text for note in notes[1:]] == ["Pay 450", "Pay 4.50", "Pay 4.50"]


def test_drafts_are_rationed_until_the_caller_pauses():
    tasks = Tasks((notes := []).append)
    for now_ms in range(0, 2000, 100):
        tasks.step(now_ms, hearing=True)
        tasks.draft(str(now_ms), now_ms, DELEGATE, paused=now_ms == 1900)
    assert [note.end_ms for note in notes[1:]] == [0, 800, 1600, 1900]


def test_tools_wait_for_second_thoughts_only_if_the_task_may_change_something():
    for acts, wait_ms in (True, SECOND_THOUGHTS_MS), (False, 20):
        tasks = Tasks((notes := []).append)
        tasks.finalise("Text.", 0, Decision("delegate", acts=acts))
        tasks.step(wait_ms - 20, hearing=acts is False)
        assert notes[-1] != CallerTurn(False)
        tasks.step(wait_ms, hearing=False)
        assert notes[-1] == CallerTurn(False)


_FRAMES = st.tuples(
    st.sampled_from(["silent", "hearing", "draft", "local", "final"]), st.sampled_from("ab")
)


@given(st.lists(_FRAMES, max_size=120))
def test_each_task_ends_once_and_none_is_told_while_tools_may_act(frames):
    tasks = Tasks((notes := []).append)
    for now_ms, (kind, text) in zip(itertools.count(0, 100), frames):
        tasks.step(now_ms, hearing=kind != "silent")
        if kind == "final":
            tasks.finalise(text, now_ms, DELEGATE)
        elif kind in ("draft", "local"):
            tasks.draft(text, now_ms, DELEGATE if kind == "draft" else ANSWER, paused=text == "a")
    tasks.step(10**6, hearing=False)
    held, stages = False, {}
    for note in notes:
        if isinstance(note, Task):
            assert held
            stages[note.number] = stages.get(note.number, "") + note.stage[0]
        else:
            assert note.open != held
            held = note.open
    assert not held and len(tasks.open) <= MOST_OPEN
    assert all(re.fullmatch("d*f|d+w", each) for each in stages.values())
