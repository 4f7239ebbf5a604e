"""The settings as a client meets them, with a worker that only says what it offers."""

import pytest
from msgspec.structs import replace

from antiphon.api.media.preferences import preferences_for
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.errors import ProtocolError
from antiphon.inference.link.entries import Prefer, Preferences, Unspoken
from antiphon.inference.link.messages import ModelOffer
from tests.api import wire
from tests.api.delegation.bench import Bench, responses
from tests.api.rig import Rig
from tests.backend import say

OFFER = ModelOffer(
    4,
    {"amy": "feminine", "pau": None},
    preferences=frozenset(Preferences.__struct_fields__),
    languages=("en", "es"),
)


@pytest.fixture
def offered(monkeypatch):
    def init(self, *args):
        self.offer = OFFER

    monkeypatch.setattr("antiphon.inference.echo.EchoEngine.__init__", init)


def preferences(offer=OFFER, **settings):
    return preferences_for(SessionConfig(model="m", antiphon=settings), "m", offer)


def update(bench, **settings):
    return bench.send({"type": "session.update", "session": {"antiphon": settings}})


@pytest.mark.parametrize(
    ("given", "tags"),
    [
        ("es", ("es",)),
        ("ES", ("es",)),
        ("es-MX", ("es-MX",)),
        (" es_mx ", ("es-MX",)),
        ("es-419", ("es-419",)),
        (["en-US", "Es"], ("en-US", "es")),
    ],
)
def test_a_tag_is_taken_however_it_is_written(given, tags):
    assert preferences(language=given).languages == tags


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"language": "fr"}, "'fr' is not available on 'm'. Use one of: en, es."),
        ({"language": ["en", "Spanish"]}, "'Spanish' is not available on 'm'. Use one of: en, es."),
        ({"language": ""}, "Use one of: en, es."),
        ({"language": ["es", "es-MX"]}, "'es' twice"),
        ({"voices": {"es": "hal"}}, "'hal' is not installed. Use one of: amy, pau."),
        ({"voices": {"xx": "pau"}}, "Use one of: en, es."),
    ],
)
def test_what_is_unknown_is_refused_with_what_there_is(settings, told):
    with pytest.raises(ProtocolError) as raised:
        preferences(**settings)
    body = raised.value.body()
    assert told in body.message and body.param == f"session.antiphon.{next(iter(settings))}"


@pytest.mark.parametrize(
    ("name", "value", "told"),
    [
        ("language", [], "from 1 to 6"),
        ("language", 7, "such as es"),
        ("speaking_rate", 1.6, "1.5"),
        ("speaking_rate", 0, "0.5"),
        ("pronunciations", {f"a{n}": "b" for n in range(101)}, "100 terms"),
        ("pronunciations", {"a": "b" * 65}, "64 characters"),
        ("pronunciations", {"a b c d e": "f"}, "4 words"),
        ("pronunciations", {"a": "..."}, "a letter or a digit"),
        ("pronunciations", {"a": 1}, "a string"),
    ],
)
def test_each_limit_is_stated(name, value, told):
    (event,) = Rig().send(wire.start(antiphon={name: value}))
    assert told in event["error"]["message"]
    assert event["error"]["param"] == f"session.antiphon.{name}"


@pytest.mark.parametrize(
    "settings",
    [
        {"speaking_rate": 1.2},
        {"pronunciations": {"a": "b"}},
        {"voices": {"en": "amy"}},
        {"language": "es"},
    ],
)
def test_an_engine_that_cannot_refuses_by_name(settings):
    english = replace(OFFER, preferences=frozenset({"language"}), languages=("en",))
    assert preferences(english, language="EN", speaking_rate=1).languages == ("en",)
    with pytest.raises(ProtocolError) as raised:
        preferences(english, **settings)
    assert raised.value.body().param == f"session.antiphon.{next(iter(settings))}"


def test_a_change_reaches_the_engine_and_the_backend_and_a_bad_one_changes_nothing(offered):
    bench = Bench(delegation=responses(), antiphon={"language": ["en", "es"]})
    bench.ask("Hola")
    assert "English (en) or Spanish (es)" in bench.requests[-1].body["instructions"]
    bench.respond(say("Hola."))
    bench.finish_speaking()
    assert update(bench, language="es-MX", speaking_rate=0.8)[-1]["type"] == "session.updated"
    assert update(bench, language="xx", speaking_rate=1.2)[-1]["type"] == "error"
    bench.ask("Buenas")
    assert bench.told(Prefer) == [Prefer(Preferences(language="es-MX", speaking_rate=0.8))]
    assert "Answer in Spanish (es-MX)." in bench.requests[-1].body["instructions"]


def test_the_client_hears_of_each_switch_once(offered):
    bench = Bench(antiphon={"language": ["en", "es"], "events": True})
    for note in (
        Unspoken(language="es"),
        Unspoken(cues=("a",), language="es"),
        Unspoken(language="en"),
    ):
        bench.note(note)
    assert [event["language"] for event in bench.events("antiphon.language.changed")] == [
        "es",
        "en",
    ]


def test_the_record_holds_no_pronunciations(offered):
    bench = Bench(antiphon={"pronunciations": {"Nguyen": "win"}, "speaking_rate": 1.1})
    assert bench.session.resource().for_record()["antiphon"] == {
        "events": False,
        "speaking_rate": 1.1,
    }
