"""Decisions: evaluations for a task, for a command or for a trigger, and the items they share."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from antiphon.api.delegation import jobs
from antiphon.api.delegation.desk import Delegation, Desk, new_id
from antiphon.api.delegation.thread import message, size, spelling
from antiphon.api.protocol import limits
from antiphon.api.protocol import server_events as events
from antiphon.api.protocol.decisions import DecisionItem, Question, TranscriptType
from antiphon.api.protocol.delegation import DecisionsDelegation
from antiphon.api.protocol.errors import ProtocolError, ServerError, excerpt
from antiphon.inference.link.entries import Task

# A trigger's evaluations start at least this far apart, or much further after a failure.
_TRIGGER_GAP_S = 0.25
_TRIGGER_REST_S = 5


@dataclass(eq=False)
class _Evaluation:
    """`basis` is what it was made from, and tells whether early work still holds."""

    basis: tuple[list[str], int] | None
    job: int = 0
    result: jobs.News | None = None
    delegation: Delegation | None = None
    event_id: str | None = None


@dataclass
class _Trigger:
    # The latest transcript delta that no evaluation has seen.
    source_id: str | None = None
    job: int | None = None
    free_at_s: float = 0


class Decisions:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._items: dict[str, jobs.Item] = {}
        self._event_ids = deque[str](maxlen=limits.MAX_PAST_DELEGATIONS)
        self._draft: _Evaluation | None = None
        self._evaluations: list[_Evaluation] = []
        self._triggers: dict[TranscriptType, _Trigger] = {}
        self._warming: int | None = None
        self._wants_warming = isinstance(desk.config.delegation, DecisionsDelegation)

    def draft(self, task: Task) -> None:
        basis = spelling(task.text), self._desk.thread.revision
        if self._draft is None or self._draft.basis != basis:
            self.withdraw()
            self._draft = self._evaluate(task.text, _Evaluation(basis))

    def withdraw(self) -> None:
        if self._draft:
            self._desk.drop(self._draft.job)
            self._draft = None

    def final(self, task: Task) -> None:
        self.draft(task)
        assert self._draft
        evaluation, self._draft = self._draft, None
        self._open(evaluation, Delegation(new_id("delegation"), task.number), task.text)

    def create(self, event_id: str) -> None:
        if event_id in self._event_ids:
            message = f"The event_id '{excerpt(event_id)}' was used for a decision before."
            raise ProtocolError("invalid_value", message, "event_id")
        self._desk.check_room()
        self._desk.charge(len(event_id))
        self._event_ids.append(event_id)
        evaluation = self._evaluate("", _Evaluation(None, event_id=event_id))
        self._open(evaluation, Delegation(new_id("delegation")), None)

    def add_item(self, given: DecisionItem, event_id: str | None) -> None:
        item_id = given.id or new_id("item")
        if item_id in self._items:
            message = f"There is an item '{excerpt(item_id)}' already."
            raise ProtocolError("invalid_value", message, "item.id")
        stored = given.model_dump(exclude_none=True)
        too_many = len(self._items) >= limits.MAX_DECISION_ITEMS
        if too_many or size([*self._items.values(), stored]) > limits.MAX_ITEM_BYTES:
            message = (
                f"A session holds {limits.MAX_DECISION_ITEMS} decision items, of "
                f"{limits.MAX_ITEM_BYTES} bytes in all. Delete some."
            )
            raise ProtocolError("context_limit_exceeded", message, "item")
        self._items[item_id] = stored
        self._desk.thread.revision += 1
        item = given.model_copy(update={"id": item_id})
        self._desk.tell(events.DecisionItemCreated(item=item, client_event_id=event_id))

    def delete_item(self, item_id: str, event_id: str | None) -> None:
        if self._items.pop(item_id, None) is None:
            message = f"There is no decision item '{excerpt(item_id)}'."
            raise ProtocolError("invalid_value", message, "item_id")
        self._desk.thread.revision += 1
        self._desk.tell(events.DecisionItemDeleted(item_id=item_id, client_event_id=event_id))

    def reset_triggers(self) -> None:
        for trigger in self._triggers.values():
            self._desk.drop(trigger.job)
        self._triggers = {one.event_type: _Trigger() for one in self._desk.config.triggers or ()}

    def heard(self, delta: events.TranscriptDelta) -> None:
        if trigger := self._triggers.get(delta.type):
            trigger.source_id = delta.event_id

    def advance(self) -> None:
        desk = self._desk
        if self._wants_warming:
            self._wants_warming = False
            self._warming = self._evaluate("", _Evaluation(None)).job
        for evaluation in self._evaluations.copy():
            delegation, result = evaluation.delegation, evaluation.result
            assert delegation
            if isinstance(result, jobs.Failure):
                error = ServerError(result.code, result.message).about(evaluation.event_id)
                desk.end(delegation, "failed", error)
            # The application acts on an answer, so it waits as a tool call does.
            elif isinstance(result, jobs.Decided) and (desk.may_act or delegation.task is None):
                self._evaluations.remove(evaluation)
                desk.tell(events.DecisionEvent(delegation_id=delegation.id, event=_wrap(result)))
                delegation.owed_s = desk.now_s
                if delegation.task is None:
                    desk.end(delegation, "completed")
        for settings in desk.config.triggers or ():
            trigger = self._triggers[settings.event_type]
            if trigger.source_id and trigger.job is None and desk.now_s >= trigger.free_at_s:
                take = partial(self._take_firing, settings.event_type, trigger.source_id)
                trigger.job = desk.start(self._job(settings.decisions.questions, "", ""), take)
                trigger.source_id, trigger.free_at_s = None, desk.now_s + _TRIGGER_GAP_S

    def adopt(self, evaluation: _Evaluation, delegation: Delegation) -> None:
        def stop() -> None:
            if evaluation in self._evaluations:
                self._evaluations.remove(evaluation)
                self._desk.drop(evaluation.job)

        evaluation.delegation, delegation.on_end = delegation, stop
        self._evaluations.append(evaluation)

    def _open(self, evaluation: _Evaluation, delegation: Delegation, text: str | None) -> None:
        self.adopt(evaluation, delegation)
        self._desk.begin(delegation, text, event_id=evaluation.event_id)

    def _evaluate(self, turn: str, evaluation: _Evaluation) -> _Evaluation:
        desk, settings = self._desk, self._desk.config.delegation
        assert isinstance(settings, DecisionsDelegation)

        def take(news: jobs.News) -> None:
            if isinstance(news, jobs.Failure) and news.too_long and desk.thread.forget_half():
                self._evaluate(turn, evaluation)
            else:
                evaluation.result = news

        job = self._job(settings.decisions.questions, desk.background(), turn)
        desk.drop(self._warming)
        evaluation.job = desk.start(job, take)
        return evaluation

    def _take_firing(self, kind: TranscriptType, source_id: str, news: jobs.News) -> None:
        desk, trigger = self._desk, self._triggers[kind]
        trigger.job = None
        if isinstance(news, jobs.Decided):
            desk.tell(
                events.DecisionEvent(
                    delegation_id=None,
                    event=_wrap(news),
                    trigger_id=new_id("trigger"),
                    source_event_id=source_id,
                    source_event_type=kind,
                )
            )
        elif isinstance(news, jobs.Failure):
            if news.too_long and desk.thread.forget_half():
                trigger.source_id = trigger.source_id or source_id
            else:
                trigger.free_at_s = desk.now_s + _TRIGGER_REST_S
                desk.report(ServerError(news.code, f"A trigger failed. {news.message}"))

    def _job(self, questions: Sequence[Question], background: str, turn: str) -> jobs.Decide:
        desk = self._desk
        # A trigger names no model, so it takes the nearest name that the session has.
        return jobs.Decide(
            desk.backend_model or desk.config.model,
            [question.model_dump(exclude_none=True) for question in questions],
            background,
            list(self._items.values()),
            desk.thread.history(turn) + [message("user", turn)] * bool(turn),
            desk.local_time(),
        )


def _wrap(result: jobs.Decided) -> jobs.Item:
    return {"type": "decision.completed", "decision": result.decision}
