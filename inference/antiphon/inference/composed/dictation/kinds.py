"""What a question asks the caller to dictate, and what the caller says is coming."""

import re
from functools import lru_cache

from antiphon.inference.link.entries import DictationKind as Kind
from antiphon.inference.link.murmurs import after_murmurs, plain_words

# All patterns are for plain words, with one space between each two. The first that fits counts.
_NAMES: dict[Kind, str] = {
    "email": r"e ?mails?( address(es)?)?|correo",
    "spelling": r"spell|spelled|spelt|spelling|letter by letter|deletre\w+|cómo se escribe",
    "date": r"date of birth|birth ?date|birthday|born|d ?o ?b|nacimiento|nació",
    "code": r"(account|order|card|confirmation|reference|booking|reservation|policy|member(ship)?|"
    r"customer|tracking|serial|ticket|case|claim|invoice|security|passport|licen[cs]e|routing) "
    r"(numbers?|id)|(zip|post|postal|confirmation|verification|security|booking) ?code|"
    r"booking reference|(your|my) (code|pin|zip)|digits|código|número de (cuenta|pedido|tarjeta)",
    "phone": r"((tele|cell)?phone|mobile|cell|contact|call ?back|fax|your|my|new|best|good) "
    r"numbers?(?! of)|number (\w+ ){1,3}(reach|call|text|contact)|"
    r"(reach|call|text|ring) (me|you)( back)? (at|on)|teléfono|celular|móvil",
}
_PATTERNS = {kind: re.compile(rf"\b(?:{pattern})\b") for kind, pattern in _NAMES.items()}
_REQUEST = re.compile(r"\b(please|need|tell me|give me|spell|read|say|confirm|go ahead|dígame)\b")
# These are answered with a yes or a no.
_CHECK = re.compile(
    r"^((and|so|okay) )?(is|are|was|did|shall|should|(would|do) you (like|want|prefer))\b|"
    r"\b(right|correct)$"
)
_READ_BACK = re.compile(r"\d{3}|@|\b\w-\w-\w\b")
_OFFER = re.compile(r"\b(here is|heres|let me|ill|i will|i can|take down|you spell (it|that))\b")
_OPEN_END = re.compile(
    r"is|its|be|was|at|on|as|thats|spelled|spelt|born|goes|u[hm]|erm?|and|the|es"
)
_WONDERS = re.compile(r"\b(when|where|how|what|who|why)\b")
_ASKS = re.compile(
    r"(why|what|whats|which|how|who|where|when|can|could|do|does|is|are|will|would) \w\w|"
    r"por qué|para qué|cuál"
)
_DECLINES = re.compile(r"\b(no|nope|not|dont|cant|wont|never|forgot|rather|pardon|stop|bye)\b")
# The recogniser writes "my number is" as "my numbers".
_RUN_TOGETHER = re.compile(r"\bmy (\w+ ){0,2}(numbers|addresses|emails)$")
_MAILBOX_BEGUN = re.compile(r"\b(e ?mails?|address) (\w+ )?(is|at)\b|mail addresses\b")
_MOST_LEAD_IN_WORDS, _MOST_ADDRESS_WORDS = 6, 20


@lru_cache(maxsize=256)
def asked_for(speech: str) -> Kind | None:
    """By the assistant's last two sentences, since a thank-you may follow the question."""
    for sentence in reversed(re.split(r"(?<=[.?!])\s+", speech.strip())[-2:]):
        plain = " ".join(plain_words(sentence))
        if _CHECK.search(plain) or _READ_BACK.search(sentence):
            return None
        if ("?" in sentence or _REQUEST.search(plain)) and (kinds := named(sentence)):
            return kinds[0]
    return None


def named(text: str) -> list[Kind]:
    plain = " ".join(plain_words(text))
    return [kind for kind, pattern in _PATTERNS.items() if pattern.search(plain)]


def is_question(text: str) -> bool:
    return bool(_ASKS.match(" ".join(after_murmurs(plain_words(text)))))


def leads_in(text: str, asked: bool) -> bool:
    """Whether a dictation is likely to follow these words, which hold none of it yet."""
    words = plain_words(text)
    sentence = re.split(r"(?<=[.?!])\s+", text)[-1]
    plain = " ".join(plain_words(sentence))
    if (
        not words
        or is_question(sentence)
        or (not asked and (text[-1] == "?" or _WONDERS.search(plain)))
    ):
        return False
    if _OPEN_END.fullmatch(words[-1]) or _RUN_TOGETHER.search(plain):
        return True
    # The start of an item is sometimes taken for a word or two.
    if ("is" in words[-3:] or text.endswith("..")) and not _DECLINES.search(plain):
        return True
    if asked:
        return len(words) <= _MOST_LEAD_IN_WORDS and not _DECLINES.search(plain)
    return bool(named(" ".join(words[-3:])) and _OFFER.search(plain))


def is_in_address(text: str, asked: bool) -> bool:
    """Whether these words may be an email address so far. Until its "at", any words can be."""
    plain = " ".join(plain_words(text))
    begun = _MAILBOX_BEGUN.search(plain)
    if is_question(text) or _DECLINES.search(plain) or not (begun or asked):
        return False
    return len(plain[begun.end() if begun else 0 :].split()) <= _MOST_ADDRESS_WORDS
