"""A token's view of its neighbours.

Rules see what follows only through `Place`, which raises `Undecided` if that has not been written
yet. So no rule can give an answer that later text would change.
"""

import re
from dataclasses import dataclass

from .tokens import LINE_BREAK, Token

_LETTERS = re.compile("[A-Za-z]+")


class Undecided(Exception):
    """The reading depends on text that has not come."""


@dataclass(slots=True)
class Place:
    tokens: list[Token]
    unfinished: str
    final: bool
    index: int = 0

    def behind(self, steps: int = 1) -> Token:
        """An earlier token, or LINE_BREAK if a line ended with it."""
        token = self.tokens[self.index - steps] if self.index >= steps else LINE_BREAK
        return LINE_BREAK if token.ends_line else token

    def previous(self) -> str:
        """The word before, unless punctuation parts the two."""
        token = self.behind()
        return "" if token.mark else token.core

    def ahead(self, steps: int = 1) -> Token:
        """A later token, or LINE_BREAK if the line ends first."""
        index = self.index + steps
        if any(token.ends_line for token in self.tokens[self.index : index]):
            return LINE_BREAK
        if index < len(self.tokens):
            return self.tokens[index]
        if self.final:
            return LINE_BREAK
        raise Undecided

    def next_in(self, words: frozenset[str]) -> bool:
        start = self._next_start()
        if start and not any(word.startswith(start) for word in words):
            return False
        return self.ahead().core in words

    def next_initial(self) -> str:
        return (self._next_start() or self.ahead().core)[:1]

    def _next_start(self) -> str:
        """The first letters of the unfinished next word, which often settle a question."""
        is_last = self.index == len(self.tokens) - 1 and not self.tokens[-1].ends_line
        letters = _LETTERS.match(self.unfinished)
        return letters[0] if is_last and letters else ""
