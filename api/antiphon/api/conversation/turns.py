"""Builds messages from both speakers' timed words. It does no I/O and reads no clock.

Words wait as phrases, which are grouped anew whenever one comes, so all that is not final can
still change. Times are on the session's timeline.
"""

import bisect
from collections import Counter

from antiphon.api.conversation.floor import BREATH_MS, LEAD_IN_MS, RESUME_MS, Turn, group
from antiphon.api.conversation.journal import Message
from antiphon.api.conversation.phrases import (
    Phrase,
    dangles,
    ends_sentence,
    ends_with_farewell,
    ends_with_question,
)
from antiphon.inference.link.entries import Role, Word

PAUSE_MS = 300
# While a caller speaks, engines report a word at least every 640 ms.
STOPPED_MS = 660
# For this long the next speaker must have held the floor.
HOLD_MS, _CONTESTED_HOLD_MS = 200, 1_200
# The silence that ends a turn when nobody else speaks. A caller's next words would come late.
AFTER_QUESTION_MS: dict[Role, int] = {"assistant": 900, "user": STOPPED_MS}
AFTER_SENTENCE_MS: dict[Role, int] = {"assistant": 1_100, "user": 3_000}
AFTER_ANYTHING_MS = 8_000
# Beyond either, the oldest turn is final as it stands. They bound the work for one word.
MAX_WAITING_PHRASES, MAX_WAITING_CHARS = 128, 8_000
_ID_PREFIXES = {"message": "msg", "acknowledgement": "ack"}


class Turns:
    def __init__(self, session_id: str) -> None:
        # When `take_final` next has something, unless a word comes first.
        self.deadline_ms: int | None = None
        self._name = session_id.removeprefix("live_")
        self._phrases: list[Phrase] = []
        self._turns: list[Turn] | None = []
        self._final: dict[Role, Turn] = {}
        self._counts: Counter[str] = Counter()
        self._start_ms = 0

    def hear(self, word: Word, now_ms: int) -> None:
        last = next((one for one in reversed(self._phrases) if one.role == word.role), None)
        if last is None or word.start_ms - last.end_ms >= PAUSE_MS:
            last = Phrase(word.role, word.start_ms)
            bisect.insort(self._phrases, last, key=lambda one: one.start_ms)
        last.add(word, now_ms)
        self._turns, self.deadline_ms = None, now_ms

    def take_final(self, now_ms: int, closing: bool = False) -> list[Message]:
        """Those that have become final, in order. They never change again."""
        if not closing and (self.deadline_ms is None or now_ms < self.deadline_ms):
            return []
        turns, final, self.deadline_ms = self._grouped(), [], None
        while turns:
            if not (closing or self._overflows()) and (due_ms := _due_ms(turns)) > now_ms:
                self.deadline_ms = due_ms
                break
            final.append(message := self._message(turns, self._counts, now_ms))
            self._start_ms, turn = message.start_ms, turns.pop(0)
            self._phrases = [one for one in self._phrases if one not in turn.phrases]
            if not turn.is_acknowledgement:
                self._final[turn.role] = turn
        return final

    def provisional(self) -> list[Message]:
        """The messages that may yet change, under the IDs that they would get."""
        turns, counts = self._grouped(), self._counts.copy()
        waiting = (self._message(turns[at:], counts) for at in range(len(turns)))
        return [one for one in waiting if one.kind == "message"]

    def _grouped(self) -> list[Turn]:
        if self._turns is None:
            self._turns = group(self._phrases, self._final)
        return self._turns

    def _overflows(self) -> bool:
        chars = sum(len(one.text) for one in self._phrases)
        return len(self._phrases) > MAX_WAITING_PHRASES or chars > MAX_WAITING_CHARS

    def _message(
        self, turns: list[Turn], counts: Counter[str], played_ms: int | None = None
    ) -> Message:
        turn = turns[0]
        kind = "acknowledgement" if turn.is_acknowledgement else "message"
        counts[kind] += 1
        # Words can be recognised after a later message is final.
        start_ms = max(turn.start_ms, self._start_ms)
        end_ms = turn.end_ms if played_ms is None else min(turn.end_ms, played_ms)
        return Message(
            id=f"{_ID_PREFIXES[kind]}_{self._name}_{counts[kind]}",
            kind="acknowledgement" if turn.is_acknowledgement else "message",
            role=turn.role,
            # PostgreSQL can hold no NUL, and the client must be told what is stored.
            text=" ".join(one.text for one in turn.phrases).replace("\0", "\ufffd"),
            start_ms=start_ms,
            end_ms=max(start_ms, end_ms),
            interrupted=_is_interrupted(turn, _next_message(turns)),
        )


def _next_message(turns: list[Turn]) -> Turn | None:
    return next((one for one in turns[1:] if not one.is_acknowledgement), None)


def _is_interrupted(turn: Turn, after: Turn | None) -> bool:
    if turn.is_acknowledgement or after is None or after.role == turn.role:
        return False
    cut_short = after.start_ms < turn.end_ms <= after.end_ms + BREATH_MS
    return cut_short and not ends_sentence(turn.phrases[-1].words[-1])


def _due_ms(turns: list[Turn]) -> int:
    """When the first turn is final, if no more words come."""
    turn, after = turns[0], _next_message(turns)
    heard_ms = turn.phrases[-1].heard_ms
    if after is None:
        return heard_ms + _patience_ms(turn)
    # The rest of an unfinished sentence may be on its way.
    unfinished = dangles(turn.phrases[-1].words[-1])
    held_ms = after.start_ms + (_CONTESTED_HOLD_MS if unfinished else HOLD_MS)
    if after.tentative:
        held_ms = max(held_ms, turn.end_ms + RESUME_MS + _lateness_ms(turn))
    if after.role == "user" and after.phrases[0].wording.may_become_murmur:
        held_ms = max(held_ms, after.phrases[0].heard_ms + STOPPED_MS)
    clean = after.start_ms - turn.end_ms >= BREATH_MS
    return max(heard_ms + (PAUSE_MS if clean else STOPPED_MS), held_ms)


def _lateness_ms(turn: Turn) -> int:
    return turn.phrases[-1].heard_ms - turn.end_ms


def _patience_ms(turn: Turn) -> int:
    last = turn.phrases[-1].words[-1]
    if turn.is_acknowledgement:
        return LEAD_IN_MS
    if dangles(last):
        return AFTER_ANYTHING_MS
    if ends_with_question(turn.phrases) or ends_with_farewell(turn.phrases):
        return AFTER_QUESTION_MS[turn.role]
    return AFTER_SENTENCE_MS[turn.role] if ends_sentence(last) else AFTER_ANYTHING_MS
