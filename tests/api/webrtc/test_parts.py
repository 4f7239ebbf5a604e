"""What is taken from the libraries' internals, and the parsers of what the network sends."""

import asyncio
import struct
import zlib

import pytest
from aiortc import rtcsctptransport as sctp
from hypothesis import given, settings
from hypothesis import strategies as st
from OpenSSL import SSL

from antiphon.api.conversation.journal import Journal
from antiphon.api.conversation.scribe import Scribe
from antiphon.api.media.stream import Stream
from antiphon.api.media.webrtc import opus, parts
from antiphon.api.media.webrtc.channel import EventChannel
from antiphon.api.media.webrtc.ice import Responder, read_check
from antiphon.api.media.webrtc.parts import SPED_ACKS, SPED_DATA, stun
from antiphon.api.media.webrtc.rtp import AudioLine, payload_of
from antiphon.api.media.webrtc.terms import Identity, Numbers, Terms, new_peer_id, write_ufrag
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.server_events import Info
from tests.api import wire
from tests.api.webrtc.raw import check

IDENTITY, SOURCE = Identity("", b"key"), ("127.0.0.1", 5_000)
UFRAG = write_ufrag(PEER_ID := new_peer_id(), 123)
PASSWORD = IDENTITY.password(UFRAG)


def channel(tag, peer_tag, write, snap):
    init = parts.write_sctp_init(peer_tag, peer_tag) if snap else b""
    return EventChannel(Terms({}, 111, True, 5_000, 0, init, 3), Numbers(1, tag, tag, 1), write)


@pytest.mark.parametrize("snap", [True, False])
@pytest.mark.parametrize("lost", range(5))
def test_associations_open_and_deliver_whichever_packet_is_lost(snap, lost):
    async def run():
        loop, ends, sent = asyncio.get_running_loop(), [], []

        def write(to, packet):
            sent.append(packet)
            if len(sent) != lost:
                loop.call_soon(lambda: ends[to].receive(packet))

        ends.append(channel(11, 22, lambda packet: write(1, packet), snap))
        ends.append(channel(22, 11, lambda packet: write(0, packet), snap))
        ends[0].send(Info(code="greeting", message="x" * 3_000))
        async with asyncio.timeout(10):
            while not (ends[1].inbox and ends[0].all_delivered):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        for end in ends:
            end.close()
        return ends[1].inbox, sent

    [message], sent = asyncio.run(run())
    assert "x" * 3_000 in message
    assert any(packet[12] == sctp.InitChunk.type for packet in sent) != snap


def test_the_init_in_the_sdp_is_the_one_that_the_association_would_send():
    async def run():
        sent = []
        channel(11, 22, sent.append, snap=False).close()
        return sent[0][12:]

    assert asyncio.run(run()) == parts.write_sctp_init(11, 11)


def test_an_unknown_group_is_not_ignored():
    with pytest.raises(RuntimeError):
        parts.set_groups(SSL.Context(SSL.DTLS_METHOD), b"no-such-group")
    SSL._lib.ERR_clear_error()


def test_sped_data_is_taken_once_and_acknowledged_by_its_crc():
    responder, hello = Responder(), b"\x16 a first flight"
    checks = [read_check(check(UFRAG, PASSWORD, **{SPED_DATA: hello}), IDENTITY) for _ in range(2)]
    assert (checks[0].peer_id, checks[0].ticket_expires_at) == (PEER_ID, 123)
    assert [responder.take(one, SOURCE) for one in checks] == [hello, b""]
    answer = stun.parse_message(responder.answer(checks[1], SOURCE, handshaking=True))
    assert answer.check_message_integrity(PASSWORD.encode())
    assert answer.attributes[SPED_ACKS] == zlib.crc32(hello).to_bytes(4)
    plain = read_check(check(UFRAG, PASSWORD), IDENTITY)
    assert SPED_ACKS not in stun.parse_message(responder.answer(plain, SOURCE, True)).attributes


@settings(max_examples=1_000)
@given(st.integers(0, 119), st.binary(max_size=12), st.integers(0, 12))
def test_no_damaged_check_is_taken_for_a_good_one(at, inserted, removed):
    good = check(UFRAG, PASSWORD)
    damaged = good[:at] + inserted + good[at + removed :]
    if found := read_check(damaged, IDENTITY):
        # Only the fingerprint, and the length that counts it, lie outside the signature.
        assert found.peer_id == PEER_ID and damaged[4 : len(good) - 8] == good[4:-8]


@settings(max_examples=500)
@given(st.binary(min_size=12, max_size=80))
def test_a_payload_is_always_part_of_its_packet(packet):
    assert payload_of(packet) in packet[12:]


def test_a_payload_follows_sources_and_extension_and_ends_before_padding():
    header = bytes([0xB1, 111]) + bytes(10) + b"csrc" + b"\xbe\xde\x00\x01ext."
    assert payload_of(header + b"opus" + b"\0\0\3") == b"opus"


class Unprotected:
    """Stands for SRTP, so that arbitrary bytes reach the parsers behind it."""

    protect = protect_rtcp = unprotect = unprotect_rtcp = staticmethod(bytes)


@settings(max_examples=500)
@given(
    st.lists(
        st.tuples(
            st.integers(0x80, 0xBF),
            st.sampled_from([111, 0, 200, 201, 202, 203, 205, 206, 207]),
            st.binary(min_size=10, max_size=70),
        ),
        max_size=12,
    )
)
def test_any_rtp_and_rtcp_from_the_peer_leaves_the_line_working(packets):
    line = AudioLine(Unprotected, Unprotected, 111, 5)
    for n, (first, second, rest) in enumerate(packets):
        assert line.receive(bytes([first, second]) + rest, n * 0.02)
        assert len(line.input.pop(n * 0.02)) in (0, 960)
    assert opus.duration_samples(line.packet(b"")[12:]) == 480
    assert parts.rtp.RtcpPacket.parse(line.report(1))[0].ssrc == 5


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.integers(0, 15) | st.sampled_from([130, 192]), st.binary(max_size=40)))
)
def test_no_sctp_chunk_breaks_a_channel(chunks):
    async def run():
        end = channel(11, 22, lambda packet: None, snap=True)
        for kind, body in chunks:
            chunk = bytes([kind, 3]) + (4 + len(body)).to_bytes(2) + body + bytes(-len(body) % 4)
            end.receive(sctp.serialize_packet(5_000, 5_000, 11, chunk))
        end.close()
        return end.unsent_bytes

    assert asyncio.run(run()) == 0


def test_reports_count_loss_and_the_peers_reports_switch_fec_on_and_off():
    caller, server = (AudioLine(Unprotected, Unprotected, 111, ssrc) for ssrc in (1, 2))
    for n in range(101):
        packet = server.packet(b"")
        if n % 10 != 5:
            caller.receive(packet, n * 0.02)
    assert server.encoder.loss_percent == 0
    server.receive(report := caller.report(2), 2)
    assert parts.rtp.RtcpPacket.parse(report)[0].reports[0].packets_lost == 10
    assert server.encoder.loss_percent == 9
    for second in range(3, 12):
        caller.receive(server.packet(b""), second)
        server.receive(caller.report(second), second)
    assert server.encoder.loss_percent == 0


def test_a_report_may_follow_one_that_was_read_a_moment_later():
    caller, server = (AudioLine(Unprotected, Unprotected, 111, ssrc) for ssrc in (1, 2))
    server.receive(caller.packet(b""), 1)
    server.receive(caller.report(1), 1.001)
    assert parts.rtp.RtcpPacket.parse(server.report(1))[0].reports[0].dlsr == 0


@pytest.mark.parametrize(("set_back_s", "ssrc"), [(1, 1), (2.5, 1), (-0.9, 9)])
def test_a_sender_that_resets_its_clock_or_source_loses_no_speech(set_back_s, ssrc):
    line, encoder, heard = AudioLine(Unprotected, Unprotected, 111, 2), opus.Encoder(), []
    for n in range(100):
        stamp, source = 500_000 + 960 * n, 1
        if n >= 50:
            stamp, source = stamp - int(48_000 * set_back_s), ssrc
        header = struct.pack("!BBHII", 0x80, 111, n, stamp, source)
        line.receive(header + encoder.encode(wire.tone(0.02)), n * 0.02)
        heard.append(line.input.pop(n * 0.02 + 0.01))
    assert all(wire.peak(frame) > 4_000 for frame in heard) and line.input.delay_s < 0.02


def ignore(*_):
    pass


def test_speech_held_up_during_a_mute_is_not_heard_after_it():
    caller, server = (AudioLine(Unprotected, Unprotected, 111, ssrc) for ssrc in (1, 2))
    journal = Journal("live_1")
    stream = Stream(
        SessionConfig(model="echo"), journal, Scribe(journal, None), None, ignore, ignore
    )
    stream.line, stalled, heard = server.input, [], []
    for n in range(150):
        stream.muted = 20 <= n < 60
        stalled.append(caller.packet(wire.tone(0.02) if 30 <= n < 55 or n >= 130 else b""))
        while stalled and not 25 <= n < 60:
            server.receive(stalled.pop(0), n * 0.02)
        heard.append(wire.peak(stream.tick(n * 0.02 + 0.01, True) or bytes(2)) > 4_000)
    assert not any(heard[:130]) and all(heard[132:])
