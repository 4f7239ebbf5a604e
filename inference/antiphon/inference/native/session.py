"""One conversation with the native model.

The model hears every frame and answers as it sees fit. It gives neither the caller's words nor a
signal to delegate, and cannot be relied on to say a given text. So a composed session runs beside
it, off its clock, and does just those things. Whatever that one says is dictated to the model.
"""

import logging
import secrets
from collections import deque
from collections.abc import Sequence
from typing import override

import numpy as np

from antiphon.inference.composed.cues import Ending, patience_ms
from antiphon.inference.composed.dialogue import TooLong
from antiphon.inference.composed.floor import Move
from antiphon.inference.composed.parts import Parts
from antiphon.inference.composed.session import ComposedSession
from antiphon.inference.composed.understudy import Understudy
from antiphon.inference.engine import SetupError, Spoken
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import (
    Context,
    Direction,
    Entry,
    Replay,
    Seed,
    Setup,
    StopSpeech,
    Typed,
    Word,
)
from antiphon.inference.link.messages import Applied, Played, Rejected
from antiphon.inference.native.model.tokens import WIDTH, Ints
from antiphon.inference.native.own_voice import OwnVoice
from antiphon.inference.native.served import Served
from antiphon.inference.native.stepper import Input, Line

log = logging.getLogger(__name__)

# Few enough that a new instance is given all the frames since the last.
_REPLAY_STEPS = 4
_MOST_UNSTEPPED_FRAMES = 100
# The model has finished once it has been silent for this long.
_FINISHED_MS = 400
_PAUSE_FRAMES = _FINISHED_MS // FRAME_MS
# What has to be said waits for the end of the model's sentence, but no longer than this.
_LONGEST_WAIT_MS = 2000
# A new prompt stalls the model, so it is taken in a lull if one comes in time.
_LONGEST_STALE_MS = 3000


class NativeSession(ComposedSession):
    def __init__(
        self, parts: Parts, served: Served, setup: Setup, entries: Sequence[Entry]
    ) -> None:
        if setup.voice not in parts.voices.standard:
            raise SetupError("voice", f"The voices are {', '.join(parts.voices.standard)}.")
        try:
            self._prompter = served.prompter(setup, entries)
        except TooLong as error:
            raise SetupError("instructions", str(error)) from error
        super().__init__(parts, setup, entries, self._prompter.brief)
        self._served = served
        self._own = OwnVoice(served.piece, served.tokenizer.decode, served.lag_frames)
        self._unsent: list[Ints] = []
        self._now_ms, self._heard = 0, b""
        self._own_until_ms = -_FINISHED_MS
        self._own_turn = False
        self._wanted_since_ms: int | None = None
        self._stale_since_ms: int | None = None
        # Each silences the model until a turn is its to answer. `_held` also ends with the task.
        self._held = bool(self._desk.tasks.open)
        self._told_to_stop = False
        # The model must not begin to answer a turn that looks like a task.
        self._handing_over = False
        # What another instance has heard since the steps that it last reported.
        self._unstepped = deque[Played](maxlen=_MOST_UNSTEPPED_FRAMES)
        self._replayed_until, self._followed_steps = -1, 0
        self._line = Line(secrets.randbits(64))
        self._line.pasts.append((self._prompter.prompt(), self._replayed(entries)))
        served.stepper.add(self._line)

    @override
    def follow(self, entries: Sequence[Entry], frames: Sequence[Played]) -> bool:
        """The model's own speech has no text to go on from, so it is cut only in a pause."""
        if self._line.fault:
            raise self._line.fault
        at_seam = super().follow(entries, frames)
        self._held = bool(self._desk.tasks.open)
        for entry in entries:
            if isinstance(entry, Context | Seed):
                self._tell(entry)
        if len(steps := self._replayed(entries)):
            self._line.followed.append(steps)
            self._followed_steps += len(steps)
        self._served.stepper.wake()
        self._unstepped += frames
        recent = list(self._unstepped)[-_PAUSE_FRAMES:]
        speaks_itself = any(frame.spoken for frame in recent)
        return at_seam and not speaks_itself and self._line.warm_steps == self._followed_steps

    @override
    def _warm_up(self) -> bool:
        return True

    @override
    def _take_over(self, understudy: Understudy) -> None:
        super()._take_over(understudy)
        for frame in self._unstepped:
            if frame.index > self._replayed_until:
                self._line.inputs.append(Input(frame.index, frame.heard, False, frame.spoken))
        self._unstepped.clear()

    def _replayed(self, entries: Sequence[Entry]) -> Ints:
        replays = [entry for entry in entries if isinstance(entry, Replay)]
        self._replayed_until = replays[-1].until if replays else self._replayed_until
        tokens = np.frombuffer(b"".join(replay.tokens for replay in replays), "<u2")
        return self._served.checked(tokens.astype(np.int32).reshape(-1, WIDTH))

    @override
    def add_context(self, number: int, context: Context) -> None:
        try:
            self._prompter.check(context)
        except TooLong as error:
            self._notes.append(Rejected(number, str(error)))
            return
        super().add_context(number, context)
        if self._notes[-1] == Applied(number):
            self._tell(context)

    @override
    def direct(self, direction: Direction) -> None:
        super().direct(direction)
        if isinstance(direction, Seed):
            self._tell(direction)
        elif isinstance(direction, Typed):
            self._tell(Seed("user", direction.text))
        self._told_to_stop |= isinstance(direction, StopSpeech)

    @override
    def close(self) -> None:
        super().close()
        self._line.closed = True
        self._served.stepper.wake()
        if self._own.late_frames:
            log.warning("The model was late for %d frames of a session", self._own.late_frames)

    @override
    def step(self, index: int, pcm: bytes) -> Spoken:
        if self._line.fault:
            raise self._line.fault
        self._now_ms, self._heard = index * FRAME_MS, pcm
        return super().step(index, pcm)

    @override
    def _think(self) -> None:
        """The language model is asked only to follow a cue."""
        if not (utterance := self._listener.utterance):
            if self._dialogue.owes_reply:
                super()._think()
            else:
                self._drop_reply()
            return
        self._drop_reply()
        self._decision, self._turn_end_ms = None, utterance.voiced_until_ms
        if utterance.may_be_over and not self._hushed:
            paused = utterance.caller.settled
            self._decision = self._desk.consider(self._turn, self._turn_end_ms, paused)
        if self._decision:
            self._handing_over = self._decision.move not in ("answer", "ignore")

    @override
    def _patience_ms(self) -> int | None:
        if self._listener.utterance and self._decision and not self._sounding:
            return patience_ms(Ending.by_punctuation(self._turn))
        ready = super()._patience_ms()
        if ready is None:
            self._wanted_since_ms = None
        elif self._wanted_since_ms is None:
            self._wanted_since_ms = self._now_ms
        if self._wanted_since_ms is None or not self._own_turn:
            return ready
        at_full_stop = bool(self._said) and self._said[-1].text.endswith((".", "?", "!"))
        if at_full_stop and self._now_ms >= self._said[-1].end_ms + _FINISHED_MS:
            return ready
        return ready if self._now_ms - self._wanted_since_ms >= _LONGEST_WAIT_MS else None

    @override
    def _take_floor(self, now_ms: int) -> None:
        if not (self._listener.utterance and self._decision):
            self._own_turn = False
            self._held |= bool(self._decision and self._decision.move == "delegate")
            super()._take_floor(now_ms)
            return
        turn = self._turn
        self._notes += self._listener.close_utterance()
        self._desk.end_turn(turn, self._turn_end_ms, self._decision)
        # Its start may have been heard by another instance, and must not be answered again.
        self._dialogue.drop_turn()
        self._reins.silent_until_ms = 0
        if self._decision.move == "answer":
            self._dialogue.overhear("user", turn)
            self._held = self._told_to_stop = False
        self._held |= self._handing_over
        self._floor.finished(now_ms, asked=True)

    @override
    def _make(self, move: Move, now_ms: int) -> bytes:
        noted = len(self._notes)
        dictated = super()._make(move, now_ms)
        words = [n.text for n in self._notes[noted:] if isinstance(n, Word) and n.role != "user"]
        tasks = self._desk.tasks
        self._held &= bool(tasks.open or self._desk.agenda.lines)
        self._handing_over &= bool(self._listener.utterance)
        silenced = bool(dictated or self._sounding) or self._held or self._told_to_stop
        silenced |= self._hushed or self._handing_over or self._keeps_quiet or self._reins.held
        # The model has not heard a typed turn, and must not fill time that the caller asked for.
        waits = self._dialogue.turn_waits or bool(self._reins.silent_until_ms)
        silenced |= waits and not self._listener.utterance
        text = self._served.tokenizer.encode(" ".join(words)) if words else ()
        index = now_ms // FRAME_MS
        spare = not (dictated or self._listener.utterance)
        self._line.inputs.append(
            Input(index, self._heard, spare, dictated if silenced else None, text)
        )
        self._collect()
        own = self._play_own(index, silenced)
        self._refresh_prompt()
        return dictated or own

    def _collect(self) -> None:
        while self._line.blocks:
            self._own.take(block := self._line.blocks.popleft())
            self._unsent.append(block.step)
            if len(self._unsent) >= _REPLAY_STEPS:
                tokens = np.array(self._unsent, "<u2").tobytes()
                self._notes.append(Replay(tokens, block.heard_until))
                self._unsent.clear()

    def _play_own(self, index: int, silenced: bool) -> bytes:
        sound, words = self._own.play(index, silenced)
        for word in words:
            self._desk.said(word)
            # It would cut the caller's turn in two.
            if not self._dialogue.turn_waits:
                self._dialogue.overhear("assistant", word.text)
        self._said += words
        self._notes += words
        if sound:
            self._own_turn, self._own_until_ms = True, self._now_ms
            if not self._floor.speaking:
                # So that a murmur under the model's speech is not taken for a turn.
                self._floor.finished(self._now_ms, bool(self._said) and "?" in self._said[-1].text)
        elif self._own_turn and self._now_ms - self._own_until_ms >= _FINISHED_MS:
            self._own_turn = False
            self._desk.finished_speaking()
            self._dialogue.trim()
        return sound

    def _tell(self, entry: Context | Seed) -> None:
        if self._prompter.add(entry) and self._stale_since_ms is None:
            self._stale_since_ms = self._now_ms

    def _refresh_prompt(self) -> None:
        if self._stale_since_ms is None or self._line.pasts:
            return
        lull = not (self._own_turn or self._listener.utterance)
        if lull or self._now_ms - self._stale_since_ms >= _LONGEST_STALE_MS:
            self._line.pasts.append((self._prompter.prompt(), None))
            self._stale_since_ms = None
