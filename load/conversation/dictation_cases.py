"""What callers dictate. The two sets share no name, domain, question or lead-in. Model-written."""

import calendar
import itertools
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from num2words import num2words

PAUSE_RANGE_MS = 300, 1500
KINDS = "phone", "date", "name", "email"
# One in this many is given without having been asked for.
_UNASKED_EVERY = 5


@dataclass(frozen=True, slots=True)
class Dictated:
    """`script` has its pauses marked for `speak`, and `value` is the usual written form."""

    kind: str
    question: str
    script: str
    value: str


@dataclass(frozen=True, slots=True)
class Stock:
    """For each kind: the assistant's questions, how answers open, and how it opens unasked."""

    seed: int
    questions: dict[str, tuple[str, ...]]
    answers: dict[str, tuple[str, ...]]
    unasked: dict[str, tuple[str, ...]]
    surnames: str
    mailboxes: str
    domains: str


TUNING = Stock(
    seed=1,
    questions={
        "phone": ("What is your phone number?", "What number can we reach you on?"),
        "date": ("What is your date of birth?", "When were you born?"),
        "name": ("Could you spell your last name?", "How do you spell that?"),
        "email": ("What is your email address?", "Which email should I send it to?"),
    },
    answers={
        "phone": ("", "It's", "Yes, it's |"),
        "date": ("", "It's", "Okay, |"),
        "name": ("", "It's", "Yes, |"),
        "email": ("", "It's", "Yes, it's |"),
    },
    unasked={
        "phone": ("My phone number is |", "Call me back on"),
        "date": ("My date of birth is |", "I was born on"),
        "name": ("My last name is spelled |", "Let me spell it, |"),
        "email": ("My email is |", "My email address is"),
    },
    surnames="Kowalski Nguyen Okafor Brandt Haddad Vasquez Lindqvist Patel Moreau Dubois Zhang "
    "Fitzroy Jensen Murphy Tanaka",
    mailboxes="david maria peter laura james wilson miller garden robert taylor green music",
    domains="gmail.com yahoo.com example.org outlook.com",
)
HELD_OUT = Stock(
    seed=2,
    questions={
        "phone": (
            "Can I take a contact number?",
            "And the best phone number for you?",
            "Please tell me your mobile number.",
        ),
        "date": (
            "Can you confirm your date of birth?",
            "May I have your birthday, with the year?",
            "I just need the patient's birth date.",
        ),
        "name": (
            "Would you spell your surname for me?",
            "Sorry, how is that spelled?",
            "Please give me the spelling of the name.",
        ),
        "email": (
            "Can I have an email for the receipt?",
            "What's a good e-mail address for you?",
            "Please tell me the email on the account.",
        ),
    },
    answers={
        "phone": ("", "Sure, |", "That would be", "The number is |"),
        "date": ("", "Sure, |", "That would be", "Of course, it is |"),
        "name": ("", "Sure, |", "That would be", "Of course, it is |"),
        "email": ("", "Sure, |", "That would be", "The address is |"),
    },
    unasked={
        "phone": ("You can reach me at |", "My cell number is", "Here is my new number, |"),
        "date": ("My birthday is |", "Her date of birth is", "He was born |"),
        "name": ("I'll spell my surname, |", "The name is spelled", "You spell that |"),
        "email": ("You can email me at |", "My new email is", "Here is my email, |"),
    },
    surnames="Novak Adeyemi Schultz Rahman Olsen Petrov Castillo Iqbal Whitby Gruber Suzuki Mbeki "
    "Larkin Dvorak Hughes Yilmaz Costa Fraser Bianchi Kaplan Wojcik Mendez Oduya Thorne Baxter",
    mailboxes="susan daniel emma oliver linda thomas martin baker walker carter river summer "
    "office sales victor nancy cooper parker",
    domains="hotmail.com icloud.com company.net school.edu mail.com business.org",
)


def cases(stock: Stock) -> Iterator[Dictated]:
    """The four kinds in turn, for ever."""
    chance, surnames = random.Random(stock.seed), itertools.cycle(stock.surnames.split())
    makers: dict[str, Callable[[], tuple[str, str]]] = {
        "phone": lambda: _phone(chance),
        "date": lambda: _date(chance),
        "name": lambda: _name(chance, next(surnames)),
        "email": lambda: _email(chance, stock),
    }
    for number, kind in enumerate(itertools.cycle(KINDS), 1):
        asked = number % _UNASKED_EVERY != 0
        opening = chance.choice((stock.answers if asked else stock.unasked)[kind])
        spoken, value = makers[kind]()
        script = re.sub(
            r"\|", lambda _: f"<{chance.randint(*PAUSE_RANGE_MS)}>", f"{opening} {spoken}.".strip()
        )
        question = chance.choice(stock.questions[kind]) if asked else "How can I help you?"
        yield Dictated(kind, question, script, value)


def _digits(text: str, zero: str = "zero") -> str:
    return " ".join(zero if digit == "0" else num2words(int(digit)) for digit in text)


def _letters(text: str) -> str:
    # eSpeak reads a lone "A" as the article.
    return ", ".join("eigh" if letter == "A" else letter for letter in text.upper())


def _phone(chance: random.Random) -> tuple[str, str]:
    area, exchange = (str(chance.randint(201, 989)) for _ in range(2))
    line = f"{chance.randrange(10_000):04}"
    groups = [area, exchange, *chance.choice([[line], [line], [line[:2], line[2:]]])]
    zero = chance.choice(["zero", "oh"])
    return ", | ".join(_digits(group, zero) for group in groups), f"{area}-{exchange}-{line}"


def _date(chance: random.Random) -> tuple[str, str]:
    month, day = calendar.month_name[chance.randint(1, 12)], chance.randint(1, 28)
    year = chance.randint(1945, 2008)
    nth, years = num2words(day, to="ordinal"), num2words(year, to="year")
    if year < 2000 and chance.random() < 0.3:
        years = years.replace(" ", " | ", 1)
    form = chance.choice(["{m} {d}, | {y}", "{m} | {d}, | {y}", "the {d} | of {m}, | {y}"])
    return form.format(m=month, d=nth, y=years), f"{month} {day}, {year}"


def _name(chance: random.Random, surname: str) -> tuple[str, str]:
    groups = itertools.batched(surname, chance.choice([2, 3, 3]), strict=False)
    return ", | ".join(_letters("".join(group)) for group in groups), surname


def _email(chance: random.Random, stock: Stock) -> tuple[str, str]:
    first, second = chance.sample(stock.mailboxes.split(), 2)
    number, initials = str(chance.randint(12, 98)), "".join(chance.sample("abcdjklmrstw", 3))
    spoken, mailbox = chance.choice(
        [
            (f"{first} | dot {second}", f"{first}.{second}"),
            (f"{first}, | {_digits(number)}", f"{first}{number}"),
            (f"{first} underscore | {second}", f"{first}_{second}"),
            (f"{_letters(initials)}, | {_digits(number)}", f"{initials}{number}"),
        ]
    )
    domain = chance.choice(stock.domains.split())
    host, ending = domain.replace("icloud", "I cloud").replace("edu", "E D U").split(".")
    return f"{spoken}, | at {host} {chance.choice(['', '| '])}dot {ending}", f"{mailbox}@{domain}"
