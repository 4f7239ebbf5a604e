"""The control link to a media process, on which each request gets one answer.

Answers come in order, except those to `Begin`, `Revive` and `AwaitTickets`, which need a link to
themselves. A link that starts with `Attend` carries delegation's jobs instead.
"""

import asyncio
from collections import deque
from pathlib import Path
from typing import Any, Self

from msgspec import field

from antiphon.api.conversation.heritage import Heritage
from antiphon.api.conversation.journal import Caller, Page
from antiphon.api.conversation.tape import Take
from antiphon.api.delegation.jobs import Attend, Progress
from antiphon.api.fleet.rollout.orders import Findings as Findings
from antiphon.api.fleet.rollout.orders import Steer as Steer
from antiphon.api.media.webrtc.terms import Identity, Terms
from antiphon.api.protocol.errors import ErrorBody, ProtocolError
from antiphon.api.protocol.limits import MAX_SESSION_S
from antiphon.api.protocol.permissions import Via
from antiphon.api.telemetry.readings import Read, Readings, Strain
from antiphon.inference.link.connection import Connection, LinkError
from antiphon.inference.link.entries import Record
from antiphon.inference.link.messages import Duty, ModelOffer

# A media process that takes longer is frozen.
ANSWER_TIMEOUT_S = 2


class Ask(Record, frozen=True):
    """Asks for a `Report`."""


class WorkerReport(Record, frozen=True):
    """A worker as one media process sees it. It offers no `capacity` while it does not answer."""

    capacity: dict[str, int]
    sessions: dict[str, int]
    late_frames: int
    offers: dict[str, ModelOffer]
    duty: Duty
    silent_s: float
    version: str = ""
    region: str = ""
    # The engines of which a switch, a pin or a shadow run keeps new sessions from it.
    closed: tuple[str, ...] = ()
    # The sessions of other media processes, as a fleet's worker last told this one.
    elsewhere: dict[str, int] = field(default_factory=dict)
    listed: bool = True


class Report(Record, frozen=True):
    """`boot_id` is new at each start of the process. `late_ticks` ran over a frame behind."""

    boot_id: str
    identity: Identity
    accepting: bool
    connections: int
    late_ticks: int
    workers: dict[str, WorkerReport]
    has_resumable: bool = False
    calls: int = 0
    retiring: bool = False
    strain: Strain | None = None
    # The journals and recordings that api has yet to take.
    unstored: int = 0


class Posting(Record, frozen=True):
    """`distance` is the place of its region among those that the gateway uses: 0 for its own."""

    worker_id: str
    address: str
    distance: int


class Post(Record, frozen=True):
    """All the fleet's workers to which new sessions may go. The answer is `Done`."""

    postings: list[Posting]


class Retire(Record, frozen=True):
    """The gateway is stopping. That many resumable calls are let go. The answer is a `Report`."""

    resumable: int = 0


class Follow(Record, frozen=True):
    """Acknowledges each journal up to an entry number, and asks for the `Pages` that follow."""

    stored: dict[str, int]


class Pages(Record, frozen=True):
    pages: list[Page]


class DatabaseFull(Record, frozen=True):
    """The pages could not be stored for lack of room. The answer is `Done`."""


class Collect(Record, frozen=True):
    """Acknowledges each tape up to a frame, gives others up, and asks for `Takes`."""

    stored: dict[str, int]
    discarded: list[str]


class Takes(Record, frozen=True):
    """`unfinished` has every session of which more audio may come."""

    takes: list[Take]
    unfinished: list[str]


class HangUp(Record, frozen=True):
    """Ends a session, if this process has it. The answer is `Done`."""

    session_id: str
    blocked: bool = False


class Done(Record, frozen=True):
    pass


class Count(Record, frozen=True):
    """Asks for a `Census`."""


class Census(Record, frozen=True):
    """Whose each call is, by session ID, started or not. `listeners` have sidebands."""

    calls: dict[str, Caller]
    listeners: list[Caller]


class Verdict(Record, frozen=True):
    """For all of a caller's calls. A `fault` ends them, after the `warning` if there is one."""

    caller: Caller
    # An `info` event's code and message.
    warning: tuple[str, str] | None
    # An `ErrorBody`.
    fault: dict[str, Any] | None = None

    @classmethod
    def of(cls, caller: Caller, warning: tuple[str, str] | None, error: ProtocolError) -> Self:
        return cls(caller, warning, error.body().model_dump())

    def error(self) -> ProtocolError | None:
        return ErrorBody.model_validate(self.fault).error() if self.fault else None


class Enforce(Record, frozen=True):
    """api repeats a verdict for as long as it holds. The answer is `Done`."""

    verdicts: list[Verdict]


class Invitation(Record, frozen=True):
    """A WebRTC peer whose answer was written for the media process of this `identity`."""

    id: str
    identity: Identity
    terms: Terms


class Grant(Record, frozen=True):
    """The terms on which a session was admitted."""

    longest_s: int = MAX_SESSION_S
    notice: str = ""


class Begin(Record, frozen=True):
    """Starts a session for a `peer`, or else for a WebSocket that is about to be handed over."""

    session_id: str
    caller: Caller
    config: dict[str, Any]
    peer: Invitation | None
    by_secret: bool = False
    grant: Grant = Grant()
    heritage: Heritage | None = None


class Bequeath(Record, frozen=True):
    """The WebSocket that is about to be handed over is for a fork. The answer is `Done`."""

    session_id: str
    heritage: Heritage


class Revive(Record, frozen=True):
    """Takes a session up from its checkpoint, to wait for its client. The answer is an `Outcome`.

    Its journal goes on from entry number `first`, and the client has had events up to `after`.
    """

    session_id: str
    caller: Caller
    epoch: int
    first: int
    usage_s: int
    parts: dict[str, bytes]
    until_unix_s: float
    token: str
    after: int


class Rejoin(Record, frozen=True):
    """A peer is to take a call over. The answer is an `Outcome`."""

    session_id: str
    peer: Invitation
    after: int


class Release(Record, frozen=True):
    """Another process is waiting to take the session up. The answer is `Done`."""

    session_id: str


class Evict(Record, frozen=True):
    """Each session has moved on from that epoch of its journal. The answer is `Done`."""

    epochs: dict[str, int]


class Outcome(Record, frozen=True):
    """Answers `Begin`. It is `stale` if its peer is spent, or of an earlier run of the process."""

    # An `ErrorBody`.
    fault: dict[str, Any] | None
    stale: bool = False

    @classmethod
    def of(cls, error: ProtocolError) -> Self:
        return cls(error.body().model_dump())

    def raise_fault(self) -> None:
        if self.fault:
            raise ErrorBody.model_validate(self.fault).error()


class Find(Record, frozen=True):
    session_id: str


class Found(Record, frozen=True):
    running: bool
    connected: bool = False
    sidebands: int = 0
    peer_id: str | None = None
    terms: Terms | None = None
    epoch: int = 0


class AwaitTickets(Record, frozen=True):
    """The answer comes when a ticket's first packet does, or else after a while."""


class Tickets(Record, frozen=True):
    """The peers that wait for a `Begin` or a `Deny`."""

    peer_ids: list[str]


class Deny(Record, frozen=True):
    """Drops a peer, unless it has a session. The answer is `Done`."""

    peer_id: str


class Handover(Record, frozen=True):
    """Goes with a client's socket: whose it is, and the upgrade response that media is to send.

    With `after`, it resumes a session from that event. Otherwise, with `Via.SOCKET`, it is for a
    new session, on the terms of `grant`.
    """

    caller: Caller
    response: bytes
    via: Via
    session_id: str
    grant: Grant = Grant()
    after: int | None = None

    @property
    def starts_call(self) -> bool:
        return self.via is Via.SOCKET and self.after is None


type Request = (
    Ask
    | Post
    | Retire
    | Follow
    | DatabaseFull
    | Collect
    | HangUp
    | Count
    | Enforce
    | Steer
    | Read
    | Begin
    | Bequeath
    | Revive
    | Rejoin
    | Release
    | Evict
    | Find
    | AwaitTickets
    | Deny
    | Attend
    | Progress
)
type Answer = (
    Report | Pages | Takes | Done | Census | Outcome | Found | Tickets | Findings | Readings
)


class MediaClient:
    """Every failure is an `OSError`, after which the client is of no further use."""

    def __init__(self, secret: str) -> None:
        self._waiting: deque[asyncio.Future[Answer | None]] = deque()
        self._closed = False
        self._link: Connection[Answer] = Connection(
            "connector",
            secret,
            Answer,
            on_ready=lambda: self._resolve(Done()),
            on_message=self._resolve,
            on_close=self._on_close,
        )

    @classmethod
    async def connect(cls, path: Path, secret: str) -> Self:
        client = cls(secret)
        handshake = client._expect()
        await asyncio.get_running_loop().create_unix_connection(lambda: client._link, str(path))
        await client._wait(handshake, Done, ANSWER_TIMEOUT_S)
        return client

    async def request[A: Answer](
        self, request: Request, kind: type[A], timeout_s: float = ANSWER_TIMEOUT_S
    ) -> A:
        if self._closed:
            raise LinkError("the media process is gone")
        self._link.send(request)
        return await self._wait(self._expect(), kind, timeout_s)

    def close(self) -> None:
        self._link.close()

    def _expect(self) -> asyncio.Future[Answer | None]:
        self._waiting.append(asyncio.get_running_loop().create_future())
        return self._waiting[-1]

    async def _wait[A: Answer](
        self, future: asyncio.Future[Answer | None], kind: type[A], timeout_s: float
    ) -> A:
        await asyncio.wait([future], timeout=timeout_s)
        if future.done() and isinstance(answer := future.result(), kind):
            return answer
        fault = LinkError("the media process did not answer")
        self._link.abort(fault)
        raise fault

    def _resolve(self, answer: Answer | None) -> None:
        self._waiting.popleft().set_result(answer)

    def _on_close(self, fault: Exception | None) -> None:
        self._closed = True
        while self._waiting:
            self._resolve(None)
