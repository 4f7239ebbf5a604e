"""What every mode shares: the open delegations, their timers, the voice, and the jobs in hand."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from antiphon.api.conversation.allowance import Allowance
from antiphon.api.delegation.jobs import Drop, Job, News, Order, is_last
from antiphon.api.delegation.patience import Patience
from antiphon.api.delegation.thread import Thread, note
from antiphon.api.protocol import limits
from antiphon.api.protocol import server_events as events
from antiphon.api.protocol.config import Extensions, SessionConfig
from antiphon.api.protocol.delegation import DecisionsDelegation, ResponsesDelegation
from antiphon.api.protocol.errors import ProtocolError
from antiphon.inference.link.entries import Direction, Notice, Said, Say, TaskEnded

# Settings are read on every frame, which is too often to validate a model.
_NO_EXTENSIONS = Extensions()


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


@dataclass(eq=False)
class Delegation:
    """Typed input has no `id`, and only what the caller asked for has a `task`."""

    id: str | None
    task: int | None = None
    outcome: events.Outcome | None = None
    # Stops the work, whatever ends the delegation.
    on_end: Callable[[], None] = lambda: None
    hold_at_s: float | None = None
    # When the caller last had news of it, and how often they have since been told to wait.
    news_s: float = 0
    notices: int = 0
    # Since when it waits for the client.
    owed_s: float | None = None
    # The client has spoken since, though it named no delegation.
    excused: bool = False
    begun_ms: int | None = None

    @property
    def dropped(self) -> bool:
        """Whether a result would no longer be current."""
        return self.outcome in ("cancelled", "superseded")


@dataclass
class Speech:
    """A text that the voice has yet to finish. `ended` tells the client that asked for it."""

    delegation: Delegation | None
    ended: events.SpeechEnded | None
    whole: bool = False
    firm: bool = False


@dataclass(frozen=True)
class Outlets:
    tell: Callable[[events.ServerEvent], None]
    direct: Callable[[Direction], None]
    order: Callable[[Order | Drop], None]
    # Gets every event, whether or not the client does.
    witness: Callable[[events.ServerEvent], None] = lambda event: None


@dataclass(eq=False)
class Desk:
    session_id: str
    project_id: str
    config: SessionConfig
    outlets: Outlets
    unix_offset_s: float
    now_s: float
    # The position on the session's timeline.
    now_ms: int = 0
    # The caller may yet correct themselves.
    turn_open: bool = False
    # The caller holds the floor, or has asked for time.
    floor_held: bool = False
    closing: bool = False
    thread: Thread = field(default_factory=Thread)
    rules: list[str] = field(default_factory=list)
    open: list[Delegation] = field(default_factory=list)
    by_id: dict[str, Delegation] = field(default_factory=dict)
    speeches: dict[int, Speech] = field(default_factory=dict)
    _jobs: dict[int, Callable[[News], None]] = field(default_factory=dict)
    _count: int = 0

    def __post_init__(self) -> None:
        self.patience = Patience(self.config)
        self._kept_bytes = Allowance(limits.MAX_KEPT_BYTES)

    @property
    def own(self) -> Extensions:
        return self.config.antiphon or _NO_EXTENSIONS

    @property
    def backend_model(self) -> str | None:
        match self.config.delegation:
            case ResponsesDelegation(responses=responses):
                return responses.model
            case DecisionsDelegation(decisions=decisions):
                return decisions.model
        return None

    @property
    def may_act(self) -> bool:
        return not (self.turn_open or self.closing)

    def tell(self, event: events.ServerEvent) -> None:
        self.outlets.witness(event)
        if self.own.events or not event.type.startswith("antiphon."):
            self.outlets.tell(event)

    def require_opt_in(self, kind: str) -> None:
        if kind.startswith("antiphon.") and not self.own.events:
            reason = f"'{kind}' needs the session setting antiphon.events."
            raise ProtocolError("event_not_allowed", reason, "type")

    def report(self, error: ProtocolError) -> None:
        self.tell(events.ErrorEvent(error=error.body()))

    def charge(self, size_bytes: int) -> None:
        """Counts what a command leaves behind."""
        if not self._kept_bytes.take(size_bytes + 512, self.now_ms):
            most = limits.MAX_KEPT_BYTES
            message = f"A session takes {most} bytes of delegation commands in each hour."
            raise ProtocolError("context_limit_exceeded", message)

    def local_time(self) -> str:
        zone = ZoneInfo(name) if (name := self.own.timezone) else None
        now = datetime.fromtimestamp(self.now_s + self.unix_offset_s, zone).astimezone(zone)
        return f"{now:%A, %Y-%m-%d %H:%M} ({name or now.tzname()}, UTC{now:%:z})"

    def background(self, backend_instructions: str | None = None) -> str:
        """The developer's instructions, whole, with what can change at the end."""
        sections = {
            "Instructions for this call": self.config.instructions,
            "Your instructions": backend_instructions,
            "Later instructions": "\n".join(self.rules),
        }
        return "\n\n".join(f"# {title}\n{text}" for title, text in sections.items() if text)

    # Jobs.

    def start(self, job: Job, on_news: Callable[[News], None]) -> int:
        self._jobs[number := self._next()] = on_news
        self.outlets.order(Order(self.session_id, number, self.project_id, job))
        return number

    def drop(self, number: int | None) -> None:
        if number in self._jobs:
            del self._jobs[number]
            self.outlets.order(Drop(self.session_id, number))

    def drop_all(self) -> None:
        for number in list(self._jobs):
            self.drop(number)

    def take_news(self, number: int, news: News) -> None:
        if on_news := self._jobs.get(number):
            if is_last(news):
                del self._jobs[number]
            on_news(news)

    # Delegations.

    def check_room(self) -> None:
        if len(self.open) >= limits.MAX_OPEN_DELEGATIONS:
            message = f"{limits.MAX_OPEN_DELEGATIONS} delegations are open already."
            raise ProtocolError("too_many_delegations", message)

    def begin(
        self,
        delegation: Delegation,
        text: str | None = None,
        response_id: str | None = None,
        event_id: str | None = None,
    ) -> None:
        self.open.append(delegation)
        delegation.news_s, delegation.begun_ms = self.now_s, self.now_ms
        settings = self.config.delegation
        if delegation.task is not None:
            delegation.hold_at_s = self.now_s + (settings.acknowledgement_delay_ms or 0) / 1000
        if delegation.id:
            self.by_id[delegation.id] = delegation
            if len(self.by_id) > limits.MAX_PAST_DELEGATIONS + limits.MAX_OPEN_DELEGATIONS:
                del self.by_id[next(name for name, one in self.by_id.items() if one.outcome)]
            about = events.DelegationResource(
                id=delegation.id, target=settings.type, response_id=response_id
            )
            self.tell(
                events.DelegationCreated(
                    delegation=about, offset_ms=self.now_ms, client_event_id=event_id
                )
            )
            if text is not None:
                self.tell(events.TaskText(delegation_id=delegation.id, text=text))

    def end(
        self, delegation: Delegation, outcome: events.Outcome, error: ProtocolError | None = None
    ) -> None:
        if delegation.outcome:
            return
        delegation.outcome = outcome
        self.open.remove(delegation)
        stop_work, delegation.on_end = delegation.on_end, lambda: None
        stop_work()
        if error:
            self.report(error)
        # Nobody waits to hear of what the client itself asked to have decided.
        if outcome == "failed" and (delegation.task is not None or delegation.id is None):
            self.outlets.direct(Notice("failed", delegation.task))
        if delegation.task is not None:
            dropped = delegation.dropped
            self.outlets.direct(TaskEnded(delegation.task, "cancelled" if dropped else "completed"))
        # Only now, so that the voice does not take a broken text for a finished one.
        for number, speech in self.speeches.items():
            if speech.delegation is delegation and not speech.whole:
                self.say(number, "", True)
        if delegation.id:
            self.tell(events.DelegationEnded(delegation_id=delegation.id, outcome=outcome))

    def skip_to(self, now_s: float) -> None:
        """The time in which the client was away counts towards no timer."""
        gap_s, self.now_s = now_s - self.now_s, now_s
        for one in self.open:
            one.news_s += gap_s
            if one.owed_s is not None:
                one.owed_s += gap_s

    def run_timers(self) -> None:
        for one in self.open.copy():
            if one.owed_s is not None and self.now_s - one.owed_s >= self.patience.seconds:
                self._give_up(one)
            elif one.hold_at_s is not None and self.now_s >= one.hold_at_s:
                one.hold_at_s = None
                self.outlets.direct(Notice("holding", one.task))
            elif one.task is not None and not one.excused and self.now_s >= _notice_due_s(one):
                one.notices += 1
                self.outlets.direct(Notice("waiting", one.task))

    def _give_up(self, delegation: Delegation) -> None:
        message = f"The client left a delegation unanswered for {self.patience.seconds} s."
        if delegation.excused:
            self.end(delegation, "completed")
        elif self.patience.earned:
            self.end(delegation, "failed", ProtocolError("delegation_timeout", message))
        else:
            # Many a program stops at any error, and this one has done nothing wrong.
            self.tell(events.Info(code="delegation_timeout", message=message))
            self.end(delegation, "failed")
            self.patience.ran_out()

    def note_progress(self, delegation: Delegation) -> None:
        delegation.hold_at_s, delegation.news_s, delegation.notices = None, self.now_s, 0
        if delegation.owed_s is not None:
            delegation.owed_s = self.now_s

    # The voice.

    def new_speech(
        self,
        delegation: Delegation | None,
        ended: events.SpeechEnded | None = None,
        firm: bool = False,
    ) -> int:
        self.speeches[number := self._next()] = Speech(delegation, ended, firm=firm)
        return number

    def say(self, number: int, text: str, last: bool) -> None:
        if speech := self.speeches.get(number):
            speech.whole, task = last, None
            if speech.delegation:
                self.note_progress(speech.delegation)
                task = speech.delegation.task
            self.outlets.direct(Say(number, text, last, task, speech.firm))

    def is_speaking_of(self, delegation: Delegation) -> bool:
        return any(speech.delegation is delegation for speech in self.speeches.values())

    def said(self, said: Said) -> None:
        if (speech := self.speeches.pop(said.speech, None)) and speech.ended:
            self.tell(speech.ended.model_copy(update={"outcome": said.outcome}))
        if said.outcome == "interrupted":
            self.thread.add(note("The caller did not hear all of that"))

    def _next(self) -> int:
        self._count += 1
        return self._count


def _notice_due_s(delegation: Delegation) -> float:
    given = delegation.notices
    return delegation.news_s + (limits.WAITING_REPEAT_S * given or limits.WAITING_NOTICE_S)
