"""Writes a running session down in parts, and builds it from them in another process.

All use of a session's insides is here. Only the parts that have changed are written again, so a
checkpoint of a long call is as small as that of a short one.
"""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any

from cryptography.fernet import Fernet
from msgspec import Struct, msgpack

from antiphon.api.conversation import snapshot as scribes
from antiphon.api.delegation import snapshot as delegation
from antiphon.api.media.appends import _Pending
from antiphon.api.media.ending.closer import Saved
from antiphon.api.media.resume.backlog import Backlog, Kept
from antiphon.api.media.safety import sentinel
from antiphon.api.media.session import Session
from antiphon.api.media.standby import FRAMES_PER_S
from antiphon.api.protocol.client_events import ContextAppend
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.server_events import VoiceChanged
from antiphon.inference.link import messages as link
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Context, Entry, Hold, Role, Summary

_ENTRIES_PER_PART, _EXCHANGES_PER_PART = 128, 8
# After a crash the timeline goes on from beyond what the client can have seen of it.
_LEAP_FRAMES = 2_000 // FRAME_MS
# Far more instances than one media process opens for a session.
_INSTANCES_PER_EPOCH = 1 << 24


class _Settings(Struct):
    """They may hold a tool's credentials, so only the token opens them."""

    config: dict[str, Any]
    model: str
    by_secret: bool
    longest_s: int
    expires_at: int


class _Moment(Struct):
    frames: int
    metered_frames: int
    late_frames: int
    muted: bool
    awake: bool
    released: bool
    captions: tuple[int, list[Role]]
    rules: tuple[int, int]
    # The numbers of the last event, and of the last that is no longer kept.
    events: tuple[int, int]
    version: str | None = None
    floor_held: bool = False
    # The opening notice, while it is still to be played.
    notice: tuple[str, int] | None = None
    ending: Saved | None = None
    unchecked: sentinel.Saved | None = None


class _Pendings(Struct):
    """The engine's state of the moment, and what it has yet to take in."""

    standings: list[Entry]
    unanswered: list[link.Append | link.Direct]
    appends: dict[int, tuple[dict[str, Any], Context, int]]
    voice_change: dict[str, Any] | None


class Writer:
    """`stored` names the parts that an earlier process left."""

    def __init__(
        self, session: Session, backlog: Backlog, token: str, stored: Sequence[str] = ()
    ) -> None:
        self._session, self._backlog, self._seal = session, backlog, _seal(token)
        self._delegation = delegation.Writer(session.delegator)
        self._written: dict[str, object] = dict.fromkeys(stored)
        self._batches: dict[int, list[Kept]] = {}
        self._batched = 0
        self._sealed: tuple[SessionConfig | None, bytes] = None, b""

    def changes(self, released: bool) -> dict[str, bytes | None]:
        parts, written = self._parts(released), self._written
        changes: dict[str, bytes | None] = dict.fromkeys(written.keys() - parts.keys())
        for name, value in parts.items():
            if value is not (old := written.get(name)) and value != old:
                changes[name] = value if isinstance(value, bytes) else msgpack.encode(value)
        self._written = parts
        return changes

    def _parts(self, released: bool) -> dict[str, object]:
        """None of them changes afterwards. Comparing them is far cheaper than encoding them."""
        session, backlog, memory = self._session, self._backlog, self._session.memory
        if fresh := backlog.after(self._batched):
            self._batches[self._batched], self._batched = fresh, fresh[-1][0]
        self._batches = {n: one for n, one in self._batches.items() if one[-1][0] > backlog.dropped}
        return {
            "settings": self._settings(),
            "moment": self._moment(released),
            "pending": self._pendings(),
            "summary": Summary(memory.summary),
            scribes.PART: scribes.save(session.scribe),
            "stock": self._delegation.stock(),
            "work": msgpack.encode(self._delegation.work()),
            **_in_parts("story", memory._story, _ENTRIES_PER_PART),
            **_in_parts("thread", self._delegation.exchanges(), _EXCHANGES_PER_PART),
            **{f"events/{number}": batch for number, batch in self._batches.items()},
        }

    def _settings(self) -> bytes:
        session = self._session
        if (config := session.config) is not self._sealed[0]:
            about = (
                session.model,
                session.by_secret,
                session.term.longest_s,
                session.term.expires_at,
            )
            settings = msgpack.encode(_Settings(config.portable(), *about))
            self._sealed = config, self._seal.encrypt(settings)
        return self._sealed[1]

    def _moment(self, released: bool) -> _Moment:
        session, stream, notice = self._session, self._session.stream, self._session.notice
        assert stream
        return _Moment(
            frames=stream.frames,
            metered_frames=session._metered_frames,
            late_frames=stream.pacer.late_frames,
            muted=stream.muted,
            awake=session._awake,
            released=released,
            captions=(stream._captions._start_ms, sorted(stream._captions._have_spoken)),
            rules=(session.commands.appends._rules, session.commands.appends._rule_chars),
            events=(self._backlog.last, self._backlog.dropped),
            version=session.crew.version,
            floor_held=session.commands.holding.held,
            unchecked=session.sentinel.save() if session.sentinel else None,
            notice=(notice.text, notice.speech) if notice.speech else None,
            ending=session.closer.save(),
        )

    def _pendings(self) -> _Pendings:
        session, memory = self._session, self._session.memory
        return _Pendings(
            [memory.bookmark, memory._turn, memory._unspoken, *filter(None, [memory.voiceprint])],
            [one for one in session.crew._unanswered if isinstance(one, link.Append | link.Direct)],
            {
                number: (one.event.model_dump(), one.context, one.start_ms)
                for number, one in session.commands.appends._pending.items()
            },
            change.model_dump() if (change := session.commands.voice_change._pending) else None,
        )


def restore(
    session: Session, parts: Mapping[str, bytes], token: str, after: int, usage_s: int, now_s: float
) -> tuple[list[Kept], int, int]:
    """Takes a new session. Returns the events, the last number given and the last dropped."""
    settings = msgpack.decode(_seal(token).decrypt(parts["settings"]), type=_Settings)
    moment = msgpack.decode(parts["moment"], type=_Moment)
    session.by_secret, session.term.longest_s = settings.by_secret, settings.longest_s
    session._start(SessionConfig.model_validate(settings.config | {"model": settings.model}), now_s)
    # The client knows the model by the name that it gave.
    session.config.model = settings.config["model"]
    _restore_stream(session, moment, settings.expires_at)
    # A second may have been stored since.
    session._metered_frames = max(moment.metered_frames, usage_s * FRAMES_PER_S)
    scribes.restore(session.scribe, parts[scribes.PART])
    _restore_memory(session, parts)
    session.crew.version = moment.version
    if moment.unchecked and session.sentinel:
        session.sentinel.restore(moment.unchecked)
    if moment.notice:
        session.notice.text, session.notice.speech = moment.notice
    if moment.ending:
        session.closer.restore(moment.ending)
    if moment.floor_held:
        session.commands.holding.restore(session.delegator.desk)
    last, dropped = moment.events
    delegation.restore(
        session.delegator,
        _joined(parts, "thread", bytes),
        msgpack.decode(parts["stock"], type=delegation.Stock),
        msgpack.decode(parts["work"], type=delegation.Work),
        client_is_ahead=after > last,
    )
    return _joined(parts, "events", Kept), max(last, after), dropped


def _restore_stream(session: Session, moment: _Moment, expires_at: int) -> None:
    frames = moment.frames + (0 if moment.released else _LEAP_FRAMES)
    stream = session._run(expires_at - session.unix_offset_s, frames)
    session.term.expires_at, session.term.deadline_s = expires_at, session.ends_s
    session._begun_by_api = session.by_secret
    session.delegator.desk.now_ms = session.scribe.now_ms = frames * FRAME_MS
    session.commands.appends._rules, session.commands.appends._rule_chars = moment.rules
    stream.muted, stream.pacer.late_frames = moment.muted, moment.late_frames
    stream._captions._start_ms, spoken = moment.captions
    stream._captions._have_spoken = set(spoken)
    if session.standby and moment.awake:
        session.standby.hear(frames, b"")
        session.standby.woke()


def _restore_memory(session: Session, parts: Mapping[str, bytes]) -> None:
    memory, crew = session.memory, session.crew
    pending = msgpack.decode(parts["pending"], type=_Pendings)
    memory.clear()
    summary = msgpack.decode(parts["summary"], type=Summary)
    for entry in summary, *_joined(parts, "story", Entry), *pending.standings:
        memory.add(entry)
    crew.next_epoch = session.journal.epoch * _INSTANCES_PER_EPOCH
    for message in pending.unanswered:
        if isinstance(message, link.Append):
            crew.append(message.number, message.context)
        elif not isinstance(message.direction, Hold):
            crew.direct(message.direction)
    if pending.voice_change:
        session.commands.voice_change._pending = VoiceChanged.model_validate(pending.voice_change)
    for number, (event, *rest) in pending.appends.items():
        session.commands.appends._pending[number] = _Pending._make([ContextAppend(**event), *rest])


def _in_parts(name: str, items: Sequence[object], size: int) -> dict[str, object]:
    return {f"{name}/{at}": part for at, part in enumerate(batched(items, size, strict=False))}


def _joined(parts: Mapping[str, bytes], name: str, kind: Any) -> list[Any]:
    prefix, decode = f"{name}/", msgpack.Decoder(list[kind]).decode
    numbers = sorted(int(one.removeprefix(prefix)) for one in parts if one.startswith(prefix))
    return [item for number in numbers for item in decode(parts[f"{prefix}{number}"])]


def _seal(token: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(f"seal {token}".encode()).digest()))
