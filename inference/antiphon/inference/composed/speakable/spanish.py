"""Reads a token as a speaker of Spanish would: `12,50 €`, `21 noches`, `3/5/2027`, `Sra.`."""

import re
from dataclasses import replace

from . import spanish_words as words
from .context import Reading
from .place import Place
from .spanish_words import CURRENCIES, UNITS, Gender, cardinal, digits, gender_of
from .tokens import Token

# Countries differ on "." and ",", but only a mark for thousands has three digits after it.
_NUMBER = (
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[.,])\d{3}(?:(?P=mark)\d{3})*(?!\d)|\d++)"
    r"(?:[.,](?P<part>\d++))?"
)
_AMOUNT = re.compile(rf"(?P<sign>-?)(?P<before>US\$|[$€£])?{_NUMBER}(?P<after>\D*)")
_DATES = (
    re.compile(r"(?P<d>\d\d?)([-/.])(?P<m>\d\d?)\2(?P<y>\d{4})"),
    re.compile(r"(?P<d>\d\d?)/(?P<m>\d\d?)/(?P<y>\d\d)"),
    re.compile(r"(?P<y>\d{4})-(?P<m>\d\d)-(?P<d>\d\d)"),
)
_TIME = re.compile(r"([01]?\d|2[0-4])(?::([0-5]\d))?(?:([ap])\.?m|h)?", re.IGNORECASE)
_ORDINAL = re.compile(r"([1-9]\d?)\.?(º|ª|er|r[oa]|d[oa]|to)")
_DIALLED = re.compile(r"\+\d[\d-]*+|\d{3}-\d{4}|\d++(?:\)?-\d++){2,}|\d{7,}+(?<!000)")
_RANGE = re.compile(r"(\d[\d:.,]*+)-(\d[^-]*+)")
_SERIAL = re.compile(r"(?=.*\d)(?=.*[A-ZÑ])[A-ZÑ\d-]{4,}")
_ADDRESS = re.compile(
    r"(?:https?://)?([\w.+-]++@[\w.-]++|(?:[\w-]++\.)+(?:com|org|net|es|mx|ar|co|cl)(?:/[^?#]*)?)"
    r"(?:[?#].*)?"
)
_PART = re.compile(r"\d++|[^\W\d_]++(?:'[^\W\d_]++)*|.")
_SCALES = "mil", "millón", "millones"
_QUARTERS = {"15": "cuarto", "30": "media"}


def read(token: Token, place: Place, region: str) -> Reading:
    core, lower = token.core, token.core.lower()
    if lower in words.TITLES and (token.mark == "." or "º" in lower):
        return Reading(words.TITLES[lower], replace(token, mark=""))
    if core in ("a", "p") and token.mark == "." and place.ahead().core == "m":
        return Reading(words.spell(core), replace(token, mark=""))
    if short := "eme" if core == "m" and place.behind().core in ("a", "p") else _short(token):
        goes_on = token.mark == "." and place.ahead().core[:1].islower()
        return Reading(short, replace(token, mark="") if goes_on else token)
    if amount := _AMOUNT.fullmatch(place.previous()):
        if named := _name_after(amount, core, region):
            return Reading(named, token)
    elif core == "h" and _TIME.fullmatch(place.previous()):
        return Reading("horas", token)
    spoken = _identifier(core) or _date(core) or _in_context(token, place, region)
    return Reading(spoken or _alone(core, region), token)


def _short(token: Token) -> str:
    return words.ABBREVIATIONS.get(token.core.lower(), "") if token.mark else ""


def _currency(symbol: str, region: str) -> tuple[str, str]:
    return CURRENCIES["MXN" if symbol == "$" and region in words.PESO_REGIONS else symbol]


def _whole(amount: re.Match[str]) -> str:
    return re.sub(r"\D", "", amount["whole"])


def _is_price(amount: re.Match[str]) -> bool:
    return len(amount["part"] or "") <= 2


def _figure(amount: re.Match[str], gender: Gender = "", price: bool = False) -> str:
    """The number alone. The cents of a `price` come after the currency's name."""
    sign, part = "menos " * len(amount["sign"]), amount["part"]
    if not part or (price and _is_price(amount)):
        return sign + cardinal(_whole(amount), gender)
    mark = "coma" if amount.string[amount.start("part") - 1] == "," else "punto"
    return (
        f"{sign}{cardinal(_whole(amount))} {mark} {(cardinal if len(part) < 3 else digits)(part)}"
    )


def _counted(amount: re.Match[str], names: tuple[str, str], price: bool) -> str:
    """What follows the figure."""
    whole, part = _whole(amount), amount["part"] or ""
    cents = int(part.ljust(2, "0")) if price and _is_price(amount) else None
    name = names[whole != "1" or bool(part and cents is None)]
    return (
        "de " * whole.endswith("000000") + name + (f" con {cardinal(str(cents))}" if cents else "")
    )


def _name_after(amount: re.Match[str], core: str, region: str) -> str:
    """Reads the word after a number, if the two belong together."""
    if amount["after"]:
        return ""
    if core in CURRENCIES:
        return _counted(amount, _currency(core, region), price=True)
    if amount["before"] and core in _SCALES:
        return f"{core} {'de ' * (core != 'mil')}{_currency(amount['before'], region)[1]}"
    return _counted(amount, UNITS[core], price=False) if core in UNITS else ""


def _in_context(token: Token, place: Place, region: str) -> str:
    """Reads a number whose form depends on its neighbours."""
    if not (amount := _AMOUNT.fullmatch(core := token.core)) or amount["after"]:
        return ""
    before = place.previous().lower()
    after = "" if token.mark else place.ahead().core
    if after in CURRENCIES:
        return _figure(amount, gender_of(_currency(after, region)[0]), price=True)
    if after in _SCALES:
        return _figure(amount, "masculine")
    if amount["before"]:
        return ""
    if after in UNITS:
        return _figure(amount, gender_of(UNITS[after][0]))
    if before in words.LABELS and core.isdecimal():
        return digits(core) if len(core) > 3 else cardinal(core)
    if core == "1" and after == "de" and place.ahead(2).core.lower() in words.MONTHS:
        return "primero"
    if after.isalpha() and after.islower() and after not in words.NOT_NOUNS:
        return _figure(amount, gender_of(after))
    return _figure(amount, "feminine" if before in ("la", "las") else "")


def _identifier(core: str) -> str:
    if address := _ADDRESS.fullmatch(core):
        parts = re.findall(r"[^\W\d_]+|.", address[1].rstrip("/"))
        return " ".join(words.ADDRESS_PARTS.get(part) or digits(part) or part for part in parts)
    if _DIALLED.fullmatch(core) and not _date(core):
        return "más " * core.startswith("+") + ", ".join(map(digits, re.findall(r"\d+", core)))
    return ""


def _date(core: str) -> str:
    if not (date := next(filter(None, (form.fullmatch(core) for form in _DATES)), None)):
        return ""
    day, month = int(date["d"]), int(date["m"])
    if month > 12:
        day, month = month, day
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return ""
    first = "primero" if day == 1 else cardinal(str(day))
    return f"{first} de {words.MONTHS[month - 1]} de {cardinal(date['y'])}"


def _alone(core: str, region: str) -> str:
    if (time := _TIME.fullmatch(core)) and (time[2] or time[3]):
        return _clock(*time.groups(""))
    if nth := _ORDINAL.fullmatch(core):
        return words.ordinal(nth[1], nth[2])
    if (amount := _AMOUNT.fullmatch(core)) and (spoken := _amount(amount, region)):
        return spoken
    if span := _RANGE.fullmatch(core):
        return f"{_alone(span[1], region)} a {_alone(span[2], region)}"
    if _SERIAL.fullmatch(core):
        return words.spell(core)
    parts = (
        cardinal(part)
        if part.isdecimal()
        else part
        if part[0].isalpha()
        else words.SYMBOLS.get(part)
        for part in _PART.findall(core)
    )
    return words.FRACTIONS.get(core) or " ".join(filter(None, parts))


def _clock(hour: str, minute: str, half: str) -> str:
    spoken = [cardinal(str(int(hour)), "feminine")]
    if minute not in ("", "00"):
        quarter = _QUARTERS.get(minute) if int(hour) <= 12 else None
        spoken.append(f"y {quarter or cardinal(str(int(minute)))}")
    return " ".join([*spoken, words.spell(f"{half}m")] if half else spoken)


def _amount(amount: re.Match[str], region: str) -> str:
    before, after = amount["before"], amount["after"]
    if (before and not after) or after in CURRENCIES:
        names, price = _currency(after or before, region), True
    elif after in UNITS:
        names, price = UNITS[after], False
    else:
        return {"": _figure(amount), "%": f"{_figure(amount)} por ciento"}.get(after, "")
    return f"{_figure(amount, gender_of(names[0]), price)} {_counted(amount, names, price)}"
