"""A media process's one UDP port. It finds each datagram's peer, and drops the rest unanswered."""

import asyncio
import logging
import secrets
import socket
import struct
import sys
import time
from collections import deque
from collections.abc import Callable

from antiphon.api.media.call import Call
from antiphon.api.media.input_buffer import FRAME_S
from antiphon.api.media.webrtc.dtls import make_context
from antiphon.api.media.webrtc.ice import Address, read_check
from antiphon.api.media.webrtc.peer import Peer
from antiphon.api.media.webrtc.rtp import source_of
from antiphon.api.media.webrtc.terms import Identity, Terms
from antiphon.api.protocol.errors import session_failed
from antiphon.api.protocol.limits import MAX_TICKET_S

log = logging.getLogger(__name__)

_DATAGRAM_BYTES = 2_048
# Under a flood, the tick still gets its turn.
_LONGEST_READ_S = 0.004
_LONGEST_WAIT_S = 1
_MOST_ADDRESSES = 16
_RECEIVE_BUFFER_BYTES = 2 << 20
_SHORTEST_DATAGRAM_BYTES = 12
# Waking for a packet costs more than handling it. From this many calls on, and while none is
# connecting, the port is read twice a tick, and the kernel says when each packet came.
_BATCH_FROM_CALLS = 3
_SO_TIMESTAMP = 0x400 if sys.platform == "darwin" else 29
_TIMEVAL = struct.Struct("qi")
_TIMEVAL_SPACE = socket.CMSG_SPACE(16)


class Port:
    """`on_ticket` is called when a ticket's first packet has made a peer that has no call yet."""

    def __init__(
        self, udp: socket.socket, accepting: Callable[[], bool], on_ticket: Callable[[], None]
    ) -> None:
        self.peers: dict[str, Peer] = {}
        # Their kill switches, which hold for new peers.
        self.allows_sped = self.allows_tickets = True
        self._udp, self._accepting, self._on_ticket = udp, accepting, on_ticket
        self._context, fingerprint = make_context()
        self.identity = Identity(fingerprint, secrets.token_bytes(32))
        self._by_address: dict[Address, Peer] = {}
        self._addresses: dict[Peer, deque[Address]] = {}
        # For a peer whose address has changed, and who has yet to notice and send a check.
        self._by_source: dict[bytes, Peer] = {}
        # Finished peers, until their tickets have surely expired.
        self._spent_until_s: dict[str, float] = {}
        udp.setblocking(False)
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
        udp.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        self._loop = asyncio.get_running_loop()
        self._batching = True
        self._set_batching(False)

    def is_spent(self, peer_id: str) -> bool:
        peer = self.peers.get(peer_id)
        return peer.finished if peer else peer_id in self._spent_until_s

    def join(self, peer_id: str, call: Call, terms: Terms, after: int | None = None) -> None:
        (self.peers.get(peer_id) or self._add(peer_id, time.monotonic())).join(call, terms, after)

    def read(self, now_s: float | None = None) -> None:
        started_s, unix_s = time.monotonic(), time.time()
        now_s = now_s or started_s
        while time.monotonic() - started_s < _LONGEST_READ_S:
            try:
                datagram, stamps, _, source = self._udp.recvmsg(_DATAGRAM_BYTES, _TIMEVAL_SPACE)
            except OSError:
                return
            if len(datagram) >= _SHORTEST_DATAGRAM_BYTES:
                seconds, microseconds = _TIMEVAL.unpack_from(stamps[0][2])
                # The bounds allow for a step of the wall clock.
                waited_s = min(max(0, unix_s - seconds - microseconds / 1e6), _LONGEST_WAIT_S)
                self._route(datagram, source, now_s - waited_s)
        self._set_batching(False)

    def after_tick(self, now_s: float) -> None:
        for peer_id, peer in list(self.peers.items()):
            try:
                if not peer.finished:
                    peer.after_tick(now_s)
            except Exception:
                _fail(peer)
            if peer.finished:
                self._remove(peer_id, now_s)
        calls = sum(peer.audio is not None for peer in self.peers.values())
        self._set_batching(_BATCH_FROM_CALLS <= calls == len(self.peers))
        if self._batching:
            self._loop.call_later(FRAME_S / 2, self.read)

    def _set_batching(self, batching: bool) -> None:
        if batching != self._batching:
            self._batching = batching
            if batching:
                self._loop.remove_reader(self._udp)
            else:
                self._loop.add_reader(self._udp, self.read)

    def _route(self, datagram: bytes, source: Address, now_s: float) -> None:
        """The first byte tells the protocols apart, as RFC 7983 has it."""
        peer, first = self._by_address.get(source), datagram[0]
        try:
            if 128 <= first < 192:
                if peer and not peer.finished and peer.receive_audio(datagram, source, now_s):
                    if peer.audio:
                        self._by_source.setdefault(source_of(datagram), peer)
                    return
                peer = self._by_source.get(source_of(datagram))
                if peer and not peer.finished and peer.receive_audio(datagram, source, now_s):
                    self._learn(peer, source)
            elif 20 <= first < 64:
                if peer and not peer.finished:
                    peer.receive_dtls(datagram, source, now_s)
            else:
                peer = None
                if not (check := read_check(datagram, self.identity)):
                    return
                peer = self._find(check.peer_id, check.ticket_expires_at, now_s)
                if peer and not peer.finished and peer.receive_check(check, source, now_s):
                    self._learn(peer, source)
        except Exception:
            _fail(peer)

    def _find(self, peer_id: str, ticket_expires_at: int, now_s: float) -> Peer | None:
        if peer := self.peers.get(peer_id):
            return peer
        valid = self.allows_tickets and time.time() < ticket_expires_at
        if not valid or self.is_spent(peer_id) or not self._accepting():
            return None
        peer = self._add(peer_id, now_s)
        self._set_batching(False)
        self._on_ticket()
        return peer

    def _add(self, peer_id: str, now_s: float) -> Peer:
        numbers = self.identity.numbers(peer_id)
        peer = Peer(peer_id, self._context, numbers, self._send, now_s, self.allows_sped)
        self.peers[peer_id], self._addresses[peer] = peer, deque()
        return peer

    def _learn(self, peer: Peer, address: Address) -> None:
        self._by_address[address] = peer
        known = self._addresses[peer]
        if address in known:
            known.remove(address)
        known.append(address)
        if len(known) > _MOST_ADDRESSES:
            _forget(self._by_address, known.popleft(), peer)

    def _remove(self, peer_id: str, now_s: float) -> None:
        peer = self.peers.pop(peer_id)
        for address in self._addresses.pop(peer):
            _forget(self._by_address, address, peer)
        for source in peer.audio.sources if peer.audio else ():
            _forget(self._by_source, source, peer)
        spent = self._spent_until_s
        spent[peer_id] = now_s + MAX_TICKET_S + 1
        while spent[oldest := next(iter(spent))] < now_s:
            del spent[oldest]

    def _send(self, datagram: bytes, address: Address) -> None:
        # A full buffer or a lost route is packet loss, which every layer above expects.
        try:  # noqa: SIM105
            self._udp.sendto(datagram, address)
        except OSError:
            pass


def _forget[K](peers: dict[K, Peer], key: K, peer: Peer) -> None:
    if peers.get(key) is peer:
        del peers[key]


def _fail(peer: Peer | None) -> None:
    """Peers share the port, so one's fault must not get past it."""
    log.exception("A WebRTC connection failed")
    if peer:
        peer.end("connection_lost", session_failed())
