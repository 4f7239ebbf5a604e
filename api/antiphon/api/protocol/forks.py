"""What a fork may change of the settings that it inherits."""

from typing import Any

from antiphon.api.protocol.base import Strict
from antiphon.api.protocol.config import AudioFormat, Extensions, SessionConfig, SessionUpdateConfig
from antiphon.api.protocol.delegation import DelegationUpdate, merged
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.permissions import ClientConfig

_PLAIN = {"client", "store", "antiphon"}
# Each client opts in for itself.
_OPT_INS = {"events", "resume", "resume_grace_s"}


class ForkAudio(Strict):
    immutable = frozenset({"output"})

    format: AudioFormat | None = None


class ForkConfig(Strict):
    immutable = frozenset(SessionConfig.model_fields).difference(
        ["audio", "client", "delegation", "store", "antiphon"]
    )

    audio: ForkAudio = ForkAudio()
    client: ClientConfig | None = None
    delegation: DelegationUpdate | None = None
    store: bool | None = None
    antiphon: Extensions | None = None

    def for_socket(self, source: SessionConfig) -> SessionConfig:
        if self.client:
            message = "'session.client' is for a WebRTC fork. Leave it out on a WebSocket."
            raise ProtocolError("invalid_value", message, "session.client")
        audio = merged(source.audio, self.audio)
        return self._applied(source).model_copy(update={"audio": audio, "client": None})

    def for_webrtc(self, source: SessionConfig) -> SessionConfig:
        if self.audio.format:
            raise format_on_webrtc()
        return self._applied(source)

    def _applied(self, source: SessionConfig) -> SessionConfig:
        config = source.updated(SessionUpdateConfig(delegation=self.delegation))
        given = {name: getattr(self, name) for name in _PLAIN & self.model_fields_set}
        return merged(config, SessionConfig.model_construct(**given))


def bequeathed(config: SessionConfig) -> dict[str, Any]:
    """The settings that a fork starts from. The history travels apart from them."""
    settings = config.without_secrets().portable()
    settings.pop("input", None)
    del settings["audio"]["format"]
    if own := {k: v for k, v in settings.pop("antiphon", {}).items() if k not in _OPT_INS}:
        settings["antiphon"] = own
    return settings


def format_on_webrtc() -> ProtocolError:
    message = "WebRTC negotiates its own audio format. Leave 'session.audio.format' out."
    return ProtocolError("invalid_value", message, "session.audio.format")
