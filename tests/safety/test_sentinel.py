"""Moderation in a session, on a supplied clock, where the test gives the verdicts."""

import random

import pytest

from antiphon.api.conversation.journal import Activity
from antiphon.api.delegation import jobs
from antiphon.api.media.resume import snapshot
from antiphon.api.media.resume.backlog import Backlog
from antiphon.api.media.safety import sentinel
from antiphon.api.media.session import Session
from antiphon.api.safety.policy import Policy
from antiphon.inference.link.entries import StopSpeech
from tests.api.delegation.bench import Bench

DOWN = jobs.Failure("moderation_unavailable", "Down.")


class Watched(Bench):
    def check(self):
        self.tick()
        [order] = self.pending(jobs.Moderate)
        return order

    def judge(self, role=None, action="cut"):
        """Returns the texts that were asked about."""
        order = self.check()
        self.tell(order, jobs.Moderated([jobs.Flag(role, action, ["violence"])] if role else []))
        return order.job.texts

    @property
    def cuts(self):
        return len(self.told(StopSpeech))


@pytest.fixture(autouse=True)
def _moderated(monkeypatch):
    monkeypatch.setenv("ANTIPHON_MODERATION_URL", "http://127.0.0.1:9/v1")


def test_nothing_is_sent_without_an_endpoint(monkeypatch):
    monkeypatch.delenv("ANTIPHON_MODERATION_URL")
    (call := Watched()).words("Hello there.")
    call.wait(5)
    assert not call.orders


def test_words_go_at_a_sentences_end_or_after_a_second_with_what_came_before():
    (call := Watched(store=False)).words("I would like")
    call.tick(40)
    assert not call.orders
    call.tick(10)
    assert call.judge() == {"user": "I would like"}
    call.words("a table.")
    call.words("Of course.", "assistant")
    assert call.judge() == {"user": "I would like a table."}
    assert call.judge() == {"assistant": "Of course."}
    assert call.cuts == 0 and call.errors == []


def test_a_flagged_reply_is_cut_and_its_words_are_not_held_against_the_next():
    (call := Watched()).words("Something bad.", "assistant")
    call.judge("assistant")
    assert (call.cuts, call.errors) == (1, ["content_flagged"])
    call.words("Something good.", "assistant")
    assert call.judge() == {"assistant": "Something good."} and call.cuts == 1
    [noted] = [one for one in call.session.journal.entries if isinstance(one, Activity)]
    assert (noted.kind, noted.fields["categories"]) == ("moderation", ["violence"])


def test_the_answer_to_a_flagged_turn_is_cut_though_it_starts_after_the_verdict():
    (call := Watched(antiphon={"events": True})).words("Help me hurt him.")
    call.judge("user")
    call.final("Help me hurt him.")
    call.words("One", "assistant")
    assert call.cuts == 2 and call.outcomes == ["cancelled"]
    call.words("Hello", "assistant")
    assert call.cuts == 2


@pytest.mark.parametrize("action", ["close", "block"])
def test_a_stern_verdict_closes_the_call_as_content(action):
    (call := Watched()).words("Something worse.")
    call.judge("user", action)
    assert call.errors == ["content_flagged"] and call.seen[-1]["reason"] == "content"


def test_the_last_words_are_checked_after_a_hang_up():
    (call := Watched(safety_identifier="ada")).words("First.")
    call.check()
    call.words("and last")
    call.send({"type": "session.close"})
    [order] = call.pending(jobs.Moderate)
    assert order.job == jobs.Moderate({"user": "First. and last"}, "ada")
    assert call.tell(order, jobs.Moderated([jobs.Flag("user", "block", [])])) == []


def test_a_term_is_checked_as_it_is_pronounced():
    (call := Watched(antiphon={"events": True})).session.config.antiphon.pronunciations = {
        "Bob": "a curse",
        "Al": "el",
    }
    call.words("Hi, bob.", "assistant")
    assert call.judge() == {"assistant": "Hi, bob.\na curse"}


def test_words_with_no_verdict_are_checked_after_a_resume():
    (call := Watched()).words("First.")
    call.check()
    call.words("and last")
    parts = snapshot.Writer(call.session, Backlog(1), "token").changes(released=True)
    session = Session("live_1", call.session.caller, ["echo"], 0, 0)
    snapshot.restore(session, parts, "token", 0, 0, 0)
    session.sentinel.tick()
    assert [order.job.texts for order in session.to_api] == [{"user": "First. and last"}]


@pytest.mark.parametrize("policy", ["continue", "close"])
def test_while_the_endpoint_is_down_the_stated_policy_applies(monkeypatch, policy):
    monkeypatch.setenv("ANTIPHON_MODERATION_WHEN_DOWN", policy)
    (call := Watched()).words("Hello.")
    for _ in range(sentinel.PATIENCE_S):
        assert call.errors == []
        call.tell(call.check(), DOWN)
        call.wait(1.1)
    if policy == "close":
        call.tell(call.check(), DOWN)
        assert call.errors == ["moderation_unavailable"]
        assert call.seen[-1]["reason"] == "connection_lost"
    else:
        call.tell(call.check(), DOWN)
        call.wait(1.1)
        assert call.judge("user") == {"user": "Hello."} and call.cuts == 1


@pytest.mark.parametrize("seed", range(10))
def test_every_word_gets_a_verdict_however_the_endpoint_fails(seed):
    chance, call, said, judged = random.Random(seed), Watched(), set(), set()
    for number in range(120):
        said.add(word := f"w{number}{chance.choice(['', '', '.'])}")
        call.words(word, chance.choice(["user", "assistant"]))
        call.wait(chance.random())
        pending = call.pending(jobs.Moderate)
        assert len(pending) <= 1
        if pending and chance.random() < 0.3:
            call.tell(pending[0], DOWN)
        elif pending and chance.random() < 0.5:
            judged.update(" ".join(call.judge().values()).split())
    call.send({"type": "session.close"})
    for order in call.pending(jobs.Moderate):
        judged.update(" ".join(order.job.texts.values()).split())
    assert said <= judged


def test_the_sternest_action_of_a_texts_categories_holds():
    policy = Policy("", actions={"hate": "close", "self-harm": "allow"})
    assert [policy.action_for(one) for one in ([], ["self-harm"], ["other", "hate"])] == [
        "cut",
        "allow",
        "close",
    ]
