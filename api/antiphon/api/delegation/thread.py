"""The conversation as a backend reads it. It grows at its end, so a backend's cache stays good."""

import json
import string
from dataclasses import dataclass, field

import msgspec

from antiphon.api.delegation.jobs import Item
from antiphon.inference.link.entries import Role, Word

# Beyond this the older half goes, all at once, because each cut costs a backend its cache.
MAX_HISTORY_BYTES = 128 << 10
_MAX_LOOSE_WORDS = 512
_PAUSE_MS = 800
_NO_RESULT = json.dumps({"status": "This call was made and has no result yet. Do not repeat it."})


def message(role: Role, text: str) -> Item:
    return {"type": "message", "role": role, "content": text}


def note(text: str) -> Item:
    """Many chat templates refuse a system message anywhere but first, so this is the user's."""
    return message("user", f"[{text}]")


def text_of(content: str | list[Item] | None) -> str:
    if isinstance(content, list):
        return " ".join(filter(None, (part.get("text") or part.get("refusal") for part in content)))
    return content or ""


def spelling(text: str) -> list[str]:
    """Its words, less the case and punctuation that a recogniser may still change."""
    return [word.strip(string.punctuation).casefold() for word in text.split()]


def size(items: list[Item]) -> int:
    return len(msgspec.json.encode(items))


@dataclass(eq=False)
class Call:
    """A tool call, in the response of number `round`. It is `released` once it has left."""

    item: Item
    round: int
    by_client: bool
    read_only: bool
    released: bool = False
    output: Item | None = None
    failed: bool = False
    # The same for two calls whose arguments differ only in spacing or order.
    canonical_arguments: bytes = b""
    # The call that this one merely repeats, since the backend had no result of it yet.
    original: Call | None = None
    # Those of its delegation and of itself, if it went to a webhook.
    sent_ids: tuple[str | None, str] | None = None

    @property
    def id(self) -> str:
        return str(self.item.get("call_id") or self.item["id"])

    @property
    def has_acted(self) -> bool:
        return self.released and not self.read_only

    @property
    def signature(self) -> tuple[str | None, str | None, bytes]:
        return self.item.get("namespace"), self.item.get("name"), self.canonical_arguments

    def answer(self, output: str) -> None:
        self.output = self._output(output)

    def follow_original(self) -> None:
        """It waits for a webhook, which always returns, and not for a client."""
        if (first := self.original) and not self.output and (first.output or first.by_client):
            self.answer(text_of(first.pair()[1]["output"]))
            self.failed = first.failed

    def pair(self) -> tuple[Item, Item]:
        return self.item, self.output or self._output(_NO_RESULT)

    def _output(self, output: str) -> Item:
        return {"type": "function_call_output", "call_id": self.id, "output": output}


@dataclass(eq=False)
class Scratch:
    """Reasoning, or a hosted tool's work, which only its own continuations need."""

    item: Item


@dataclass(eq=False)
class Exchange:
    """A request and all that came of it, kept together whatever else is said meanwhile."""

    parts: list[Item | Call | Scratch] = field(default_factory=list)
    live: bool = False

    def items(self, own: bool = False) -> list[Item]:
        items: list[Item] = []
        outputs: list[Item] = []
        last_round = 0
        for part in self.parts:
            if not isinstance(part, Call) or part.round != last_round:
                items, outputs = items + outputs, []
            if isinstance(part, dict):
                items.append(part)
            elif isinstance(part, Scratch):
                items += [part.item] * own
            elif own or part.item["type"] == "function_call":
                call, output = part.pair()
                items.append(call)
                outputs.append(output)
                last_round = part.round
        return items + outputs

    def as_if_stopped(self) -> Exchange:
        """Without the calls that have not left."""
        return Exchange([one for one in self.parts if not isinstance(one, Call) or one.released])


class Thread:
    def __init__(self) -> None:
        # Rises with every change but talk, so that early work can tell that it is out of date.
        self.revision = 0
        # The voice's latest summary of the call, which stands in for whatever is forgotten here.
        self.summary = ""
        self._recap: list[Item] = []
        self._exchanges: list[Exchange] = []
        # Since the last exchange. The caller's latest words may yet turn out to be a task.
        self._loose: list[Word] = []
        self._unmeasured_bytes = 0

    def hear(self, word: Word) -> None:
        self._loose.append(word)
        if len(self._loose) > _MAX_LOOSE_WORDS:
            half = len(self._loose) // 2
            self._keep(Exchange([*messages_of(self._loose[:half])]))
            del self._loose[:half]

    def add(self, *items: Item) -> None:
        """They go before what the caller is saying, if anything."""
        end = len(self._loose)
        while end and self._loose[end - 1].role == "user":
            end -= 1
        self._keep(Exchange([*messages_of(self._loose[:end]), *items]))
        del self._loose[:end]
        self.revision += 1

    def join(self, exchange: Exchange, turn: str = "") -> None:
        """Adds an exchange, which already holds the caller's latest `turn`."""
        self._keep(Exchange([*messages_of(self._before(turn))]))
        self._loose = []
        self._keep(exchange)

    def remove(self, exchange: Exchange) -> None:
        self._exchanges.remove(exchange)

    def unfinished_calls(self) -> list[Call]:
        """Those of open requests that may have changed something, and have no result yet."""
        parts = (part for one in self._exchanges if one.live for part in one.parts)
        return [one for one in parts if isinstance(one, Call) and one.has_acted and not one.output]

    def start_ms(self, turn: str) -> int | None:
        """When the caller began their latest `turn`."""
        return next((word.start_ms for word in self._words_of(turn)), None)

    def history(
        self,
        turn: str = "",
        before: Exchange | None = None,
        instead: tuple[Exchange, Exchange] | None = None,
    ) -> list[Item]:
        """All that comes `before` an exchange or the caller's `turn`, with one exchange swapped."""
        items = self._recap.copy()
        for exchange in self._exchanges:
            if exchange is before:
                return items
            items += (instead[1] if instead and exchange is instead[0] else exchange).items()
        return items + messages_of(self._before(turn))

    def forget_half(self) -> bool:
        """Drops the older half of what is over, and says whether there was any."""
        over = [one for one in self._exchanges if not one.live]
        gone = set(over[: (len(over) + 1) // 2])
        self._exchanges = [one for one in self._exchanges if one not in gone]
        had_recap, recaps = bool(self._recap), gone and self.summary
        self._recap = [note(f"Notes on the call so far:\n{self.summary}")] if recaps else []
        return bool(gone) or had_recap

    def keep_text_only(self) -> None:
        """After a refusal, so that one item that a backend cannot read fails no later task."""
        for exchange in self._exchanges:
            parts, exchange.parts = exchange.parts, []
            for part in parts:
                if not isinstance(part, dict):
                    exchange.parts.append(part)
                    if isinstance(part, Call) and part.output and "output" in part.output:
                        part.answer(text_of(part.output["output"]))
                elif part["type"] == "message" and (text := text_of(part["content"])):
                    role = part["role"]
                    plain = message(role, text) if role in ("user", "assistant") else note(text)
                    exchange.parts.append(plain)

    def _keep(self, exchange: Exchange) -> None:
        # Measuring takes time from the tick, so it waits until there is enough that is new.
        self._unmeasured_bytes += size(exchange.items())
        if exchange.live or self._unmeasured_bytes >= MAX_HISTORY_BYTES // 16:
            self._unmeasured_bytes = 0
            while size(self.history()) > MAX_HISTORY_BYTES and self.forget_half():
                pass
        if exchange.parts:
            self._exchanges.append(exchange)

    def _words_of(self, turn: str) -> list[Word]:
        """The caller's latest words, as far as they are the start of `turn`."""
        wanted = spelling(turn)
        words = [word for word in self._loose if word.role == "user"]
        heard = spelling(" ".join(word.text for word in words))
        for count in range(min(len(words), len(wanted)), 0, -1):
            if heard[-count:] == wanted[:count]:
                return words[-count:]
        return []

    def _before(self, turn: str) -> list[Word]:
        taken = set(self._words_of(turn))
        return [word for word in self._loose if word not in taken]


def messages_of(words: list[Word]) -> list[Item]:
    """One for each stretch of speech, so that overlapping speakers do not cut each other up."""
    stretches: list[list[Word]] = []
    latest: dict[Role, list[Word]] = {}
    for word in sorted(words, key=lambda word: word.start_ms):
        own = latest.get(word.role)
        if not own or (own is not stretches[-1] and word.start_ms - own[-1].end_ms > _PAUSE_MS):
            stretches.append(own := [])
            latest[word.role] = own
        own.append(word)
    return [message(one[0].role, " ".join(word.text for word in one)) for one in stretches]
