"""A session's tools: what the voice is told of them, and who answers each call."""

from collections import Counter
from collections.abc import Callable, Iterator

from antiphon.api.delegation import end_call, jobs
from antiphon.api.delegation.desk import Delegation, Desk
from antiphon.api.delegation.thread import Call, text_of
from antiphon.api.protocol.decisions import Choice
from antiphon.api.protocol.delegation import (
    DecisionsDelegation,
    FunctionTool,
    McpTool,
    ResponsesDelegation,
)
from antiphon.api.protocol.server_events import ToolCalled
from antiphon.inference.link.entries import Policy, Tool

_MAX_DESCRIPTION_CHARS = 512
# Past this many, each ID is taken for a repeat.
_MAX_CALL_IDS = 1_024
_OUTCOME_UNKNOWN = (
    '{"error": {"code": "interrupted", "message": "It is not known whether the call took effect."}}'
)
_HOSTED = {
    "web_search": "Search the web for current facts, such as news, weather and prices.",
    "file_search": "Look something up in the business's documents.",
    "code_interpreter": "Calculate, or analyse data.",
}


class Toolbox:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._webhooks: dict[str, jobs.Webhook] = {}
        self._call_ids: Counter[str] = Counter()
        self._calls_made = 0
        # For each webhook call in flight, by name and arguments: those who wait for its result.
        self._running: dict[object, list[Callable[[str, str | None], None]]] = {}
        self.in_flight: dict[tuple[str | None, str | None, bytes], jobs.Invoke] = {}
        self.policy = self._policy()
        # Takes the time of the request, and says whether the call is to end.
        self.hang_up: Callable[[int], bool] = lambda since_ms: False

    def offer(self, webhooks: list[jobs.Webhook]) -> None:
        if (offered := {webhook.name: webhook for webhook in webhooks}) != self._webhooks:
            self._webhooks = offered
            self.tell_voice()

    def tell_voice(self) -> None:
        if (policy := self._policy()) != self.policy:
            self.policy = policy
            self._desk.outlets.direct(policy)

    def classify(self, item: jobs.Item) -> tuple[bool, bool]:
        """Whether an output item calls a tool that we run, and whether that is read-only."""
        if item["type"] != "function_call" or item.get("namespace"):
            return False, False
        if self.is_end_call(item):
            return True, False
        if webhook := self._webhooks.get(item["name"]):
            return True, webhook.read_only
        return False, item["name"] in (self._desk.own.read_only or ())

    def is_end_call(self, item: jobs.Item) -> bool:
        is_named = item.get("name") == end_call.NAME and not item.get("namespace")
        return is_named and bool(self._desk.own.end_call)

    def invoke(
        self, call: Call, delegation: Delegation, tell: Callable[[ToolCalled], None]
    ) -> None:
        if self.is_end_call(call.item):
            call.released = True
            ends = self.hang_up(delegation.begun_ms or self._desk.now_ms)
            call.answer(end_call.ENDING if ends else end_call.KEPT)
            return
        # Some backends number their calls from 0 in each response.
        self._calls_made = count = self._calls_made + 1
        if len(self._call_ids) < _MAX_CALL_IDS:
            self._call_ids[call.id] = count = self._call_ids[call.id] + 1
        call_id = call.id if count == 1 else f"{call.id}_{count}"
        call.released, call.sent_ids = True, (delegation.id, call_id)
        tell(_news_of(call, "running"))
        self.follow(call, tell)

    def follow(self, call: Call, tell: Callable[[ToolCalled], None]) -> None:
        """A call like one that still runs shares its result, as the backend asked twice."""
        assert call.sent_ids
        desk, name, arguments = self._desk, call.item["name"], call.item["arguments"]
        delegation_id, call_id = call.sent_ids

        def take_result(output: str, fault: str | None) -> None:
            call.answer(output)
            call.failed = fault is not None
            # A draft that saw this call running is out of date, unless the call is its own.
            desk.thread.revision += delegation_id in desk.by_id
            tell(_news_of(call, "failed" if fault else "completed", fault))

        def take_news(news: jobs.News) -> None:
            if not isinstance(news, jobs.Returned):
                news = jobs.Returned(_OUTCOME_UNKNOWN, "interrupted")
            del self.in_flight[key]
            for waiter in self._running.pop(key):
                waiter(news.output, news.fault)

        if (key := call.signature) not in self._running:
            metadata, store = desk.own.metadata or {}, desk.config.store
            job = jobs.Invoke(delegation_id, call_id, name, arguments, metadata, store)
            desk.start(self.in_flight.setdefault(key, job), take_news)
        self._running.setdefault(key, []).append(take_result)

    def _policy(self) -> Policy:
        tools = {name: about[:_MAX_DESCRIPTION_CHARS] for name, about in self._abilities()}
        turns = self._desk.own.delegate
        return Policy(
            "every" if turns == "always" else "decide",
            tuple(Tool(*one) for one in tools.items()),
            backend=self._desk.patience.asked_for,
        )

    def _abilities(self) -> Iterator[tuple[str, str]]:
        delegation = self._desk.config.delegation
        if isinstance(delegation, ResponsesDelegation):
            for tool in delegation.responses.tools or ():
                if isinstance(tool, FunctionTool):
                    yield tool.name, tool.description or ""
                elif isinstance(tool, McpTool):
                    yield tool.server_label or tool.type, tool.server_description or ""
                else:
                    extra = tool.model_extra or {}
                    about = extra.get("description") or _HOSTED.get(tool.type, "")
                    yield str(extra.get("name") or tool.type), str(about)
            yield from ((one.name, one.description) for one in self._webhooks.values())
        elif isinstance(delegation, DecisionsDelegation):
            for number, question in enumerate(delegation.decisions.questions, 1):
                texts = [text_of(question.model_dump(include={"instructions"})["instructions"])]
                if isinstance(question, Choice):
                    texts += (one.description or str(one.value) for one in question.choices)
                yield question.name or f"question_{number}", " / ".join(texts)


def _news_of(call: Call, status: str, fault: str | None = None) -> ToolCalled:
    assert call.sent_ids
    about = dict(zip(("delegation_id", "call_id"), call.sent_ids, strict=True))
    about |= {"name": call.item["name"], "status": status, "fault": fault}
    return ToolCalled.model_validate(about)
