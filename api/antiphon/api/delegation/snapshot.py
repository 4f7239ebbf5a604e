"""Writes a session's delegation down, and takes it up again in another process.

All use of the delegation classes' insides is here. A backend's request cannot move, so it is made
again unless that might repeat an action. A webhook's call is asked for again under its own ID.
"""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from msgspec import Struct, msgpack
from msgspec.structs import replace

from antiphon.api.delegation import jobs, prompt
from antiphon.api.delegation.decisions import _Evaluation
from antiphon.api.delegation.delegator import Delegator
from antiphon.api.delegation.desk import Delegation, Speech, new_id
from antiphon.api.delegation.jobs import Item
from antiphon.api.delegation.run import Phase, Run
from antiphon.api.delegation.thread import Call, Exchange, Scratch
from antiphon.api.protocol.errors import ErrorBody, ServerError
from antiphon.api.protocol.server_events import Outcome, SpeechEnded, ToolCalled
from antiphon.inference.link.entries import Word

_CALL_FIELDS = [one.name for one in fields(Call) if one.name != "original"]
_RUN_FIELDS = (
    *("turn", "asked", "turn_ended", "first_response_id", "_response_id", "event_id", "rounds"),
    *("_resumed", "_answered", "_tool_failed", "_after_webhooks", "_addenda"),
)
_FEED_FIELDS = "has_spoken", "_running", "_has_begun", "_speech", "_had_deltas", "_spoken_chars"


class _Delegation(Struct):
    id: str | None
    task: int | None
    outcome: Outcome | None
    excused: bool
    is_owed: bool


class _Run(Struct):
    """Other records are named by their places in their lists."""

    delegation: int
    exchange: int
    phase: str
    calls: list[int]
    error: dict[str, Any] | None
    plain: dict[str, Any]
    feed: dict[str, Any]
    # Each event, whether it is a webhook's, whether it acts, and its call.
    held: list[tuple[dict[str, Any], bool, bool, int | None]]


class Work(Struct):
    """What is under way. It is small, and is written whenever anything has changed."""

    count: int
    turn_open: bool
    patience: tuple[bool, bool]
    delegations: list[_Delegation]
    speeches: dict[int, tuple[int | None, dict[str, Any] | None, bool]]
    loose: list[Word]
    runs: list[_Run]
    evaluations: list[tuple[int, str, str | None]]
    in_flight: list[tuple[tuple[str | None, str | None, bytes], jobs.Invoke]]
    calls_made: int


class Stock(Struct):
    """What can be large, and seldom changes."""

    rules: list[str]
    summary: str
    recap: list[Item]
    queued: list[Item]
    decision_items: dict[str, Item]
    decision_event_ids: list[str]
    webhooks: list[jobs.Webhook]
    call_ids: dict[str, int]


class Writer:
    def __init__(self, delegator: Delegator) -> None:
        self._delegator = delegator
        self._settled: dict[Exchange, bytes] = {}

    def exchanges(self) -> list[bytes]:
        """Those that can no longer change are encoded once."""
        known, self._settled, encoded = self._settled, {}, []
        for exchange in self._delegator.desk.thread._exchanges:
            encoded.append(data := known.get(exchange) or _encode(exchange))
            if exchange in known or not (exchange.live or any(_unanswered(exchange))):
                self._settled[exchange] = data
        return encoded

    def stock(self) -> Stock:
        """Its lists are copies, so that it can be compared with a later one."""
        delegator = self._delegator
        desk, toolbox, decisions = delegator.desk, delegator.toolbox, delegator._decisions
        return Stock(
            rules=desk.rules.copy(),
            summary=desk.thread.summary,
            recap=desk.thread._recap.copy(),
            queued=delegator._responses._queued.copy() if delegator._responses else [],
            decision_items=decisions._items.copy(),
            decision_event_ids=list(decisions._event_ids),
            webhooks=list(toolbox._webhooks.values()),
            call_ids=dict(toolbox._call_ids),
        )

    def work(self) -> Work:
        delegator, desk = self._delegator, self._delegator.desk
        responses, exchanges = delegator._responses, desk.thread._exchanges
        runs = [*responses._past, *responses._runs] if responses else []
        # One that has ended is kept for the sake of the calls that its client may yet answer.
        runs = [run for run in runs if not run.delegation.outcome or any(_unanswered(run.exchange))]
        runs = [run for run in runs if run.exchange in exchanges]
        others = [
            *(run.delegation for run in runs),
            *(s.delegation for s in desk.speeches.values()),
        ]
        every = dict.fromkeys([*desk.by_id.values(), *desk.open, *filter(None, others)])
        place: dict[Delegation | None, int] = {
            delegation: at for at, delegation in enumerate(every)
        }
        return Work(
            count=desk._count,
            turn_open=desk.turn_open,
            patience=(desk.patience.earned, desk.patience._missed),
            delegations=[
                _Delegation(one.id, one.task, one.outcome, one.excused, one.owed_s is not None)
                for one in every
            ],
            speeches={
                number: (place.get(one.delegation), _dump(one.ended), one.whole)
                for number, one in desk.speeches.items()
            },
            loose=desk.thread._loose,
            runs=[_save(run, place[run.delegation], exchanges.index(run.exchange)) for run in runs],
            evaluations=[
                (place[one.delegation], " ".join(one.basis[0] if one.basis else ()), one.event_id)
                for one in delegator._decisions._evaluations
                if one.delegation
            ],
            in_flight=list(delegator.toolbox.in_flight.items()),
            calls_made=delegator.toolbox._calls_made,
        )


def restore(
    delegator: Delegator, exchanges: list[bytes], stock: Stock, work: Work, client_is_ahead: bool
) -> None:
    """A client that is ahead has had events of which the checkpoint knows nothing."""
    desk, thread, decisions = delegator.desk, delegator.desk.thread, delegator._decisions
    desk._count, desk.turn_open, desk.rules = work.count, work.turn_open, stock.rules
    desk.patience.earned, desk.patience._missed = work.patience
    thread._exchanges, thread._loose = [_decode(one) for one in exchanges], work.loose
    thread.summary, thread._recap = stock.summary, stock.recap
    every = [
        Delegation(one.id, one.task, one.outcome, excused=one.excused, news_s=desk.now_s)
        for one in work.delegations
    ]
    for delegation, saved in zip(every, work.delegations, strict=True):
        delegation.owed_s = desk.now_s if saved.is_owed else None
    desk.by_id = {one.id: one for one in every if one.id}
    desk.open = [one for one in every if not one.outcome]
    for number, (place, ended, whole) in work.speeches.items():
        event = SpeechEnded.model_validate(ended) if ended else None
        desk.speeches[number] = Speech(None if place is None else every[place], event, whole)
    runs = [_load(delegator, one, every[one.delegation]) for one in work.runs]
    _rejoin_webhooks(delegator, stock, work, runs)
    if responses := delegator._responses:
        responses._queued, responses._runs = stock.queued, runs
        # Among those events may have been a call of one of the client's own tools.
        unsure = client_is_ahead and bool(prompt.settings_of(desk).tools)
        for run in runs:
            streams = run.phase is Phase.STREAMING
            if (streams and prompt.acts(desk)) or (unsure and run.thinking):
                run._fail(_interrupted())
            elif streams:
                _break_off(run)
    decisions._items = stock.decision_items
    decisions._event_ids.extend(stock.decision_event_ids)
    decisions._wants_warming &= not work.evaluations
    for place, turn, event_id in work.evaluations:
        if client_is_ahead:
            desk.end(every[place], "failed", _interrupted().about(event_id))
        else:
            evaluation = decisions._evaluate(turn, _Evaluation(None, event_id=event_id))
            decisions.adopt(evaluation, every[place])


def _rejoin_webhooks(delegator: Delegator, stock: Stock, work: Work, runs: list[Run]) -> None:
    desk, toolbox, sent = delegator.desk, delegator.toolbox, dict(work.in_flight)
    toolbox._webhooks = {one.name: one for one in stock.webhooks}
    toolbox._call_ids.update(stock.call_ids)
    toolbox._calls_made, toolbox.policy = work.calls_made, toolbox._policy()
    tells = {run.exchange: run._tell_of_webhook for run in runs}
    for exchange in desk.thread._exchanges:
        for call in _unanswered(exchange):
            if call.sent_ids and (job := sent.get(call.signature)):
                toolbox.in_flight[call.signature] = replace(job, rejoined=True)
                toolbox.follow(call, tells.get(exchange, desk.tell))
    unfinished = {call.signature: call for call in desk.thread.unfinished_calls()}
    for call in (call for run in runs for call in run.calls):
        # A repeat counts as read-only, and waits for the call that it repeats.
        if call.released and not (call.by_client or call.sent_ids or call.output):
            call.original = unfinished.get(call.signature)
            if call.original is None:
                call.output = call.pair()[1]


def _break_off(run: Run) -> None:
    """Its response was cut in the middle. It goes on from the calls that have left, or anew."""
    run._feed._end_speech()
    run._feed.stop(run._response_id, None)
    run._feed._running, run._feed._had_deltas = None, False
    run.exchange.parts = run.exchange.as_if_stopped().parts
    run.calls = [call for call in run.calls if call.released]
    if any(call.by_client for call in run.calls):
        run.phase = Phase.CALLING
    else:
        run.phase, run._response_id = Phase.READY, new_id("resp")


def _interrupted() -> ServerError:
    message = "The server failed during this delegation, and it is not safe to run it again."
    return ServerError("backend_failed", message)


def _save(run: Run, delegation: int, exchange: int) -> _Run:
    place = {id(part): at for at, part in enumerate(run.exchange.parts)}
    return _Run(
        delegation,
        exchange,
        run.phase.name,
        calls=[place[id(call)] for call in run.calls if id(call) in place],
        error=_dump(run._error.body() if run._error else None),
        plain={name: getattr(run, name) for name in _RUN_FIELDS},
        feed={name: getattr(run._feed, name) for name in _FEED_FIELDS},
        held=[
            (event, False, acts, place.get(id(call)))
            if isinstance(event, dict)
            else (event.model_dump(), True, acts, None)
            for event, acts, call in run._feed._held
        ],
    )


def _load(delegator: Delegator, saved: _Run, delegation: Delegation) -> Run:
    run = Run(delegator.desk, delegator.toolbox, delegation, [])
    run.exchange, run.final = delegator.desk.thread._exchanges[saved.exchange], True
    calls = {at: one for at, one in enumerate(run.exchange.parts) if isinstance(one, Call)}
    run.phase, run.calls = Phase[saved.phase], [calls[at] for at in saved.calls]
    run._error = ErrorBody.model_validate(saved.error).error() if saved.error else None
    vars(run).update(saved.plain)
    vars(run._feed).update(saved.feed)
    for event, of_webhook, acts, at in saved.held:
        shown = ToolCalled.model_validate(event) if of_webhook else event
        run._feed.add(shown, acts, None if at is None else calls[at])
    return run


def _unanswered(exchange: Exchange) -> Iterator[Call]:
    return (one for one in exchange.parts if isinstance(one, Call) and not one.output)


def _dump(model: ErrorBody | SpeechEnded | None) -> dict[str, Any] | None:
    return model.model_dump() if model else None


def _encode(exchange: Exchange) -> bytes:
    def tagged(part: Item | Call | Scratch) -> tuple[str, Item]:
        if isinstance(part, Call):
            return "call", {name: getattr(part, name) for name in _CALL_FIELDS}
        return ("scratch", part.item) if isinstance(part, Scratch) else ("item", part)

    return msgpack.encode((exchange.live, [tagged(part) for part in exchange.parts]))


def _decode(data: bytes) -> Exchange:
    live, parts = msgpack.decode(data, type=tuple[bool, list[tuple[str, Item]]])
    readers: dict[str, Any] = {
        "call": lambda saved: Call(**saved),
        "scratch": Scratch,
        "item": dict,
    }
    return Exchange([readers[kind](saved) for kind, saved in parts], live)
