"""All that Antiphon takes from aiortc, aioice and pyOpenSSL beyond their public interfaces.

pyproject.toml pins their versions, and tests/api/webrtc/test_parts.py checks each use.
"""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, cast, override

from aioice import stun
from aioice.ice import get_host_addresses
from aiortc import RTCDtlsTransport, RTCSctpCapabilities, RTCSctpTransport, rtp, sdp
from aiortc import rtcsctptransport as sctp
from aiortc.rtcdtlstransport import (
    MAX_DATAGRAM_LENGTH,
    SRTP_PROFILES,
    X509_DIGEST_ALGORITHMS,
    certificate_digest,
    pack_dtls_records,
)
from OpenSSL import SSL

__all__ = [
    "MAX_CHANNEL_MESSAGE_BYTES",
    "MAX_DATAGRAM_LENGTH",
    "SPED_ACKS",
    "SPED_DATA",
    "SRTP_PROFILES",
    "X509_DIGEST_ALGORITHMS",
    "Association",
    "certificate_digest",
    "get_host_addresses",
    "pack_dtls_records",
    "read_sctp_init",
    "rtp",
    "sdp",
    "set_groups",
    "stun",
    "write_sctp_init",
]

MAX_CHANNEL_MESSAGE_BYTES = sctp.LOCAL_MAX_MESSAGE_SIZE
MAX_CHANNELS = 16

# aioice drops the attributes that its tables lack.
SPED_DATA, SPED_ACKS = "DTLS-IN-STUN-DATA", "DTLS-IN-STUN-ACK"
for _code, _name in (0xC070, SPED_DATA), (0xC071, SPED_ACKS):
    _entry = _code, _name, stun.pack_bytes, stun.unpack_bytes
    stun.ATTRIBUTES_BY_TYPE[_code] = stun.ATTRIBUTES_BY_NAME[_name] = _entry

# aiortc waits 3 s for its first retransmission, and never under 1 s.
_FIRST_RTO_S, _LONGEST_RTO_S = 0.1, 3
# A peer may hold an acknowledgement back for 200 ms.
_DELAYED_ACK_S = 0.22


def set_groups(context: SSL.Context, groups: bytes) -> None:
    if not cast(Any, SSL)._lib.SSL_CTX_set1_curves_list(context._context, groups):
        raise RuntimeError(f"OpenSSL lacks one of the groups {groups.decode()}")


def write_sctp_init(tag: int, first_tsn: int) -> bytes:
    """The INIT chunk of an `Association` with these numbers."""
    init = sctp.InitChunk()
    init.initiate_tag, init.initial_tsn = tag, first_tsn
    init.advertised_rwnd = sctp.RECEIVE_WINDOW
    init.outbound_streams = init.inbound_streams = sctp.MAX_STREAMS
    init.params = [
        (sctp.SCTP_PRSCTP_SUPPORTED, b""),
        (
            sctp.SCTP_SUPPORTED_CHUNK_EXT,
            bytes([sctp.ForwardTsnChunk.type, sctp.ReconfigChunk.type]),
        ),
    ]
    return bytes(init)


def read_sctp_init(chunk: bytes) -> sctp.InitChunk:
    """Raises `ValueError` unless it is an INIT chunk."""
    length = int.from_bytes(chunk[2:4])
    if not 20 <= length <= len(chunk) or chunk[0] != sctp.InitChunk.type:
        raise ValueError("it is not an SCTP INIT chunk")
    init = sctp.InitChunk(body=chunk[4:length])
    if not (init.initiate_tag and init.inbound_streams and init.outbound_streams):
        raise ValueError("its tag or a count of streams is zero")
    return init


class _Wire:
    """Stands where aiortc's SCTP expects its DTLS transport."""

    state, _role = "connected", "server"

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.write = write

    async def _send_data(self, data: bytes) -> None:
        self.write(data)

    def _register_data_receiver(self, receiver: object) -> None:
        pass

    _unregister_data_receiver = _register_data_receiver


class Association(RTCSctpTransport):
    """aiortc's SCTP without its tasks. With the peer's INIT from SNAP, it skips the handshake."""

    def __init__(
        self, write: Callable[[bytes], None], tag: int, first_tsn: int, peer_init: bytes
    ) -> None:
        self._wire, self._peer_init = _Wire(write), peer_init
        super().__init__(cast(RTCDtlsTransport, self._wire))
        self._local_verification_tag = tag
        self._local_tsn = self._reconfig_request_seq = first_tsn
        self._last_sacked_tsn = self._advanced_peer_ack_tsn = sctp.tsn_minus_one(first_tsn)
        self._rto = _FIRST_RTO_S

    @property
    def all_acknowledged(self) -> bool:
        return not (self._data_channel_queue or self._outbound_queue or self._sent_queue)

    def begin(self, peer_port: int) -> None:
        _run(self.start(RTCSctpCapabilities(maxMessageSize=0), peer_port))

    def receive(self, packet: bytes) -> None:
        _run(self._handle_data(packet))

    def drop(self) -> None:
        """Stops its timers, without a word to the peer."""
        self._wire.write = lambda packet: None
        self._handle_disconnect()

    @override
    async def _init(self) -> None:
        if not self._peer_init:
            await super()._init()
            return
        # Taking the INIT in sets the peer's numbers. Its answer went in the SDP.
        write, self._wire.write = self._wire.write, lambda packet: None
        await self._receive_chunk(read_sctp_init(self._peer_init))
        self._wire.write = write
        self._set_association_state(sctp.AssociationState.ESTABLISHED)

    @override
    async def _data_channel_receive(self, stream_id: int, pp_id: int, data: bytes) -> None:
        if stream_id in self._data_channels or len(self._data_channels) < MAX_CHANNELS:
            await super()._data_channel_receive(stream_id, pp_id, data)

    @override
    def _t1_expired(self) -> None:
        self._rto = min(2 * self._rto, _LONGEST_RTO_S)
        super()._t1_expired()

    @override
    def _t1_cancel(self) -> None:
        self._rto = _FIRST_RTO_S
        super()._t1_cancel()

    @override
    def _update_rto(self, R: float) -> None:
        super()._update_rto(R)
        assert self._srtt is not None and self._rttvar is not None
        self._rto = min(self._rto, self._srtt + max(4 * self._rttvar, _DELAYED_ACK_S))


def _run(step: Coroutine[Any, Any, None]) -> None:
    """aiortc's SCTP awaits nothing but its transport, and ours never suspends."""
    with suppress(StopIteration):
        step.send(None)
        raise RuntimeError("SCTP suspended")
