import io

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from antiphon.api.cli.talk.audio import read_audio
from antiphon.api.cli.talk.captions import Captions
from antiphon.api.cli.talk.connection import session_url
from antiphon.api.cli.talk.devices import SpeakerQueue
from antiphon.api.cli.talk.files import FileCaller
from antiphon.inference.link.pcm import level_db, to_pcm

LOUD = np.full(480, 0.2, np.float32)


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def screen(self):
        rows = []
        for row in self.getvalue().replace("\x1b[?7l", "").replace("\x1b[?7h", "").split("\n"):
            *erased, row = row.split("\x1b[F\x1b[K")
            rows[len(rows) - len(erased) :] = [row]
        return rows[:-1]


@pytest.mark.parametrize(
    ("name", "codec", "rate_hz", "layout"),
    [
        ("a.wav", "pcm_u8", 11_025, "mono"),
        ("a.wav", "pcm_mulaw", 8000, "mono"),
        ("a.wav", "pcm_s24le", 96_000, "5.1"),
        ("a.wav", "pcm_f64le", 48_000, "7.1"),
        ("take:1.flac", "flac", 44_100, "stereo"),
        ("a.aiff", "pcm_s16be", 22_050, "stereo"),
        ("a.mp3", "libmp3lame", 44_100, "stereo"),
        ("a.m4a", "aac", 32_000, "mono"),
        ("a.ogg", "libopus", 48_000, "stereo"),
    ],
)
def test_any_common_file_keeps_its_length_pitch_and_level(tmp_path, name, codec, rate_hz, layout):
    tone = (0.2 * np.sin(2 * np.pi * 440 * np.arange(rate_hz) / rate_hz)).astype(np.float32)
    channels = av.AudioLayout(layout).nb_channels
    frame = av.AudioFrame.from_ndarray(np.repeat(tone, channels)[None], "flt", layout)
    frame.sample_rate, frame.pts = rate_hz, 0
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream(codec, rate_hz, layout=layout)
        container.mux(stream.encode(frame) + stream.encode(None))
    samples = read_audio(tmp_path / name)
    assert len(samples) == pytest.approx(24_000, rel=0.05)
    assert np.abs(np.fft.rfft(samples, 24_000)).argmax() == 440
    assert level_db(samples) == pytest.approx(level_db(tone), abs=1)


@pytest.mark.parametrize(
    ("given_url", "expected"),
    [
        ("http://h:1", "ws://h:1/v1/live/sessions"),
        ("https://h/voice/v1/", "wss://h/voice/v1/live/sessions"),
        ("ws://h/v1/live/sessions", "ws://h/v1/live/sessions"),
    ],
)
def test_urls(given_url, expected):
    assert session_url(given_url) == expected


@pytest.mark.parametrize(
    ("answer_frames", "length_s"),
    [
        (range(0), 9),
        (range(10, 20), 9),
        (range(100, 150), 5),
        ([*range(100, 150), *range(200, 1000)], 22),
    ],
    ids=["none", "only during the question", "short", "long with a pause"],
)
def test_a_file_call_lasts_until_its_answer_has_finished(answer_frames, length_s):
    caller, frames = FileCaller(np.tile(LOUD, 50)), 0
    while caller.next_frame() is not None:
        caller.listen(to_pcm(LOUD) if frames in answer_frames else bytes(960))
        frames += 1
    assert frames == 50 * length_s


def test_a_file_call_outlasts_a_holding_phrase_to_hear_the_result():
    caller, frames = FileCaller(np.tile(LOUD, 50)), 0
    text = {"type": "response.event", "event": {"type": "response.output_text.delta"}}
    events = {60: {"type": "session.delegation.created"}, 900: text}
    while caller.next_frame() is not None:
        caller.follow(events.get(frames, {"type": "info"}))
        caller.listen(to_pcm(LOUD) if frames in (70, 949) else bytes(960))
        frames += 1
    assert frames == 50 * 21


def test_overlapping_speakers_keep_their_own_lines():
    for out in (io.StringIO(), terminal := Terminal()):
        captions = Captions(out, 80)
        captions.add("Assistant", "Once", 0)
        captions.add("You", "Mhm.", 100)
        captions.add("Assistant", " upon", 1000)
        captions.tick(1500)
        expected = ["Assistant: Once upon", "You:       Mhm."]
        assert terminal.screen() == expected if out.isatty() else not out.getvalue()
        captions.tick(1600)
        assert (out.screen() if out.isatty() else out.getvalue().splitlines()) == expected


@given(st.lists(st.tuples(st.sampled_from(["You", "Assistant"]), st.text(), st.integers(0, 2000))))
def test_captions_lose_no_text_and_pass_on_no_control_character(deltas):
    terminal, now_ms = Terminal(), 0
    captions = Captions(terminal, 20)
    for speaker, text, wait_ms in deltas:
        captions.tick(now_ms := now_ms + wait_ms)
        captions.add(speaker, text, now_ms)
    captions.finish()
    assert all(row.isprintable() for row in terminal.screen())
    for who in ("You", "Assistant"):
        shown = "".join(row[11:] for row in terminal.screen() if row.startswith(who))
        sent = "".join(text for speaker, text, _ in deltas if speaker == who)
        assert shown.replace(" ", "") == "".join(filter(str.isprintable, sent)).replace(" ", "")


def test_the_speaker_sheds_a_backlog_of_silence_but_no_sound():
    queue = SpeakerQueue(1000)
    for _ in range(100):
        queue.put(bytes(40))
    queue.put(b"\1" * 400)
    assert queue.take(530) == bytes(120) + b"\1" * 400 + bytes(10)
