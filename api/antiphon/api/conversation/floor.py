"""Who held the floor: sorts both speakers' phrases into turns and acknowledgements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from antiphon.api.conversation.phrases import (
    Phrase,
    ends_with_question,
    hesitates,
    is_question_mark,
)
from antiphon.inference.link.entries import Role

OTHER: dict[Role, Role] = {"user": "assistant", "assistant": "user"}
# A speaker who goes on within this time has only drawn breath.
BREATH_MS = 700
# One who goes on within this time, with just a murmur between, never gave up the floor.
RESUME_MS = 2_000
# A turn may start this long after its "okay" or its "um".
LEAD_IN_MS = 3_000
# An answer may start a little before its question ends.
_EARLY_ANSWER_MS, _LATE_ANSWER_MS = 400, 800


@dataclass(eq=False)
class Turn:
    """While it is `tentative`, the other speaker can make it an acknowledgement by going on."""

    phrases: list[Phrase]
    is_acknowledgement: bool = False
    tentative: bool = False

    @property
    def role(self) -> Role:
        return self.phrases[0].role

    @property
    def start_ms(self) -> int:
        return self.phrases[0].start_ms

    @property
    def end_ms(self) -> int:
        return self.phrases[-1].end_ms


def group(phrases: Sequence[Phrase], final: Mapping[Role, Turn]) -> list[Turn]:
    """`phrases` are in order of their starts, and `final` has each speaker's last final turn."""
    turns: list[Turn] = []
    latest: dict[Role, Turn] = {}
    for at, phrase in enumerate(phrases):
        own, rival = latest.get(phrase.role), latest.get(OTHER[phrase.role])
        if own and _continues(phrase, own, rival):
            own.phrases.append(phrase)
            own.tentative &= phrase.wording.is_murmur
            continue
        turns.append(turn := Turn([phrase]))
        if phrase.wording.may_be_murmur:
            _judge(turn, phrases[at + 1 :], rival or final.get(OTHER[phrase.role]), bool(rival))
        if not turn.is_acknowledgement:
            latest[phrase.role] = turn
    return turns


def _continues(phrase: Phrase, own: Turn, rival: Turn | None) -> bool:
    if rival is None or (rival.start_ms <= own.start_ms and rival.end_ms <= own.end_ms):
        return True
    # Both speak at once, and neither's words are cut up by the other's.
    talked_over = rival.start_ms < own.end_ms or rival.end_ms > phrase.start_ms
    return talked_over and phrase.start_ms - own.end_ms < BREATH_MS


def _judge(turn: Turn, later: Sequence[Phrase], rival: Turn | None, rival_open: bool) -> None:
    """Decides whether what sounds like a murmur is one."""
    [phrase] = turn.phrases
    resumed = next((one for one in later if one.role != phrase.role), None)
    if _leads_in(phrase, later, rival, resumed) or (rival and _answers(phrase, rival)):
        return
    if rival and rival_open:
        goes_on = rival.end_ms > phrase.end_ms or (
            resumed is not None and resumed.start_ms - rival.end_ms < RESUME_MS
        )
        turn.is_acknowledgement = goes_on
        turn.tentative = not goes_on and resumed is None
    elif rival:
        turn.is_acknowledgement = rival.end_ms > phrase.end_ms
    turn.is_acknowledgement |= phrase.wording.is_sound


def _leads_in(
    phrase: Phrase, later: Sequence[Phrase], rival: Turn | None, resumed: Phrase | None
) -> bool:
    """Whether it starts a turn, as in "Okay, ... wait"."""
    end_ms = phrase.end_ms
    for one in (one for one in later if one.role == phrase.role):
        other = resumed if resumed and resumed.start_ms < one.start_ms else rival
        contested = other and other.end_ms > end_ms and not hesitates(phrase.words[-1])
        if one.start_ms - end_ms >= (BREATH_MS if contested else LEAD_IN_MS):
            return False
        if not one.wording.may_be_murmur:
            return True
        end_ms = one.end_ms
    return False


def _answers(phrase: Phrase, rival: Turn) -> bool:
    if rival.end_ms <= phrase.start_ms + _EARLY_ANSWER_MS and ends_with_question(rival.phrases):
        return True
    # The asker went on without waiting.
    first_ms, last_ms = phrase.start_ms - _LATE_ANSWER_MS, phrase.start_ms + _EARLY_ANSWER_MS
    return any(
        first_ms <= word.end_ms <= last_ms and is_question_mark(word)
        for one in rival.phrases[-4:]
        for word in one.words
    )
