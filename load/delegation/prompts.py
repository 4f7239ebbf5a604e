"""Long instructions, and a session's settings."""

import itertools
from typing import Any

from antiphon.api.cli.talk.connection import Event

RECEPTIONIST = "You answer the phone for a hair salon. Keep your answers to one short sentence."
# With SmolLM2's tokenizer.
TOKENS_PER_RULE = 34

_SERVICES = ("cut", "colour", "blow dry", "perm", "beard trim", "manicure", "facial")
_BRANCHES = ("north", "south", "east", "west", "harbour")


def long_instructions(tokens: int) -> str:
    """At least this many tokens of rules, no two alike."""
    cases = zip(itertools.cycle(_SERVICES), itertools.cycle(_BRANCHES))
    rules = (
        f"Rule {100 + n}: a {service} at the {branch} branch takes {20 + n % 60} minutes, and may "
        f"be moved without charge until {12 + n % 37} hours before it starts."
        for n, (service, branch) in enumerate(
            itertools.islice(cases, tokens // TOKENS_PER_RULE + 1)
        )
    )
    return "\n".join([RECEPTIONIST, *rules])


def session(instructions: str = RECEPTIONIST, **ours: Any) -> Event:
    """Responses delegation with the default holding phrase. `ours` are Antiphon's own settings."""
    return {
        "model": "gpt-live-1",
        "instructions": instructions,
        "delegation": {"type": "responses", "responses": {"model": "backend"}},
        "antiphon": {"events": True, **ours},
    }
