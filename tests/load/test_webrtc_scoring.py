import asyncio
import json

import numpy as np
import pytest

from antiphon.api.cli.talk.audio import RATE_HZ
from antiphon.api.media.webrtc.opus import has_fec
from load.conversation.measures import Material
from load.conversation.tuning_cases import CASES
from load.network import udp_relay
from load.rtc_peer import rtc_call
from load.signals import noise
from load.voices import speak
from load.webrtc import scoring, simulated
from load.webrtc.__main__ import report
from load.webrtc.bench import Bench
from load.webrtc.wire import browser_packets

PER_MS = RATE_HZ // 1000


@pytest.fixture(scope="module")
def speech():
    return speak("The train to London leaves early in the morning.")


def test_a_piece_is_found_under_noise_and_only_where_it_is(speech):
    piece = speech.samples[500 * PER_MS : 800 * PER_MS]
    hiss = noise("hiss", 3, db=-35).samples
    assert scoring.find_ms(0.5 * piece + hiss[: len(piece)], speech.samples) == 500
    assert scoring.find_ms(piece, hiss) is None
    assert scoring.find_ms(np.zeros_like(piece), speech.samples) is None


@pytest.mark.parametrize(("start_ms", "length_ms"), [(0, 0), (0, 100), (300, 260), (940, 60)])
def test_a_stall_is_found_anywhere(start_ms, length_ms):
    heard = scoring.steady_sound(1).samples
    heard[start_ms * PER_MS : (start_ms + length_ms) * PER_MS] *= 0.05
    assert scoring.longest_stall_ms(heard) == length_ms


def test_the_simulated_browser_sends_fec_only_when_it_expects_loss(speech):
    assert not any(map(has_fec, browser_packets(speech.samples)))
    assert np.mean([*map(has_fec, browser_packets(speech.samples, 0.1))]) > 0.5


def test_the_simulation_sees_delay_that_the_link_adds(speech, monkeypatch):
    near = np.median(simulated.delays_ms(speech, 40, ppm=0))
    monkeypatch.setattr(simulated, "DRIFT_LINK", simulated.Link(delay_ms=200, jitter_ms=2))
    assert np.median(simulated.delays_ms(speech, 40, ppm=0)) - near == pytest.approx(200, abs=5)


def test_the_table_shows_a_missed_goal_and_a_failure():
    def turns(*times_ms):
        return [{"reply_ms": ms, "stages_ms": {"model": ms - 50}} for ms in times_ms]

    results = {
        "wire": {"websocket": turns(500, 900, 700), "webrtc": turns(570, 980, 790)},
        "cpu": {"error": "no echo"},
    }
    *_, whole, outside, _, failure = report(json.loads(json.dumps(results))).splitlines()
    assert "700 to 790 ms, +80 paired (n=3)" in whole and "| NO " in whole
    assert "50 to 50 ms, +0 paired" in outside and "| yes " in outside
    assert failure == "`cpu` failed: no echo"


def test_the_peer_hears_itself_from_the_stock_server_through_a_relay(speech, tmp_path):
    async def run():
        async with (
            Bench(Material(CASES, [], tmp_path), 1).server("stock") as system,
            udp_relay() as relay,
            rtc_call(system.url, None, {}, relay=relay) as peer,
        ):
            await peer.reply((await peer.say(speech)).start_ms)
            assert peer.events("session.started")[0].event["session"]["id"] == peer.session_id
            return np.concatenate([chunk.samples for chunk in peer.chunks])

    assert scoring.find_ms(speech.samples, asyncio.run(run())) is not None
