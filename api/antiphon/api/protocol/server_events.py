"""The events that the server sends."""

import secrets
from typing import Any, Literal, Self, override

import pybase64
from pydantic import BaseModel, Field

from antiphon.api.protocol.config import AudioFormat, SessionResource
from antiphon.api.protocol.decisions import DecisionItem, TranscriptType
from antiphon.api.protocol.errors import ErrorBody
from antiphon.api.protocol.permissions import ClientConfig

type CloseReason = Literal[
    "close_requested", "expired", "content", "remote_hangup", "connection_lost"
]
type Target = Literal["client", "responses", "decisions"]
type Ender = Literal["agent", "client"]
type Outcome = Literal["completed", "cancelled", "superseded", "failed"]
type AppendedType = Literal[
    "session.instructions.appended", "session.thinking.appended", "session.commentary.appended"
]


class ServerEvent(BaseModel):
    type: str
    event_id: str = Field(default_factory=lambda: f"event_{secrets.token_hex(12)}")
    client_event_id: str | None = None

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()

    def brief(self) -> Self:
        """Without the texts of the session in it, if it has one."""
        if not isinstance(session := getattr(self, "session", None), SessionResource):
            return self
        texts = dict.fromkeys(["instructions", "input", "client", "triggers", "antiphon"])
        if session.delegation.type != "client":
            texts["delegation"] = None
        return self.model_copy(update={"session": session.model_copy(update=texts)})

    def shortened(self) -> Self:
        """For a data channel that would not take it whole."""
        return self.brief()

    def may_reach(self, client: ClientConfig) -> bool:
        return client.may_receive(self.type)


class Usage(BaseModel):
    seconds: int


class SessionSnapshot(ServerEvent):
    type: Literal["session.started", "session.updated"]
    session: SessionResource


class SessionClosed(ServerEvent):
    type: Literal["session.closed"] = "session.closed"
    reason: CloseReason
    session: SessionResource
    usage: Usage


class UsageUpdated(ServerEvent):
    type: Literal["session.usage.updated"] = "session.usage.updated"
    usage: Usage


class Acknowledgement(ServerEvent):
    type: Literal[
        "session.input_audio.muted",
        "session.input_audio.unmuted",
        "session.output_audio.fixture.playing",
        "session.output_audio.fixture.played",
        "session.paused",
        "session.resumed",
    ]


class Info(ServerEvent):
    type: Literal["info"] = "info"
    code: str
    message: str


class ContextAppended(ServerEvent):
    type: AppendedType
    start_ms: int
    end_ms: int


class TranscriptDelta(ServerEvent):
    type: TranscriptType
    delta: str
    start_ms: int
    end_ms: int


class ErrorEvent(ServerEvent):
    type: Literal["error"] = "error"
    error: ErrorBody


class DelegationResource(BaseModel):
    type: Literal["delegation"] = "delegation"
    id: str
    target: Target
    response_id: str | None = None


class DelegationCreated(ServerEvent):
    type: Literal["session.delegation.created"] = "session.delegation.created"
    delegation: DelegationResource
    offset_ms: int


class _OfDelegation(ServerEvent):
    """Work that belongs to no delegation has a null `delegation_id`."""

    delegation_id: str | None

    @override
    def encode(self) -> bytes:
        return self.model_dump_json(exclude={"client_event_id"}).encode()


class ResponseEvent(_OfDelegation):
    type: Literal["response.event"] = "response.event"
    event: dict[str, Any]

    @override
    def shortened(self) -> Self:
        return self.model_copy(update={"event": {"type": self.event["type"]}})

    @override
    def may_reach(self, client: ClientConfig) -> bool:
        return client.may_receive(self.type, self.event["type"])


class DecisionEvent(_OfDelegation):
    type: Literal["decision.event"] = "decision.event"
    event: dict[str, Any]
    trigger_id: str | None = None
    source_event_id: str | None = None
    source_event_type: TranscriptType | None = None

    @override
    def may_reach(self, client: ClientConfig) -> bool:
        source = self.source_event_type
        return client.may_receive(self.type) and (source is None or client.may_receive(source))


class DecisionItemCreated(ServerEvent):
    type: Literal["decision.item.created"] = "decision.item.created"
    item: DecisionItem


class DecisionItemDeleted(ServerEvent):
    type: Literal["decision.item.deleted"] = "decision.item.deleted"
    item_id: str


# Antiphon's own, which are sent only on opt-in.


class TaskText(ServerEvent):
    type: Literal["antiphon.delegation.task"] = "antiphon.delegation.task"
    delegation_id: str
    text: str


class DelegationEnded(ServerEvent):
    type: Literal["antiphon.delegation.ended"] = "antiphon.delegation.ended"
    delegation_id: str
    outcome: Outcome


class ToolCalled(_OfDelegation):
    """A tool webhook, whose call the client does not otherwise see."""

    type: Literal["antiphon.tool.call"] = "antiphon.tool.call"
    call_id: str
    name: str
    status: Literal["running", "completed", "failed"]
    fault: str | None = None


class SpeechEnded(ServerEvent):
    type: Literal["antiphon.speech.ended"] = "antiphon.speech.ended"
    outcome: Literal["spoken", "interrupted", "dropped"]


class SpeechStopped(ServerEvent):
    type: Literal["antiphon.speech.stopped"] = "antiphon.speech.stopped"


class VoiceChanged(ServerEvent):
    type: Literal["antiphon.voice.changed"] = "antiphon.voice.changed"
    voice: str


class LanguageChanged(ServerEvent):
    type: Literal["antiphon.language.changed"] = "antiphon.language.changed"
    language: str


class FloorHeld(ServerEvent):
    type: Literal["antiphon.floor.held"] = "antiphon.floor.held"


class FloorReleased(ServerEvent):
    type: Literal["antiphon.floor.released"] = "antiphon.floor.released"
    reason: Literal["released", "timeout"]


class FloorWaiting(ServerEvent):
    """The caller has asked for time, and has until `until_ms` unless they speak sooner."""

    type: Literal["antiphon.floor.waiting"] = "antiphon.floor.waiting"
    until_ms: int


class TurnCreated(ServerEvent):
    type: Literal["antiphon.turn.created"] = "antiphon.turn.created"


class CallEnding(ServerEvent):
    type: Literal["antiphon.call.ending"] = "antiphon.call.ending"
    by: Ender


class CallKept(ServerEvent):
    type: Literal["antiphon.call.kept"] = "antiphon.call.kept"


class Resumable(ServerEvent):
    """It goes to the client alone, and is never stored."""

    type: Literal["antiphon.session.resumable"] = "antiphon.session.resumable"
    session_id: str
    token: str
    grace_s: int


class Resumed(ServerEvent):
    """Opens a later connection. `missed` events follow it, and `lost` ones are no longer kept."""

    type: Literal["antiphon.session.resumed"] = "antiphon.session.resumed"
    session_id: str
    missed: int
    lost: int
    # Whether the session was taken up from a checkpoint.
    rebuilt: bool
    audio_format: AudioFormat | None


class ReplyTimed(ServerEvent):
    """Where the time went before the reply that starts at `start_ms`."""

    type: Literal["antiphon.reply.timing"] = "antiphon.reply.timing"
    start_ms: int
    stages_ms: dict[str, int]


class ContextCompacted(ServerEvent):
    """Older history has given way to a summary. The sizes are those of the engine's context."""

    type: Literal["antiphon.context.compacted"] = "antiphon.context.compacted"
    method: Literal["backend", "local"]
    before_chars: int
    after_chars: int


class TranscriptMessage(BaseModel):
    id: str
    type: Literal["message", "acknowledgement"]
    role: Literal["user", "assistant"]
    text: str
    start_ms: int
    end_ms: int
    interrupted: bool


class Speculative(ServerEvent):
    """Every message that is not final yet. It takes the place of the last such list."""

    type: Literal["antiphon.transcript.speculative"] = "antiphon.transcript.speculative"
    messages: list[TranscriptMessage]


class MessageFinal(ServerEvent):
    type: Literal["antiphon.transcript.final"] = "antiphon.transcript.final"
    message: TranscriptMessage


class AcknowledgementFinal(ServerEvent):
    type: Literal["antiphon.transcript.acknowledgement"] = "antiphon.transcript.acknowledgement"
    message: TranscriptMessage


def encode_audio_delta(audio: bytes) -> bytes:
    """`session.output_audio.delta`, which is too frequent to build a model for."""
    return b'{"type":"session.output_audio.delta","delta":"%s"}' % pybase64.b64encode(audio)


def reflect_output(pcm: bytes, start_ms: int, end_ms: int) -> bytes:
    return encode_audio_delta(pcm)[:-1] + b',"start_ms":%d,"end_ms":%d}' % (start_ms, end_ms)


def reflect_input(pcm: bytes) -> bytes:
    return b'{"type":"session.input_audio.append","audio":"%s"}' % pybase64.b64encode(pcm)
