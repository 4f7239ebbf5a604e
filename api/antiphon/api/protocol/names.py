"""Maps OpenAI's model and voice names to what this deployment has."""

from collections.abc import Mapping, Sequence

from antiphon.api.protocol.config import DEFAULT_VOICE, CustomVoice
from antiphon.api.protocol.errors import ProtocolError, excerpt

OFFICIAL_VOICES = {
    "feminine": (
        *("marin", "alloy", "bossa", "coral", "delta", "gleam"),
        *("quartz", "sage", "shida", "shimmer", "willow"),
    ),
    "masculine": (
        *("cedar", "ash", "ballad", "beacon", "cinder", "echo"),
        *("meridian", "ripple", "stone", "tempo", "verse", "vesper"),
    ),
}


def is_official(name: str | None) -> bool:
    return any(name in names for names in OFFICIAL_VOICES.values())


def resolve_model(name: str, models: Sequence[str]) -> str:
    """`models` are those served, the default first."""
    if name in models:
        return name
    if name.startswith("gpt-live-"):
        return models[0]
    message = f"The model '{excerpt(name)}' is not served here. Use {', '.join(models)}"
    raise ProtocolError("model_not_found", f"{message} or any gpt-live-* name.", "session.model")


def resolve_voice(
    voice: str | CustomVoice,
    installed: Mapping[str, str | None],
    param: str = "session.audio.output.voice",
) -> str:
    """`installed` gives each voice's register, the default first. With none, the result is ""."""
    name = voice if isinstance(voice, str) else voice.id
    if name in installed:
        return name
    default = next(iter(installed), "")
    for register, names in OFFICIAL_VOICES.items():
        if voice in names:
            alike = [own for own in installed if installed[own] == register]
            if name == DEFAULT_VOICE or not alike:
                return default
            return alike[names.index(name) % len(alike)]
    official = sorted(name for names in OFFICIAL_VOICES.values() for name in names)
    available = ", ".join([*installed, *official])
    raise ProtocolError(
        "forbidden",
        f"The voice '{excerpt(name)}' is not available. Use one of: {available}.",
        param,
    )
