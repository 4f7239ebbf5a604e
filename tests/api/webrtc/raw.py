"""A WebRTC client below any library's, which can stop at each stage and send what none would."""

import re
import socket
import struct
import time
from contextlib import suppress

import pylibsrtp
from OpenSSL import SSL

from antiphon.api.media.webrtc import opus, parts
from antiphon.api.media.webrtc.dtls import make_context
from antiphon.api.media.webrtc.parts import stun
from load.network import candidates, kind_of
from tests.api.client import PATIENCE_S, rest

SESSIONS = "/v1/live/sessions"
OFFER = """v=0
o=- 1 2 IN IP4 127.0.0.1
s=-
t=0 0
a=group:BUNDLE 0 1
m=audio 9 UDP/TLS/RTP/SAVPF 111 0
c=IN IP4 0.0.0.0
{transport}
a=mid:0
a=sendrecv
a=rtcp-mux
a=rtpmap:111 opus/48000/2
a=rtpmap:0 PCMU/8000
m=application 9 UDP/DTLS/SCTP webrtc-datachannel
c=IN IP4 0.0.0.0
{transport}
a=mid:1
a=sctp-port:5000
"""
TRANSPORT = "a=ice-ufrag:peer\na=ice-pwd:{}\na=fingerprint:sha-256 {}\na=setup:actpass"
ANY_FINGERPRINT = ":".join(["AB"] * 32)


def offer(fingerprint=ANY_FINGERPRINT):
    return OFFER.format(transport=TRANSPORT.format("p" * 22, fingerprint)).replace("\n", "\r\n")


def transport(sdp=None):
    return {"transport": {"type": "webrtc", "sdp": offer() if sdp is None else sdp}}


def attribute(sdp, name):
    return re.search(rf"^a={name}:(\S+)", sdp, re.MULTILINE)[1]


def make_secret(server, key=None, seconds=600, **session):
    body = {"session": {"model": "echo"} | session, "expires_after": {"seconds": seconds}}
    response = rest(server, "/v1/live/client_secrets", "POST", key, json=body)
    assert response.status_code == 201, response.text
    return response.json()["value"]


def check(ufrag, password, **attributes):
    fields = {"USERNAME": f"{ufrag}:peer", "PRIORITY": 1, "ICE-CONTROLLING": 1} | attributes
    message = stun.Message(stun.Method.BINDING, stun.Class.REQUEST, attributes=fields)
    message.add_message_integrity(password.encode())
    return bytes(message)


def udp_socket():
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    udp.bind(("127.0.0.1", 0))
    return udp


def received(udp, wait_s=0.3):
    """All that comes within the time."""
    datagrams, deadline_s = [], time.monotonic() + wait_s
    with suppress(TimeoutError):
        while (left_s := deadline_s - time.monotonic()) > 0:
            udp.settimeout(left_s)
            datagrams.append(udp.recv(2_048))
    return datagrams


class RawPeer:
    def __init__(self, server, newest_dtls=None):
        self.server, self.udp = server, udp_socket()
        context, self.fingerprint = make_context()
        if newest_dtls:
            context.set_max_proto_version(newest_dtls)
        self.ssl = SSL.Connection(context)
        self.ssl.set_ciphertext_mtu(1_200)
        self.ssl.set_connect_state()
        self.sent_frames = 0
        self._encoder, self._decoder = opus.Encoder(), opus.Decoder()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.udp.close()

    def post(self, key=None, path=SESSIONS, **body):
        body = transport(offer(self.fingerprint)) | body
        response = rest(self.server, path, "POST", key, json=body)
        if response.is_success:
            self.answer = response.json()["transport"]["sdp"]
            self.id = response.json().get("session", {}).get("id")
            self.address = candidates(self.answer)[0]
        return response

    def start(self, **session):
        assert self.post(session={"model": "echo"} | session).status_code == 201
        return self

    def ticket(self, secret):
        return self.post(secret, "/v1/live/tickets").json()["ticket"]

    def check(self, **attributes):
        ufrag, password = (attribute(self.answer, name) for name in ("ice-ufrag", "ice-pwd"))
        return check(ufrag, password, **attributes)

    def send(self, datagram):
        self.udp.sendto(datagram, self.address)

    def receive(self, kinds):
        self.udp.settimeout(PATIENCE_S)
        while kind_of(datagram := self.udp.recv(2_048)) not in kinds:
            if kind_of(datagram) == "sctp":
                # OpenSSL cannot hang up until it has read the handshake's acknowledgement.
                self.ssl.bio_write(datagram)
                with suppress(SSL.Error):
                    self.ssl.recv(2_048)
        return datagram

    def ping(self):
        self.send(self.check())
        return stun.parse_message(self.receive(["stun"]))

    def flight(self):
        """The DTLS datagrams that are due."""
        with suppress(SSL.WantReadError):
            self.ssl.do_handshake()
        try:
            return parts.pack_dtls_records(self.ssl.bio_read(1 << 14))
        except SSL.WantReadError:
            return []

    def hello(self):
        self.ping()
        for datagram in self.flight():
            self.send(datagram)

    def finish_handshake(self, send=None):
        """Reads the server's flights until our last one is sent, and SRTP's keys are known."""
        while True:
            self.ssl.bio_write(self.receive(["dtls", "sctp"]))
            if flight := self.flight():
                break
        for datagram in flight:
            (send or self.send)(datagram)
        name = self.ssl.get_selected_srtp_profile()
        [profile] = [one for one in parts.SRTP_PROFILES if one.openssl_profile == name]
        size = 2 * (profile.key_length + profile.salt_length)
        material = self.ssl.export_keying_material(b"EXTRACTOR-dtls_srtp", size)
        self.outbound, self.inbound = (
            pylibsrtp.Session(
                pylibsrtp.Policy(
                    key=profile.get_key_and_salt(material, side),
                    ssrc_type=direction,
                    srtp_profile=profile.libsrtp_profile,
                )
            )
            for side, direction in enumerate(
                [pylibsrtp.Policy.SSRC_ANY_OUTBOUND, pylibsrtp.Policy.SSRC_ANY_INBOUND]
            )
        )

    def connect(self):
        self.hello()
        self.finish_handshake()
        return self

    def packet(self, pcm):
        self.sent_frames += 1
        ssrc = int(self.fingerprint[:11].replace(":", ""), 16)
        header = struct.pack("!BBHII", 0x80, 111, self.sent_frames, 960 * self.sent_frames, ssrc)
        return self.outbound.protect(header + self._encoder.encode(pcm))

    def say(self, pcm):
        for at in range(0, len(pcm), 960):
            self.send(self.packet(pcm[at : at + 960]))

    def payload(self):
        return self.inbound.unprotect(self.receive(["rtp"]))[12:]

    def frame(self):
        return self._decoder.decode(self.payload())

    def hang_up(self):
        with suppress(SSL.Error):
            self.ssl.shutdown()
        self.send(self.ssl.bio_read(1 << 14))
