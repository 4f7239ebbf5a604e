"""Condenses instructions that are too long for a voice model. The backend gets them whole.

The brief is a choice of the author's own sentences, in their order, so it can misstate nothing. The
voice needs its role and manner above all, as questions of fact can go to the backend.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable

from antiphon.inference.delegation.text import sentences

# Twice what prose has. Counting holds up the frame clock, so longer text is not even tried.
MOST_BYTES_PER_TOKEN = 8
_LONGEST_SENTENCE_CHARS = 400
_ROLE = re.compile(r"you(?: are|'re|r name|r role|r job)\b")
_MANNER = {
    *("speak", "tone", "voice", "reply", "greet", "language", "style", "persona", "personality"),
    *("sentence", "sentences", "brief", "concise", "polite", "friendly", "warm"),
}
_FORCE = {"always", "never", "must", "not", "don't", "only", "important"}
_WORD = re.compile(r"[a-z']+")
# So many sentences in a row that do not fit mean that the brief is full.
_MISSES = 8


def condense(instructions: str, most_tokens: int, count: Callable[[str], int]) -> str:
    """The instructions themselves if they fit, and otherwise their most telling sentences."""
    plausible = len(instructions.encode()) <= MOST_BYTES_PER_TOKEN * most_tokens
    if plausible and count(instructions) <= most_tokens:
        return instructions
    parts = [_clipped(part) for part in dict.fromkeys(sentences(instructions))]
    chosen: list[int] = []
    left, misses = most_tokens, 0
    for index in _by_worth(parts):
        if (cost := count(f"{parts[index]}\n")) <= left:
            chosen.append(index)
            left, misses = left - cost, 0
        elif (misses := misses + 1) == _MISSES:
            break
    # Tokens may form differently across the joins.
    while count(brief := "\n".join(parts[index] for index in sorted(chosen))) > most_tokens:
        chosen.pop()
    return brief


def _clipped(sentence: str) -> str:
    if len(sentence) <= _LONGEST_SENTENCE_CHARS:
        return sentence
    start = sentence[:_LONGEST_SENTENCE_CHARS]
    return start.rpartition(" ")[0] or start


def _by_worth(parts: list[str]) -> list[int]:
    lowered = [part.lower() for part in parts]
    words = [set(_WORD.findall(part)) for part in lowered]
    spread = Counter(itertools.chain.from_iterable(words))
    rarity = {word: count**-0.5 for word, count in spread.items()}

    def worth(index: int) -> float:
        own = words[index]
        # Rows of a table, and rules made from one pattern, share nearly all their words.
        novelty = sum(map(rarity.__getitem__, own)) / (len(own) + 2)
        # Authors open with who the assistant is, and close with what must not be forgotten.
        place = 6 / (1 + index) + 1 / (len(parts) - index)
        role = bool(own & _MANNER or _ROLE.search(lowered[index]))
        return place + novelty * (1 + 4 * role + 2 * bool(own & _FORCE))

    return sorted(range(len(parts)), key=worth, reverse=True)
