"""Checks the languages and voices that a session names against those that an engine offers."""

from collections.abc import Iterable
from typing import NoReturn

from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.inference.link.entries import Preferences
from antiphon.inference.link.languages import code_of, normal_tag
from antiphon.inference.link.messages import ModelOffer


def check_languages(preferences: Preferences, model: str, offer: ModelOffer) -> None:
    for name, tags in ("language", preferences.languages), ("voices", tuple(preferences.voices)):
        codes = [code_of(normal_tag(tag) or "") for tag in tags]
        for tag, code in zip(tags, codes, strict=True):
            if code not in offer.languages:
                reason = f"The language '{excerpt(tag)}' is not available on '{model}'."
                _refuse(name, reason, offer.languages)
            if codes.count(code) > 1:
                _refuse(name, f"'session.antiphon.{name}' names the language '{code}' twice.")
    for voice in preferences.voices.values():
        if voice not in offer.voices:
            _refuse("voices", f"The voice '{excerpt(voice)}' is not installed.", offer.voices)


def _refuse(name: str, reason: str, available: Iterable[str] = ()) -> NoReturn:
    advice = f" Use one of: {', '.join(available)}." if available else ""
    raise ProtocolError("invalid_value", reason + advice, f"session.antiphon.{name}")
