"""Asks the backend whether an exchange that it took no part in was the last. It does no I/O.

The voice answers a goodbye by itself, so the backend would never get to call its function.
"""

from collections.abc import Callable

from antiphon.api.delegation import jobs
from antiphon.api.delegation.desk import Desk
from antiphon.api.protocol.errors import ServerError
from antiphon.inference.link.entries import Word

_QUESTION = {
    "type": "predicate",
    "name": "call_is_over",
    "instructions": (
        "Should the assistant hang up now? It should only if the caller's last words say goodbye "
        "or ask to end the call, and they wait for nothing more."
    ),
}
# To cut a caller off is worse than to leave the hanging up to them.
_SURE = 0.9
_LAST_ITEMS = 8


class Review:
    """`on_over` gets the time of the question. One is `owed` from a caller's word to its answer."""

    def __init__(self, desk: Desk, on_over: Callable[[int], object]) -> None:
        self._desk, self._on_over = desk, on_over
        self.owed = self.replied = self._has_failed = False
        self._job: int | None = None

    def hear(self, word: Word) -> None:
        self._drop()
        self.owed |= word.role == "user"
        # Nobody hangs up on their own question.
        self.replied = word.role == "assistant" and "?" not in word.text

    def waive(self) -> None:
        self._drop()
        self.owed = False

    def ask(self) -> None:
        """Call it while nobody speaks."""
        if not (self.owed and self.replied) or self._job is not None:
            return
        desk, asked_ms = self._desk, self._desk.now_ms

        def take(news: jobs.News) -> None:
            self._job, self.owed = None, False
            if isinstance(news, jobs.Decided):
                if any(one.get("probability", 0) >= _SURE for one in news.decision["answers"]):
                    self._on_over(asked_ms)
            elif isinstance(news, jobs.Failure) and not self._has_failed:
                self._has_failed = True
                message = f"antiphon.end_call could not ask if the call is over. {news.message}"
                desk.report(ServerError(news.code, message))

        talk = [one for one in desk.thread.history() if "role" in one][-_LAST_ITEMS:]
        model = desk.backend_model or desk.config.model
        job = jobs.Decide(model, [_QUESTION], desk.background(), [], talk, desk.local_time())
        self._job = desk.start(job, take)

    def _drop(self) -> None:
        self._desk.drop(self._job)
        self._job = None
