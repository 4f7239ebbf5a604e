"""Finds "give me a minute" and its kin at the end of what the caller has said."""

import functools
import re
from typing import NamedTuple

from antiphon.inference.link.murmurs import plain_words

THINKING_MS, MOMENT_MS, MINUTE_MS, LONGEST_MS = 8_000, 20_000, 60_000, 300_000
_LAST_CHARS = 200

# The patterns read plain words, with " | " between clauses.
_COUNTS = {"two": 2, "couple": 2, "three": 3, "few": 3, "four": 4, "five": 5, "ten": 10}
_COUNTS |= {"dos": 2, "par": 2, "tres": 3, "unos": 3, "cinco": 5, "diez": 10}
_SHORT = "moment|second|sec|momento|momentito|segundo|segundito"
_UNIT = f"(?:{_SHORT}|minute|minuto|minutito)s?"
_AMOUNT = (
    rf"(?:just |solo )?(?:(?:a|an?other|one|un|otro|\d+|{'|'.join(_COUNTS)}) ){{1,2}}"
    rf"(?:of |de |more |quick )?{_UNIT}"
)
_FILLER = (
    "u++[hm]++|h?m++|oh|okay|ok|yes|yeah|well|so|sorry|please|actually|no|wait|hold on|hang on|"
    "sure|right|alright|s[ií]|vale|bueno|perd[oó]n|por favor"
)
_CLAUSE = rf"(?:^|\| )(?:(?:{_FILLER}) )*"
_POLITELY = "(?:(?:can|could|would|will) you (?:please )?)?(?:just )?"
_REQUEST = (
    rf"\b{_POLITELY}(?:give me|gimme|d[ae]me) {_AMOUNT}"
    # "I need ten minutes" tells how long something takes.
    rf"|\b(?:i (?:just )?need|necesito) (?=(?:just |solo )?(?:a|an?other|one|un|otro) ){_AMOUNT}"
    rf"|{_CLAUSE}{_POLITELY}(?:wait|hold on|hang on|hold|esp[eé]r[ae](?:me)?) (?:for )?{_AMOUNT}"
    # "One minute" alone may well be an answer.
    rf"|{_CLAUSE}(?:just (?:a|one) {_UNIT}|(?:one|un) (?:{_SHORT})|one minute(?= (?:\| )?please))"
    rf"|{_CLAUSE}bear with me(?: (?:for )?{_AMOUNT})?"
)
_THOUGHT = (
    rf"{_CLAUSE}(?:let me (?:just )?(?:think|see|check|look|find|have a look)\b[^|]{{0,30}}+"
    r"|lets see|im (?:still )?(?:thinking|looking)|d[eé]j[ae]me (?:ver|pensar)|a ver)"
)
_AFTERWORD = (
    r"(?: (?:\| )?(?:please|thanks|thank you|okay|ok|here|sorry|por favor|gracias"
    r"|(?:to|while|so i|i need to|i have to|im|ill|let me|para|que|voy a) [^|]*+))*+$"
)
_REQUESTS, _THOUGHTS = (re.compile(f"(?:{one}){_AFTERWORD}") for one in (_REQUEST, _THOUGHT))
_ONLY_FILLERS = re.compile(rf"(?:(?:{_FILLER}|\|) ?)*")


class Request(NamedTuple):
    """It is `bare` if the caller said nothing else that could call for an answer."""

    wait_ms: int
    bare: bool


@functools.lru_cache(maxsize=1)
def time_asked(text: str) -> Request | None:
    clauses = (" ".join(plain_words(one)) for one in re.split("[,.;:?!]", text[-_LAST_CHARS:]))
    plain = " | ".join(filter(None, clauses))
    if match := _REQUESTS.search(plain):
        bare = len(text) <= _LAST_CHARS and bool(_ONLY_FILLERS.fullmatch(plain[: match.start()]))
        return Request(_wait_ms(match[0]), bare)
    # "Let me check my balance" may be a request too, so it is answered if nothing follows.
    return Request(THINKING_MS, False) if _THOUGHTS.search(plain) else None


def _wait_ms(request: str) -> int:
    if not (amount := re.search(_AMOUNT, request)):
        return MOMENT_MS
    words = amount[0].split()
    count = max(int(word) if word.isdecimal() else _COUNTS.get(word, 1) for word in words)
    unit_ms = MINUTE_MS if words[-1].startswith("minut") else 1000
    return min(max(count * unit_ms, MOMENT_MS), LONGEST_MS)
