"""Starts sessions from offers, client secrets and Instant Connect tickets.

A secret is spent in the database before media hears of it, so however a ticket's first packet, an
offer and a WebSocket race, only one of them starts a session.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, Concatenate, NamedTuple
from weakref import WeakValueDictionary

import msgspec
from sqlalchemy.exc import SQLAlchemyError

from antiphon.api.accounts import client_secrets
from antiphon.api.conversation.heritage import Heritage
from antiphon.api.conversation.journal import Caller, new_session_id
from antiphon.api.fleet import control
from antiphon.api.fleet.follower import RECONNECT_S, Follower
from antiphon.api.http.credentials import spent_secret
from antiphon.api.http.forwarding import refer_to
from antiphon.api.http.gateway import Gateway, Stale, Unanswered, unavailable
from antiphon.api.media.webrtc.negotiation import Offer
from antiphon.api.media.webrtc.terms import Terms, new_peer_id
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.limits import MAX_TICKET_S
from antiphon.api.store.database import Database, first_line
from antiphon.api.store.tables import ClientSecret, SessionRow

log = logging.getLogger(__name__)

PURGE_INTERVAL_S = 60


class Ticket(msgspec.Struct):
    """`fingerprint` tells the run of the media process that it was made for."""

    id: str
    media_id: str
    fingerprint: str
    terms: Terms
    answer: str
    expires_at: int
    gateway_id: str = ""


class Answered(NamedTuple):
    session_id: str
    sdp: str


class Signalling:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        # So that the loser of a race sees how the winner fared.
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def start_with_key(
        self, caller: Caller, config: dict[str, Any], offer: Offer, heritage: Heritage | None = None
    ) -> Answered:
        follower, peer, answer = await self._invite(offer)
        begin = control.Begin(new_session_id(), caller, config, peer, heritage=heritage)
        try:
            await self._gateway.begin(follower, begin)
        except Stale:
            raise unavailable() from None
        return Answered(begin.session_id, answer)

    async def start_with_secret(self, secret: ClientSecret, offer: Offer) -> Answered:
        follower, peer, answer = await self._invite(offer)
        async with self._turn(secret):
            if not await self._spend(secret, follower, peer):
                raise unavailable()
        return Answered(secret.session_id, answer)

    async def start_for_socket(self, secret: ClientSecret) -> Follower:
        follower, _ = await self._gateway.least_busy()
        async with self._turn(secret):
            await self._spend(secret, follower, None)
        return follower

    async def issue_ticket(self, secret: ClientSecret, offer: Offer) -> Ticket:
        expires_at = min(secret.expires_at, int(time.time()) + MAX_TICKET_S)
        follower, peer, answer = await self._invite(offer, expires_at)
        fingerprint = peer.identity.fingerprint
        ticket = Ticket(
            peer.id,
            follower.media_id,
            fingerprint,
            peer.terms,
            answer,
            expires_at,
            self._gateway.roster.gateway_id,
        )
        stored = msgspec.to_builtins(ticket)
        async with self._turn(secret):
            if not await self._db(client_secrets.add_ticket, secret.session_id, ticket.id, stored):
                raise spent_secret()
        return ticket

    async def redeem(self, secret: ClientSecret, ticket_id: str) -> Answered | None:
        """Starts the ticket's session, or finds it running. None if the ticket is stale."""
        async with self._turn(secret):
            row = await self._db(client_secrets.find_by_ticket, ticket_id)
            if row is None or row.session_id != secret.session_id:
                return None
            ticket = msgspec.convert(row.ticket, Ticket)
            refer_to(ticket.gateway_id)
            follower = self._gateway.followers.get(ticket.media_id)
            if follower is None or (report := await follower.report()) is None:
                return None
            if row.spent_by is not None:
                found = await follower.find(row.session_id)
                begun = found is not None and found.peer_id == ticket.id
            elif (
                time.time() < ticket.expires_at
                and self._gateway.steward.orders.allows("instant_connect")
                and report.identity.fingerprint == ticket.fingerprint
            ):
                peer = control.Invitation(ticket.id, report.identity, ticket.terms)
                begun = await self._spend(row, follower, peer)
            else:
                begun = False
            return Answered(row.session_id, ticket.answer) if begun else None

    async def rejoin(
        self, follower: Follower, session_id: str, offer: Offer, after: int
    ) -> Answered:
        """A new peer connection, for a session that is being resumed."""
        if report := await follower.report():
            peer, answer = self._answer(follower, report, offer)
            outcome = await follower.rejoin(control.Rejoin(session_id, peer, after))
            if outcome and not outcome.stale:
                outcome.raise_fault()
                return Answered(session_id, answer)
        raise unavailable()

    async def restart_ice(self, row: SessionRow, offer: Offer) -> str:
        """Media needs no word of it: any password that it can derive is good for the peer."""
        follower, found = await self._gateway.running(row)
        if found.peer_id is None or found.terms is None:
            raise ProtocolError("invalid_value", "The session is not on WebRTC.", "transport")
        if found.terms.fingerprints != offer.terms.fingerprints:
            message = "An ICE restart must come from the session's own peer connection."
            raise ProtocolError("invalid_offer", message, "transport.sdp")
        if (report := await follower.report()) is None:
            raise unavailable()
        addresses = self._gateway.roster.udp_addresses[follower.media_id]
        # The answer keeps to what the first one settled.
        sped = self._gateway.steward.orders.allows("sped")
        offer.forgo(sped=not sped, snap=not found.terms.sctp_init)
        return offer.answer(report.identity, addresses, found.peer_id)

    async def watch_tickets(self, follower: Follower) -> None:
        """Settles each peer that a ticket's first packet has made in one media process."""
        settling: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                with suppress(OSError), closing(await follower.connect()) as link:
                    while True:
                        used = await link.request(control.AwaitTickets(), control.Tickets)
                        settling = {key: task for key, task in settling.items() if not task.done()}
                        for peer_id in set(used.peer_ids) - settling.keys():
                            settling[peer_id] = tasks.create_task(self._settle(follower, peer_id))
                await asyncio.sleep(RECONNECT_S)

    async def purge_secrets(self) -> None:
        while True:
            await asyncio.sleep(PURGE_INTERVAL_S)
            with suppress(SQLAlchemyError):
                await self._db(client_secrets.purge)

    async def _settle(self, follower: Follower, ticket_id: str) -> None:
        try:
            # The client hears of a refusal from the request that it races alongside.
            with suppress(ProtocolError):
                if secret := await self._db(client_secrets.find_by_ticket, ticket_id):
                    await self.redeem(secret, ticket_id)
        except SQLAlchemyError as error:
            log.warning("Cannot check a ticket yet: %s", first_line(error))
        else:
            await follower.deny(ticket_id)

    async def _invite(
        self, offer: Offer, ticket_expires_at: int = 0
    ) -> tuple[Follower, control.Invitation, str]:
        follower, report = await self._gateway.least_busy()
        return follower, *self._answer(follower, report, offer, ticket_expires_at)

    def _answer(
        self, follower: Follower, report: control.Report, offer: Offer, ticket_expires_at: int = 0
    ) -> tuple[control.Invitation, str]:
        allows = self._gateway.steward.orders.allows
        offer.forgo(sped=not allows("sped"), snap=not allows("snap"))
        peer = control.Invitation(new_peer_id(), report.identity, offer.terms)
        addresses = self._gateway.roster.udp_addresses[follower.media_id]
        return peer, offer.answer(peer.identity, addresses, peer.id, ticket_expires_at)

    async def _spend(
        self, secret: ClientSecret, follower: Follower, peer: control.Invitation | None
    ) -> bool:
        """False if the peer was stale. Unless a session may have started, the secret stays good."""
        user = peer.id if peer else "websocket"
        if not await self._db(client_secrets.spend, secret.session_id, user):
            raise spent_secret()
        caller = Caller(secret.project_id, secret.key_id)
        begin = control.Begin(secret.session_id, caller, secret.config, peer, by_secret=True)
        try:
            await self._gateway.begin(follower, begin)
        except (Stale, ProtocolError, SQLAlchemyError) as error:
            if not isinstance(error, Unanswered):
                await self._db(client_secrets.refund, secret.session_id, user)
            if isinstance(error, Stale):
                return False
            raise
        return True

    def _turn(self, secret: ClientSecret) -> asyncio.Lock:
        return self._turns.setdefault(secret.session_id, asyncio.Lock())

    async def _db[**P, R](
        self, query: Callable[Concatenate[Database, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        return await asyncio.to_thread(query, self._gateway.database, *args, **kwargs)
