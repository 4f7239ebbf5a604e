"""Standby with the real voice detector, on a supplied clock."""

import pytest

from antiphon.api.protocol.errors import ServerError
from antiphon.inference.link import messages as link
from antiphon.inference.link.entries import Policy, Seed, Word
from antiphon.inference.link.pcm import to_pcm
from load.signals import NOISES, noise
from load.voices import speak
from tests.api import wire
from tests.api.client import calling, eventually
from tests.api.rig import running
from tests.server import running_server

STANDBY = {"wake_policy": {"type": "speech"}, "idle_timeout_s": 2}


def spoken():
    pcm = to_pcm(speak("Hello, is anyone there?").samples)
    return pcm + bytes(-len(pcm) % 960)


def play(rig, pcm, then_frames=0):
    """Returns the types of the events meanwhile."""
    events = []
    for at in range(0, len(pcm), 960):
        events += rig.send(wire.audio(pcm[at : at + 960])) + rig.tick()
    events += rig.tick(then_frames)
    return [event["type"] for event in events if event["type"] != "session.usage.updated"]


def told(rig, kind):
    return [message for message in rig.sent_to_worker if isinstance(message, kind)]


def test_speech_wakes_it_and_is_heard_whole_and_idleness_pauses_it():
    rig = running(**STANDBY)
    assert rig.tick(500) == [] and not rig.has_worker and rig.session.usage_s == 0
    for epoch in 1, 2:
        rig.sent_to_worker.clear()
        assert play(rig, spoken(), 80) == ["session.resumed"]
        heard = [frame for tick in told(rig, link.Tick) for frame in tick.frames]
        assert spoken() in b"".join(frame.pcm or bytes(960) for frame in heard)
        assert [frame.index for frame in heard] == list(range(heard[0].index, heard[-1].index + 1))
        assert {frame.epoch for frame in heard} == {epoch}
        assert play(rig, b"", 500) == ["session.paused"] and not rig.has_worker
    assert len(rig.frames) == rig.session.stream.frames
    assert rig.session.stream.pacer.late_frames == 0
    assert 6 <= rig.session.usage_s <= 9


@pytest.mark.parametrize("kind", NOISES)
def test_noise_does_not_wake_it(kind):
    assert play(running(**STANDBY), to_pcm(noise(kind, 5).samples)) == []


def test_muted_speech_does_not_wake_it_and_no_timeout_means_no_pause():
    rig = running(wake_policy={"type": "speech", "vad_threshold": 0.6})
    rig.send({"type": "session.input_audio.mute"})
    assert play(rig, spoken()) == []
    rig.send({"type": "session.input_audio.unmute"})
    assert play(rig, spoken(), 3_000) == ["session.resumed"]


def test_a_new_worker_gets_the_history_and_then_the_appends_that_waited():
    rig = running(input=[{"role": "user", "content": [{"text": "I am Ada."}]}], **STANDBY)
    play(rig, spoken())
    rig.tick(notes=[asked := Word("user", "Hello", 0, 300)])
    assert play(rig, b"", 1_000) == []
    rig.tick(notes=[answered := Word("assistant", "Hi", 900, 990)])
    assert play(rig, b"", 300) == ["session.paused"]
    assert rig.send(wire.append("thinking")) + rig.tick(100) == []
    events = rig.send(wire.append("commentary")) + rig.tick()
    assert [event["type"] for event in events] == [
        "session.resumed",
        "session.thinking.appended",
        "session.commentary.appended",
    ]
    assert told(rig, link.Open)[-1].entries == [
        Seed("user", "I am Ada."),
        Policy(),
        asked,
        answered,
    ]


def test_a_wake_without_room_is_an_error_and_later_speech_tries_again():
    rig = running(**STANDBY)
    rig.refusal = ServerError("server_at_capacity", "Every slot is in use.")
    assert play(rig, spoken(), 150) == ["error"]
    rig.refusal = None
    assert play(rig, spoken()) == ["session.resumed"]


def test_commentary_at_the_last_moment_holds_the_pause_off():
    rig = running(**STANDBY)
    play(rig, spoken(), 90)
    rig.send(wire.append("commentary"))
    assert play(rig, b"", 500) == ["session.commentary.appended"]
    assert play(rig, b"", 1_100) == ["session.paused"]


def test_speech_wakes_it_over_steady_noise():
    hiss, voice = noise("hiss", 12).samples, speak("Hello, is anyone there?").samples
    hiss[-2 * len(voice) : -len(voice)] += voice
    assert play(running(**STANDBY), to_pcm(hiss)) == ["session.resumed"]


def test_rules_cannot_outgrow_what_a_worker_can_be_sent():
    rig = running()
    answers = [rig.send(wire.append("instructions", "x" * 4_000)) + rig.tick() for _ in range(26)]
    assert [event["type"] == "error" for [event] in answers] == [False] * 25 + [True]


def test_standby_holds_no_slot(tmp_path):
    with (
        running_server(tmp_path, "--models", "echo", "--capacity", 1) as server,
        calling(server, **STANDBY) as early,
        calling(server) as busy,
        calling(server, **STANDBY) as late,
    ):
        early.send(wire.audio(spoken()))
        assert early.error()["code"] == "server_at_capacity"
        early.close()
        busy.close()
        late.send(wire.audio(spoken()))
        late.expect("session.resumed")
        late.expect("session.paused")
        eventually(lambda: server.processes("worker")[0]["sessions"] == 0)
