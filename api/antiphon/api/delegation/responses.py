"""Responses delegation: which runs there are, and the client's items and continuations."""

from antiphon.api.delegation import jobs, prompt
from antiphon.api.delegation.desk import Delegation, Desk, new_id
from antiphon.api.delegation.jobs import Item
from antiphon.api.delegation.run import Phase, Run, outputs_required
from antiphon.api.delegation.thread import Call, message, size, spelling, text_of
from antiphon.api.delegation.toolbox import Toolbox
from antiphon.api.protocol import limits
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.protocol.items import CLIENT_CALLS, OUTPUT_KEYS, ResponseItem
from antiphon.inference.link.entries import Seed, Task

# A client may still answer the calls of this many runs that have ended.
_PAST_RUNS = 16


class Responses:
    def __init__(self, desk: Desk, toolbox: Toolbox) -> None:
        self._desk, self._toolbox = desk, toolbox
        self._runs: list[Run] = []
        self._past: list[Run] = []
        self._draft: Run | None = None
        self._draft_revision = 0
        self._queued: list[Item] = []
        # The last output was for a cancelled run, so the `response.create` after it asks nothing.
        self._answered_in_vain = False
        self._warming: int | None = None
        self._wants_warming = True

    @property
    def streaming(self) -> bool:
        return any(run.showing for run in self._runs)

    def prompt_changed(self) -> None:
        self._wants_warming = True
        self._desk.thread.revision += 1

    def draft(self, task: Task) -> None:
        # The audio of a turn is whole only when it has ended.
        if not prompt.settings_of(self._desk).include_input_audio:
            self._plan(task)

    def withdraw(self) -> None:
        if self._draft:
            self._draft.stop()
            self._draft = None

    def final(self, task: Task, audio: bytes) -> None:
        run, self._draft = self._plan(task), None
        if old := run.replaces:
            self._desk.end(old.delegation, "superseded")
        run.delegation.task, run.replaces, run.audio = task.number, None, audio
        run.turn = task.text
        self._commit(run, run.asked)

    def add_item(self, given: ResponseItem) -> None:
        item = given.model_dump(exclude_none=True)
        self._desk.charge(min(size([item]), limits.MAX_APPEND_CHARS))
        if (key := OUTPUT_KEYS.get(item["type"])) and not self._is_queued(item[key]):
            self._answer(item, key)
            return
        too_many = len(self._queued) >= limits.MAX_QUEUED_ITEMS
        if too_many or size([*self._queued, item]) > limits.MAX_ITEM_BYTES:
            reason = f"Too many items are queued ({len(self._queued)}). Send response.create."
            raise ProtocolError("context_limit_exceeded", reason, "item")
        self._queued.append(item)
        if given.role == "user" and (text := text_of(item.get("content"))):
            self._desk.outlets.direct(Seed("user", text[: limits.MAX_APPEND_CHARS]))

    def create(self, event_id: str | None) -> None:
        in_vain, self._answered_in_vain = self._answered_in_vain, False
        waiting = [run for run in self._runs if run.awaits_create]
        # Sent early, it waits for the running response.
        if ready := [run for run in waiting if run.phase is Phase.STREAMING or not run.owed]:
            for run in ready:
                run.resume(event_id, self._take_queued())
        elif self._queued or not in_vain:
            if waiting:
                raise outputs_required([call for run in waiting for call in run.owed])
            # With nothing new, work in hand is already the response that it asks for.
            if self._queued or all(run.phase is Phase.OVER for run in self._runs):
                self._desk.check_room()
                run = Run(self._desk, self._toolbox, Delegation(None), self._take_queued())
                run.event_id = event_id
                self._commit(run, None)

    def advance(self) -> None:
        """One run starts at a time, so that it knows what the earlier ones have set going."""
        runs = [*self._runs, *filter(None, [self._draft])]
        for at, run in enumerate(runs):
            if not run.delegation.outcome:
                earlier = (one for one in runs[:at] if one is not run.replaces)
                run.advance(may_start=not any(one.thinking for one in earlier))
        self._past = [*self._past, *(run for run in self._runs if run.delegation.outcome)]
        del self._past[:-_PAST_RUNS]
        self._runs = [run for run in self._runs if not run.delegation.outcome]
        if self._wants_warming and not (runs or self._desk.closing):
            self._warm()

    def _warm(self) -> None:
        desk, self._wants_warming = self._desk, False

        def take(news: jobs.News) -> None:
            # A failure is reported when it costs the caller something.
            if isinstance(news, jobs.Offered):
                self._toolbox.offer(news.webhooks)
            elif isinstance(news, jobs.Failure) and news.too_long:
                self._wants_warming = desk.thread.forget_half()

        desk.drop(self._warming)
        job = prompt.respond(desk, [*desk.thread.history(), prompt.time_note(desk)], None)
        self._warming = desk.start(job, take)

    def _plan(self, task: Task) -> Run:
        """The run for a task: the early one if that still holds, or else a new one."""
        desk, old, asked = self._desk, self._overtaken_by(task), task.text
        if queued := self._take_queued():
            desk.thread.add(*queued)
        if old and old.untouched:
            before = spelling(old.asked)
            asked = asked if spelling(asked)[: len(before)] == before else f"{old.asked} {asked}"
        early = self._draft
        if (
            early is None
            or spelling(early.asked) != spelling(asked)
            or (early.replaces, self._draft_revision) != (old, desk.thread.revision)
        ):
            self.withdraw()
            delegation = Delegation(new_id("delegation"))
            early = self._draft = Run(desk, self._toolbox, delegation, [message("user", asked)])
            early.asked, early.turn, early.replaces = asked, task.text, old
            early.waits_for = [call for call in (old.calls if old else ()) if call.has_acted]
            self._draft_revision = desk.thread.revision
        return early

    def _overtaken_by(self, task: Task) -> Run | None:
        """A request that the caller spoke on from before it did anything is part of the new one.

        So a correction is safe even when the voice takes it for a second request.
        """
        spoken = [run for run in self._runs if run.asked and not run.delegation.outcome]
        if corrected := [run for run in spoken if run.delegation.task == task.corrects]:
            return corrected[0]
        if spoken and (last := spoken[-1]).untouched and (last.holds_calls or not last.turn_ended):
            return last
        return None

    def _commit(self, run: Run, text: str | None) -> None:
        self._desk.thread.join(run.exchange, run.turn)
        self._runs.append(run)
        run.final = True
        self._desk.begin(run.delegation, text, run.first_response_id)

    def _take_queued(self) -> list[Item]:
        queued, self._queued = self._queued, []
        return queued

    def _is_queued(self, call_id: str) -> bool:
        """A client may add a call of its own making, as history."""
        calls = (item for item in self._queued if item["type"] in CLIENT_CALLS)
        return any(item.get("call_id") == call_id for item in calls)

    def _answer(self, item: Item, key: str) -> None:
        call_id, param = item[key], f"item.{key}"
        found = [
            (run, call)
            for run in (*self._past, *self._runs)
            for call in run.exchange.parts
            if isinstance(call, Call) and call.by_client and call.released and call.id == call_id
        ]
        if not found:
            raise ProtocolError("invalid_value", f"There is no call '{excerpt(call_id)}'.", param)
        if not (unanswered := [(run, call) for run, call in found if not call.output]):
            raise ProtocolError("invalid_value", f"'{call_id}' has an output already.", param)
        run, call = unanswered[-1]
        if item["type"] != (kind := CLIENT_CALLS[call.item["type"]][0]):
            raise ProtocolError("invalid_value", f"'{call_id}' needs a {kind}.", "item.type")
        if size([*run.exchange.items(own=True), item]) > limits.MAX_ITEM_BYTES:
            reason = f"One delegation's items may hold {limits.MAX_ITEM_BYTES} bytes."
            raise ProtocolError("context_limit_exceeded", reason, "item")
        call.output = {name: value for name, value in item.items() if name != "id"}
        self._answered_in_vain = run.delegation.dropped
        self._desk.thread.revision += 1
