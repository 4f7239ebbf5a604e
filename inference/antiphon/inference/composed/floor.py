"""The floor policy: one move for every frame, from what was heard and what is ready to say."""

from dataclasses import dataclass
from enum import Enum, auto

from antiphon.inference.composed.cues import Verdict
from antiphon.inference.link.entries import Eagerness, Interruptibility, Preferences

# A caller who speaks this soon into a reply had not finished their turn.
FALSE_START_MS = 800
_NOTICED_MS = 40
_MURMUR_OVER_MS = 200
_NOISE_OVER_MS = 300
# No murmur is longer, so speech of this length takes the floor whatever it seems to say.
LONGEST_MURMUR_MS = 1600
_UNCLEAR_FOR_MS = 800
_CONFIRMED_MS = 1000
# At a high interruptibility, this much of any voice silences the reply.
_HINT_OF_SPEECH_MS = 100
_PATIENCE_SCALE: dict[Eagerness, tuple[float, int]] = {
    "high": (0.6, 0),
    "medium": (1.0, 0),
    "low": (1.5, 500),
}


class Move(Enum):
    LISTEN = auto()
    START = auto()  # Close the caller's turn and play the draft.
    SPEAK = auto()
    DUCK = auto()  # Speak more softly, until it is clear what the caller wants.
    HOLD = auto()  # Fall silent, but keep the reply.
    DISMISS = auto()  # That was no turn: forget it, and go on as before.
    YIELD = auto()  # Drop the rest of the reply.
    RETRACT = auto()  # Drop the reply and forget its start, so that the caller's turn goes on.


@dataclass(frozen=True, slots=True)
class Caller:
    """The utterance in progress. It is `settled` when it has paused and all of it has been read.

    It `halts` if it is only a word such as "stop", and is `released` if a hold has ended it.
    """

    started_ms: int
    voiced_ms: int
    quiet_ms: int
    verdict: Verdict
    settled: bool
    halts: bool = False
    released: bool = False
    # The least silence that ends it, if it is a dictation.
    dictation_ms: int = 0


class Floor:
    def __init__(self, eagerness: Eagerness) -> None:
        self._scale, self._extra_ms = _PATIENCE_SCALE[eagerness]
        self._spoke_from_ms: int | None = None
        self._murmurs_until_ms = 0
        self._holding = self._firm = False
        self._added_ms = 0
        self._interruptibility: Interruptibility = "medium"

    def prefer(self, preferences: Preferences) -> None:
        self._added_ms = preferences.patience_ms
        self._interruptibility = preferences.interruptibility

    @property
    def speaking(self) -> bool:
        return self._spoke_from_ms is not None

    @property
    def firm(self) -> bool:
        """Whether it is saying what nothing may interrupt."""
        return self.speaking and self._firm

    def resume(self, firm: bool = False) -> None:
        """Takes up a reply that another instance began, too long ago to be a false start."""
        self._spoke_from_ms, self._firm = -FALSE_START_MS, firm

    def insist(self, now_ms: int) -> Move:
        """Takes the floor for a firm text, whatever the caller is doing."""
        self._spoke_from_ms, self._firm = now_ms, True
        return Move.START

    def give_way(self) -> None:
        """The caller has taken the floor by hand, so even a murmur of theirs is a turn."""
        self._murmurs_until_ms = 0

    def finished(self, now_ms: int, asked: bool) -> None:
        """The reply is over. If it `asked` something, even an early "yes" is the answer."""
        self._spoke_from_ms, self._holding = None, False
        self._murmurs_until_ms = 0 if asked else now_ms

    def step(self, now_ms: int, caller: Caller | None, patience_ms: int | None) -> Move:
        """`patience_ms` is the silence that a draft's turn calls for, once the draft can sound."""
        if self._spoke_from_ms is None:
            move = self._listen(caller, patience_ms)
        else:
            move = self._speak(caller, self._spoke_from_ms)
        self._holding = move is Move.HOLD
        if move is Move.START:
            self._spoke_from_ms, self._firm = now_ms, False
        elif move in (Move.YIELD, Move.RETRACT):
            self._spoke_from_ms, self._murmurs_until_ms = None, 0
        return move

    def _listen(self, caller: Caller | None, patience_ms: int | None) -> Move:
        if caller is None:
            return Move.LISTEN if patience_ms is None else Move.START
        if not caller.settled:
            return Move.LISTEN
        late_murmur = caller.verdict != "words" and caller.started_ms < self._murmurs_until_ms
        if caller.verdict == "nothing" or late_murmur:
            return Move.DISMISS if caller.quiet_ms >= _NOISE_OVER_MS else Move.LISTEN
        if patience_ms is None:
            return Move.LISTEN
        wait_ms = max(patience_ms * self._scale + self._extra_ms, caller.dictation_ms)
        wait_ms += self._added_ms
        return Move.START if caller.released or caller.quiet_ms >= wait_ms else Move.LISTEN

    def _speak(self, caller: Caller | None, spoke_from_ms: int) -> Move:
        if caller is None:
            return Move.SPEAK
        too_soon = caller.started_ms - spoke_from_ms < FALSE_START_MS
        if self._talks_on(caller, too_soon):
            # Words stay in the open utterance, and are answered afterwards.
            is_over = caller.settled and caller.quiet_ms >= _MURMUR_OVER_MS
            return Move.DISMISS if is_over and caller.verdict != "words" else Move.SPEAK
        ready = too_soon or self._interruptibility == "high"
        if caller.verdict == "words" or (ready and caller.verdict == "mumble"):
            if caller.settled or caller.voiced_ms >= _CONFIRMED_MS:
                return Move.RETRACT if too_soon else Move.YIELD
            return Move.HOLD
        if caller.settled and caller.quiet_ms >= _MURMUR_OVER_MS:
            return Move.DISMISS
        if caller.voiced_ms < _NOTICED_MS:
            return Move.SPEAK
        limit_ms = _UNCLEAR_FOR_MS if caller.verdict == "unclear" else LONGEST_MURMUR_MS
        if self._interruptibility == "high":
            limit_ms = _HINT_OF_SPEECH_MS
        still_doubtful = self._holding and caller.verdict == "unclear"
        return Move.HOLD if too_soon or still_doubtful or caller.voiced_ms > limit_ms else Move.DUCK

    def _talks_on(self, caller: Caller, too_soon: bool) -> bool:
        if self._firm or self._interruptibility == "none":
            return True
        insists = too_soon or caller.halts or caller.voiced_ms >= _CONFIRMED_MS
        return self._interruptibility == "low" and not insists
