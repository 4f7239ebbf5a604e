"""The events that a client sends."""

from typing import Literal, cast

from pydantic import Field

from antiphon.api.protocol.base import Name, Strict
from antiphon.api.protocol.config import SessionConfig, SessionUpdateConfig
from antiphon.api.protocol.decisions import DecisionItem
from antiphon.api.protocol.forks import ForkConfig
from antiphon.api.protocol.items import ResponseItem
from antiphon.api.protocol.limits import MAX_APPEND_CHARS, MAX_TYPED_CHARS

type AudioEventType = Literal["session.input_audio.append", "session.output_audio.fixture.play"]
type _Kind = Literal["instructions", "thinking", "commentary"]

# Official events whose features are not built.
UNSUPPORTED = {"transport.dtmf.send": "SIP"}


class ClientEvent(Strict):
    event_id: Name | None = None


class SessionStart(ClientEvent):
    type: Literal["session.start"]
    session: SessionConfig


class ForkStart(ClientEvent):
    """Takes the place of `SessionStart` on a fork's WebSocket."""

    type: Literal["session.start"]
    session: ForkConfig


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

    @property
    def kind(self) -> _Kind:
        return cast(_Kind, self.type.split(".")[1])


class AudioEvent(ClientEvent):
    type: AudioEventType
    audio: str


class ChangeVoice(ClientEvent):
    type: Literal["antiphon.voice.change"]
    voice: Name


class HoldFloor(ClientEvent):
    type: Literal["antiphon.floor.hold", "antiphon.floor.release"]


class EndCall(ClientEvent):
    type: Literal["antiphon.call.end"]


class CreateTurn(ClientEvent):
    """A turn of the caller's, typed."""

    type: Literal["antiphon.turn.create"]
    text: str = Field(max_length=MAX_TYPED_CHARS, pattern=r"\S")


class DelegationCommand(ClientEvent):
    """What the session leaves to its `Delegator`."""

    type: str


class ResponseItemCreate(DelegationCommand):
    type: Literal["response.item.create"]
    item: ResponseItem


class ResponseCreate(DelegationCommand):
    type: Literal["response.create"]


class DecisionCreate(DelegationCommand):
    type: Literal["decision.create"]
    event_id: Name


class DecisionItemCreate(DelegationCommand):
    type: Literal["decision.item.create"]
    item: DecisionItem


class DecisionItemDelete(DelegationCommand):
    type: Literal["decision.item.delete"]
    item_id: Name


class EndDelegation(DelegationCommand):
    type: Literal["antiphon.delegation.complete", "antiphon.delegation.cancel"]
    delegation_id: Name


class SaySpeech(DelegationCommand):
    """With a `delegation_id`, the words are that delegation's result."""

    type: Literal["antiphon.speech.say"]
    text: str = Field(max_length=MAX_APPEND_CHARS, pattern=r"\S")
    delegation_id: Name | None = None


class StopSpeech(DelegationCommand):
    type: Literal["antiphon.speech.stop"]


type AnyClientEvent = (
    SessionStart
    | SessionUpdate
    | SessionClose
    | Mute
    | ContextAppend
    | AudioEvent
    | ChangeVoice
    | HoldFloor
    | CreateTurn
    | EndCall
    | ResponseItemCreate
    | ResponseCreate
    | DecisionCreate
    | DecisionItemCreate
    | DecisionItemDelete
    | EndDelegation
    | SaySpeech
    | StopSpeech
)
