import pytest
from hypothesis import given
from hypothesis import strategies as st

from antiphon.api.conversation.journal import Ended, Started, Withdrawn
from antiphon.api.media.session import State
from antiphon.api.protocol import limits
from antiphon.inference.link import messages as link
from antiphon.inference.link.entries import Context, Policy, Seed, Setup, Word
from tests.api.rig import Rig, running
from tests.api.wire import append, audio, fixture, sounding, speech, start, tone

MUTE, UNMUTE = ({"type": f"session.input_audio.{verb}"} for verb in ("mute", "unmute"))
CLOSE = {"type": "session.close"}


def kinds(events):
    return [event.get("error", {}).get("code", event["type"]) for event in events]


def entries(rig, kind):
    return [entry for entry in rig.session.journal.entries if isinstance(entry, kind)]


def test_the_worker_opens_with_the_settings_and_history():
    history = [
        {"role": "developer", "content": [{"type": "input_text", "text": "Greet them."}]},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Hello."}]},
    ]
    rig = running(
        model="gpt-live-1", instructions="Be brief.", input=history, speech_eagerness="low"
    )
    seeds = [Seed("developer", "Greet them."), Seed("assistant", "Hello.")]
    assert rig.sent_to_worker == [
        link.Open("live_1", 0, Setup("echo", "", "Be brief.", "low"), [*seeds, Policy()])
    ]
    assert entries(rig, Seed) == seeds
    assert (rig.started["model"], rig.started["input"]) == ("gpt-live-1", history)
    assert rig.started["expires_at"] == 1_800_000_000 + limits.MAX_SESSION_S
    assert "store" not in rig.started
    assert not {"instructions", "input"} & entries(rig, Started)[0].settings.keys()


def test_only_one_good_start_counts():
    rig = Rig()
    assert kinds(rig.send(MUTE)) == ["session_not_started"]
    assert kinds(rig.send(start(model="nope"))) == ["model_not_found"]
    assert kinds(rig.send(start())) == ["session.started"]
    assert kinds(rig.send(start())) == ["session_already_started"]


def test_an_update_is_sparse_and_returns_the_whole_session():
    rig = running(instructions="Be brief.")
    [updated] = rig.send({"type": "session.update", "session": {"triggers": []}, "event_id": "u"})
    assert updated["session"] == rig.started | {"triggers": []}
    assert updated["client_event_id"] == "u"


def test_mute_silences_exactly_what_was_sent_during_it():
    rig = running()
    for event in audio(b"".join(speech(3))), MUTE, audio(tone(0.1)), UNMUTE, audio(speech(1, 3)[0]):
        rig.send(event)
    rig.tick(20)
    assert sounding(rig.frames) == speech(4)
    assert len(rig.frames) == 20


@pytest.mark.parametrize("kind", ["instructions", "thinking", "commentary"])
def test_an_append_is_acknowledged_once_the_engine_has_it(kind):
    rig = running()
    rig.tick(5)
    assert rig.send(append(kind, "Open at nine.") | {"event_id": "a"}) == []
    [event] = rig.tick()
    assert (event["type"], event["client_event_id"]) == (f"session.{kind}.appended", "a")
    assert event["start_ms"] == 100 <= event["end_ms"]
    assert entries(rig, Context) == [Context(kind, "Open at nine.")]


def test_a_rejected_append_is_reported_and_withdrawn_from_the_journal():
    rig = running()
    rig.send(append("thinking") | {"event_id": "a"})
    rig.tick(answer=False)
    number = rig.sent_to_worker[-1].number
    rig.session.take_output(link.OutputFrame("live_1", 0, 0, b"", [link.Rejected(number, "Full.")]))
    error = rig.take()[0]["error"]
    assert (error["code"], error["client_event_id"]) == ("context_limit_exceeded", "a")
    assert entries(rig, Withdrawn) == [Withdrawn(number)]


def test_appends_are_bounded_and_those_pending_fail_at_the_close():
    rig = running()
    assert kinds(rig.send(append("thinking") | {"delegation_id": "del_1"})) == ["invalid_value"]
    for _ in range(limits.MAX_PENDING_APPENDS):
        assert rig.send(append("thinking")) == []
    assert kinds(rig.send(append("thinking"))) == ["context_limit_exceeded"]
    failed = ["context_injection_incomplete"] * limits.MAX_PENDING_APPENDS
    assert kinds(rig.send(CLOSE)) == [*failed, "session.closed"]


def test_a_fixture_replaces_the_engine_and_drops_input_until_it_has_played():
    rig, clip = running(), speech(10, 500)
    rig.send(audio(tone(1)))
    assert kinds(rig.send(fixture(b"".join(clip)))) == ["session.output_audio.fixture.playing"]
    assert (
        kinds(rig.send(fixture(tone(1))) + rig.send(append("thinking"))) == ["fixture_active"] * 2
    )
    rig.send(audio(tone(0.1)))
    assert rig.tick(9, notes=[Word("assistant", "unsaid", 0, 1)]) == []
    assert kinds(rig.tick()) == ["session.output_audio.fixture.played"]
    assert rig.frames == clip
    rig.send(audio(b"".join(speech(2))))
    rig.tick(10)
    assert sounding(rig.frames) == clip + speech(2)
    assert [sent.on for sent in rig.sent_to_worker if isinstance(sent, link.Hush)] == [True, False]
    assert (rig.session.stream.pacer.late_frames, len(rig.frames), entries(rig, Word)) == (
        0,
        20,
        [],
    )


@pytest.mark.parametrize("size", [0, 3, 2 * 24_000 * limits.MAX_FIXTURE_S + 2])
def test_a_bad_fixture_interrupts_nothing(size):
    rig = running()
    assert kinds(rig.send(fixture(bytes(size)))) == ["invalid_audio"]
    assert len(rig.sent_to_worker) == 1


def test_audio_too_far_ahead_is_refused_once_a_second_and_the_rest_is_heard():
    rig, spoken = running(), speech(50 * limits.MAX_BACKLOG_S)
    assert rig.send(audio(b"".join(spoken))) == []
    for _ in range(2):
        refusals = [event for _ in range(5) for event in rig.send(audio(tone(2)))]
        assert kinds(refusals) == ["input_audio_overflow"]
        rig.tick(51)
    rig.tick(len(spoken))
    assert sounding(rig.frames) == spoken


def test_the_wire_keeps_words_in_order_and_the_journal_keeps_their_true_times():
    rig = running()
    words = [
        Word("user", "Tell", 0, 200),
        Word("assistant", "Once", 900, 1100),
        Word("user", "me.", 200, 400),
        Word("assistant", "upon", 1100, 1300),
    ]
    events = [event for word in words for event in rig.tick(notes=[word])]
    assert [(e["type"][8:11], e["delta"], e["start_ms"], e["end_ms"]) for e in events] == [
        ("inp", "Tell", 0, 200),
        ("out", "Once", 900, 1100),
        ("inp", " me.", 900, 900),
        ("out", " upon", 1100, 1300),
    ]
    assert entries(rig, Word) == words


def test_a_late_word_goes_out_with_its_frame_at_the_time_it_was_heard():
    rig = running()
    rig.tick(5, answer=False)
    for index, pcm in enumerate(speech(5)):
        words = [Word("assistant", "there", 60, 160), Word("user", "Hi", 0, 20)] * (index == 3)
        rig.session.take_output(link.OutputFrame("live_1", 0, index, pcm, words))
    assert [event["delta"] for event in rig.take()] == ["Hi"]
    assert rig.tick(answer=False) == []
    [said] = rig.tick(answer=False)
    assert (said["delta"], said["start_ms"], rig.frames[-1]) == ("there", 120, speech(1, 3)[0])


@pytest.mark.parametrize("opted_in", [False, True])
def test_reply_timing_goes_only_to_a_client_that_asked(opted_in):
    rig = running(antiphon={"events": opted_in})
    timing = link.ReplyTiming({"wait": 200, "speak": 40})
    events = rig.tick(3) + rig.tick(notes=[timing])
    expected = [("antiphon.reply.timing", 60, timing.stages_ms)] * opted_in
    assert [(e["type"], e["start_ms"], e["stages_ms"]) for e in events] == expected


def test_usage_is_cumulative_and_rounds_up():
    rig = running()
    assert [event["usage"]["seconds"] for event in rig.tick(501)] == [5, 10]
    [closed] = rig.send(CLOSE | {"event_id": "c"})
    assert (closed["usage"], closed["client_event_id"]) == ({"seconds": 11}, "c")


def test_a_session_expires_and_an_idle_connection_times_out():
    rig, idle = running(), Rig()
    rig.now_s = limits.MAX_SESSION_S
    error, closed = rig.tick()
    assert (error["error"]["code"], closed["reason"]) == ("session_expired", "expired")
    idle.now_s = limits.START_TIMEOUT_S - 1
    assert idle.tick() == []
    assert kinds(idle.tick(50)) == ["start_timeout"]
    assert idle.session.state is State.CLOSED


COMMANDS = [
    start(),
    CLOSE,
    MUTE,
    UNMUTE,
    append("commentary"),
    audio(tone(0.05)),
    b"{",
    {"type": 1},
]
COMMANDS += [fixture(tone(0.05)), audio(b"x"), {"type": "session.update", "session": {}}]


@given(st.lists(st.sampled_from(COMMANDS) | st.integers(1, 4), max_size=40))
def test_any_order_of_commands_gives_one_start_one_close_and_a_frame_per_tick(steps):
    rig, events, ticks = running(), [], 0
    for step in [*steps, 1, CLOSE]:
        if isinstance(step, int):
            ticks += step * (rig.session.state is State.RUNNING)
        events += rig.tick(step) if isinstance(step, int) else rig.send(step)
    assert kinds(events).index("session.closed") == len(events) - 1
    assert "session.started" not in kinds(events)
    assert len({event["event_id"] for event in events}) == len(events)
    assert len(rig.frames) == ticks
    assert entries(rig, Ended) == rig.session.journal.entries[-1:]
    settled = [kind for kind in kinds(events) if kind.endswith(("appended", "incomplete"))]
    assert len(settled) == len(entries(rig, Context))
