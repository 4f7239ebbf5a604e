"""Decides when to compact, and sees it through. It does no I/O and reads no clock.

The local summary is always made, a little each tick. So it is there when a backend fails or is
slow, and it checks a backend's for the names and numbers that it left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from antiphon.api.conversation.compaction import digest, lines
from antiphon.api.conversation.compaction.cut import Cut, cut
from antiphon.api.conversation.compaction.digest import Work
from antiphon.api.conversation.compaction.lines import Line
from antiphon.api.conversation.handoff import Crew
from antiphon.api.conversation.journal import Compacted, Journal
from antiphon.api.conversation.memory import Memory
from antiphon.api.delegation import jobs
from antiphon.api.delegation.desk import Desk
from antiphon.api.protocol.limits import MAX_HISTORY_CHARS
from antiphon.api.protocol.server_events import ContextCompacted

# Shares of the context. What is above the second is for the talk during the handoff.
START_SHARE, LATEST_SHARE = 0.7, 0.85
# Of the summary's room. The rest is for what a backend leaves out.
_BACKEND_SHARE = 0.6
BACKEND_WAIT_S = 15
# However fast a client appends, a worker has this long between two compactions.
REST_S = 5
# Each takes some tens of microseconds.
_STEPS_PER_TICK = 12

type Method = Literal["backend", "local"]


@dataclass(eq=False)
class _Request:
    """It is waited for until `due_s`, or until the history has reached `latest_size`."""

    due_s: float
    latest_size: float
    job: int = 0
    text: str | None = None

    def take(self, news: jobs.News) -> None:
        self.text = news.text if isinstance(news, jobs.Summarised) else ""


class Compactor:
    def __init__(self, memory: Memory, crew: Crew, journal: Journal, desk: Desk) -> None:
        self._memory, self._crew, self._journal, self._desk = memory, crew, journal, desk
        self._work: Work[None] | None = None
        self._rests_until_s = 0.0

    def advance(self) -> None:
        """Call it on each tick."""
        if self._work is None and (offer := self._crew.offer) and offer.history_chars:
            context = min(offer.history_chars, MAX_HISTORY_CHARS)
            if self._memory.size >= START_SHARE * context and self._may_start:
                self._work = self._compact(context)
        if self._work:
            try:
                for _ in range(_STEPS_PER_TICK):
                    next(self._work)
            except StopIteration:
                self._work, self._rests_until_s = None, self._desk.now_s + REST_S

    @property
    def _may_start(self) -> bool:
        desk = self._desk
        return not (self._crew.spare or desk.closing) and desk.now_s >= self._rests_until_s

    def _compact(self, context: int) -> Work[None]:
        memory, desk = self._memory, self._desk
        added = memory.added
        if (plan := cut(memory, context)) is None:
            return
        earlier = lines.read_summary(memory.summary)
        fresh: list[Line] = []
        for line in lines.read(plan.older):
            fresh.append(line)
            if len(fresh) % 4 == 0:
                yield
        request = self._ask([*earlier, *fresh], plan, context)
        points = yield from digest.gather(earlier, fresh)
        chosen = yield from digest.choose(points, plan.room)
        method: Method = "local"
        if request:
            while (
                request.text is None
                and desk.now_s < request.due_s
                and memory.size < request.latest_size
            ):
                yield
            desk.drop(request.job)
            if merged := (yield from digest.complete(request.text or "", points, plan.room)):
                chosen, method = merged, "backend"
        # A renewal would throw away the spare of a failover or a drain, and the time that it took.
        while self._crew.spare:
            yield
        kept = plan.kept + memory.added - added
        self._replace(Compacted(lines.join(chosen), kept, plan.pinned), method)

    def _ask(self, talk: Sequence[Line], plan: Cut, context: int) -> _Request | None:
        desk, size = self._desk, self._memory.size
        if (model := desk.backend_model) is None:
            return None
        # A history that was too long from the start is no worse for a short wait.
        overflows = size > context
        latest_size = size + (1 - LATEST_SHARE) * context if overflows else LATEST_SHARE * context
        if size >= latest_size:
            return None
        request = _Request(desk.now_s + BACKEND_WAIT_S, latest_size)
        job = jobs.Summarise(model, lines.join(talk), int(_BACKEND_SHARE * plan.room))
        request.job = desk.start(job, request.take)
        return request

    def _replace(self, entry: Compacted, method: Method) -> None:
        before = self._memory.size
        self._memory.add(entry)
        self._journal.add(entry)
        self._desk.thread.summary = entry.summary
        if self._crew.lead:
            self._crew.renew()
        event = ContextCompacted(method=method, before_chars=before, after_chars=self._memory.size)
        self._desk.tell(event)
