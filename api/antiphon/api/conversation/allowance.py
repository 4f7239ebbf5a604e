"""A limit that starts afresh in each hour of a session, so that a long call never uses it up."""

HOUR_MS = 3_600_000


class Allowance:
    def __init__(self, per_hour: int) -> None:
        self._per_hour, self._hour, self._spent = per_hour, 0, 0

    def left(self, now_ms: int) -> int:
        if (hour := now_ms // HOUR_MS) != self._hour:
            self._hour, self._spent = hour, 0
        return self._per_hour - self._spent

    def take(self, amount: int, now_ms: int) -> bool:
        """All of it or, if less is left, nothing."""
        if fits := amount <= self.left(now_ms):
            self._spent += amount
        return fits
