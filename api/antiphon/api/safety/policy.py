"""What the operator has decided about moderation. No project can change it."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

type Action = Literal["allow", "cut", "close", "block"]
# From the mildest.
ACTIONS: tuple[Action, ...] = "allow", "cut", "close", "block"


@dataclass(frozen=True)
class Policy:
    url: str
    key: str = field(default="", repr=False)
    model: str = ""
    # By category. "default" stands for all others.
    actions: Mapping[str, Action] = field(default_factory=dict)
    closes_unchecked: bool = False

    @classmethod
    def from_environment(cls) -> Self | None:
        def read(name: str) -> str:
            return os.environ.get(f"ANTIPHON_MODERATION_{name}", "").strip()

        if not (url := read("URL").rstrip("/")):
            return None
        return cls(
            url.removesuffix("/moderations") + "/moderations",
            read("KEY"),
            read("MODEL"),
            json.loads(read("ACTIONS") or "{}"),
            read("WHEN_DOWN").lower() == "close",
        )

    def action_for(self, categories: Collection[str]) -> Action:
        """For a text that was flagged. The sternest of its categories' actions holds."""
        default = self.actions.get("default", "cut")
        wanted = (self.actions.get(category, default) for category in categories)
        return max(wanted, key=ACTIONS.index, default=default)
