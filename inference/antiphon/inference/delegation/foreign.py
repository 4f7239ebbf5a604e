"""Decides by rule for a turn that is not in English, which is all that the fitted model reads."""

import re
from typing import NamedTuple

from antiphon.inference.delegation.decision import Decision
from antiphon.inference.delegation.text import plain_words
from antiphon.inference.link.entries import Policy
from antiphon.inference.link.murmurs import after_murmurs

# Each is matched against the turn's plain words, after any murmurs.
_THANKS = re.compile(
    r"((muchas )?gracias|sin prisa|no hay prisa|danke|merci( beaucoup)?|grazie|obrigad[oa])?"
)
_CORRECTS = re.compile(
    r"(no|mejor|perd[oó]n|quise decir|quería decir|en realidad|olv[ií]d[ae]lo|d[eé]j[ae]lo"
    r"|nein|non|não)\b.*"
)
_ASKS_PROGRESS = re.compile(r"(hola|oiga|oye)|(hola )?(sigues?|estás?) ah[ií]|falta mucho|cómo va")
_ASKS_AGAIN = re.compile(
    r"(perd[oó]n |disculp[ae] )?((me lo |lo )?(puedes?|podrías?) )?"
    r"(rep[eií]t(ir|e|a)(lo| eso)?|otra vez|c[oó]mo (dice|dijo|dijiste))( por favor)?"
)


class Idiom(NamedTuple):
    """The caller's language, whether the voice is `fluent` in it, and if English is allowed too."""

    code: str = "en"
    fluent: bool = True
    has_english: bool = True


def decide(
    text: str, idiom: Idiom, policy: Policy, tasks: dict[int, str], repeatable: bool, asked: bool
) -> Decision:
    """`tasks` are those that the turn could correct. It may be the answer if we just `asked`."""
    wanted = bool(policy.tools) or policy.turns == "every"
    if not wanted and (idiom.fluent or not policy.backend):
        return Decision("answer" if idiom.fluent else "decline")
    words = plain_words(text)
    rest = " ".join(after_murmurs(words))
    if repeatable and _ASKS_AGAIN.fullmatch(rest):
        return Decision("repeat")
    if tasks and (words in map(plain_words, tasks.values()) or _ASKS_PROGRESS.fullmatch(rest)):
        return Decision("reassure")
    if tasks and not asked:
        if _THANKS.fullmatch(rest):
            return Decision("ignore")
        if _CORRECTS.fullmatch(rest):
            return Decision("delegate", corrects=next(reversed(tasks)))
    return Decision("delegate")
