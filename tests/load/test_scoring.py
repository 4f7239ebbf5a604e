import json
import re

import av
import numpy as np
import pytest

from load.conversation import scoring
from load.conversation.__main__ import CASE_SETS
from load.conversation.real_calls import read_turns
from load.conversation.report import report
from load.conversation.scoring import Fragment
from load.signals import Span


def spans(*pairs):
    return [Span(*pair) for pair in pairs]


def spoken(text, start_ms=0):
    """One word every 300 ms."""
    return [Fragment(start_ms + 300 * n, f" {word}") for n, word in enumerate(text.split())]


@pytest.mark.parametrize(
    ("answer", "accepted", "right"),
    [
        ("It is Paris.", "paris", True),
        ("There are twenty-four hours.", "24", True),
        ("There are 24 hours.", "4", False),
        ("That is nice.", "ice", False),
        ("", "paris", False),
    ],
)
def test_answers(answer, accepted, right):
    assert scoring.is_right(answer, accepted) == right


@pytest.mark.parametrize(
    ("said", "heard", "expected"),
    [
        ("um eight fifteen a m", "8:15 AM.", (0, 4)),
        ("seven zero zero two three", "7-0-0-2-8", (1, 5)),
        ("one hundred and thirty five dollars", "$135", (0, 4)),
        ("[noise] that'll be all", "That will be all, thanks.", (1, 4)),
        ("my debit card", "", (3, 3)),
        ("uh", "Thank you.", (2, 0)),
    ],
)
def test_word_errors(said, heard, expected):
    assert scoring.word_errors(said, heard) == expected


def test_the_answer_starts_after_the_question_and_after_any_filler():
    sounds = spans((900, 1100), (1500, 3000))
    assert scoring.answer_start_ms(1000, sounds, spoken("So many do.", 1500)) == 1500
    assert scoring.answer_start_ms(1000, sounds, spoken("Hmm, well, Paris.", 1500)) == 2100
    assert scoring.answer_start_ms(1000, sounds, spoken("Hmm.", 1500)) is None
    assert scoring.answer_start_ms(1000, sounds[:1], []) is None


def test_speech_that_comes_back_during_an_interruption_has_not_stopped():
    interruption = Span(1000, 3000)
    assert scoring.stop_ms(interruption, spans((0, 1350), (3400, 5000))) == 350
    assert scoring.stop_ms(interruption, spans((0, 1350), (2000, 3200))) == 2200
    assert scoring.stop_ms(interruption, spans((0, 990))) == 0


@pytest.mark.parametrize(
    ("sounds", "before", "after", "fault"),
    [
        ([(0, 3000)], "Once there was a", "fox who ran", None),
        ([(0, 1200), (1700, 3000)], "There was a fox.", "It ran", None),
        ([(0, 300), (1100, 3000)], "Once there was a", "fox", None),
        ([(0, 1200), (1700, 3000)], "Once there was a", "fox", "silent for 500 ms"),
        ([(0, 1200), (2100, 3000)], "There was a fox.", "It ran", "silent for 900 ms"),
        ([(0, 1400)], "There was a fox.", "", "silent for 1600 ms"),
        ([(0, 3000)], "Once there was a", "Yes. Once there was a fox", "started again"),
        ([(0, 3000)], "Once there was a", "was a fox", "repeated itself"),
    ],
)
def test_talking_through(sounds, before, after, fault):
    fragments = spoken(before) + spoken(after, 1700)
    assert scoring.break_in_reply(Span(1150, 3000), spans(*sounds), fragments) == fault


def test_speech_counts_against_each_pause_that_it_covers_but_not_after_the_turn():
    pauses = spans((1000, 1500), (2500, 3000), (4000, 4500))
    sounds = spans((1400, 3200), (4400, 4600), (6100, 9000))
    assert scoring.drawn_speech_ms(Span(0, 6000), pauses, sounds) == [1800, 700, 200]


def test_the_case_sets_share_no_voice_and_no_sentence():
    tune, test = CASE_SETS.values()
    for field in ("voices", "questions", "prompts", "interruptions", "turns"):
        assert set(getattr(tune, field)).isdisjoint(getattr(test, field))


@pytest.mark.parametrize("name", CASE_SETS)
def test_paused_turns_cover_the_range(name):
    text = " ".join(line.text for line in CASE_SETS[name].paused_turns(100))
    lengths_ms = [int(ms) for ms in re.findall(r"<(\d+)>", text)]
    assert (len(set(lengths_ms)), min(lengths_ms), max(lengths_ms)) == (100, 200, 990)


def test_real_turns_end_at_the_agent_or_a_long_gap_and_pauses_come_from_the_audio(tmp_path):
    rows = [
        ("caller", 1000, "my"),
        ("agent", 1500, "[noise]"),
        ("caller", 2000, "<unk> card"),
        ("agent", 2500, "yes"),
        ("caller", 3000, "no"),
        ("caller", 5000, "bye"),
    ]
    samples, segments = np.zeros(48_000, np.int16), []
    for role, at_ms, text in rows:
        times = {"start_ms": at_ms, "offset_ms": at_ms, "duration_ms": 500}
        segments.append({"speaker_role": role, "human_transcript": text} | times)
        if role == "caller":
            samples[8 * at_ms :][: 8 * 400] = 8000 * np.sin(np.arange(8 * 400) / 3)
    (tmp_path / "a.json").write_text(json.dumps(segments))
    with av.open(tmp_path / "a.caller.flac", "w") as container:
        stream = container.add_stream("flac", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame) + stream.encode(None))
    turns = read_turns(tmp_path)
    assert [turn.text for turn in turns] == ["my card", "no", "bye"]
    assert [pause.length_ms for pause in turns[0].pauses] == [pytest.approx(600, abs=10)]


def test_the_report_keeps_unanswered_questions_and_leaves_the_rest_to_transport():
    answered = {"reply_ms": 500, "right": True, "stages_ms": {"think": 300, "speak": 140}}
    unanswered = {"reply_ms": 8000, "right": False, "stages_ms": None}
    text = report({"a": {"questions": [answered, unanswered]}, "b": {"start": [{"ready_s": 4}]}})
    text = re.sub(" +", " ", text)
    assert "median | 4,250 ms (n=2, 1 unanswered) | - |" in text
    assert "| 1 of 2 (50%) |" in text
    assert "| transport | 60 |" in text
    assert "| - | 4.0 s |" in text
