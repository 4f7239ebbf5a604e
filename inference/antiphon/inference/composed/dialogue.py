"""What a session remembers, and the language model's prompt made from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from antiphon.inference.delegation.brief import MOST_BYTES_PER_TOKEN, condense
from antiphon.inference.link.entries import Context, Entry, Role, Say, Seed, Summary, Task, Word

DEFAULT_INSTRUCTIONS = (
    "You are a friendly voice assistant on a call. Reply in one or two short, plain sentences."
)
# The instructions and all appended rules together.
MOST_RULE_TOKENS = 4096
# By default, since every token of history slows each step and costs memory. Media compacts it
# before it is full. Failing that it is trimmed, by half, as the rest must then be read again.
MOST_HISTORY_TOKENS = 2048
MOST_MESSAGE_TOKENS = MOST_HISTORY_TOKENS // 2
# Longer instructions are condensed to this, which is read before most callers have finished a turn.
BRIEF_TOKENS = 768

# A small model follows a cue only after seeing it done. These are shown with a fresh cue alone, so
# that they never pass for part of the call.
_CUE = "[Cue] "
_CUE_EXAMPLES = [
    ("Thank the caller for waiting.", "Thank you for waiting."),
    ("Result: the search found nothing.", "I'm afraid I didn't find anything."),
    ("Ask whether they need anything else.", "Is there anything else you need?"),
]

# A summary holds the caller's words, so it is their message and never has a rule's standing.
_SUMMARY_HEADING = "[Notes on our call so far, in which I am the caller]\n"

type _Kind = Literal["user", "assistant", "rule", "note", "cue"]
_KINDS: dict[str, _Kind] = {
    "user": "user",
    "assistant": "assistant",
    "developer": "note",
    "instructions": "rule",
    "thinking": "note",
    "commentary": "cue",
}


class ChatFormat(Protocol):
    footer: list[int]

    def encode(self, text: str) -> list[int]: ...

    def header(self, role: str) -> list[int]: ...


class TooLong(ValueError):
    pass


@dataclass(slots=True, eq=False)
class _Message:
    kind: _Kind
    text: str
    tokens: list[int] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Prompt:
    """`turn` holds the positions in `tokens` of the caller's last turn, if that comes last."""

    tokens: list[int]
    turn: range
    begun: bool = False


class Dialogue:
    def __init__(
        self,
        chat: ChatFormat,
        instructions: str,
        entries: Sequence[Entry] = (),
        history_tokens: int = MOST_HISTORY_TOKENS,
    ) -> None:
        self._chat, self._history_tokens = chat, history_tokens
        self._message_tokens = min(MOST_MESSAGE_TOKENS, history_tokens // 2)
        # Having seen a language that it is weak in, a small model answers English in it too.
        self.is_unreadable: Callable[[str], bool] = lambda _: False
        self._summary: list[int] = []
        self._rules: list[str] = []
        self._rule_tokens = 0
        self.brief = instructions.strip() or DEFAULT_INSTRUCTIONS
        try:
            self._count_rule(self.brief)
        except TooLong:
            self.brief = condense(self.brief, BRIEF_TOKENS, lambda text: len(chat.encode(text)))
            self._count_rule(self.brief)
        self._set_rules([self.brief])
        self._messages: list[_Message] = []
        self.cues: list[str] = []
        self._answered: tuple[list[str], bool] = [], False
        self._cue_examples = [
            token
            for cue, answer in _CUE_EXAMPLES
            for token in self._wrap("user", _CUE + cue) + self._wrap("assistant", answer)
        ]
        self.turn_waits = False
        self.revision = 0
        self._unanswered: dict[int | None, str] = {}
        self.recall(entries)

    @property
    def owes_reply(self) -> bool:
        return self.turn_waits or bool(self.cues)

    @property
    def cue(self) -> str:
        """What the next reply follows, unless it answers a turn."""
        return "" if self.turn_waits else " ".join(self.cues)

    @property
    def last_speech(self) -> str:
        """The assistant's, which the caller's turn follows."""
        return next((m.text for m in reversed(self._messages) if m.kind == "assistant"), "")

    @property
    def _turn_is_last(self) -> bool:
        return self.turn_waits and bool(self._messages) and self._messages[-1].kind == "user"

    def recall(self, entries: Sequence[Entry]) -> None:
        """Takes in what happened under another instance."""
        unanswered = self._unanswered
        for entry in entries:
            match entry:
                case Task():
                    if self._messages and self._messages[-1].kind == "user":
                        self._messages.pop()
                    before = unanswered.pop(entry.corrects, "")
                    unanswered[entry.number] = f"{before} {entry.text}"
                    self.revision += 1
                case Say() | Context(kind="commentary", task=int()):
                    # A result is remembered as the words that were said of it, never as a rule.
                    self._add("user", unanswered.pop(entry.task, ""))
                case Word():
                    self._add(entry.role, entry.text)
                case Summary():
                    self._set_summary(entry.text)
                case Seed() | Context():
                    kind = _KINDS[entry.role if isinstance(entry, Seed) else entry.kind]
                    if kind == "rule":
                        self._count_rule(entry.text)
                    self._add("note" if kind == "cue" else kind, entry.text)
        self.trim()

    def add_context(self, context: Context) -> None:
        """Raises TooLong, and changes nothing, if it does not fit."""
        kind = _KINDS[context.kind]
        if not context.text.strip():
            return
        together = [_CUE, *self.cues, context.text] if kind == "cue" else [context.text]
        if self._count(" ".join(together), self._message_tokens) > self._message_tokens:
            raise TooLong(
                f"This model takes {self._message_tokens} tokens in one append, "
                "or in all the commentary that is waiting to be spoken."
            )
        if kind == "rule":
            self._count_rule(context.text)
        elif kind == "cue":
            self.cues.append(context.text)
            self.revision += 1
            return
        self._add(kind, context.text)
        self.trim()

    def heard(self, text: str) -> None:
        if text:
            self._add("user", text)
            self.turn_waits = True

    def overhear(self, role: Role, text: str) -> None:
        """Remembers talk that another model is taking care of."""
        self._add(role, text)

    def turn(self, heard: str) -> str:
        """The caller's whole turn, if it ends with `heard`."""
        return f"{self._messages[-1].text} {heard}".strip() if self._turn_is_last else heard

    def drop_turn(self) -> None:
        """It is not ours to answer, and the model can invent no result if it never sees it."""
        if self._turn_is_last:
            self._messages.pop()
        self.turn_waits = False
        self.revision += 1

    def drop_cues(self) -> None:
        self.cues = []

    def begin_recital(self, question: str) -> None:
        """Given words are about to be said, in answer to a turn that was dropped, or to none."""
        self._reply = _Message("assistant", "")
        self._exchange = [_Message("user", question), self._reply]
        self._messages += self._exchange
        self._answered = [], False
        self.revision += 1

    def begin_reply(self) -> None:
        """The reply answers the waiting turn if there is one, and otherwise the cues."""
        cues = [] if self.turn_waits else self.cues
        self.cues = self.cues[len(cues) :]
        self._reply = _Message("assistant", "")
        self._exchange = [*(_Message("note", cue) for cue in cues), self._reply]
        self._messages += self._exchange
        self._answered = cues, self.turn_waits
        self.turn_waits = False
        self.revision += 1

    def resume_turn(self) -> None:
        """Another instance owed an answer, so anything that it said last was a false start."""
        self.turn_waits = True
        if self._messages and self._messages[-1].kind == "assistant":
            self._messages.pop()
            self.revision += 1

    def resume_reply(self) -> None:
        """Further words go on from those that another instance said last."""
        if not self._messages or self._messages[-1].kind != "assistant":
            self._messages.append(_Message("assistant", ""))
        self._reply, self._exchange, self._answered = self._messages[-1], [], ([], False)

    def continuation(self, begun: str) -> Prompt:
        """The prompt for the rest of the resumed reply, whose text starts with `begun`."""
        tokens = self._history(self._messages[:-1]) + self._chat.header("assistant")
        return Prompt(tokens + self._encode(begun), range(0), begun=True)

    def said(self, word: str) -> None:
        self._reply.text = f"{self._reply.text} {word}".lstrip()
        self._reply.tokens = []

    def retract_reply(self) -> None:
        """Forgets a false start, so that what it answered waits again."""
        self._messages = [message for message in self._messages if message not in self._exchange]
        cues, self.turn_waits = self._answered
        self.cues = cues + self.cues
        self.revision += 1

    def trim(self) -> None:
        self._messages[:-1] = [m for m in self._messages[:-1] if self._tokens(m) or not m.text]
        total, kept, room = 0, 0, self._history_tokens - len(self._summary)
        for message in reversed(self._messages):
            if (total := total + len(self._tokens(message))) > room:
                break
            kept += total <= room // 2 or not kept
        else:
            return
        dropped, self._messages = self._messages[:-kept], self._messages[-kept:]
        if rules := [message.text for message in dropped if message.kind == "rule"]:
            self._set_rules(self._rules + rules)
        self.revision += 1

    def opening(self, heard: str) -> Prompt:
        """The prompt as far as it is known while the caller, having said `heard`, may go on."""
        messages = self._messages[:-1] if self._turn_is_last else self._messages
        tokens = self._history(messages) + self._chat.header("user")
        turn = self._encode(self.turn(heard))
        return Prompt(tokens + turn, range(len(tokens), len(tokens) + len(turn)))

    def prompt(self, heard: str) -> Prompt:
        """The prompt for a reply, if the caller's turn ends with `heard`."""
        opening = self.opening(heard)
        if opening.turn:
            tokens = opening.tokens + self._chat.footer
        else:
            tokens = self._history(self._messages)
            if not self.turn_waits:
                tokens += self._cue_examples + self._wrap("user", _CUE + self.cue)
        return Prompt(tokens + self._chat.header("assistant"), opening.turn)

    def _add(self, kind: _Kind, text: str) -> None:
        if not (text := text.strip()):
            return
        if kind in ("user", "assistant") and self._messages and self._messages[-1].kind == kind:
            text = f"{self._messages.pop().text} {text}".lstrip()
        self._messages.append(_Message(kind, text))
        self.revision += 1

    def _history(self, messages: Sequence[_Message]) -> list[int]:
        talk = [token for message in messages for token in self._tokens(message)]
        return self._system + self._summary + talk

    def _tokens(self, message: _Message) -> list[int]:
        if message.text and not message.tokens:
            role = message.kind if message.kind in ("user", "assistant") else "system"
            if role != "system" and self.is_unreadable(message.text):
                return []
            message.tokens = self._wrap(role, message.text)
        return message.tokens

    def _encode(self, text: str) -> list[int]:
        ending = text[-MOST_BYTES_PER_TOKEN * self._message_tokens :]
        return self._chat.encode(ending)[-self._message_tokens :]

    def _count(self, text: str, limit: int) -> int:
        """The tokens in `text`, or any number over `limit` if it is plainly too long."""
        if len(text.encode()) > MOST_BYTES_PER_TOKEN * limit:
            return limit + 1
        return len(self._chat.encode(text))

    def _wrap(self, role: str, text: str) -> list[int]:
        return self._chat.header(role) + self._encode(text) + self._chat.footer

    def _count_rule(self, text: str) -> None:
        total = self._rule_tokens + self._count(f"{text}\n", MOST_RULE_TOKENS)
        if total > MOST_RULE_TOKENS:
            raise TooLong(
                f"This model takes {MOST_RULE_TOKENS} tokens of instructions in all. Shorten them."
            )
        self._rule_tokens = total

    def _set_summary(self, text: str) -> None:
        chat = self._chat
        text = "\n".join(line for line in text.split("\n") if not self.is_unreadable(line))
        notes = chat.encode(_SUMMARY_HEADING + text)[: self._history_tokens // 2]
        self._summary = chat.header("user") + notes + chat.footer
        self.revision += 1

    def _set_rules(self, rules: list[str]) -> None:
        self._rules = rules
        chat = self._chat
        self._system = chat.header("system") + chat.encode("\n".join(rules)) + chat.footer
