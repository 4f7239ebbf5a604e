"""What a browser may not do to the backend, even in a session with no allow-list."""

from antiphon.api.protocol import client_events as commands
from antiphon.api.protocol.config import Extensions, SessionConfig
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.items import CLIENT_CALLS


def check_browser(event: object, config: SessionConfig, by_secret: bool) -> None:
    """Call it after `check_command`, which has applied any allow-list."""
    # With its output, it would pass for the result of a registered tool.
    if isinstance(event, commands.ResponseItemCreate) and event.item.type in CLIENT_CALLS:
        message = "A browser cannot add a tool call to the history. Send it on a sideband."
        raise ProtocolError("event_not_allowed", message, "item.type")
    if isinstance(event, commands.SessionUpdate) and by_secret:
        is_listed = config.client and config.client.data_channel.allowed_client_events != "all"
        if not is_listed and _backend_of(config.updated(event.session)) != _backend_of(config):
            message = (
                "The client secret fixes the backend's settings, the triggers and the settings "
                "under antiphon, unless its allowed_client_events lists session.update."
            )
            raise ProtocolError("immutable_field_update", message, "session")


def _backend_of(config: SessionConfig) -> object:
    settings = dict(config.delegation) | {"acknowledgement_delay_ms": None}
    return settings, config.triggers or None, config.antiphon or Extensions()
