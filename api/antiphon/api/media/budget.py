"""The CPU time that one client's messages may take from the tick."""

import time

BUDGET_S = 0.002


class Budget:
    """Work done inside `with` is charged to it, and a debt is paid off tick by tick."""

    def __init__(self) -> None:
        self._left_s = BUDGET_S
        self._started_s = self._lasts_until_s = 0.0

    def __enter__(self) -> None:
        self._lasts_until_s = time.monotonic() + self._left_s
        self._started_s = time.thread_time()

    def __exit__(self, *_: object) -> None:
        self._left_s -= time.thread_time() - self._started_s

    @property
    def lasts(self) -> bool:
        # Only the CPU's clock takes a system call to read, and it never runs ahead of the other.
        surely = time.monotonic() < self._lasts_until_s
        return surely or time.thread_time() - self._started_s < self._left_s

    def renew(self) -> None:
        self._left_s = min(BUDGET_S, self._left_s + BUDGET_S)
