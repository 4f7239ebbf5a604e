"""Scores the decision to delegate on the held-out set. It reports counts, and never a case."""

import tomllib
from pathlib import Path
from typing import Any

from antiphon.inference.composed import catalog
from antiphon.inference.composed.models.runtime import finish
from antiphon.inference.composed.models.sentences import load_judge
from antiphon.inference.delegation.decision import Decider
from antiphon.inference.delegation.situation import Situation
from antiphon.inference.link.entries import Policy, Seed, Tool
from load.conversation.trials import Record

HELD_OUT = Path(__file__).with_name("held_out_decisions.toml")


def score(path: Path = HELD_OUT) -> list[Record]:
    catalog.prepare(print, [catalog.JUDGE])
    judge = load_judge(catalog.JUDGE.converted)

    def delegates(business: dict[str, Any], case: str | list[str]) -> bool:
        *earlier, utterance = [case] if isinstance(case, str) else case
        policy = Policy(tools=tuple(Tool(*tool) for tool in business["tools"].items()))
        turns = [Seed("assistant" if n % 2 else "user", text) for n, text in enumerate(earlier)]
        decider = Decider(judge, Situation(business["instructions"], [policy, *turns]))
        finish(decider.read_ahead())
        return finish(decider.decide(utterance, {})).move == "delegate"

    return [
        {
            "business": business["name"],
            "delegate": len(business["delegate"]),
            "local": len(business["local"]),
            "misses": sum(not delegates(business, case) for case in business["delegate"]),
            "false_alarms": sum(delegates(business, case) for case in business["local"]),
        }
        for business in tomllib.loads(path.read_text())["business"]
    ]
