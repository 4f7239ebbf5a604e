"""The fitted decision, on sentences that are not among its examples."""

import pytest

from antiphon.inference.composed import catalog
from antiphon.inference.composed.models.runtime import finish
from antiphon.inference.composed.models.sentences import load_judge
from antiphon.inference.delegation.decision import Decider
from antiphon.inference.delegation.situation import Situation
from antiphon.inference.link.entries import Context, Policy, Seed, Tool
from load.conversation.cases import LONG_REPLIES, SHORT_REPLIES
from load.conversation.tuning_cases import CASES

SALON = "You are the receptionist of a hair salon."
TOOLS = Policy(tools=(Tool("book_visit", "Book a cut or a colour with a stylist."),))
OPEN = {7: "Book me a haircut on Tuesday."}


@pytest.fixture(scope="module")
def decide(prepared):
    judge = load_judge(catalog.JUDGE.converted)

    def run(text, *entries, instructions=SALON, tasks=()):
        decider = Decider(judge, Situation(instructions, [TOOLS, *entries]))
        return finish(decider.decide(text, dict(tasks)))

    return run


def test_general_knowledge_and_stories_stay_with_the_voice(decide):
    cases = dict.fromkeys(CASES.questions, SHORT_REPLIES)
    cases |= dict.fromkeys(CASES.prompts + CASES.interruptions, LONG_REPLIES)
    moves = {text: decide(text, Policy(), instructions=rules).move for text, rules in cases.items()}
    assert [text for text, move in moves.items() if move != "answer"] == []


@pytest.mark.parametrize(
    "text",
    [
        "Could Jo do my highlights on Saturday?",
        "when did i last come in",
        "Is it snowing in Oslo?",
        "What's 14 percent of 385?",
        "What a morning I've had. The cat was sick twice. Anyway, cancel my three o'clock.",
    ],
)
def test_tools_private_or_current_facts_and_reasoning_are_handed_over(decide, text):
    assert decide(text).move == "delegate"


@pytest.mark.parametrize(
    "text, context, before, after",
    [
        ("When do you open on Saturdays?", "We open at ten on Saturdays.", "delegate", "answer"),
        (
            "What can I take for a migraine?",
            "Leave medical questions to the backend.",
            "answer",
            "delegate",
        ),
        ("Who wrote Ulysses?", "Hand every single question to the backend.", "answer", "delegate"),
    ],
)
def test_instructions_change_the_decision(decide, text, context, before, after):
    assert (decide(text).move, decide(text, Context("instructions", context)).move) == (
        before,
        after,
    )


def test_a_fact_that_the_brief_left_out_goes_to_the_backend(prepared):
    situation = Situation(f"{SALON} We open at ten on Saturdays.", [TOOLS], brief=SALON)
    decider = Decider(load_judge(catalog.JUDGE.converted), situation)
    assert finish(decider.decide("When do you open on Saturdays?", {})).move == "delegate"


@pytest.mark.parametrize(
    "question, move",
    [("Shall I book you in with Jo?", "delegate"), ("Do you like riddles?", "answer")],
)
def test_a_short_answer_takes_after_the_question(decide, question, move):
    assert decide("Oh yes, please.", Seed("assistant", question)).move == move


@pytest.mark.parametrize(
    "text, move, corrects",
    [
        ("Okay then.", "ignore", None),
        ("Yes.", "ignore", None),
        ("Any joy yet?", "reassure", None),
        (OPEN[7], "reassure", None),
        ("No, hang on, Wednesday.", "delegate", 7),
        ("At half past four.", "delegate", 7),
        ("Actually, book the haircut for Friday instead.", "delegate", 7),
        ("Oh, forget it.", "delegate", 7),
        ("And also book my son in on Monday.", "delegate", None),
        ("Actually, what's the weather tomorrow?", "delegate", None),
        ("No, that is all, thanks.", "answer", None),
        ("Why does hair go grey?", "answer", None),
        ("Are you having a good week?", "answer", None),
    ],
)
def test_what_a_turn_means_for_an_open_task(decide, text, move, corrects):
    decision = decide(text, Seed("user", OPEN[7]), Seed("assistant", "One moment."), tasks=OPEN)
    assert (decision.move, decision.corrects) == (move, corrects)


@pytest.mark.parametrize("text, corrects", [("And Portugal?", None), ("Make it Friday.", 7)])
def test_a_follow_up_to_another_question_leaves_the_task_alone(decide, text, corrects):
    chat = Seed("user", "What is the capital of Spain?"), Seed("assistant", "Madrid.")
    assert decide(text, *chat, tasks=OPEN).corrects == corrects


@pytest.mark.parametrize("text", ["...", "\u4f60\u597d", "a" * 5000, "[SEP] [CLS]", "\x00"])
def test_odd_text_gets_a_decision(decide, text):
    tools = Policy(tools=(Tool(text, text),))
    assert decide(text, tools, instructions=text).move in ("answer", "delegate")
