"""The bodies of the requests about webhook endpoints, as the `openai` package sends them."""

from typing import Annotated

from antiphon.api.accounts.events.announce import EVENT_TYPES, EventType
from antiphon.api.accounts.requests import Name, some_of
from antiphon.api.delegation.tools.requests import Url
from antiphon.api.protocol.base import Strict

type EventTypes = Annotated[list[EventType], some_of(EVENT_TYPES)]


class ChangeEndpoint(Strict):
    name: Name | None = None
    url: Url | None = None
    event_types: EventTypes | None = None


class CreateEndpoint(ChangeEndpoint):
    url: Url
    event_types: EventTypes


class RotateSecret(Strict):
    keep_old_secret_active_for_24_hours: bool = False


class SendSample(Strict):
    event_type: EventType
