"""The backends as one job sees them: its project's own, if there is one, with tokens counted."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Literal

from antiphon.api.conversation.journal import Spent
from antiphon.api.delegation.backend.client import Backends, Event
from antiphon.api.delegation.backend.events import full_usage
from antiphon.api.delegation.backend.routes import Route
from antiphon.api.delegation.jobs import ENDINGS

# Beyond any real response, and small enough for the ledger's sums.
MAX_TOKENS = 100_000_000
MAX_MODEL_CHARS = 128


@dataclass(frozen=True)
class Lane:
    backends: Backends
    own: Route | None
    session_id: str
    tell: Callable[[Spent], None]

    def route(self, model: str) -> Route:
        return self.own or self.backends.routes.find(model)

    async def stream(
        self,
        request: dict[str, Any],
        acts: bool = False,
        kind: Literal["backend", "warmup"] = "backend",
    ) -> AsyncGenerator[Event]:
        """Tells the tokens just before the ending. A response that has none costs nothing."""
        route = self.route(request["model"])
        async with aclosing(self.backends.stream(self.session_id, route, request, acts)) as events:
            async for event in events:
                if event["type"] in ENDINGS and any(counts := _counts(event.get("response"))):
                    model = request["model"][:MAX_MODEL_CHARS]
                    self.tell(Spent("own_backend" if self.own else kind, model, *counts))
                yield event


def _counts(response: Any) -> tuple[int, int, int]:
    usage = full_usage(response.get("usage") if isinstance(response, dict) else None)
    inputs = min(max(0, usage["input_tokens"]), MAX_TOKENS)
    cached = min(max(0, usage["input_tokens_details"]["cached_tokens"]), inputs)
    return inputs, cached, min(max(0, usage["output_tokens"]), MAX_TOKENS)
