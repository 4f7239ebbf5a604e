"""Reads a client's SDP offer and writes the answer. It runs in api, away from the audio."""

import base64
import re
import time
from collections.abc import Sequence
from typing import NoReturn

from msgspec.structs import replace

from antiphon.api.media.webrtc import parts
from antiphon.api.media.webrtc.parts import sdp
from antiphon.api.media.webrtc.terms import Identity, Terms, write_ufrag
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.protocol.limits import MAX_SDP_LINES, MAX_SDP_SECTIONS

_ANSWERED_DIRECTIONS = {
    "sendrecv": "sendrecv",
    "sendonly": "recvonly",
    "recvonly": "sendonly",
    "inactive": "inactive",
}
# The engine hears 24 kHz, so more bandwidth would only take bits from FEC.
_OPUS_PARAMETERS = "minptime=10;useinbandfec=1;maxplaybackrate=24000"
# The rest, candidates included, is of no use to this server, and some of it is slow to parse.
_NEEDED_LINE = re.compile(
    r"[vm]=|a=(group|mid|bundle-only|ice-(lite|options|ufrag|pwd)|fingerprint|setup|rtcp-mux|rtpmap"
    r"|fmtp|sendrecv|sendonly|recvonly|inactive|sctp-(port|init)|max-message-size)(:|$)"
)
_HOST_PRIORITY = 2_130_706_431
# What RFC 8841 says to assume.
_DEFAULT_MESSAGE_BYTES = 65_536


class Offer:
    """Raises `ProtocolError` for one that cannot make a call."""

    def __init__(self, text: str, channel_id: int | None) -> None:
        lines = [line.strip() for line in text.removeprefix("\ufeff").splitlines()]
        lines = [line for line in lines if _NEEDED_LINE.match(line)]
        if not lines or lines[0] != "v=0":
            _refuse("it does not start with 'v=0'")
        if sum(line.startswith("m=") for line in lines) > MAX_SDP_SECTIONS:
            _refuse(f"it has more than {MAX_SDP_SECTIONS} media sections")
        if len(lines) > MAX_SDP_LINES:
            _refuse("it lists too many codecs")
        text = "\n".join(lines)
        try:
            description = sdp.SessionDescription.parse(text)
        except ValueError as error:
            _refuse(excerpt(str(error)))
        self._sections = description.media
        self._audio, payload_type = _choose_audio(self._sections)
        self._bundle = next(
            (
                group.items
                for group in description.group
                if group.semantic == "BUNDLE" and self._audio.rtp.muxId in group.items
            ),
            [],
        )
        self._data = self._choose_data()
        self._sped = "sped" in (self._audio.ice_options or "").split()
        if channel_id is not None and self._data is None:
            _refuse("it has no data section for the channel that 'dcid' names")
        capabilities = self._data and self._data.sctpCapabilities
        self.terms = Terms(
            fingerprints=_fingerprints(self._audio),
            payload_type=payload_type,
            wants_audio=self._audio.direction not in ("sendonly", "inactive"),
            sctp_port=(self._data and self._data.sctp_port) or 0,
            max_message_bytes=min(
                capabilities.maxMessageSize if capabilities else _DEFAULT_MESSAGE_BYTES, 1 << 30
            ),
            sctp_init=_sctp_init(text) if self._data else b"",
            channel_id=channel_id,
        )

    def forgo(self, *, sped: bool, snap: bool) -> None:
        """The answer leaves these out, so the peer falls back to the ordinary handshakes."""
        self._sped &= not sped
        if snap:
            self.terms = replace(self.terms, sctp_init=b"")

    def answer(
        self,
        identity: Identity,
        addresses: Sequence[tuple[str, int]],
        peer_id: str,
        ticket_expires_at: int = 0,
    ) -> str:
        numbers, ufrag = identity.numbers(peer_id), write_ufrag(peer_id, ticket_expires_at)
        host, port = addresses[0]
        transport = [
            f"c=IN {'IP6' if ':' in host else 'IP4'} {host}",
            f"a=ice-ufrag:{ufrag}",
            f"a=ice-pwd:{identity.password(ufrag)}",
            *(["a=ice-options:sped"] if self._sped else []),
            f"a=fingerprint:sha-256 {identity.fingerprint}",
            # As the DTLS client, OpenSSL would wait a round trip for its last acknowledgement.
            "a=setup:passive",
            *(
                f"a=candidate:{n + 1} 1 udp {_HOST_PRIORITY - 256 * n} {ip} {udp_port} typ host"
                for n, (ip, udp_port) in enumerate(addresses)
            ),
            "a=end-of-candidates",
        ]
        accepted, sections = [], []
        for section in self._sections:
            mid = [f"a=mid:{section.rtp.muxId}"] if section.rtp.muxId else []
            if taken := self._accept(section, numbers.ssrc, numbers.sctp_tag, numbers.sctp_tsn):
                accepted.append(section.rtp.muxId)
                head = f"m={section.kind} {port} {section.profile} {taken[0]}"
                sections += [head, *transport, *mid, *taken[1]]
            else:
                head = f"m={section.kind} 0 {section.profile} {section.fmt[0]}"
                sections += [head, "c=IN IP4 0.0.0.0", *mid, "a=inactive"]
        bundle = " ".join(str(mid) for mid in self._bundle if mid in accepted)
        lines = [
            "v=0",
            # The version must rise with each answer to one peer.
            f"o=- {numbers.sdp_id} {time.time_ns() // 1000} IN IP4 0.0.0.0",
            "s=-",
            "t=0 0",
            "a=ice-lite",
            *([f"a=group:BUNDLE {bundle}"] if bundle else []),
            *sections,
        ]
        return "\r\n".join(lines) + "\r\n"

    def _choose_data(self) -> sdp.MediaDescription | None:
        for section in self._sections:
            if section.kind == "application" and section.sctp_port and _is_offered(section):
                if section.rtp.muxId not in self._bundle:
                    _refuse("its audio and data sections are not in one BUNDLE group")
                return section
        return None

    def _accept(
        self, section: sdp.MediaDescription, ssrc: int, sctp_tag: int, sctp_tsn: int
    ) -> tuple[object, list[str]] | None:
        """A section's format and attributes, or None to reject it."""
        if section is self._audio:
            number = self.terms.payload_type
            source = ["a=msid:antiphon voice", f"a=ssrc:{ssrc} cname:antiphon"]
            return number, [
                f"a={_ANSWERED_DIRECTIONS[section.direction or 'sendrecv']}",
                "a=rtcp-mux",
                f"a=rtpmap:{number} opus/48000/2",
                f"a=fmtp:{number} {_OPUS_PARAMETERS}",
                *(source if self.terms.wants_audio else []),
            ]
        if section is self._data:
            init = base64.b64encode(parts.write_sctp_init(sctp_tag, sctp_tsn)).decode()
            return "webrtc-datachannel", [
                "a=sctp-port:5000",
                f"a=max-message-size:{parts.MAX_CHANNEL_MESSAGE_BYTES}",
                *([f"a=sctp-init:{init}"] if self.terms.sctp_init else []),
            ]
        if self._bundle[:1] == [section.rtp.muxId] and section.port and section.rtp.codecs:
            # The bundle's transport hangs on its first section, so that one is only silenced.
            codec = section.rtp.codecs[0]
            parameters = sdp.parameters_to_sdp(codec.parameters)
            return codec.payloadType, [
                "a=inactive",
                "a=rtcp-mux",
                f"a=rtpmap:{codec.payloadType} {codec}",
                *([f"a=fmtp:{codec.payloadType} {parameters}"] if parameters else []),
            ]
        return None


def _refuse(cause: str) -> NoReturn:
    message = f"The SDP offer cannot be used: {cause.rstrip('.')}."
    raise ProtocolError("invalid_offer", message, "transport.sdp")


def _is_offered(section: sdp.MediaDescription) -> bool:
    return bool(section.port or section.bundle_only)


def _choose_audio(sections: Sequence[sdp.MediaDescription]) -> tuple[sdp.MediaDescription, int]:
    if not all(section.fmt for section in sections):
        _refuse("a media section lists no format")
    audio = [one for one in sections if one.kind == "audio" and _is_offered(one)]
    if not audio:
        _refuse("it has no audio section. Add the microphone's track before making the offer")
    for section in audio:
        for codec in section.rtp.codecs:
            number = codec.payloadType
            if (
                codec.mimeType.lower() == "audio/opus"
                and number is not None
                and number in section.fmt
            ):
                if not section.rtcp_mux:
                    _refuse("its audio section lacks 'a=rtcp-mux'")
                if not (section.ice and section.ice.usernameFragment and section.ice.password):
                    _refuse("it lacks 'a=ice-ufrag' or 'a=ice-pwd'")
                if section.ice.iceLite:
                    _refuse("it is ICE-lite, as this server is, so neither would connect")
                return section, number
    _refuse("it has no audio codec in common with this server, which needs Opus")


def _fingerprints(section: sdp.MediaDescription) -> dict[str, str]:
    if section.dtls is None:
        _refuse("it lacks 'a=setup'")
    if section.dtls.role == "server":
        _refuse("it has 'a=setup:passive', and this server needs 'actpass' or 'active'")
    known = {
        one.algorithm.lower(): one.value.upper()
        for one in section.dtls.fingerprints
        if one.algorithm.lower() in parts.X509_DIGEST_ALGORITHMS
    }
    if not known:
        _refuse(f"it has no 'a=fingerprint' in {', '.join(parts.X509_DIGEST_ALGORITHMS)}")
    for algorithm, value in known.items():
        size = parts.X509_DIGEST_ALGORITHMS[algorithm].digest_size
        if not re.fullmatch(f"([0-9A-F]{{2}}:){{{size - 1}}}[0-9A-F]{{2}}", value):
            _refuse(f"its {algorithm} fingerprint is not {size} bytes in hexadecimal")
    return known


def _sctp_init(text: str) -> bytes:
    if not (found := re.search(r"^a=sctp-init:(.*)$", text, re.MULTILINE)):
        return b""
    try:
        parts.read_sctp_init(chunk := base64.b64decode(found[1], validate=True))
    except ValueError as error:
        _refuse(f"'a=sctp-init' is invalid: {error}")
    return chunk
