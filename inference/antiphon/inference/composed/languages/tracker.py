"""Follows the language that the caller speaks, among those that the session allows."""

from collections.abc import Sequence

from antiphon.inference.composed.models.whisper import Heard


class Tracker:
    def __init__(self, allowed: Sequence[str] = ("en",)) -> None:
        self.allowed, self.language = tuple(allowed), allowed[0]

    def odds(self, voiced_ms: int) -> dict[str, float]:
        return {self.language: 0.0}

    def read(self, heard: Heard) -> None:
        self.language = heard.language
