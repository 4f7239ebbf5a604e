"""What the voice says of work that has no result. None of it claims or promises anything."""

import itertools

from antiphon.inference.delegation.translations import TRANSLATIONS

# A result waits for the end of one of these, so the first kind takes under 0.8 s to say.
PHRASES = {
    "holding": (
        "One moment.",
        "Let's see.",
        "One sec.",
        "Hang on.",
        "Just a sec.",
    ),
    "waiting": (
        "I'm still working on that.",
        "Sorry, this is taking a while.",
        "I don't have an answer yet.",
        "Still on it, thanks for waiting.",
    ),
    "failed": (
        "Sorry, I couldn't finish that just now.",
        "I'm sorry, something went wrong on my end.",
        "Sorry, I ran into a problem with that.",
    ),
}


class Phrases:
    """Goes through each kind in turn, from a place that differs between calls."""

    def __init__(self) -> None:
        self.language = "en"
        self._counts: dict[str, itertools.count[int]] = {}

    def next(self, kind: str, seed: int) -> str:
        count = self._counts.setdefault(kind, itertools.count(seed))
        phrases = TRANSLATIONS.get(self.language, {}).get(kind) or PHRASES[kind]
        return phrases[next(count) % len(phrases)]
