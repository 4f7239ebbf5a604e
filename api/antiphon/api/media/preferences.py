"""Turns the settings under `antiphon` into an engine's `Preferences`, if it can honour them."""

import msgspec

from antiphon.api.media.languages import check_languages
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.errors import ProtocolError, ServerError
from antiphon.inference.link.entries import Preferences
from antiphon.inference.link.messages import ModelOffer

_DEFAULTS = Preferences()


def preferences_for(config: SessionConfig, model: str, offer: ModelOffer) -> Preferences:
    """Raises for a setting that the engine lacks, unless that is left at its default."""
    preferences = _read(config)
    for name in preferences.__struct_fields__:
        if name not in offer.preferences and getattr(preferences, name) != getattr(_DEFAULTS, name):
            param = f"session.antiphon.{name}"
            message = f"The model '{model}' does not support '{param}'."
            raise ProtocolError("unsupported_feature", message, param)
    check_languages(preferences, model, offer)
    return preferences


def change_preferences(
    old: SessionConfig, new: SessionConfig, model: str, offer: ModelOffer | None
) -> Preferences | None:
    """None if the engine need not hear of this update."""
    if _read(old) == _read(new):
        return None
    if offer is None:
        raise ServerError("server_unavailable", "No worker has said yet what it supports.")
    return preferences_for(new, model, offer)


def _read(config: SessionConfig) -> Preferences:
    if config.antiphon is None:
        return _DEFAULTS
    names = set(_DEFAULTS.__struct_fields__)
    return msgspec.convert(
        config.antiphon.model_dump(include=names, exclude_none=True), Preferences
    )
