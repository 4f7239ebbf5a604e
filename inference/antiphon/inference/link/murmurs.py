"""What a listener says without taking the floor. Engines and transcripts must agree on it."""

import re
from collections.abc import Sequence

_MURMURS = """
    yeah, yes, yep, yup, ya, yah, yea, ok, okay, kay, right, alright, all right, sure, true, good,
    great, nice, cool, fine, wow, oh, really, exactly, indeed, totally, absolutely, definitely,
    certainly, correct, perfect, interesting, amazing, awesome, lovely, gotcha, understood, agreed,
    i see, i know, i get it, i understand, i agree, got it, go on, keep going, of course, for sure,
    makes sense, make sense, that makes sense, it makes sense, sounds good, that sounds good,
    fair enough, very good, very nice, very interesting, how interesting, good to know, thats right,
    thats true, thats good, thats great, thats nice, thats cool, thats interesting
"""
_SPANISH = """
    sí, si, vale, claro, claro que sí, ajá, aja, bueno, bien, muy bien, está bien, de acuerdo,
    entiendo, entendido, ya veo, perfecto, exacto, correcto, genial, cierto, así es, eso es,
    por supuesto, qué bien, tiene sentido
"""
PHRASES = [tuple(phrase.split()) for phrase in f"{_MURMURS},{_SPANISH}".split(",")]
# The recogniser writes hums and laughs in many ways, some of them words: mhm, uh-huh, mom, him.
HUM = re.compile(r"(?=.*[mh])[mhnaeiou]+|er|oo+")


def plain_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"['\u2019]", "", text.lower()))


def after_murmurs(words: Sequence[str], hum: re.Pattern[str] = HUM) -> tuple[str, ...]:
    """What is left of these plain words without the hums, and the murmurs that they start with."""
    rest = tuple(word for word in words if not hum.fullmatch(word))
    while length := max((len(p) for p in PHRASES if rest[: len(p)] == p), default=0):
        rest = rest[length:]
    return rest


def begins_murmur(words: tuple[str, ...]) -> bool:
    return any(phrase[: len(words)] == words for phrase in PHRASES)
