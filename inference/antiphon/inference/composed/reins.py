"""The caller's own hold on the floor: push-to-talk, and time that they have asked for.

This is a state machine on the frame clock. It says when the assistant must keep quiet although the
caller is silent, and when a turn is over although they have barely paused.
"""

import re
from enum import Enum, auto

from antiphon.inference.composed.floor import Caller
from antiphon.inference.composed.requests_for_time import time_asked
from antiphon.inference.link.murmurs import plain_words

# People let go of the button on their last syllable.
RELEASE_TAIL_MS = 300
# "Give me a second" may yet become "give me a second opinion".
_REQUEST_OVER_MS = 400
# A window with a long silence in it is slow to read, and is read badly.
_LONG_SILENCE_MS = 2500
_MUTTERING = re.compile(r"(?:(?:mhm|u++[hm]++|h?m++|a++h++|o++h++|erm?) ?)+")


class Order(Enum):
    GO_ON = auto()  # The floor policy decides.
    KEEP_QUIET = auto()  # Prepare no answer.
    SET_ASIDE = auto()  # Close the utterance, as part of a turn that goes on later.
    LET_PASS = auto()  # Close the utterance, which calls for no answer.


class Reins:
    def __init__(self) -> None:
        self.push_to_talk = self.held = False
        # The end of the time that the caller has asked for, or 0.
        self.silent_until_ms = 0
        self._now_ms = 0
        self._just_released = False
        self._tail_until_ms = -1

    @property
    def listening(self) -> bool:
        """Whether a voice in this frame can be the caller's."""
        return self.held or not self.push_to_talk or self._now_ms < self._tail_until_ms

    def hold(self, on: bool) -> None:
        self._just_released, self.held = self.held and not on, on
        if on:
            self.silent_until_ms = 0

    def advance(self, now_ms: int) -> None:
        """Starts a frame."""
        self._now_ms = now_ms
        if self._just_released:
            self._just_released, self._tail_until_ms = False, now_ms + RELEASE_TAIL_MS
        if now_ms >= self.silent_until_ms:
            self.silent_until_ms = 0

    def has_released(self, caller: Caller | None) -> bool:
        """Whether they have said all of this utterance under a hold that is over."""
        return bool(
            caller and not self.held and self._now_ms - caller.quiet_ms < self._tail_until_ms
        )

    def order(self, caller: Caller | None, text: str, turn_waits: bool) -> Order:
        """While the assistant is silent. `text` is the utterance, if it may be all."""
        if caller is None:
            return Order.KEEP_QUIET if self.silent_until_ms and turn_waits else Order.GO_ON
        paused = caller.settled and caller.quiet_ms >= _REQUEST_OVER_MS
        if self.held:
            is_long = paused and caller.quiet_ms >= _LONG_SILENCE_MS
            return Order.SET_ASIDE if is_long and text else Order.GO_ON
        if request := time_asked(text):
            if not paused:
                return Order.KEEP_QUIET
            self.silent_until_ms = max(self.silent_until_ms, self._now_ms + request.wait_ms)
            return Order.LET_PASS if request.bare else Order.SET_ASIDE
        if self.silent_until_ms and _MUTTERING.fullmatch(" ".join(plain_words(text))):
            return Order.LET_PASS if paused else Order.KEEP_QUIET
        return Order.GO_ON
