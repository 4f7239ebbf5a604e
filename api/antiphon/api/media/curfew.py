"""A session that is to be cut short hears of it first."""

from antiphon.api.protocol.limits import GRACE_S
from antiphon.api.protocol.server_events import Info

# api repeats a warning for as long as it holds. After this much silence, it is news again.
LAPSE_S = 30


class Curfew:
    def __init__(self) -> None:
        # For each code, when it was given and when it was last meant.
        self._warned_s: dict[str, tuple[float, float]] = {}

    def warn(self, code: str, message: str, now_s: float) -> list[Info]:
        """The warning, unless the client has had it."""
        given_s, meant_s = self._warned_s.get(code, (now_s, None))
        is_news = meant_s is None or now_s - meant_s > LAPSE_S
        self._warned_s[code] = now_s if is_news else given_s, now_s
        return [Info(code=code, message=message)] if is_news else []

    def has_had_grace(self, code: str, now_s: float) -> bool:
        return now_s >= self._warned_s[code][0] + GRACE_S
