"""Which language, voice and answerer a turn gets. None of it needs a model."""

import gc
import threading
import weakref
from pathlib import Path

import pytest

from antiphon.inference.composed import catalog
from antiphon.inference.composed.dialogue import Dialogue
from antiphon.inference.composed.languages.tracker import Tracker
from antiphon.inference.composed.languages.voicing import Voicing
from antiphon.inference.composed.models.runtime import finish
from antiphon.inference.composed.models.whisper import Heard, HeardWord
from antiphon.inference.composed.voices.installed import Stocked
from antiphon.inference.composed.voices.library import Library
from antiphon.inference.delegation import foreign
from antiphon.inference.delegation.decision import Decision
from antiphon.inference.delegation.phrases import PHRASES
from antiphon.inference.delegation.translations import TRANSLATIONS
from antiphon.inference.delegation.wording import language_of
from antiphon.inference.engine import StartError
from antiphon.inference.link.entries import Policy, Preferences, Seed, Summary, Tool
from antiphon.inference.link.languages import NAMES
from antiphon.inference.link.messages import VoiceFacts

VOICES = {
    "amy": ("en-US", "feminine"),
    "joe": ("en-US", "masculine"),
    "pau": ("es-ES", "masculine"),
    "ana": ("es-ES", "feminine"),
    "luz": ("es-MX", "feminine"),
}


class Letters:
    footer = []  # noqa: RUF012

    def encode(self, text):
        return list(map(ord, text))

    header = encode


class Loaded:
    def __init__(self, folder):
        self.name = folder.name


def library(names=VOICES, load=Loaded):
    facts = {name: VoiceFacts(VOICES[name][0], None, VOICES[name][1]) for name in names}
    return Library({n: Stocked(Path(n), f, f.language == "en-US") for n, f in facts.items()}, load)


def voicing(voice="amy", **preferences):
    made = Voicing(library(), voice, {"en"})
    made.prefer(Preferences(**preferences))
    return made


def cast(speaker):
    return speaker.voice.result(60).name, speaker.style.language


def hear(tracker, spanish_logit, voiced_ms, text="Ana"):
    """As the recogniser would, with English at zero."""
    odds, logits = tracker.odds(voiced_ms), {"en": 0, "es": spanish_logit}
    best = max(odds, key=lambda code: odds[code] + logits[code])
    tracker.read(Heard([HeardWord(text, 0, 1)], [], 0, 0, [], best, logits))
    return tracker.language


def test_a_sentence_changes_the_language_and_a_word_does_not():
    tracker = Tracker(("en", "es"))
    tracker.settle()
    assert hear(tracker, 1, 300) == "en"
    assert hear(tracker, 1, 1500) == "es"
    tracker.settle()
    assert hear(tracker, -6, 300) == "es"
    assert hear(tracker, -6, 1500) == "en"


def test_speech_that_was_no_turn_changes_nothing():
    tracker = Tracker(("en", "es"))
    assert hear(tracker, 4, 1500) == "es"
    tracker.forget()
    assert (tracker.language, tracker.detected) == ("en", "")


def test_the_words_overrule_the_sound():
    assert hear(Tracker(("en", "es")), 0, 1500, "I have a question") == "en"


@pytest.mark.parametrize(
    ("spanish_logit", "paused", "spanish", "passes", "kept"),
    [
        (-3, True, "no hay más", 2, "es"),
        (-3, True, "no, no, no, no,", 2, "en"),
        (-3, True, "", 2, "en"),
        (-3, False, "no hay más", 1, "en"),
        (-7, True, "no hay más", 1, "en"),
    ],
)
def test_a_close_call_is_settled_by_the_words(spanish_logit, paused, spanish, passes, kept):
    made, logits = [], {"en": 0, "es": spanish_logit}

    def transcribe(odds):
        yield
        made.append(code := max(odds, key=lambda code: odds[code] + logits[code]))
        text, logprob = {"en": ("no I must", -0.9), "es": (spanish, -0.5)}[code]
        words = [HeardWord(word, 0, 1) for word in text.split()]
        return Heard(words, [], 0, logprob, [], code, logits)

    heard = finish(Tracker(("en", "es")).listen(transcribe, 1500, paused))
    assert (len(made), heard.language) == (passes, kept)


def test_a_fixed_language_stays():
    assert hear(Tracker(("es",)), -9, 3000, "What is the time?") == "es"


def test_a_new_list_keeps_the_callers_language_if_it_can():
    tracker = Tracker(("en", "es"))
    tracker.settle("es")
    tracker.allow(("fr", "es"))
    assert tracker.language == "es"
    tracker.allow(("fr", "en"))
    assert tracker.language == "fr"


@pytest.mark.parametrize(
    ("voice", "preferences", "expected"),
    [
        ("amy", {"language": "ES"}, ("ana", "es")),
        ("joe", {"language": "es"}, ("pau", "es")),
        ("joe", {"language": "es_mx"}, ("luz", "es-MX")),
        ("amy", {"language": "es", "voices": {"ES": "pau"}}, ("pau", "es")),
        ("luz", {}, ("luz", "es-MX")),
    ],
)
def test_the_language_selects_a_like_voice(voice, preferences, expected):
    assert cast(voicing(voice, **preferences).for_text("4417")) == expected


def test_with_no_spanish_voice_the_calls_own_speaks_it(caplog):
    english = library(["amy", "joe"])
    assert (english.languages, english.choose("es", "joe")) == (["en", "es"], "joe")
    english.choose("es-MX", "amy")
    assert caplog.text.count("No Spanish voice is installed") == 1


def test_a_late_result_is_spoken_in_its_own_language():
    both = voicing(language=("en", "es"))
    both.hear_typed("¿Dónde está mi pedido?")
    assert cast(both.for_text("Your order has shipped.")) == ("amy", "en")
    assert cast(both.for_text("4417.")) == ("ana", "es")


def test_a_voice_loads_only_when_wanted_and_holds_nobody_up():
    loads, release = [], threading.Event()

    def load(folder):
        loads.append(folder.name)
        assert folder.name in ("amy", "joe") or release.wait(60)
        return Loaded(folder)

    voices = library(load=load)
    Voicing(voices, "amy", {"en"})
    assert loads == ["amy", "joe"]
    pau = voices.get("pau")
    assert not pau.done() and voices.get("pau") is pau
    release.set()
    gone = weakref.ref(pau.result(60))
    del pau
    for name in "ana", "luz":
        voices.get(name).result(60)
    gc.collect()
    assert gone() is None


def test_a_voice_that_does_not_load_leaves_the_default(caplog):
    def load(folder):
        if folder.name == "pau":
            raise OSError("removed")
        return Loaded(folder)

    assert library(load=load).get("pau").result(60).name == "amy"
    assert "pau did not load" in caplog.text


def test_openai_names_never_map_to_another_language():
    assert [name for name, register in library().registers.items() if register] == ["amy", "joe"]


@pytest.mark.parametrize(
    ("fluent", "policy", "move"),
    [
        (False, Policy(backend=True), "delegate"),
        (False, Policy("every"), "delegate"),
        (False, Policy(), "decline"),
        (True, Policy(backend=True), "answer"),
        (True, Policy(tools=(Tool("book"),), backend=True), "delegate"),
    ],
)
def test_who_answers(fluent, policy, move):
    assert (
        foreign.decide("Hola.", foreign.Idiom("es", fluent), policy, {}, False, False).move == move
    )


@pytest.mark.parametrize(
    ("text", "asked", "expected"),
    [
        ("Vale, gracias.", False, Decision("ignore")),
        ("Sí, claro.", True, Decision("delegate")),
        ("No, el jueves.", False, Decision("delegate", corrects=7)),
        ("No, gracias.", True, Decision("delegate")),
        ("¿Sigue ahí?", False, Decision("reassure")),
        ("una mesa para el martes", False, Decision("reassure")),
        ("¿Puede repetirlo, por favor?", False, Decision("repeat")),
        ("¿Y tienen terraza?", False, Decision("delegate")),
    ],
)
def test_a_turn_while_a_task_is_open(text, asked, expected):
    idiom, tasks = foreign.Idiom("es", False), {7: "Una mesa para el martes."}
    assert foreign.decide(text, idiom, Policy(backend=True), tasks, True, asked) == expected


@pytest.mark.parametrize("code", [code for code in NAMES if code != "en"])
def test_every_fixed_phrase_is_translated_and_is_not_taken_for_english(code):
    assert TRANSLATIONS[code].keys() >= {*PHRASES, "unable", "english"}
    for phrases in TRANSLATIONS[code].values():
        assert {language_of(phrase, ["en", code], code) for phrase in phrases} == {code}


def test_the_operator_says_what_the_language_model_speaks(monkeypatch):
    monkeypatch.setenv(catalog.FLUENT_VARIABLE, "ES, fr-CA,")
    assert catalog.fluent_languages() == {"en", "es", "fr"}
    monkeypatch.setenv(catalog.FLUENT_VARIABLE, "Spanish")
    with pytest.raises(StartError, match="out of en,es"):
        catalog.fluent_languages()


def test_the_language_model_is_not_shown_a_language_that_it_is_weak_in():
    dialogue = Dialogue(Letters(), "Be brief.")
    dialogue.is_unreadable = voicing(language=("en", "es")).is_unreadable
    summary = Summary("Caller: My name is Ana.\nCaller: Vivo en la costa.")
    talk = (
        Seed("user", "¿Dónde está?"),
        Seed("assistant", "Está en el norte."),
        Seed("user", "Thanks."),
    )
    dialogue.recall([summary, *talk])
    shown = "".join(map(chr, dialogue.prompt("").tokens))
    assert "Ana" in shown and "Thanks." in shown
    assert not any(word in shown for word in ("costa", "Dónde", "norte"))
