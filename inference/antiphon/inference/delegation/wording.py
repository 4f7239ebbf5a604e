"""Tells the language of a text from its commonest words, and from letters that give it away."""

import re
from collections.abc import Sequence

from antiphon.inference.delegation.text import plain_words

_COMMON = {
    "en": """the is are was and you your i im my it its that this of to for with what how have has
        will can do not please thank thanks yes hello sorry one at on in we be there from""",
    "es": """el la los las un una es son está están y de del que qué en por para con su sus mi tu
        se lo le al hay muy pero sí gracias hola adiós cómo cuál quiero tengo tiene puedo usted
        buenos buenas días momento siento vale claro sigo todavía ya""",
    "de": """der die das ist sind und ich sie ihr ihre nicht ein eine einen mit für zu von den wir
        haben in was bitte danke ja nein hallo noch es wie leider""",
    "fr": """le la les un une est sont et je vous votre de des du que pas pour avec en ce cest il
        merci oui bonjour désolé nous au à""",
    "it": """il lo la gli le un una è sono e io di del che non per con suo sua mi ho ha grazie sì
        ciao in buongiorno momento ancora""",
    "pt": """o os um uma é são está e eu você de do da que não para com seu sua em por obrigado
        obrigada sim olá momento ainda""",
}
_WORDS = {code: frozenset(words.split()) for code, words in _COMMON.items()}
_SIGNS = {
    code: re.compile(signs)
    for code, signs in {"es": "[¿¡]", "de": "ß", "pt": "ão|õe", "fr": "œ"}.items()
}
# Enough to tell, and a bound on the time that it takes.
_READ_CHARS = 240


def language_of(text: str, codes: Sequence[str], default: str) -> str:
    """The one of `codes` that the text's start is most like. A tie goes to the `default`."""
    start = text[:_READ_CHARS]
    words = plain_words(start)

    def likeness(code: str) -> tuple[int, bool]:
        signs = len(_SIGNS[code].findall(start)) if code in _SIGNS else 0
        return sum(word in _WORDS[code] for word in words) + 2 * signs, code == default

    return max([*codes, default], key=likeness)
