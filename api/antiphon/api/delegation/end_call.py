"""The function with which a backend hangs up. Antiphon runs it, in a session that opts in."""

import json

from antiphon.api.delegation.jobs import Item

NAME = "end_call"
_TOOL = {
    "type": "function",
    "name": NAME,
    "description": (
        "Hangs up, once your goodbye has been spoken. Call it when the caller says goodbye or asks "
        "to end the call, and nothing is left to do. Never call it after asking a question."
    ),
}
ENDING = json.dumps({"status": "The call ends after your next words. Say a short goodbye."})
KEPT = json.dumps({"status": "The caller has spoken again, so the call goes on. Say nothing."})


def offered_with(tools: list[Item]) -> list[Item]:
    """A session that declares a function of this name has chosen its own description."""
    declared = any(one["type"] == "function" and one["name"] == NAME for one in tools)
    return tools if declared else [*tools, _TOOL]
