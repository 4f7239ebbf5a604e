"""Plays a call's words to a system on a supplied clock, and scores the messages that it makes."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from openai.lib.live import TranscriptSegmentClosedEvent
from openai.lib.live._transcript_grouper import _options
from openai.lib.live._transcript_state import TranscriptState
from openai.types.live import ServerEvent
from pydantic import TypeAdapter

from antiphon.api.conversation.captions import Captions
from antiphon.api.conversation.turns import Turns
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Role, Word
from load.turns.corpus import Call

# The call stays open for this long after its last word.
_TAIL_MS = 10_000
_EVENTS: TypeAdapter[ServerEvent] = TypeAdapter(ServerEvent)


class Final(NamedTuple):
    role: Role
    text: str
    at_ms: int
    is_message: bool = True


type Ticks = Iterator[tuple[int, list[Word]]]
type System = Callable[[Ticks], list[Final]]


def ticks(words: Sequence[Word], lag_ms: int) -> Ticks:
    """As in a session: the assistant's word comes as it starts, the caller's after its end."""

    def arrival_ms(word: Word) -> int:
        return word.end_ms + lag_ms if word.role == "user" else word.start_ms

    waiting = deque(sorted(words, key=arrival_ms))
    for now_ms in range(0, arrival_ms(waiting[-1]) + _TAIL_MS, FRAME_MS):
        due = []
        while waiting and arrival_ms(waiting[0]) <= now_ms:
            due.append(waiting.popleft())
        yield now_ms, due


def antiphon(clock: Ticks) -> list[Final]:
    turns, made, now_ms = Turns("live_replay"), [], 0
    for now_ms, words in clock:
        for word in words:
            turns.hear(word, now_ms)
        made += [(one, now_ms) for one in turns.take_final(now_ms)]
    made += [(one, now_ms) for one in turns.take_final(now_ms, closing=True)]
    return [Final(one.role, one.text, at_ms, one.kind == "message") for one, at_ms in made]


def grouper(clock: Ticks) -> list[Final]:
    """`TranscriptGrouper` with its defaults. Its own state machine takes a clock; it does not."""
    now_ms, captions, updates = 0, Captions(), []
    state = TranscriptState(_options(None, None, None, None, None), lambda: now_ms)
    for now_ms, words in clock:
        if state.delay() == 0:
            updates += [(one, now_ms) for one in state.tick()]
        for word in words:
            event = _EVENTS.validate_json(captions.delta(word).encode())
            updates += [(one, now_ms) for one in state.push(event) or ()]
    updates += [(one, now_ms) for one in state.finish("session_closed")]
    return [
        Final(one.segment.speaker, one.segment.text, at_ms)
        for one, at_ms in updates
        if isinstance(one, TranscriptSegmentClosedEvent)
    ]


@dataclass
class Score:
    messages: int = 0
    agreeing: int = 0
    turns: int = 0
    # From the end of each reference turn to the final message that holds its last word.
    waits_ms: list[int] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)

    @property
    def errors(self) -> int:
        """Messages that are no turn, and turns that are no message."""
        return self.messages + self.turns - 2 * self.agreeing

    def add(self, call: Call, finals: Sequence[Final]) -> None:
        """A message agrees if its words are all of one reference turn's and none of another's."""
        turns: dict[int, list[int]] = defaultdict(list)
        for index, turn in enumerate(call.turns):
            if turn is not None:
                turns[turn].append(index)
        self.turns += len(turns)
        last_words = {indexes[-1] for indexes in turns.values()}
        for final, indexes in zip(finals, _placed(call, finals), strict=True):
            if final.is_message:
                spoken = [index for index in indexes if call.turns[index] is not None]
                self.messages += 1
                if spoken in turns.values():
                    self.agreeing += 1
                else:
                    self.wrong.append(f"{call.name} {final.role}: {final.text}")
                ends_ms = (call.words[index].end_ms for index in last_words.intersection(spoken))
                self.waits_ms += (final.at_ms - end_ms for end_ms in ends_ms)


def _placed(call: Call, finals: Sequence[Final]) -> Iterator[list[int]]:
    """Finds each text among its speaker's words, some of which a system may have hidden."""
    left = {
        role: [index for index, word in enumerate(call.words) if word.role == role]
        for role in ("user", "assistant")
    }
    for final in finals:
        texts, indexes = final.text.split(), left[final.role]
        start = next(
            at
            for at in range(len(indexes))
            if [call.words[one].text for one in indexes[at : at + len(texts)]] == texts
        )
        left[final.role] = indexes[start + len(texts) :]
        yield indexes[start : start + len(texts)]
