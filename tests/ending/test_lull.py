"""The check-in after a long silence, and the close after that, on a supplied clock."""

import pytest
from msgspec.structs import replace

from antiphon.api.media.ending.lull import CHECK_INS, MOST_DOUBT_MS
from antiphon.api.protocol import limits
from antiphon.inference.link.entries import Bookmark, Say, Unspoken
from antiphon.inference.link.languages import NAMES
from tests.api.delegation.bench import Bench
from tests.long_calls.resume_rig import RESUME, Scripted, Site

SHORT = {"events": True, "check_in_after_s": 4, "check_in_wait_s": 5}


def update(**settings):
    return {"type": "session.update", "session": {"antiphon": settings}}


def after(bench, seconds):
    """How many check-ins there have been by then, and whether it has closed."""
    bench.tick(round(50 * seconds))
    asked = [one for one in bench.events("info") if one["code"] == "session_idle"]
    return len(asked), bool(bench.events("session.closed"))


def test_it_checks_in_once_and_closes_a_wait_after_its_own_last_word():
    bench = Bench(antiphon=SHORT)
    assert after(bench, 3.9) == (0, False) and after(bench, 0.2) == (1, False)
    assert bench.spoken == "Are you still there?"
    after(bench, 2)
    bench.words("Are you still", "assistant")
    bench.finish_speaking()
    bench.words("there?", "assistant")
    assert after(bench, 4.9) == (1, False) and after(bench, 0.2) == (1, True)
    assert bench.errors == ["session_idle"] and bench.seen[-1]["reason"] == "expired"


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_later_words_of_either_side_start_it_all_again(role):
    bench = Bench(antiphon=SHORT)
    after(bench, 4.1)
    bench.finish_speaking()
    after(bench, 4)
    bench.words("Yes", role)
    assert after(bench, 3.9) == (1, False) and after(bench, 0.2) == (2, False)


@pytest.mark.parametrize(("model", "check_ins"), [("echo", 0), ("antiphon-composed", 1)])
def test_it_is_on_by_default_except_on_echo(model, check_ins, monkeypatch):
    monkeypatch.setattr(limits, "DEFAULT_CHECK_IN_S", 2)
    assert after(Site(model=model), 3) == (check_ins, False)


def test_it_can_be_put_off_and_turned_off_in_mid_call():
    bench = Bench(antiphon=SHORT)
    after(bench, 3)
    bench.send(update(check_in_after_s=4))
    assert after(bench, 3) == (0, False) and after(bench, 2) == (1, False)
    bench.send(update(check_in_after_s=0))
    assert after(bench, 10) == (1, False)


@pytest.mark.parametrize("bad", [{"check_in_after_s": -1}, {"check_in_wait_s": 1}])
def test_a_bad_time_is_refused_by_name(bad):
    assert Bench().refused(update(**bad)) == ("invalid_value", f"session.antiphon.{min(bad)}")


def test_time_that_the_caller_or_a_task_has_taken_does_not_count():
    bench = Bench(antiphon=SHORT, delegation={"type": "client"})
    bench.send({"type": "antiphon.floor.hold"})
    assert after(bench, 5) == (0, False)
    bench.send({"type": "antiphon.floor.release"})
    bench.note(Unspoken(silent_until_ms=10_000))
    assert after(bench, 5) == (0, False)
    task = bench.ask("Where is my order?")
    assert after(bench, 5) == (0, False)
    bench.send({"type": "antiphon.delegation.complete", "delegation_id": task})
    assert after(bench, 3.9) == (0, False) and after(bench, 0.2) == (1, False)


def test_standby_does_not_count():
    assert after(Bench(antiphon=SHORT, wake_policy={"type": "speech"}), 10) == (0, False)


def test_sound_without_words_only_delays_it():
    bench = Bench(antiphon=SHORT)
    bench.note(Bookmark(0))
    doubt_s = MOST_DOUBT_MS / 1000
    assert after(bench, 3.9 + doubt_s) == (0, False) and after(bench, 5.2 + doubt_s) == (1, True)


def test_the_check_in_is_in_the_callers_language(monkeypatch):
    assert CHECK_INS.keys() >= NAMES.keys()
    monkeypatch.setattr("antiphon.api.media.preferences.check_languages", lambda *_: None)
    engine = Scripted()
    engine.offer = replace(engine.offer, preferences=frozenset({"language"}))
    site = Site(engine, antiphon=SHORT | {"language": ["es-MX", "en"]})
    after(site, 4.1)
    site.note(Unspoken(language="en"))
    site.words("Yes")
    after(site, 4.1)
    assert [say.text for say in site.told(Say)] == ["¿Sigue ahí?", "Are you still there?"]


def test_the_count_stops_while_the_client_is_away_and_outlasts_its_process():
    site = Site(antiphon=RESUME | SHORT)
    for before_s, expected in (3, (1, False)), (3, (1, True)):
        after(site, before_s)
        site.drop()
        after(site, 10)
        site.move()
        site.resume()
        assert after(site, 0.5) == (expected[1], False) and after(site, 1) == expected
