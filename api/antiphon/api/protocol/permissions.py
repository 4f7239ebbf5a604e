"""Which events may pass on which connection."""

from enum import Enum, auto
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from antiphon.api.protocol.base import Name, Strict, refuse
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.limits import MAX_ALLOWED_EVENTS

_START, _AUDIO = "session.start", "session.input_audio.append"
_FIXTURE = "session.output_audio.fixture.play"


class Via(Enum):
    SOCKET = auto()
    """The session's own WebSocket, opened with an API key."""
    FRONTEND_SOCKET = auto()
    """The same, opened with a client secret."""
    CHANNEL = auto()
    SIDEBAND = auto()


_NEVER: dict[Via, tuple[str, tuple[str, ...]]] = {
    Via.SOCKET: ("this WebSocket", ()),
    Via.FRONTEND_SOCKET: ("a WebSocket with a client secret", (_FIXTURE,)),
    Via.CHANNEL: ("the data channel", (_START, _AUDIO, _FIXTURE)),
    Via.SIDEBAND: ("a sideband", (_START, _AUDIO)),
}


class ServerEventSelector(Strict):
    type: Name
    response_event: Name | None = None

    @model_validator(mode="after")
    def _check_nesting(self) -> Self:
        if (self.type == "response.event") != (self.response_event is not None):
            reason = "must be given for the type response.event, and for no other"
            refuse("invalid_value", reason, "response_event")
        return self


type _AllowList[T] = (
    Annotated[list[T], Field(max_length=MAX_ALLOWED_EVENTS, fail_fast=True)] | Literal["all"]
)


class DataChannel(Strict):
    allowed_client_events: _AllowList[Name] = "all"
    allowed_server_events: _AllowList[ServerEventSelector] = "all"


class ClientConfig(Strict):
    """The lists also bind a session's WebSocket, or a browser could use that to get round them."""

    data_channel: DataChannel

    def may_receive(self, kind: str, response_event: str | None = None) -> bool:
        allowed = self.data_channel.allowed_server_events
        return allowed == "all" or any(
            selector.type == kind and selector.response_event == response_event
            for selector in allowed
        )


def check_command(kind: str, via: Via, client: ClientConfig | None) -> None:
    place, never = _NEVER[via]
    if kind in never:
        raise ProtocolError("event_not_allowed", f"'{kind}' cannot be sent on {place}.", "type")
    if client and via is not Via.SIDEBAND and kind not in (_START, _AUDIO):
        allowed = client.data_channel.allowed_client_events
        if allowed != "all" and kind not in allowed:
            message = f"'{kind}' is not among this session's allowed_client_events."
            raise ProtocolError("event_not_allowed", message, "type")
