"""Reads the examples that the decision is fitted to. Each file says what it holds."""

import hashlib
import itertools
from dataclasses import dataclass
from pathlib import Path

from antiphon.inference.delegation.situation import Situation
from antiphon.inference.link.entries import Policy, Role, Seed, Tool

FOLDER = Path(__file__).parent


@dataclass(frozen=True, slots=True)
class CallTurn:
    business: str
    instructions: str
    tools: tuple[Tool, ...]
    earlier: tuple[Seed, ...]
    text: str
    kind: str
    delegate: bool

    def situation(self) -> Situation:
        return Situation(self.instructions, [Policy(tools=self.tools), *self.earlier])


def fingerprint() -> str:
    """Changes with the examples, and with the code that makes a fitted model of them."""
    code = [FOLDER.with_name(f"{name}.py") for name in ("reader", "evidence", "fitting")]
    paths = [*sorted(FOLDER.glob("*.txt")), *code]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def labelled(name: str) -> dict[str, str]:
    """Each line of a file, with the `[label]` that it stands under."""
    examples, label = {}, ""
    for line in _lines(name):
        if line.startswith("["):
            label = line.strip("[]")
        else:
            examples[line] = label
    return examples


def call_turns() -> list[CallTurn]:
    turns, business, instructions = [], "", ""
    tools: tuple[Tool, ...] = ()
    for line in _lines("calls"):
        match line.split(" ", 1):
            case "=", business:
                tools = ()
            case ":", instructions:
                pass
            case "*", tool:
                tools += (Tool(*tool.split(": ", 1)),)
            case mark, rest:
                kind, exchange = rest.split(" ", 1)
                text, *before = reversed(exchange.split(" > "))
                roles: itertools.cycle[Role] = itertools.cycle(["assistant", "user"])
                earlier = tuple(map(Seed, roles, before, strict=False))[::-1]
                turn = CallTurn(business, instructions, tools, earlier, text, kind, mark == "+")
                turns.append(turn)
    return turns


def _lines(name: str) -> list[str]:
    lines = (FOLDER / f"{name}.txt").read_text("utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]
