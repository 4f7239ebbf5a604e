"""Has both sides' words checked as they are spoken, and acts on the verdicts. It does no I/O.

Speech never waits for a verdict. One check is under way at a time, and words gather behind it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from antiphon.api.conversation.phrases import ends_sentence
from antiphon.api.conversation.scribe import Scribe
from antiphon.api.delegation import jobs
from antiphon.api.delegation.desk import Desk
from antiphon.api.protocol.errors import ProtocolError, ServerError
from antiphon.api.protocol.server_events import CloseReason
from antiphon.inference.link.entries import Role, StopSpeech, Word

# Words go out at the end of a sentence, or after this long.
GATHER_S = 1
RETRY_S = 1
# How long words may go unchecked before a strict operator's policy ends the call.
PATIENCE_S = 10
# Earlier words go along, so that a pause cannot split a phrase into harmless halves.
CONTEXT_CHARS = 400
# Of each speaker. Past it, while the endpoint is down, the oldest words go unread.
MOST_UNCHECKED_CHARS = 16_000
# A flagged turn's answer that starts later than this is taken to answer something else.
ANSWER_S = 10

# For each speaker, the words that have passed and those that have not.
type Saved = dict[Role, tuple[str, str]]


@dataclass
class _Side:
    """One speaker's words: those that have passed, are being checked, and wait."""

    passed: str = ""
    sent: str = ""
    waiting: str = ""


class Sentinel:
    def __init__(
        self,
        desk: Desk,
        scribe: Scribe,
        end_call: Callable[[CloseReason, float, ProtocolError], None],
        closes_unchecked: bool,
    ) -> None:
        self._desk, self._scribe, self._end_call = desk, scribe, end_call
        self._closes_unchecked = closes_unchecked
        self._sides: dict[Role, _Side] = {"user": _Side(), "assistant": _Side()}
        self._due_s = self._failing_since_s = math.inf
        self._sent_s: float | None = None
        self._last_role: Role | None = None
        self._cuts_until_s = -math.inf
        self._finished = False

    def hear(self, word: Word) -> None:
        side, now_s = self._sides[word.role], self._desk.now_s
        side.waiting = f"{side.waiting} {word.text}"[-MOST_UNCHECKED_CHARS:]
        self._last_role = word.role
        if self._failing_since_s == math.inf:
            self._due_s = min(self._due_s, now_s + (0 if ends_sentence(word) else GATHER_S))
        if word.role == "assistant" and now_s < self._cuts_until_s:
            self._cut()

    def tick(self) -> None:
        if self._sent_s is None and self._desk.now_s >= self._due_s:
            self._send()

    def finish(self) -> None:
        """The call has ended, but its last words may still get their speaker blocked."""
        self._finished = True
        self._take_back()
        self._send()

    def save(self) -> Saved:
        return {role: (one.passed, one.sent + one.waiting) for role, one in self._sides.items()}

    def restore(self, saved: Saved) -> None:
        """What had no verdict yet is sent again."""
        self._sides = {role: _Side(passed, "", rest) for role, (passed, rest) in saved.items()}
        self._due_s = -math.inf

    def _send(self) -> None:
        self._due_s, texts = math.inf, dict[Role, str]()
        for role, side in self._sides.items():
            side.sent, side.waiting = side.waiting, ""
            if side.sent:
                texts[role] = (side.passed + side.sent).strip()
        if said := texts.get("assistant", "").casefold():
            # The transcript has a term as it is written, and the caller hears its reading.
            readings = self._desk.own.pronunciations or {}
            heard = (reading for term, reading in readings.items() if term.casefold() in said)
            texts["assistant"] = "\n".join([texts["assistant"], *heard])
        if texts:
            self._sent_s = self._desk.now_s
            self._desk.start(jobs.Moderate(texts, self._desk.config.safety_identifier), self._take)

    def _take_back(self) -> None:
        for side in self._sides.values():
            side.sent, side.waiting = "", (side.sent + side.waiting)[-MOST_UNCHECKED_CHARS:]

    def _take(self, news: jobs.News) -> None:
        assert self._sent_s is not None
        sent_s, self._sent_s, now_s = self._sent_s, None, self._desk.now_s
        if self._finished:
            return
        if isinstance(news, jobs.Moderated):
            self._judge(news.flags)
            return
        self._take_back()
        self._due_s, self._failing_since_s = now_s + RETRY_S, min(self._failing_since_s, sent_s)
        if self._closes_unchecked and now_s - self._failing_since_s >= PATIENCE_S:
            message = "Calls here must be moderated, and moderation is not answering."
            self._end_call("connection_lost", now_s, ServerError("moderation_unavailable", message))

    def _judge(self, flags: list[jobs.Flag]) -> None:
        desk, self._failing_since_s = self._desk, math.inf
        for side in self._sides.values():
            side.passed, side.sent = (side.passed + side.sent)[-CONTEXT_CHARS:], ""
            if side.waiting:
                self._due_s = min(self._due_s, desk.now_s + GATHER_S)
        for flag in flags:
            # Or the same words would be flagged again with each that follows.
            self._sides[flag.role].passed = ""
            about = {"role": flag.role, "action": flag.action, "categories": flag.categories}
            name = f"moderation_{flag.role}_{desk.now_ms}"
            self._scribe.note(name, "moderation", start_ms=desk.now_ms, **about)
        if any(flag.action != "cut" for flag in flags):
            self._end_call(
                "content",
                desk.now_s,
                ProtocolError("content_flagged", "Moderation ended the call."),
            )
        elif flags:
            self._cut()
            if self._last_role == "user" and any(flag.role == "user" for flag in flags):
                # The answer has yet to start.
                self._cuts_until_s = desk.now_s + ANSWER_S
            desk.report(ProtocolError("content_flagged", "Moderation stopped the reply."))

    def _cut(self) -> None:
        desk, self._cuts_until_s = self._desk, -math.inf
        for delegation in desk.open.copy():
            desk.end(delegation, "cancelled")
        desk.outlets.direct(StopSpeech())
