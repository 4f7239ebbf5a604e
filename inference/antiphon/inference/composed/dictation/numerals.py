"""Numbers as the recogniser writes them, in figures or in words, turned into figures."""

import re

from num2words import num2words

_SMALL = [*range(20), *range(20, 100, 10)]
_VALUES = {num2words(value): value for value in _SMALL} | {"oh": 0, "o": 0}
_ORDINALS = {num2words(value, to="ordinal"): value for value in _SMALL[1:22]}
_TIMES = {"double": 2, "triple": 3}
_ZEROS = {"hundred": "00", "thousand": "000"}

NUMBER_WORD = rf"(?:{'|'.join([*_VALUES, *_TIMES, *_ZEROS])})(?![a-z'])"
ORDINAL_WORD = rf"(?:{'|'.join(_ORDINALS)})\b"


def groups(text: str) -> list[str]:
    """The figures of each number: "double five, twenty-one" has 55 and 21. Other words go."""
    found: list[str] = []
    times, open_zeros = 1, 0
    for word in re.findall(r"[a-z]+|\d+|[,.]", text.lower()):
        value = _VALUES.get(word, _ORDINALS.get(word))
        if word in _TIMES:
            times = _TIMES[word]
        elif word in _ZEROS and found:
            found[-1] += _ZEROS[word]
            open_zeros = len(_ZEROS[word])
        elif word.isdecimal():
            found.append(word[0] * (times - 1) + word)
            times, open_zeros = 1, 0
        elif value is not None:
            # "Eight hundred five five five" is not 805, but "two thousand five" is a year.
            fits = len(str(value)) <= open_zeros and (open_zeros != 2 or value > 9)
            if value and fits and times == 1:
                found[-1] = str(int(found[-1]) + value)
            else:
                found.append(str(value) * times)
            times, open_zeros = 1, int(value >= 20 and word in _VALUES)
        elif word != "and":
            open_zeros = 0
    return found


def figures(text: str) -> str:
    return "".join(groups(text))
