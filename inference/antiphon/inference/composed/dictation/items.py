"""Finds a dictated item in the recogniser's text, and gives its usual written form."""

import calendar
import re
from collections.abc import Callable
from dataclasses import dataclass

from antiphon.inference.composed.dictation.numerals import (
    NUMBER_WORD,
    ORDINAL_WORD,
    figures,
    groups,
)
from antiphon.inference.link.entries import DictationKind as Kind


@dataclass(frozen=True, slots=True)
class Item:
    """It stands for `text[start:end]`, and is `whole` if its form shows that no more will come."""

    start: int
    end: int
    written: str
    whole: bool = False


# The recogniser puts any punctuation at a pause.
_GAP = r"[\s,.\-?!()]"
_FILLER = r"(?:u+[hm]+|erm?)\b"
_NUMBER = rf"(?:\d++(?![a-z:%])|\b{NUMBER_WORD})"
_START = r"(?<![\w'$£€:])"


def _run(piece: str, between: str = _FILLER) -> str:
    return rf"{piece}(?:{_GAP}*+(?:(?:{between}){_GAP}++)?{piece})*"


def _longest(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    """Of equals, the last."""
    matches = reversed(list(pattern.finditer(text)))
    return max(matches, key=lambda match: sum(map(str.isalnum, match[0])), default=None)


# Words that the recogniser writes for a digit. They count only where they make a number whole.
_LIKE_DIGITS = {"for": "4", "to": "2", "too": "2", "won": "1", "ate": "8", "it's": "8", "all": "0"}
_LIKE_DIGIT = re.compile(rf"\b(?:{'|'.join(_LIKE_DIGITS)})\b", re.I | re.ASCII)
# "Oh, five five five" does not start with a zero, but "oh two oh" does.
_PHONE_START = rf"(?:\+|\(|\bplus{_GAP}+|{_START})(?!oh, )"
_PHONE = re.compile(_PHONE_START + _run(_NUMBER, rf"{_FILLER}|dash|and then|then"), re.I)
_LOOSE_PHONE = re.compile(_PHONE_START + _run(_NUMBER, _LIKE_DIGIT.pattern), re.I)
_NATIONAL = re.compile(r"(1?)([2-9]\d\d)(\d{3})(\d{4})")


def _phone(text: str) -> Item | None:
    if not (match := _longest(_PHONE, text)) or len(digits := figures(match[0])) < 2:
        return None
    plus = "+" * match[0].lower().startswith(("+", "plus"))
    if not _NATIONAL.fullmatch(digits) and (loose := _longest(_LOOSE_PHONE, text)):
        mended = figures(_LIKE_DIGIT.sub(lambda word: _LIKE_DIGITS[word[0].lower()], loose[0]))
        if _NATIONAL.fullmatch(mended):
            match, digits = loose, mended
    if (parts := _NATIONAL.fullmatch(digits)) and (parts[1] or not plus):
        return Item(*match.span(), plus + "-".join(filter(None, parts.groups())), whole=True)
    local = len(digits) == 7 and not plus
    return Item(*match.span(), f"{digits[:3]}-{digits[3:]}" if local else plus + digits)


_MONTHS = rf"\b(?:{'|'.join(calendar.month_name[1:])})\b"
_DAY = rf"(?:\d\d?(?:st|nd|rd|th)?\b|\b(?:(?:twenty|thirty)[ -])?(?:{ORDINAL_WORD}|{NUMBER_WORD}))"
_YEAR = rf"(?:{_GAP}+(?:(?:of|in){_GAP}+)?(?P<year>{_run(_NUMBER, 'and')}))?"
_DATES = [
    re.compile(pattern + _YEAR, re.I)
    for pattern in (
        rf"{_START}(?:the{_GAP}+)?(?P<day>{_DAY}){_GAP}+(?:of{_GAP}+)?(?P<month>{_MONTHS})",
        rf"(?P<month>{_MONTHS}){_GAP}+(?:the{_GAP}+)?(?P<day>{_DAY})",
    )
]
_DATE_IN_FIGURES = re.compile(_START + _run(_NUMBER, "/|slash") + r"(?:/\d+)*", re.I)
_DATE_BEGUN = re.compile(rf"(?:{_MONTHS}|{_START}{_DAY}(?:{_GAP}+of)?)(?=\W*$)", re.I)
_FULL_YEAR = re.compile(r"(19|20)\d\d")


def _date(text: str) -> Item | None:
    for match in filter(None, (pattern.search(text) for pattern in _DATES)):
        day, year = int(figures(match["day"]) or 0), figures(match["year"] or "")
        if 1 <= day <= 31 and len(year) <= 4:
            written = f"{match['month'].title()} {day}" + f", {year}" * bool(year)
            return Item(*match.span(), written, _is_whole_year(year))
    if numbers := _longest(_DATE_IN_FIGURES, text):
        # Which is the day is not ours to guess, so they keep their order.
        parts = re.fullmatch(
            r"(\d\d?) (\d\d?) ((?:19|20) ?\d\d|\d\d)", " ".join(groups(numbers[0]))
        )
        if parts and min(int(parts[1]), int(parts[2])) <= 12:
            year = parts[3].replace(" ", "")
            return Item(*numbers.span(), f"{parts[1]}/{parts[2]}/{year}", _is_whole_year(year))
    begun = _DATE_BEGUN.search(text)
    return Item(*begun.span(), begun[0]) if begun else None


def _is_whole_year(year: str) -> bool:
    """After "nineteen eighty" there may yet come a "four"."""
    return bool(_FULL_YEAR.fullmatch(year)) and not year.endswith("0")


_LETTER_NAMES = {
    "ay": "A", "bee": "B", "see": "C", "sea": "C", "dee": "D", "gee": "G", "eye": "I", "jay": "J",
    "kay": "K", "el": "L", "em": "M", "en": "N", "oh": "O", "pee": "P", "queue": "Q", "are": "R",
    "tea": "T", "tee": "T", "you": "U", "vee": "V", "ex": "X", "why": "Y", "zed": "Z", "zee": "Z",
}  # fmt: skip
_RADIO = (
    "alpha|alfa|bravo|charlie|delta|echo|foxtrot|golf|hotel|india|juliett?|kilo|lima|mike|november|"
    "oscar|papa|quebec|romeo|sierra|tango|uniform|victor|whiske?y|x-ray|yankee|zulu"
)
_EXAMPLE = rf"{_GAP}+(?:as in|like in|like|for) [a-z]{{2,}}"
# A lone "a" or "I" before a word is a word.
_LETTER = (
    rf"(?:double{_GAP}+)?\b(?:(?:{_RADIO}|{'|'.join(_LETTER_NAMES)})|[a-z]{_EXAMPLE}|"
    rf"(?![ai] (?!double)(?-i:[a-z]{{2}}))[a-z]|(?-i:[A-Z]{{2,}}))(?![\w'])"
)
_SPELLING = re.compile(_START + _run(_LETTER), re.I)
_CODE = re.compile(
    _START + _run(rf"(?:{_NUMBER}|{_LETTER}|(?-i:[A-Z\d]{{2,}}\b))", f"{_FILLER}|dash"), re.I
)
_PIECE = re.compile(rf"(?P<number>{_run(_NUMBER)})|{_LETTER}|[a-z\d]+", re.I)
# Words that nobody says just before spelling, and the letters that they were.
_LIKE_LETTERS = {"the": "V", "said": "Z", "he": "E", "ho": "O", "if": "F", "an": "N"}
_MISHEARD = re.compile(
    rf"(?<!I )\b(?ai:{'|'.join(_LIKE_LETTERS)})\b(?=[\s,.-]+[A-Z]+\b(?!'| [a-z]))"
)
_LETTER_PIECE = re.compile(_LETTER, re.I)


def _letters(piece: str) -> str:
    doubled, word = re.subn(rf"^double{_GAP}+", "", piece, flags=re.I)[::-1]
    if re.fullmatch(rf"{_RADIO}|[a-z]{_EXAMPLE}", word, re.I):
        word = word[0]
    word = (
        _LETTER_NAMES.get(word, word) if word.isupper() else _LETTER_NAMES.get(word.lower(), word)
    )
    return (word[0] * doubled + word).upper()


def _spelling(text: str) -> Item | None:
    # The same length, so that places in it hold for the text.
    text = _MISHEARD.sub(lambda word: _LIKE_LETTERS[word[0].lower()].ljust(len(word[0])), text)
    if not (match := _longest(_SPELLING, text)):
        return None
    pieces = _LETTER_PIECE.findall(match[0])
    # "Why", "see you" and "Mike" are no spelling by themselves.
    plain = any(len(piece) == 1 or piece.isupper() or " " in piece for piece in pieces)
    if len(letters := "".join(map(_letters, pieces))) < 2 or not (plain or len(pieces) > 2):
        return None
    return Item(*match.span(), "-".join(letters))


def _code(text: str) -> Item | None:
    if not (match := _longest(_CODE, text)):
        return None
    pieces = [
        figures(piece[0]) if piece["number"] else _letters(piece[0])
        for piece in _PIECE.finditer(re.sub(rf"\b(?:{_FILLER}|dash)", " ", match[0]))
    ]
    written = "".join(pieces)
    is_code = len(written) > 1 and (any(map(str.isdecimal, written)) or match[0].isupper())
    return Item(*match.span(), written) if is_code else None


_SIGNS = {"dot": ".", "period": ".", "underscore": "_", "dash": "-", "hyphen": "-", "plus": "+"}
_PROVIDERS = "g-? ?mail|yahoo|outlook|hot ?mail|i ?cloud|aol|proton ?mail"
_LAST_LABELS = "com|org|net|edu|gov|io|uk|ca|au|de|fr|es|info"
_DOT = rf"(?:\.|{_GAP}+dot{_GAP}+|\. (?=(?:com|org|net|edu|gov)\b))"
_DOMAIN = (
    rf"(?:(?!at\b)[a-z\d]++[\s,-]*){{1,8}}?(?:{_DOT}(?:[a-z](?:[\s,.-]+[a-z]\b)+|[a-z]{{2,}}))+"
)
# Before a well-known provider, an "at" that was misheard or lost is still an "at".
_AT_DOMAIN = re.compile(
    rf"(?:{_GAP}*@|{_GAP}+at{_GAP}+|(?:{_GAP}+(?:but|it|and|an|that|a|f))?(?:{_GAP}+|(?<=\d)f)(?=(?:{_PROVIDERS})\b))"
    rf"(?P<domain>{_DOMAIN})",
    re.I,
)
_LEAD_IN = re.compile(
    r".*(?<![\w.])(?:is|it's|its|that's|be|at|to|use|yes|yeah|sure|okay|course|e-?mails?|"
    r"address(?:es)?)[,.:!?]*\s+",
    re.I,
)
_MOST_MAILBOX_WORDS = 24
# As in "I got an email about my order at shop.com", which holds no address.
_PROSE = re.compile(
    r"(?<!\S)(?:about|my|your|our|his|her|their|this|from|with|was|were|have|had|got|sent|we|they)"
    r" (?!dot|underscore|dash)",
    re.I,
)
_A_MESSAGE = re.compile(r"\b(?:an|the|your|that|this|some) e-?mails? $", re.I)


def _email(text: str) -> Item | None:
    # The last, since "email me at ann.lee" has the look of an address too.
    if not (matches := list(_AT_DOMAIN.finditer(text))):
        return None
    match = matches[-1]
    lead_in = _LEAD_IN.match(text, 0, match.start())
    start = lead_in.end() if lead_in else 0
    said = text[start : match.start()]
    if not (mailbox := _address_part(said)) or len(said.split()) > _MOST_MAILBOX_WORDS:
        return None
    if _PROSE.search(said) or _A_MESSAGE.search(text, max(0, start - 16), start):
        return None
    domain = _address_part(match["domain"], is_domain=True)
    whole = re.search(rf"\.(?:{_LAST_LABELS})$", domain) is not None
    return Item(start, match.end(), f"{mailbox}@{domain}", whole)


def _address_part(said: str, is_domain: bool = False) -> str:
    said = re.sub(rf"\b([a-z]){_EXAMPLE}|\b{_FILLER}", r"\1", said.lower())
    said = re.sub(r"\bunder ?score[ds]?\b", "underscore", said)
    # Hyphens and stops between single characters only show that they were spelled.
    said = re.sub(r"(?<=\b\w)[.-](?=\w\b)|(?<=\b\w)-|-(?=\w\b)|(?<=\d)[.-](?=\d)", " ", said)
    said = re.sub(r"\.(?:\s+|$)", "." if is_domain else " ", said)
    said = re.sub(r"\b(\d|one|two|three|five|six|seven|eight|nine),? for\b", r"\1 4", said)
    said = re.sub(r"\bdouble ([a-z])\b", r"\1\1", said)
    said = re.sub(_run(rf"\b(?!oh?\b){NUMBER_WORD}"), lambda run: figures(run[0]), said)
    joined = "".join(_SIGNS.get(word, word) for word in re.findall(r"[^\W_]+|[._+-]", said))
    return re.sub(r"\.+", ".", joined).strip(".")


FINDERS: dict[Kind, Callable[[str], Item | None]] = {
    "phone": _phone,
    "date": _date,
    "spelling": _spelling,
    "email": _email,
    "code": _code,
}
# Shapes that show a dictation although nobody has spoken of one.
SHAPES: dict[Kind, re.Pattern[str]] = {
    "phone": re.compile(r"(?<![\w$,.-])(?:\d{3}[- ]\d{3}(?!\d)|\d{3}, \d{3}, \d{4}\b)"),
    "spelling": re.compile(r"\b[A-Z](?:(?:-|,? )[A-Z]\b){2}|\b[A-Z]-[A-Z]\b|\b[A-Z],? as in "),
    "email": re.compile(rf"\w@\w|\bat (?:{_PROVIDERS})(?:\.| dot )", re.I),
}
