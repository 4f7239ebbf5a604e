"""How much history the language model is given, which the operator may set."""

import json
import os

from antiphon.inference.composed import catalog
from antiphon.inference.composed.author import MOST_REPLY_TOKENS
from antiphon.inference.composed.dialogue import (
    MOST_HISTORY_TOKENS,
    MOST_MESSAGE_TOKENS,
    MOST_RULE_TOKENS,
)
from antiphon.inference.engine import StartError

HISTORY_VARIABLE = "ANTIPHON_HISTORY_TOKENS"
# Of plain English, with a margin. Media counts in characters.
CHARS_PER_TOKEN = 3.75
# More than the last would be beyond what media keeps of a call.
_LEAST_TOKENS, _MOST_TOKENS = 256, 12_288


def history_tokens() -> int:
    """The language model must have been prepared."""
    if not (given := os.environ.get(HISTORY_VARIABLE, "").strip()):
        return MOST_HISTORY_TOKENS
    most = _MOST_TOKENS
    if not catalog.LANGUAGE_MODEL_URL:
        config = json.loads((catalog.LANGUAGE_MODEL.converted / "config.json").read_bytes())
        others = MOST_RULE_TOKENS + MOST_MESSAGE_TOKENS + 2 * MOST_REPLY_TOKENS
        most = min(most, max(MOST_HISTORY_TOKENS, config["max_position_embeddings"] - others))
    if not (given.isdecimal() and len(given) < 10 and _LEAST_TOKENS <= int(given) <= most):
        raise StartError(
            f"{HISTORY_VARIABLE} must be a whole number from {_LEAST_TOKENS} to {most} "
            f"for {catalog.LANGUAGE_MODEL.name}."
        )
    return int(given)
