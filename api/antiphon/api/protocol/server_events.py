"""The events that the server sends."""

import secrets
from typing import Literal, Self

import pybase64
from pydantic import BaseModel, Field

from antiphon.api.protocol.config import SessionResource
from antiphon.api.protocol.errors import ErrorBody

type CloseReason = Literal["close_requested", "expired", "remote_hangup", "connection_lost"]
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
        texts = dict.fromkeys(["instructions", "input", "client"])
        return self.model_copy(update={"session": session.model_copy(update=texts)})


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
    type: Literal["session.input_transcript.delta", "session.output_transcript.delta"]
    delta: str
    start_ms: int
    end_ms: int


class ErrorEvent(ServerEvent):
    type: Literal["error"] = "error"
    error: ErrorBody


class ReplyTimed(ServerEvent):
    """Where the time went before the reply that starts at `start_ms`. Sent only on opt-in."""

    type: Literal["antiphon.reply.timing"] = "antiphon.reply.timing"
    start_ms: int
    stages_ms: dict[str, int]


def encode_audio_delta(audio: bytes) -> bytes:
    """`session.output_audio.delta`, which is too frequent to build a model for."""
    return b'{"type":"session.output_audio.delta","delta":"%s"}' % pybase64.b64encode(audio)


def reflect_output(pcm: bytes, start_ms: int, end_ms: int) -> bytes:
    return encode_audio_delta(pcm)[:-1] + b',"start_ms":%d,"end_ms":%d}' % (start_ms, end_ms)


def reflect_input(pcm: bytes) -> bytes:
    return b'{"type":"session.input_audio.append","audio":"%s"}' % pybase64.b64encode(pcm)
