"""A session's configuration: as the client gives it, and as the server resolves it."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, field_validator, model_validator

from antiphon.api.protocol import limits
from antiphon.api.protocol.base import Name, Strict, refuse, refuse_unbuilt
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


class Delegation(Strict):
    type: Literal["client"]
    acknowledgement_delay_ms: int | None = Field(default=None, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _refuse_backends(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("type") in ("responses", "decisions"):
            refuse_unbuilt(f"{data['type']} delegation", "type")
        return data

    @field_validator("acknowledgement_delay_ms")
    @classmethod
    def _refuse_delay(cls, delay_ms: int | None) -> int | None:
        if delay_ms:
            refuse_unbuilt("a delayed holding phrase")
        return delay_ms


def _only_off(what: str) -> AfterValidator:
    """For a feature that is not built: its setting passes only if it turns the feature off."""
    return AfterValidator(lambda value: refuse_unbuilt(what) if value else value)


type Triggers = Annotated[list[Any], _only_off("Decisions triggers")]


class Extensions(Strict):
    """Antiphon's own settings. `events` opts in to the `antiphon.*` events."""

    events: bool = False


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
    delegation: Delegation = Delegation(type="client")
    safety_identifier: Name | None = None
    store: Annotated[bool, _only_off("a stored recording")] | None = None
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


class SessionResource(SessionConfig):
    id: str
    expires_at: int
    status: Literal["active"] = "active"


class SessionUpdateConfig(Strict):
    immutable = frozenset(SessionConfig.model_fields) - {"delegation", "triggers"}

    delegation: Delegation | None = None
    triggers: Triggers | None = None


def check_agreement(given: BaseModel, bound: BaseModel, path: str = "session") -> None:
    """A client may repeat the settings of its client secret, but change none."""
    for name in sorted(given.model_fields_set):
        asked, fixed, param = getattr(given, name), getattr(bound, name), f"{path}.{name}"
        if isinstance(asked, BaseModel) and isinstance(fixed, BaseModel):
            check_agreement(asked, fixed, param)
        elif asked != fixed:
            message = f"'{param}' differs from the setting that the client secret is bound to."
            raise ProtocolError("immutable_field_update", message, param)
