"""The events that a client sends."""

from typing import Literal

from pydantic import Field

from antiphon.api.protocol.base import Name, Strict
from antiphon.api.protocol.config import SessionConfig, SessionUpdateConfig
from antiphon.api.protocol.limits import MAX_APPEND_CHARS

type AudioEventType = Literal["session.input_audio.append", "session.output_audio.fixture.play"]

# Official events whose features are not built.
UNSUPPORTED = {
    "response.create": "Responses delegation",
    "response.item.create": "Responses delegation",
    "decision.create": "Decisions delegation",
    "decision.item.create": "Decisions delegation",
    "decision.item.delete": "Decisions delegation",
    "transport.dtmf.send": "SIP",
}


class ClientEvent(Strict):
    event_id: Name | None = None


class SessionStart(ClientEvent):
    type: Literal["session.start"]
    session: SessionConfig


class SessionUpdate(ClientEvent):
    type: Literal["session.update"]
    session: SessionUpdateConfig


class SessionClose(ClientEvent):
    type: Literal["session.close"]


class Mute(ClientEvent):
    type: Literal["session.input_audio.mute", "session.input_audio.unmute"]


class ContextAppend(ClientEvent):
    type: Literal[
        "session.instructions.append", "session.thinking.append", "session.commentary.append"
    ]
    content: str = Field(max_length=MAX_APPEND_CHARS)
    delegation_id: Name | None


class AudioEvent(ClientEvent):
    type: AudioEventType
    audio: str


type AnyClientEvent = (
    SessionStart | SessionUpdate | SessionClose | Mute | ContextAppend | AudioEvent
)
