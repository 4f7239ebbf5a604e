"""The tables of Spanish, and its numerals as words."""

import re
from functools import lru_cache
from typing import Literal

from num2words import num2words

# A numeral agrees with the noun that it counts, if there is one.
type Gender = Literal["", "masculine", "feminine"]


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


MONTHS = (
    "enero", "febrero", "marzo", "abril", "mayo", "junio", "julio", "agosto", "septiembre",
    "octubre", "noviembre", "diciembre",
)  # fmt: skip
LETTERS = {
    "b": "be", "c": "ce", "d": "de", "f": "efe", "g": "ge", "h": "hache", "j": "jota", "k": "ka",
    "l": "ele", "m": "eme", "n": "ene", "ñ": "eñe", "p": "pe", "q": "cu", "r": "erre", "s": "ese",
    "t": "te", "v": "uve", "w": "doble uve", "x": "equis", "y": "i griega", "z": "zeta",
}  # fmt: skip
_PESO, _DOLLAR, _EURO = ("peso", "pesos"), ("dólar", "dólares"), ("euro", "euros")
CURRENCIES = {
    "€": _EURO, "EUR": _EURO, "euro": _EURO, "euros": _EURO, "£": ("libra", "libras"),
    "$": _DOLLAR, "US$": _DOLLAR, "USD": _DOLLAR, "dólar": _DOLLAR, "dólares": _DOLLAR,
    "MXN": _PESO, "COP": _PESO, "ARS": _PESO, "CLP": _PESO, "peso": _PESO, "pesos": _PESO,
}  # fmt: skip
PESO_REGIONS = _set("MX AR CL CO CU DO UY")
UNITS = {
    "km": ("kilómetro", "kilómetros"), "m": ("metro", "metros"), "kg": ("kilo", "kilos"),
    "cm": ("centímetro", "centímetros"), "mm": ("milímetro", "milímetros"),
    "g": ("gramo", "gramos"), "mg": ("miligramo", "miligramos"), "l": ("litro", "litros"),
    "ml": ("mililitro", "mililitros"), "h": ("hora", "horas"), "min": ("minuto", "minutos"),
    "km/h": ("kilómetro por hora", "kilómetros por hora"), "GB": ("giga", "gigas"),
    "MB": ("mega", "megas"), "m²": ("metro cuadrado", "metros cuadrados"),
    "°": ("grado", "grados"), "°C": ("grado", "grados"), "ºC": ("grado", "grados"),
    "°F": ("grado Fahrenheit", "grados Fahrenheit"),
}  # fmt: skip
# Their full stop never ends a sentence.
TITLES = {
    "sr": "señor", "sra": "señora", "srta": "señorita", "dr": "doctor", "dra": "doctora",
    "lic": "licenciado", "ing": "ingeniero", "av": "avenida", "avda": "avenida", "núm": "número",
    "n.º": "número", "nº": "número", "tel": "teléfono", "pág": "página", "ee": "Estados",
    "dpto": "departamento",
}  # fmt: skip
ABBREVIATIONS = {
    "ud": "usted", "uds": "ustedes", "etc": "etcétera", "aprox": "aproximadamente", "uu": "Unidos",
    "ee.uu": "Estados Unidos", "a.m": "a eme", "p.m": "pe eme",
}  # fmt: skip
SYMBOLS = {
    "%": "por ciento", "&": "y", "+": "más", "=": "igual a", "@": "arroba", "€": "euros",
    "\N{MULTIPLICATION SIGN}": "por", "÷": "entre", "#": "número", "°": "grados",
}  # fmt: skip
ADDRESS_PARTS = {
    "@": "arroba", ".": "punto", "-": "guion", "_": "guion bajo", "/": "barra", "+": "más",
    "www": "triple doble uve",
}  # fmt: skip
FRACTIONS = {"1/2": "un medio", "1/3": "un tercio", "1/4": "un cuarto", "3/4": "tres cuartos"}
# The number after one of these names something, and counts nothing.
LABELS = _set(
    "pedido código número teléfono cuenta referencia reserva folio extensión clave pin tarjeta "
    "postal localizador factura vuelo habitación orden"
)
NOT_NOUNS = _set(
    "a al con de del desde e el en entre es era está están fue ha hasta la las le lo los más "
    "menos mi ni no o para pero por que se sale llega será si sin son su sus tiene u y ya"
)
_MASCULINE = re.compile("(día|mapa|problema|idioma|programa|sistema|tema|planeta)s?")
_FEMININE = re.compile(
    r".*(as?|[cs]ión|[cs]iones|dad|dades)|vez|veces|mujer(es)?"
    "|(noche|tarde|calle|clase|parte|llave|foto|mano|moto|suite)s?"
)
_MOST_DIGITS = 15


def gender_of(noun: str) -> Gender:
    noun = noun.partition(" ")[0]
    return (
        "feminine" if _FEMININE.fullmatch(noun) and not _MASCULINE.fullmatch(noun) else "masculine"
    )


def digits(text: str) -> str:
    return " ".join(cardinal(digit) for digit in text if digit.isdecimal())


@lru_cache(maxsize=1024)
def cardinal(whole: str, gender: Gender = "") -> str:
    if len(whole) > _MOST_DIGITS or (len(whole) > 1 and whole[0] == "0"):
        return digits(whole)
    words = str(num2words(int(whole), lang="es"))
    # "Uno" is cut short before what it counts, and "mil" and "millones" are counted too.
    counted = r"uno\b" if gender else "uno(?= [mb]il)"
    words = re.sub(counted, "un", words).replace("veintiun ", "veintiún ")
    words = re.sub("veintiun$", "veintiún", words)
    if gender == "feminine":
        # Millions stay masculine.
        words = re.sub(r"ientos(?!.*illones)", "ientas", re.sub("[uú]n$", "una", words))
    return words


def ordinal(whole: str, ending: str) -> str:
    words = str(num2words(int(whole), lang="es", to="ordinal"))
    if ending in ("ª", "a", "ra", "da"):
        return re.sub(r"o\b", "a", words)
    return words.removesuffix("o") if ending == "er" else words


def spell(text: str) -> str:
    return " ".join(digits(c) or LETTERS.get(c, c) for c in text.lower() if c.isalnum())
