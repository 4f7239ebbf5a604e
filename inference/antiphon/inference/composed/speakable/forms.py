"""Reads one token from its own shape: `$5.50`, `3:05pm`, `2027-01-05`, `example.com`."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from . import lexicon
from .numbers import NUMBER, cardinal, digits, fraction, is_year, ordinal, pair, plural, year

type Form = Callable[[re.Match[str]], str | None]

_FORMS: list[tuple[re.Pattern[str], Form]] = []
_CURRENCY = f"[{''.join(lexicon.CURRENCIES)}]"
_CLOCK = r"([01]?\d|2[0-4])(?::([0-5]\d))?(?::([0-5]\d))?([aApP]\.?[mM])?"
AMOUNT = re.compile(
    rf"(?P<sign>-?)(?:US(?=\$))?(?P<currency>{_CURRENCY}?)(?P<low>{NUMBER})"
    rf"(?:(?P<low_suffix>[^\d-]{{0,3}}?)-{_CURRENCY}?(?P<high>{NUMBER}))?(?P<suffix>\D*(?:\^2)?)"
)
_PART = re.compile(
    rf"(?P<currency>{_CURRENCY})?(?P<number>(?:(?<!\w)|(?=\d)){NUMBER})(?P<nth>(?:st|nd|rd|th)\b)?"
    r"|(?P<power>\^[23](?![\d.]))|(?P<word>[^\W\d_²³π]+(?:['-][^\W\d_²³π]+)*)|[<>!=]=|."
)


@lru_cache(maxsize=4096)
def say(core: str) -> str:
    """Plain words for `core`; empty if it has nothing to say."""
    for pattern, form in _FORMS:
        if (match := pattern.fullmatch(core)) and (words := form(match)):
            return " ".join(words.split())
    return _by_parts(core)


def spell(letters: str) -> str:
    # eSpeak reads a lone "A" as the article.
    return " ".join("eigh" if c == "A" else c for c in letters.upper() if c.isalpha())


def unit(symbol: str, *, one: bool) -> str:
    name = lexicon.UNITS[symbol].replace("(s)", "" if one else "s")
    return re.sub(r"(\w+)\|(\w+)", r"\1" if one else r"\2", name)


def _money(number: str, currency: str) -> str:
    names = lexicon.CURRENCIES[currency]
    whole, _, decimals = number.partition(".")
    if len(decimals) > 2:
        return f"{cardinal(number)} {names[1]}"
    cents = int(decimals.ljust(2, "0"))
    major = f"{cardinal(whole or '0')} {names[whole != '1']}"
    minor = f"{cardinal(str(cents))} {names[2 + (cents != 1)]}"
    if not cents:
        return major
    return f"{major} and {minor}" if whole.strip("0") else minor


def _form(pattern: str | re.Pattern[str]) -> Callable[[Form], Form]:
    """Registers a form. They are tried in order, and one that returns None declines."""

    def register(form: Form) -> Form:
        _FORMS.append((re.compile(pattern), form))
        return form

    return register


@_form(r"(?P<y>\d{4})[-/](?P<m>\d\d?)[-/](?P<d>\d\d?)")
@_form(r"(?P<m>\d\d?)/(?P<d>\d\d?)/(?P<y>\d{4}|\d\d)")
@_form(r"(?P<m>\d\d?)-(?P<d>\d\d?)-(?P<y>\d{4})")
def _date(match: re.Match[str]) -> str | None:
    month, day = int(match["m"]), int(match["d"])
    if month > 12:
        month, day = day, month
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    return f"{lexicon.MONTH_NAMES[month - 1]} {ordinal(str(day))}, {year(match['y'])}"


@_form(r"(\d{4})-(\d{4}|\d\d)")
def _years(match: re.Match[str]) -> str | None:
    if is_year(match[1]) and (len(match[2]) == 2 or is_year(match[2])):
        return f"{year(match[1])} to {year(match[2])}"
    return None


@_form(r"(\d{3}0|[1-9]0)'?s")
def _decade(match: re.Match[str]) -> str:
    return plural(year(match[1]))


@_form(r"\d{3}-(?!\d\d00)\d{4}|\+?\d++(?:-\d++){2,}|\+\d{7,}|\d{7,}+(?<!000)")
@_form(r"\d{3}(?:\.|\)-?)\d{3}[.-]\d{4}")
def _identifier(match: re.Match[str]) -> str:
    return "plus " * match[0].startswith("+") + ", ".join(map(digits, re.findall(r"\d+", match[0])))


@_form(_CLOCK)
def _time(match: re.Match[str]) -> str | None:
    hour, minute, second, meridiem = match.groups("")
    if not minute and not meridiem:
        return None
    words = [cardinal(str(int(hour)))]
    if minute not in ("", "00"):
        words.append(pair(minute))
    elif not meridiem:
        words.append("o'clock" if 1 <= int(hour) <= 12 else "hundred")
    if second not in ("", "00"):
        words.append(f"and {cardinal(str(int(second)))} {unit('sec', one=int(second) == 1)}")
    return " ".join([*words, meridiem.replace(".", "").upper()])


@_form(rf"(?P<start>{_CLOCK}\.?)-(?P<end>{_CLOCK})")
def _times(match: re.Match[str]) -> str:
    return f"{say(match['start'].rstrip('.'))} to {say(match['end'])}"


@_form(r"(-?)(\d{1,3})/(\d{1,4})")
def _fraction(match: re.Match[str]) -> str:
    if match[0] in ("24/7", "9/11", "50/50"):
        return f"{cardinal(match[2])} {cardinal(match[3])}"
    return "minus " * len(match[1]) + fraction(match[2], match[3])


@_form(r"(\d*+)([¼-¾⅐-⅞])")
def _fraction_sign(match: re.Match[str]) -> str:
    part = fraction(*unicodedata.normalize("NFKC", match[2]).split("\N{FRACTION SLASH}"))
    return f"{cardinal(match[1])} {and_fraction(part)}" if match[1] else part


def and_fraction(words: str) -> str:
    return "and " + re.sub(r"^one (?!eighth|eleventh)", "a ", words)


@_form(r"(\d)'(\d\d?)")
def _height(match: re.Match[str]) -> str:
    return f"{cardinal(match[1])} foot {cardinal(match[2])}"


@_form(r"(v?)(\d++(?:\.\d++){2,})")
def _version(match: re.Match[str]) -> str:
    return "version " * len(match[1]) + " point ".join(map(cardinal, match[2].split(".")))


@_form(AMOUNT)
def _amount(match: re.Match[str]) -> str | None:
    sign, currency, low, low_suffix, high, suffix = match.groups("")
    if low_suffix not in ("", suffix):
        return None
    more = " plus" * suffix.endswith("+")
    suffix, per = suffix.removesuffix("+"), ""
    if suffix not in lexicon.UNITS and "/" in suffix:
        suffix, _, per = suffix.partition("/")
        per = " per " + (unit(per, one=True) if per in lexicon.UNITS else _by_parts(per))
    if not currency and suffix in lexicon.CURRENCIES:
        currency, suffix = suffix, ""
    last = high or low
    if currency and not suffix:
        words = _money(last, currency)
    elif suffix in lexicon.SCALES and (currency or suffix in ("k", "M", "bn")):
        name = lexicon.CURRENCIES[currency][1] if currency else ""
        words = f"{cardinal(last)} {lexicon.SCALES[suffix]} {name}"
    elif not currency and suffix.removeprefix("-") in lexicon.UNITS:
        one = (low == "1" and not high) or suffix[0] == "-"  # "A 10-km run".
        words = f"{cardinal(last)} {unit(suffix.removeprefix('-'), one=one)}"
    elif not suffix:
        words = cardinal(last)
    else:
        return None
    return "minus " * len(sign) + (f"{cardinal(low)} to " if high else "") + words + more + per


@_form(r"[A-Za-z](?:\.[A-Za-z])+")
def _initials(match: re.Match[str]) -> str:
    return spell(match[0])


@_form(r"<?(?:https?://|(?=www\.))(.+)")
@_form(r"<?([\w.+-]++@[\w-]++\.[\w.-]++)>?")
@_form(r"((?:[\w-]++\.)+(?:com|org|net|edu|gov|io|ai|dev|uk|js|py|txt|pdf|html)(?:/.*)?)")
def _address(match: re.Match[str]) -> str:
    # Nobody reads out a query string.
    parts = re.findall(r"[^\W_]+|.", re.split(r"[?#>]", match[1])[0].rstrip("/"))
    return " ".join(lexicon.ADDRESS_PARTS.get(part) or _by_parts(part) for part in parts)


@_form(r"(?=.*\d{3})(?=.*[A-Z])(?:[A-Z]{2}|\d++[A-Z]++\d|[A-Z]\d++[A-Z])[A-Z\d-]{3,}")
def _serial(match: re.Match[str]) -> str:
    return " ".join(digits(character) or spell(character) for character in match[0])


def _by_parts(core: str) -> str:
    """Reads whatever has no form of its own, such as `2+2=4` or `mid-1990s`, left to right."""
    if "=" not in core and (match := re.fullmatch(r"([A-Za-z]++)-(\d{4}s?)", core)):
        return f"{match[1]} {year(match[2]) if is_year(match[2]) else say(match[2])}"
    words = []
    for part in _PART.finditer(core):
        text, number = part[0], part["number"]
        before, after = core[part.start() - 1 : part.start()], core[part.end() : part.end() + 1]
        if number and part["currency"]:
            words.append(_money(number, part["currency"]))
        elif number:
            words.append(ordinal(number) if part["nth"] and "." not in number else cardinal(number))
        elif part["power"]:
            words.append("squared" if text == "^2" else "cubed")
        elif text in lexicon.SYMBOLS:
            words.append(lexicon.SYMBOLS[text])
        elif after.isdecimal() and (joint := _joint(text, before, is_sum="=" in core)):
            words.append(joint)
        elif text == "A":
            words.append(spell(text))
        elif part["word"]:
            # Subscripts and the like are digits only once they are normalised.
            plain = unicodedata.normalize("NFKC", text)
            letters = "".join(c if c.isalpha() or c in "'-" else f" {digits(c)} " for c in plain)
            words.append(letters if any(map(str.isalpha, letters)) else "")
        elif text == "/" and before.isalpha() and after.isalpha():
            words.append("" if core == "and/or" else "slash")
    return " ".join(" ".join(words).split())


def _joint(sign: str, before: str, *, is_sum: bool) -> str | None:
    """The reading of a sign that has a digit after it."""
    if before.isdecimal() or before == ")":
        if sign == ":" or (sign == "-" and not is_sum):
            return "to"
        return lexicon.OPERATORS.get(sign)
    if before.isalpha():
        return {".": "point", "/": "over", "-": "minus" * is_sum}.get(sign)
    return {"-": "minus", "#": "number", "~": "about", "<": "under", ">": "over"}.get(sign)
