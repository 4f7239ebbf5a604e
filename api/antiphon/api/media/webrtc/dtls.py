"""The server's side of DTLS 1.3 or 1.2, on memory buffers, and the SRTP keys that it yields."""

import datetime
import math
from collections.abc import Mapping
from contextlib import suppress

import pylibsrtp
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from OpenSSL import SSL

from antiphon.api.media.webrtc import parts

# OpenSSL's own list sends a client without post-quantum keys back for another round trip.
_GROUPS = b"X25519MLKEM768:X25519:P-256:P-384"
_DTLS_1_2 = 0xFEFD
# OpenSSL would wait a second. After the quick tries, the peer is more likely gone than unlucky.
RESEND_S, _QUICK_RESENDS, _SLOW_RESEND_S = 0.1, 15, 1.0
# At 20 ms a packet, this outlasts any reordering that a call survives.
_REPLAY_WINDOW = 128
_READ_BYTES = 1 << 14
# Anyone could forge an alert or an ACK of epoch 0, and OpenSSL would end the handshake for it.
_FATAL_IN_PLAINTEXT = 21, 26


def make_context() -> tuple[SSL.Context, str]:
    """A context with a new certificate, and that one's SHA-256 fingerprint."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "antiphon")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - datetime.timedelta(days=1),
        not_valid_after=now + datetime.timedelta(days=3_650),
    ).sign(key, hashes.SHA256())
    context = SSL.Context(SSL.DTLS_METHOD)
    context.set_min_proto_version(_DTLS_1_2)
    context.set_options(SSL.OP_NO_QUERY_MTU | SSL.OP_NO_TICKET | SSL.OP_NO_RENEGOTIATION)
    context.set_session_cache_mode(SSL.SESS_CACHE_OFF)
    # Certificates are self-signed. `srtp` checks the peer's against its SDP.
    context.set_verify(SSL.VERIFY_PEER | SSL.VERIFY_FAIL_IF_NO_PEER_CERT, lambda *_: True)
    context.use_certificate(certificate)
    context.use_privatekey(key)
    context.set_tlsext_use_srtp(b":".join(one.openssl_profile for one in parts.SRTP_PROFILES))
    parts.set_groups(context, _GROUPS)
    return context, parts.certificate_digest(certificate, "sha-256")


class DtlsError(Exception):
    """The connection is over. The message is for the session's `error` event."""


class DtlsClosed(DtlsError):
    """The peer hung up."""


class Dtls:
    """Datagrams for the peer collect in `outgoing`."""

    def __init__(self, context: SSL.Context) -> None:
        self.established = False
        self.outgoing: list[bytes] = []
        self._ssl = SSL.Connection(context)
        self._ssl.set_ciphertext_mtu(parts.MAX_DATAGRAM_LENGTH)
        self._ssl.set_accept_state()
        self._flight: list[bytes] = []
        self._resends = 0
        self._resend_at_s = math.inf

    def receive(self, datagram: bytes, now_s: float) -> list[bytes]:
        """Returns the application's messages in it."""
        if datagram[0] in _FATAL_IN_PLAINTEXT and datagram[3:5] == bytes(2):
            return []
        self._ssl.bio_write(datagram)
        handshaking, messages = not self.established, []
        try:
            if handshaking:
                self._ssl.do_handshake()
                self.established = True
            while True:
                messages.append(self._ssl.recv(_READ_BYTES))
        except SSL.WantReadError:
            pass
        except SSL.ZeroReturnError:
            raise DtlsClosed from None
        except SSL.Error:
            raise DtlsError("The DTLS connection failed.") from None
        finally:
            written = self._collect()
        if handshaking and written:
            self._flight, self._resends, self._resend_at_s = written, 0, now_s + RESEND_S
        if messages:
            self.confirm()
        return messages

    def confirm(self) -> None:
        """The peer has used the new keys, so our last flight has reached it."""
        self._flight, self._resend_at_s = [], math.inf

    def tick(self, now_s: float) -> None:
        if now_s >= self._resend_at_s:
            # All of it: peers drop a flight's later datagrams if they come before its first.
            self.outgoing += self._flight
            self._resends += 1
            self._resend_at_s += RESEND_S if self._resends < _QUICK_RESENDS else _SLOW_RESEND_S

    def send(self, message: bytes) -> None:
        self._ssl.send(message)
        self._collect()

    def close(self) -> None:
        with suppress(SSL.Error):
            self._ssl.shutdown()
        self._collect()

    def srtp(self, fingerprints: Mapping[str, str]) -> tuple[pylibsrtp.Session, pylibsrtp.Session]:
        """The inbound and outbound sessions, if the peer is the one that its SDP named."""
        certificate = self._ssl.get_peer_certificate(as_cryptography=True)
        if certificate is None or any(
            parts.certificate_digest(certificate, algorithm) != value
            for algorithm, value in fingerprints.items()
        ):
            raise DtlsError("The peer's certificate does not match the offer's fingerprint.")
        chosen = self._ssl.get_selected_srtp_profile()
        profile = next((one for one in parts.SRTP_PROFILES if one.openssl_profile == chosen), None)
        if profile is None:
            raise DtlsError("The peer has no SRTP profile in common with this server.")
        size = 2 * (profile.key_length + profile.salt_length)
        material = self._ssl.export_keying_material(b"EXTRACTOR-dtls_srtp", size)

        def session(side: int, direction: int) -> pylibsrtp.Session:
            policy = pylibsrtp.Policy(
                key=profile.get_key_and_salt(material, side),
                ssrc_type=direction,
                srtp_profile=profile.libsrtp_profile,
            )
            policy.window_size = _REPLAY_WINDOW
            return pylibsrtp.Session(policy)

        inbound = session(0, pylibsrtp.Policy.SSRC_ANY_INBOUND)
        return inbound, session(1, pylibsrtp.Policy.SSRC_ANY_OUTBOUND)

    def _collect(self) -> list[bytes]:
        try:
            datagrams = parts.pack_dtls_records(self._ssl.bio_read(_READ_BYTES))
        except SSL.WantReadError:
            return []
        self.outgoing += datagrams
        return datagrams
