"""A real server's UDP port, against a client that misbehaves."""

import os
import signal
import time
from contextlib import ExitStack
from random import Random

import psutil
import pytest

from antiphon.api.media.webrtc import opus
from antiphon.api.media.webrtc.parts import SPED_DATA, rtp
from load.network import kind_of
from tests.api import sockets, wire
from tests.api.client import eventually, rest, stored
from tests.api.processes import frozen, pid
from tests.api.webrtc import raw
from tests.api.webrtc.raw import RawPeer, received, udp_socket
from tests.server import running_server

DTLS_1_2 = 0xFEFD


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("port"), "--models", "echo") as server:
        yield server
        assert "Traceback" not in server.output()


def connections(server):
    return server.processes("media")[0]["connections"]


def assert_echoes(peer):
    peer.say(wire.tone(0.2))
    eventually(lambda: any(wire.peak(peer.frame()) > 4_000 for _ in range(10)))
    eventually(lambda: wire.peak(peer.frame()) == 0)


def ends_as(server, peer):
    return eventually(lambda: stored(server, peer)["close_reason"])


@pytest.mark.parametrize(("newest", "name"), [(None, "DTLSv1.3"), (DTLS_1_2, "DTLSv1.2")])
def test_each_version_of_dtls_carries_a_call_to_its_hangup(server, newest, name):
    with RawPeer(server, newest) as peer:
        assert_echoes(peer.start().connect())
        assert peer.ssl.get_protocol_version_name() == name
        if newest is None:
            peer.hang_up()
            assert ends_as(server, peer) == "remote_hangup"
        else:
            rest(server, f"{raw.SESSIONS}/{peer.id}/hangup", "POST")


def test_the_handshake_may_ride_in_checks(server):
    with RawPeer(server) as peer:
        peer.start()
        embed = lambda datagram: peer.send(peer.check(**{SPED_DATA: datagram}))  # noqa: E731
        for datagram in peer.flight():
            embed(datagram)
        peer.finish_handshake(embed)
        assert_echoes(peer)
        peer.hang_up()


def test_a_lost_flight_is_sent_again_unasked(server):
    with RawPeer(server) as peer:
        peer.start().hello()
        lost = peer.receive(["dtls"])
        peer.send(b"\x15\xfe\xfd" + bytes(7) + b"\x09\x00\x02\x02\x28")  # A forged fatal alert.
        eventually(lambda: peer.receive(["dtls"]) == lost)
        peer.ssl.bio_write(lost)
        peer.finish_handshake()
        assert_echoes(peer)
        peer.hang_up()


def test_speech_sent_before_the_handshakes_last_packet_arrives_is_heard(server):
    with RawPeer(server) as peer:
        peer.start().hello()
        peer.finish_handshake(send=(held := []).append)
        peer.say(wire.tone(0.2))
        for datagram in held:
            peer.send(datagram)
        assert any(wire.peak(peer.frame()) > 4_000 for _ in range(50))
        peer.hang_up()


def test_strangers_get_no_answer_and_make_no_state(server):
    rng = Random(0)
    with RawPeer(server) as peer, udp_socket() as stranger:
        assert_echoes(peer.start().connect())
        peer.send(seen_check := peer.check(**{"USE-CANDIDATE": None}))
        peer.send(seen_audio := peer.packet(b""))
        assert len(peer.receive(["stun"])) <= len(seen_check)
        before, unseen = connections(server), peer.check()
        junk = [seen_check, seen_audio, raw.check(raw.attribute(peer.answer, "ice-ufrag"), "guess")]
        junk += [raw.check("A" * 28, "guess"), *RawPeer(server).flight(), b""]
        junk += [whole[:size] for whole in (unseen, seen_audio) for size in range(len(whole))]
        junk += [bytes([first]) + rng.randbytes(rng.randrange(1_400)) for first in range(256)]
        for datagram in junk:
            stranger.sendto(datagram, peer.address)
        assert received(stranger) == []
        assert connections(server) <= before
        # Nor does junk under the peer's own address harm its call.
        for datagram in junk[1:]:
            peer.send(datagram)
        assert_echoes(peer)
        peer.hang_up()


@pytest.mark.parametrize("notices", [False, True], ids=["rebinding", "ice restart"])
def test_a_call_follows_its_client_to_a_new_address(server, notices):
    with RawPeer(server) as peer, peer.udp:
        assert_echoes(peer.start().connect())
        peer.udp, session_id, old = udp_socket(), peer.id, peer.answer
        if notices:
            assert peer.post(path=f"{raw.SESSIONS}/{session_id}/ice_restart").status_code == 200
            assert raw.attribute(old, "ice-ufrag") not in peer.answer
            assert peer.ping().attributes["XOR-MAPPED-ADDRESS"] == peer.udp.getsockname()
        assert_echoes(peer)
        with RawPeer(server) as other:
            refused = other.post(path=f"{raw.SESSIONS}/{session_id}/ice_restart")
            assert refused.json()["error"]["code"] == "invalid_offer"
        peer.hang_up()


def test_a_wrong_fingerprint_starts_nothing(server):
    with RawPeer(server) as peer:
        peer.fingerprint = raw.ANY_FINGERPRINT
        with sockets.websocket(server, f"/live/sessions/{peer.start().id}/attach") as sideband:
            peer.connect()
            error, closed = map(wire.official, sideband)
        assert (error["error"]["code"], closed["usage"]) == ("handshake_failed", {"seconds": 0})
        assert "rtp" not in map(kind_of, received(peer.udp))


def test_reported_loss_turns_fec_on(server):
    with RawPeer(server) as peer:
        peer.start().connect()
        ssrc = int(raw.attribute(peer.answer, "ssrc"))
        for lost, expected in (0, False), (26, True):
            report = rtp.RtcpRrPacket(9, [rtp.RtcpReceiverInfo(ssrc, lost, 0, 0, 0, 0, 0)])
            peer.send(peer.outbound.protect_rtcp(bytes(report)))
            peer.say(wire.tone(0.4))
            assert any(opus.has_fec(peer.payload()) for _ in range(40)) == expected
        [ours, _] = rtp.RtcpPacket.parse(peer.inbound.unprotect_rtcp(peer.receive(["rtcp"])))
        assert ours.ssrc == ssrc and ours.sender_info.packet_count > 0
        peer.hang_up()


def test_a_call_goes_on_while_api_is_frozen_or_dead(server):
    with RawPeer(server) as peer:
        peer.start()
        with frozen(server, "api"):
            assert_echoes(peer.connect())
        os.kill(pid(server, "api"), signal.SIGKILL)
        assert_echoes(peer)
        peer.hang_up()
        assert ends_as(server, peer) == "remote_hangup"


@pytest.mark.parametrize("count", [40, pytest.param(200, marks=pytest.mark.soak)])
def test_peers_that_vanish_at_each_stage_leave_nothing_behind(tmp_path, count):
    stages = {
        "ticket": lambda peer: peer.ticket(raw.make_secret(server)),
        "ticket's first packet": lambda peer: (stages["ticket"](peer), peer.ping()),
        "answer": RawPeer.start,
        "check": lambda peer: peer.start().ping(),
        "hello": lambda peer: peer.start().hello(),
        "connected": lambda peer: peer.start().connect().payload(),
    }
    serve = "--models", "echo", "--capacity", 1_024
    with running_server(tmp_path, *serve) as server, ExitStack() as stack:
        media = psutil.Process(pid(server, "media"))
        descriptors, last = media.num_fds(), {}
        for stage, reach in stages.items():
            for _ in range(count):
                last[stage] = peer = stack.enter_context(RawPeer(server))
                reach(peer)
                # The server still sends to the others, so their ports must not go to a new peer.
                if stage not in ("hello", "connected"):
                    peer.udp.close()
        assert connections(server) > 0
        deadline_s = time.monotonic() + 60
        while connections(server):
            assert time.monotonic() < deadline_s
            time.sleep(1)
        assert [one["sessions"] for one in server.status()["processes"]] == [0, 0, 0]
        assert media.num_fds() <= descriptors + 1
        for stage in "answer", "check", "hello", "connected":
            assert ends_as(server, last[stage]) == "connection_lost"
            assert bool(stored(server, last[stage])["usage"]["seconds"]) == (stage == "connected")
        assert_echoes(stack.enter_context(RawPeer(server)).start().connect())
        assert "Traceback" not in server.output()


def test_calls_enough_for_reading_in_batches_all_work_and_a_ticket_still_gets_in(tmp_path):
    with running_server(tmp_path, "--models", "echo") as server, ExitStack() as stack:
        peers = [stack.enter_context(RawPeer(server)).start().connect() for _ in range(4)]
        for peer in peers:
            assert_echoes(peer)
        late = stack.enter_context(RawPeer(server))
        late.ticket(raw.make_secret(server))
        assert_echoes(late.connect())
