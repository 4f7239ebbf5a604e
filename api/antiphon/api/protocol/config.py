"""A session's configuration: as the client gives it, and as the server resolves it."""

from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, field_validator, model_validator

from antiphon.api.protocol import limits, speaking
from antiphon.api.protocol.base import JsonObject, Name, Strict, at_most, refuse
from antiphon.api.protocol.decisions import Triggers
from antiphon.api.protocol.delegation import (
    ClientDelegation,
    Delegation,
    DelegationUpdate,
    ResponsesDelegation,
    merged,
)
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.permissions import ClientConfig

DEFAULT_VOICE = "marin"
_RATES_HZ = {"audio/pcm": (24_000, 16_000), "audio/pcmu": (8_000,), "audio/pcma": (8_000,)}


class AudioFormat(Strict):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"]
    rate: int

    @model_validator(mode="after")
    def _check_rate(self) -> Self:
        if self.rate not in (rates := _RATES_HZ[self.type]):
            allowed = " or ".join(map(str, rates))
            refuse("invalid_value", f"must be {allowed} for {self.type}", "rate")
        return self


class CustomVoice(Strict):
    id: Name


class AudioOutput(Strict):
    voice: Name | CustomVoice = DEFAULT_VOICE
    gain_db: float = Field(default=0.0, ge=-limits.MAX_GAIN_DB, le=limits.MAX_GAIN_DB)


class Audio(Strict):
    format: AudioFormat = AudioFormat(type="audio/pcm", rate=24_000)
    output: AudioOutput = AudioOutput()


class TextPart(Strict):
    type: Literal["input_text", "text", "output_text"] | None = None
    text: str


class InitialItem(Strict):
    role: Literal["developer", "user", "assistant"]
    content: list[TextPart] = Field(min_length=1, max_length=1, fail_fast=True)
    id: Name | None = None
    status: Literal["incomplete", "completed"] | None = None
    type: Literal["message"] | None = None

    @model_validator(mode="after")
    def _check_part(self) -> Self:
        allowed = ("text", "output_text") if self.role == "assistant" else ("input_text",)
        if self.content[0].type not in (None, *allowed):
            reason = f"must be {' or '.join(allowed)} in a message of the role {self.role}"
            refuse("invalid_value", reason, "content[0].type")
        return self


type _ToolNames = Annotated[list[Name], Field(max_length=limits.MAX_SESSION_TOOLS, fail_fast=True)]


class Adjustable(Strict):
    """Those of Antiphon's own settings that `session.update` may change."""

    turn_taking: Literal["auto", "push_to_talk"] | None = None
    max_hold_s: int | None = Field(default=None, ge=1, le=limits.MAX_HOLD_S)
    # Silence that is added to the wait at the end of every turn.
    patience_ms: int | None = Field(default=None, ge=0, le=limits.MAX_PATIENCE_MS)
    interruptibility: Literal["none", "low", "medium", "high"] | None = None
    background_speech: Literal["ignore", "hear"] | None = None
    # One is fixed. Of a list, the caller's is detected.
    language: speaking.Languages | None = None
    voices: speaking.Voices | None = None
    speaking_rate: speaking.SpeakingRate | None = None
    pronunciations: speaking.Pronunciations | None = None
    # A kind says what the caller is about to dictate, whatever the assistant asked.
    dictation: Literal["auto", "off", "phone", "date", "spelling", "email", "code"] | None = None
    dictation_pause_ms: int | None = Field(
        default=None, ge=limits.MIN_DICTATION_PAUSE_MS, le=limits.MAX_DICTATION_PAUSE_MS
    )
    read_back: Literal["characters", "natural"] | None = None
    hints: speaking.Hints | None = None
    # Whether the agent may hang up.
    end_call: bool | None = None
    # The time with no words before the voice checks in, where 0 is never, and then before the end.
    check_in_after_s: int | None = Field(default=None, ge=0, le=limits.MAX_SESSION_S)
    check_in_wait_s: int | None = Field(
        default=None, ge=limits.MIN_CHECK_IN_WAIT_S, le=limits.MAX_CHECK_IN_WAIT_S
    )


class Extensions(Adjustable):
    """Antiphon's own settings. `events` opts in to the `antiphon.*` events and commands."""

    events: bool = False
    # Goes with each call of a tool webhook, and never to a model.
    metadata: Annotated[JsonObject, at_most(limits.MAX_METADATA_BYTES)] | None = None
    timezone: Name | None = None
    delegate: Literal["auto", "always"] | None = None
    # The project's registered tools that this session may use. By default, all.
    tools: _ToolNames | None = None
    # The client's own functions that change nothing.
    read_only: _ToolNames | None = None
    # Whether a client that loses its connection may come back, and for how long.
    resume: bool | None = None
    resume_grace_s: int | None = Field(default=None, ge=1, le=limits.MAX_RESUME_GRACE_S)

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except KeyError, OSError, ValueError:
            refuse("invalid_value", "must be an IANA time zone, such as Europe/Paris")
        return name

    @model_validator(mode="after")
    def _check_resume(self) -> Self:
        if self.resume_grace_s is not None and not self.resume:
            refuse("invalid_value", "needs 'resume' to be true", "resume_grace_s")
        return self


class ExtensionsUpdate(Adjustable):
    immutable = frozenset(Extensions.model_fields) - frozenset(Adjustable.model_fields)


class WakePolicy(Strict):
    type: Literal["speech"]
    vad_threshold: float = Field(default=0.5, ge=0, le=1)


class SessionConfig(Strict):
    model: Name
    audio: Audio = Audio()
    instructions: str | None = Field(default=None, max_length=limits.MAX_INSTRUCTIONS_CHARS)
    input: list[InitialItem] | None = Field(
        default=None, max_length=limits.MAX_HISTORY_MESSAGES, fail_fast=True
    )
    speech_eagerness: Literal["low", "medium", "high"] = "medium"
    delegation: Delegation = ClientDelegation(type="client")
    safety_identifier: Name | None = None
    store: bool | None = None
    triggers: Triggers | None = None
    client: ClientConfig | None = None
    wake_policy: WakePolicy | None = None
    idle_timeout_s: int | None = Field(default=None, ge=1, le=limits.MAX_SESSION_S)
    antiphon: Extensions | None = None

    @field_validator("input")
    @classmethod
    def _check_history(cls, items: list[InitialItem] | None) -> list[InitialItem] | None:
        if sum(len(item.content[0].text) for item in items or ()) > limits.MAX_HISTORY_CHARS:
            refuse("invalid_value", f"holds more than {limits.MAX_HISTORY_CHARS} characters")
        return items

    @model_validator(mode="after")
    def _check_standby(self) -> Self:
        if self.idle_timeout_s is not None and self.wake_policy is None:
            refuse("invalid_value", "needs a wake_policy, to end the pause", "idle_timeout_s")
        return self

    def without_secrets(self) -> Self:
        """As it may be shown or stored."""
        if not isinstance(self.delegation, ResponsesDelegation):
            return self
        return self.model_copy(update={"delegation": self.delegation.without_secrets()})

    def portable(self) -> dict[str, Any]:
        """A client that asked for delegation is given longer, so the default is left out."""
        return self.model_dump(exclude_none=True, exclude={"delegation"} - self.model_fields_set)

    def updated(self, update: SessionUpdateConfig) -> Self:
        if update.delegation and update.delegation.type != self.delegation.type:
            param = "session.delegation.type"
            message = f"'{param}' cannot change after the start."
            raise ProtocolError("immutable_field_update", message, param)
        if update.antiphon and not self.antiphon:
            return merged(self.model_copy(update={"antiphon": Extensions()}), update)
        return merged(self, update)


class SessionResource(SessionConfig):
    id: str
    expires_at: int
    status: Literal["active"] = "active"

    @classmethod
    def of(cls, config: SessionConfig, session_id: str, expires_at: int, has_format: bool) -> Self:
        # The official type has no place for these two.
        fields = dict(config.without_secrets()) | {"wake_policy": None, "idle_timeout_s": None}
        if not has_format:
            fields["audio"] = config.audio.model_copy(update={"format": None})
        return cls.model_construct(id=session_id, expires_at=expires_at, **fields)

    def for_record(self) -> dict[str, Any]:
        """A session's record holds none of its texts."""
        texts: Any = {"instructions": True, "input": True}
        texts["antiphon"] = {"hints", "pronunciations"}
        texts["delegation"] = {"responses": {"instructions"}}
        return self.model_dump(exclude_none=True, exclude=texts)


class SessionUpdateConfig(Strict):
    immutable = frozenset(SessionConfig.model_fields) - {"delegation", "triggers", "antiphon"}

    antiphon: ExtensionsUpdate | None = None
    delegation: DelegationUpdate | None = None
    triggers: Triggers | None = None


def check_agreement(given: BaseModel, bound: BaseModel, path: str = "session") -> None:
    """A client may repeat the settings of its client secret, but change none."""
    for name in sorted(given.model_fields_set):
        asked, fixed, param = getattr(given, name), getattr(bound, name), f"{path}.{name}"
        if isinstance(asked, Strict) and type(asked) is type(fixed):
            check_agreement(asked, fixed, param)
        elif asked != fixed:
            message = f"'{param}' differs from the setting that the client secret is bound to."
            raise ProtocolError("immutable_field_update", message, param)
