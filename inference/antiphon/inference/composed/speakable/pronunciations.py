"""A session's own readings of names and terms. They change the sound, and never the transcript."""

import unicodedata
from collections.abc import Mapping

from .place import Place
from .tokens import Token, tokenize

_POSSESSIVE = "'s"


def _cores(text: str) -> list[str]:
    tokens, _ = tokenize(unicodedata.normalize("NFC", text), final=True)
    return [token.core for token in tokens if token.core]


def _matches(term: str, core: str) -> bool:
    # A reading for "US" must leave "us" alone.
    return core == term if term.isupper() else core.casefold() == term.casefold()


class Pronunciations:
    def __init__(self, readings: Mapping[str, str]) -> None:
        self._by_first_word: dict[str, list[tuple[list[str], list[str]]]] = {}
        pairs = [(_cores(term), _cores(reading)) for term, reading in readings.items()]
        for term, reading in sorted(pairs, key=lambda pair: -len(pair[0])):
            if term and reading:
                self._by_first_word.setdefault(term[0].casefold(), []).append((term, reading))

    def at(self, token: Token, place: Place) -> list[str]:
        """What to say for each token of the longest term that starts here, if one does."""
        first, terms = token.core.casefold(), self._by_first_word
        for term, reading in terms.get(first) or terms.get(first.removesuffix(_POSSESSIVE), []):
            if (ending := _ending(term, token, place)) is not None:
                # Word by word as far as that goes, so that the transcript keeps time.
                lead = len(term) - 1
                reading = [""] * (len(term) - len(reading)) + reading
                return [*reading[:lead], " ".join(reading[lead:]) + ending]
        return []


def _ending(term: list[str], token: Token, place: Place) -> str | None:
    """What the text adds to the term's last word, or None if it does not have the term."""
    for steps, word in enumerate(term[:-1], 1):
        if not _matches(word, token.core) or token.mark not in ("", "."):
            return None
        token = place.ahead(steps)
    endings = (e for e in ("", _POSSESSIVE) if _matches(term[-1], token.core.removesuffix(e)))
    return next(endings, None)
