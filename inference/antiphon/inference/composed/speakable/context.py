"""Readings that depend on a token's neighbours."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

from . import lexicon
from .forms import AMOUNT, and_fraction, say, unit
from .numbers import cardinal, digits, is_year, ordinal, roman, year
from .place import Place
from .tokens import Token


@dataclass(frozen=True, slots=True)
class Reading:
    words: str
    token: Token  # With its punctuation as the rule understood it.


type Rule = Callable[[Token, Place], Reading | None]

_RULES: list[tuple[re.Pattern[str], Rule]] = []
_PHONE_END = re.compile(r"\d{3}-\d{4}")
_AFTER_MONEY = lexicon.SCALE_WORDS | lexicon.ARITHMETIC
_MAX_FORMULA_TOKENS = 16


@lru_cache(maxsize=4096)
def rules_for(core: str) -> tuple[Rule, ...]:
    """The rules to try, in order. One that returns None declines."""
    return tuple(rule for pattern, rule in _RULES if pattern.fullmatch(core))


def _rule(*patterns: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.append((re.compile("|".join(patterns)), rule))
        return rule

    return register


def _any_of(*tables: frozenset[str] | dict[str, str] | dict[str, tuple[str, str]]) -> str:
    return "|".join(re.escape(word) for table in tables for word in table)


def _without_stop(words: str, token: Token) -> Reading:
    return Reading(words, replace(token, mark="") if token.mark == "." else token)


def _abbreviated(words: str, token: Token, place: Place) -> Reading:
    """Keeps an abbreviation's full stop only if it ends the sentence too."""
    if token.mark == "." and place.next_initial() and not place.next_in(lexicon.SENTENCE_OPENERS):
        return _without_stop(words, token)
    return Reading(words, token)


def _is_number(core: str) -> bool:
    return any(map(str.isdecimal, core))


def _is_operand(core: str) -> bool:
    return _is_number(core) or (len(core) == 1 and core.isalpha() and core not in "AIa")


def _is_day(core: str) -> bool:
    return len(core) <= 2 and core.isdecimal() and 1 <= int(core) <= 31


def _follows_month(place: Place) -> bool:
    month = place.behind()
    shortened = month.mark == "." and month.core not in lexicon.MONTH_NAMES
    return month.core in lexicon.MONTHS and (shortened or not month.mark)


@_rule(r"\d\d?")
def _list_number(token: Token, place: Place) -> Reading | None:
    if token.mark == "." and place.behind().core.strip("#") == "" and place.next_initial():
        return Reading(cardinal(token.core), replace(token, mark=","))
    return None


@_rule(r"\d\d?(?:st|nd|rd|th)?(?:-\d\d?)?")
def _day(token: Token, place: Place) -> Reading | None:
    days = re.findall(r"\d+", token.core)
    if not all(map(_is_day, days)):
        return None
    if _follows_month(place):
        return Reading(" to ".join(map(ordinal, days)), token)
    if not token.mark and place.next_in(lexicon.MONTH_WORDS):
        article = "" if place.previous().lower() == "the" else "the "
        return Reading(f"{article}{' to '.join(map(ordinal, days))} of", token)
    return None


@_rule(_any_of(lexicon.MONTH_WORDS - set(lexicon.MONTH_NAMES)))
def _short_month(token: Token, place: Place) -> Reading | None:
    if _is_number(place.previous()) or place.next_initial().isdecimal():
        return _abbreviated(lexicon.MONTHS[token.core], token, place)
    return None


@_rule(r"\d{3,6}", r"\+\d{1,3}")
def _code(token: Token, place: Place) -> Reading | None:
    previous = place.previous().lower()
    if previous == "is":
        previous = place.behind(2).core.lower()
    is_area = len(token.core) == 3 and not token.written.endswith((".", ","))
    is_code = previous in lexicon.BEFORE_CODES and not token.core.endswith("00")
    if is_code or (
        is_area and place.next_initial().isdecimal() and _PHONE_END.fullmatch(place.ahead().core)
    ):
        return Reading("plus " * token.core.startswith("+") + digits(token.core), token)
    return None


@_rule(r"\d{4}")
def _year(token: Token, place: Place) -> Reading | None:
    if not is_year(token.core) or place.previous() in lexicon.ARITHMETIC:
        return None
    dated = place.previous().lower() in lexicon.BEFORE_YEARS or _follows_month(place)
    if not (dated or token.mark or _is_day(place.behind().core)):
        noun = place.ahead().core
        is_plural = noun.islower() and noun.endswith("s") and noun not in ("is", "was", "as", "has")
        if is_plural or noun in ("people", "feet", *lexicon.UNITS, *lexicon.ARITHMETIC):
            return None
    return Reading(year(token.core), token)


@_rule(r"\d\d?:00(?:-[\d:]++)?", r"[\d:]++-\d\d?:00")
def _whole_hour(token: Token, place: Place) -> Reading | None:
    if not token.mark and place.next_in(lexicon.MERIDIEMS):
        return Reading(say(token.core).replace(" o'clock", ""), token)
    return None


@_rule(r"\d/\d\d?", "[¼-¾⅐-⅞]")
def _mixed_fraction(token: Token, place: Place) -> Reading | None:
    return Reading(and_fraction(say(token.core)), token) if place.previous().isdecimal() else None


@_rule(rf"-?(?:US)?[{''.join(lexicon.CURRENCIES)}][\d.,$£€-]+")
def _price(token: Token, place: Place) -> Reading | None:
    bare = token.core.removeprefix("US").translate(dict.fromkeys(map(ord, lexicon.CURRENCIES)))
    if not token.ends_math and (token.mark or not place.next_in(_AFTER_MONEY)):
        return None
    if _opens_formula(place):
        return Reading(say(bare), replace(token, written=token.written.replace("$", "")))
    return Reading(say(bare), token) if place.next_in(lexicon.SCALE_WORDS) else None


def _opens_formula(place: Place) -> bool:
    """Tells the LaTeX `$2 + 2 = 4$` from a sum of money."""
    for steps in range(_MAX_FORMULA_TOKENS):
        token = place.ahead(steps)
        if token.ends_math or not (_is_operand(token.core) or token.core in lexicon.ARITHMETIC):
            return token.ends_math
    return False


@_rule(_any_of(lexicon.SCALE_WORDS))
def _scale(token: Token, place: Place) -> Reading | None:
    if (
        (amount := AMOUNT.fullmatch(place.previous()))
        and amount["currency"]
        and not amount["suffix"]
    ):
        return Reading(f"{token.core} {lexicon.CURRENCIES[amount['currency']][1]}", token)
    return None


@_rule(_any_of(lexicon.UNITS))
def _unit(token: Token, place: Place) -> Reading | None:
    count = place.previous()
    counted = _is_number(count) or count in lexicon.SCALE_WORDS or count in ("square", "per")
    if not (counted or place.behind().core == "sq" or token.core[0] == "°" or "/" in token.core):
        return None
    is_part = re.fullmatch(r"\d/\d", count) and not place.behind(2).core.isdecimal()
    words = unit(token.core, one=bool(is_part) or count in ("1", "-1", "per"))
    if token.core in lexicon.DOTTED_UNITS and token.mark == ".":
        return _stop_before_capital(words, token, place)
    return Reading(words, token)


def _stop_before_capital(words: str, token: Token, place: Place) -> Reading:
    return _without_stop(words, token) if place.next_initial().islower() else Reading(words, token)


@_rule("[CF]")
def _temperature_scale(token: Token, place: Place) -> Reading | None:
    if place.previous().endswith(("°", "degrees")):
        return Reading("Celsius" if token.core == "C" else "Fahrenheit", token)
    return None


@_rule("[ap]m")
def _meridiem(token: Token, place: Place) -> Reading | None:
    return Reading(token.core.upper(), token) if _is_number(place.previous()) else None


@_rule(_any_of(lexicon.OPERATORS), r"\+")
def _operator(token: Token, place: Place) -> Reading | None:
    left = place.previous()
    if token.core == "+":
        return None if place.behind().core else Reading("", token)
    if not (_is_operand(left) or _is_number(place.behind().core)):
        return None
    right = place.ahead().core
    if not _is_operand(right):
        return None
    if token.core == "-" and _is_number(left) and _is_number(right):
        falls = left.isdecimal() and right.isdecimal() and (len(left), left) >= (len(right), right)
        if not falls and (place.ahead().mark or place.ahead(2).core not in lexicon.ARITHMETIC):
            return Reading("to", token)
    return Reading(lexicon.OPERATORS[token.core], token)


@_rule(r"[IVXL]{1,8}(?:'s)?")
def _roman_numeral(token: Token, place: Place) -> Reading | None:
    numeral, name = token.core.removesuffix("'s"), place.previous()
    value, owner = roman(numeral), token.core[len(numeral) :]
    if not value:
        return None
    if name in lexicon.RULERS:
        # "Mary I think" is a pronoun, but "Elizabeth I was" is a queen.
        is_pronoun = token.core == "I" and not token.mark
        if is_pronoun and place.next_in(lexicon.AFTER_PRONOUN_I):
            return None
        return Reading(f"the {ordinal(str(value))}{owner}", token)
    if name in lexicon.LABELS or (len(numeral) > 1 and "L" not in numeral and name.istitle()):
        return Reading(cardinal(str(value)) + owner, token)
    # eSpeak would say "Roman four".
    return Reading(f"I V{owner}", token) if numeral == "IV" else None


@_rule(_any_of(lexicon.PREFIXES, lexicon.DOTTED_PREFIXES))
def _prefix(token: Token, place: Place) -> Reading | None:
    if token.core in lexicon.PREFIXES:
        return _without_stop(lexicon.PREFIXES[token.core], token)
    return _without_stop(lexicon.DOTTED_PREFIXES[token.core], token) if token.mark == "." else None


@_rule(_any_of(lexicon.TITLES_OR_STREETS))
def _title_or_street(token: Token, place: Place) -> Reading:
    title, street = lexicon.TITLES_OR_STREETS[token.core]
    before_name = token.mark in ("", ".") and place.next_initial().isupper()
    if before_name and not place.next_in(lexicon.SENTENCE_OPENERS - {"A"}):
        return _without_stop(title, token)
    after_name = place.previous().istitle() or _is_number(place.previous())
    return _abbreviated(street if after_name else title, token, place)


@_rule(_any_of(lexicon.BEFORE_NUMBERS))
def _before_number(token: Token, place: Place) -> Reading | None:
    if token.mark == "." and place.next_initial().isdecimal():
        # "No. 7 is prime" may be an answer, so at the start of a sentence it stays one.
        if token.core.lower() == "no" and not place.previous():
            return None
        return _without_stop(lexicon.BEFORE_NUMBERS[token.core], token)
    return None


@_rule(_any_of(lexicon.ABBREVIATIONS), r"[A-Za-z](?:\.[A-Za-z])+", r"[\d:-]++[ap]\.m")
def _abbreviation(token: Token, place: Place) -> Reading:
    words = lexicon.ABBREVIATIONS.get(token.core) or say(token.core)
    if token.core == "etc" and token.mark == ".":
        return _stop_before_capital(words, token, place)
    return _abbreviated(words, token, place)


@_rule("[A-Z]")
def _letter(token: Token, place: Place) -> Reading | None:
    if token.mark == "." and token.core != "I":
        return _abbreviated(say(token.core), token, place)
    is_article = token.core == "A" and not token.mark and not place.previous()
    return Reading("A", token) if is_article else None
