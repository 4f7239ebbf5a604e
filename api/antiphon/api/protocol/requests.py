"""The bodies of REST requests."""

from typing import Literal

from pydantic import Field, field_validator

from antiphon.api.protocol import limits
from antiphon.api.protocol.base import Name, Strict, refuse
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.forks import ForkConfig


class Transport(Strict):
    """`dcid` is the ID of a pre-negotiated `oai-events` channel."""

    type: Literal["webrtc"]
    sdp: str = Field(max_length=limits.MAX_SDP_CHARS)
    dcid: int | None = Field(default=None, ge=0, le=65_534)


class Negotiate(Strict):
    """Asks for a ticket, or for an ICE restart."""

    transport: Transport

    @field_validator("transport", mode="before")
    @classmethod
    def _refuse_sip(cls, data: object) -> object:
        if isinstance(data, dict) and data.get("type") == "sip":
            reason = "asks for SIP, which is not supported. Connect a gateway by WebSocket"
            refuse("unsupported_feature", reason, "type")
        return data


class CreateSession(Negotiate):
    """A client secret brings its own `session`, and may race a `ticket`."""

    session: SessionConfig | None = None
    ticket: Name | None = None


class Fork(Negotiate):
    session: ForkConfig = ForkConfig()


class Resume(Negotiate):
    """`after` is the `sequence_number` of the last event that the client got."""

    token: Name
    after: int = Field(ge=0, le=limits.MAX_SEQUENCE_NUMBER)


class ExpiresAfter(Strict):
    anchor: Literal["created_at"] = "created_at"
    seconds: int = Field(default=limits.DEFAULT_SECRET_S, ge=1, le=limits.MAX_SECRET_S)


class CreateSecret(Strict):
    session: SessionConfig
    expires_after: ExpiresAfter = ExpiresAfter()
