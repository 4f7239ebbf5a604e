"""A change of voice in mid-call, from the command to the handoff that makes it heard."""

from antiphon.api.conversation.handoff import Crew
from antiphon.api.protocol.client_events import ChangeVoice
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.errors import ProtocolError, ServerError
from antiphon.api.protocol.names import resolve_voice
from antiphon.api.protocol.server_events import VoiceChanged


class VoiceChange:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._pending: VoiceChanged | None = None

    def begin(self, event: ChangeVoice, config: SessionConfig) -> SessionConfig:
        """Returns the settings that every later instance is opened with."""
        if self._pending:
            reason = "A change of voice is under way. Wait for antiphon.voice.changed."
            raise ProtocolError("event_not_allowed", reason, "type")
        if self._crew.offer is None:
            raise ServerError("server_unavailable", "No worker has said yet which voices it has.")
        resolve_voice(event.voice, self._crew.offer.voices, "voice")
        self._pending = VoiceChanged(voice=event.voice, client_event_id=event.event_id)
        self._crew.renew()
        output = config.audio.output.model_copy(update={"voice": event.voice})
        return config.model_copy(
            update={"audio": config.audio.model_copy(update={"output": output})}
        )

    def take_done(self) -> list[VoiceChanged]:
        """Call it once no instance with the old voice is left."""
        done, self._pending = self._pending, None
        return [done] if done else []
