"""Strips markup and cuts text into tokens that no later text can change."""

import html
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

type Break = Literal["", "clause", "sentence"]


@dataclass(frozen=True, slots=True)
class SpokenWord:
    written: str
    """For the transcript: no spaces, no markup, punctuation kept."""
    spoken: str
    """For the phonemiser: plain words, then at most one of `, . ? ! ; :`."""
    ends: Break
    break_before: Break = ""
    """A break that the word before does not carry, as it had left by then: `Paris (France)`."""


@dataclass(frozen=True, slots=True)
class Token:
    written: str
    core: str  # Without the quotes, brackets and punctuation around it.
    mark: str = ""  # The punctuation to speak after it.
    opens: Break = ""  # The break before it.
    ends_line: bool = False
    ends_math: bool = False


LINE_BREAK = Token("", "", ends_line=True)

_BLOCK_TAGS = "p|br|hr|div|ul|ol|li|h[1-6]|table|tr|td|th|pre|blockquote"
_TAG_START = rf"<(?:{_BLOCK_TAGS}|a|img|span|code|font|b|i|em|strong) [^<>\n]{{0,200}}+"
_TAG = re.compile(rf"{_TAG_START}>|</?[A-Za-z][A-Za-z0-9]{{0,20}}/?>|<\|\w{{1,20}}\|>")
_BLOCK_TAG = re.compile(rf"</?(?:{_BLOCK_TAGS})\b")
_UNCLOSED_TAG = re.compile(rf"{_TAG_START}\Z")
_CHUNK = re.compile(r"\S+\n?|\n")

_LATEX = {
    "times": "\N{MULTIPLICATION SIGN}", "cdot": "\N{MULTIPLICATION SIGN}", "div": "÷", "pm": "±",
    "approx": "≈", "neq": "≠", "le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "sqrt": "√",
    "pi": "π", "infty": "∞", "circ": "°", "text": "", "mathrm": "", "mathbf": "", "boxed": "",
    "left": "", "right": "",
}  # fmt: skip
_MARKUP = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^(?:```|~~~)[\w+#-]*$", ""),  # A fence and its language.
        (r"\]\((?:[^()]|\([^()]*+\))*+\)?", ""),  # A link's target.
        (r"\\[dt]?frac\{([^{}]*+)\}\{([^{}]*+)\}", r"\1/\2"),
        (r"\\[()\[\]]|\$\$|^\$(?=[A-Za-z\\])|!?\[|[\]{}`\\]|~~", ""),
        (r"(?<![\d)])\*|\*(?![\d(])", ""),  # Emphasis, but not 6*7.
        (r"(?<![^\W_])_++|(?<!_)_++(?![^\W_])", ""),  # Emphasis, but not snake_case.
    )
]
_COMMAND = re.compile(r"\\([a-z]+)")
_ENTITY = re.compile(r"&(?:[a-z]{2,8}|#[0-9]{1,6});")
# After a dash, an ellipsis or a table's pipe, unless the dash makes a range of numbers.
_SEAM = re.compile(
    r"(?<=[—…|])|(?<=--)(?!-)|(?<=\.\.\.)(?=\w)|(?<=\N{EN DASH})(?![\d$£€])|(?<=[a-z]{2})(?=\()"
)
_TYPOGRAPHY = str.maketrans(
    "\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}“”«»"
    "\N{EN DASH}\N{MINUS SIGN}\N{HYPHEN}\N{NON-BREAKING HYPHEN}",
    '\'\'""""----',
)
_MARKS = {"?": "?", "!": "!", "...": ",", ",": ",", ";": ";", ":": ":", ".": "."}


def tokenize(text: str, *, final: bool) -> tuple[list[Token], str]:
    """Returns the settled tokens, and the unfinished text after them."""
    if "<" in text:
        if not final:
            text = _UNCLOSED_TAG.sub("", text)
        text = _TAG.sub(lambda tag: "\n" if _BLOCK_TAG.match(tag[0]) else "", text)
    chunks = _CHUNK.findall(text.replace("\r", "\n"))
    unfinished = chunks.pop() if chunks and not final and not text[-1].isspace() else ""
    return [token for chunk in chunks for token in _chunk_tokens(chunk)], unfinished


@lru_cache(maxsize=4096)
def _chunk_tokens(chunk: str) -> tuple[Token, ...]:
    ends_line = chunk.endswith("\n")
    text = chunk.rstrip()
    if text != "*":
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
        text = _COMMAND.sub(lambda name: _LATEX.get(name[1], name[0]), text)
        for pattern, replacement in _MARKUP:
            text = pattern.sub(replacement, text)
    text = "".join(map(_visible, text))
    pieces = [piece for part in text.split() for piece in _SEAM.split(part) if piece]
    if not pieces:
        return (LINE_BREAK,) if ends_line else ()
    return (*(_token(piece, False) for piece in pieces[:-1]), _token(pieces[-1], ends_line))


def _visible(character: str) -> str:
    """Drops emoji, the characters that join and tint them, and control codes."""
    if character in "°℃℉^":
        return character
    category = unicodedata.category(character)
    if category in ("So", "Sk", "Me") or category[0] == "C" or "\ufe00" <= character <= "\ufe0f":
        return ""
    return character


def _token(piece: str, ends_line: bool) -> Token:
    plain = piece.translate(_TYPOGRAPHY)
    if plain in ("-", "$"):
        return Token(piece, plain, ends_line=ends_line)
    body = plain.rstrip("\"').,?!;:…—-|$")
    tail = plain[len(body) :]
    core = body.lstrip("\"'(¿¡")
    mark = next((mark for sign, mark in _MARKS.items() if sign in tail), "")
    if not mark and tail.strip("\"'$"):
        mark = ","
    written = body and piece[: len(body)] + re.sub(r"[|$]", "", piece[len(body) :])
    opens: Break = "clause" if "(" in plain[: len(body) - len(core)] else ""
    return Token(written, core, mark, opens, ends_line, ends_math="$" in tail)
