"""One conversation: each frame it listens, keeps a draft current, and makes the floor's move."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from antiphon.inference.composed.compute import Job
from antiphon.inference.composed.cues import is_halt
from antiphon.inference.composed.dialogue import Dialogue, TooLong
from antiphon.inference.composed.floor import Floor, Move
from antiphon.inference.composed.languages.voicing import Voicing
from antiphon.inference.composed.listener import Listener
from antiphon.inference.composed.parts import Parts
from antiphon.inference.composed.recital import Recital, Recitals
from antiphon.inference.composed.reins import Order, Reins
from antiphon.inference.composed.reply import Reply
from antiphon.inference.composed.understudy import Understudy, write_on
from antiphon.inference.composed.utterance import PAUSE_MS
from antiphon.inference.delegation.decision import Decision
from antiphon.inference.delegation.desk import Desk, Full
from antiphon.inference.engine import SetupError, Spoken
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import (
    Bookmark,
    Context,
    Direction,
    Entry,
    Hold,
    Notice,
    Prefer,
    Preferences,
    Setup,
    StopSpeech,
    Typed,
    Unspoken,
    Voiceprint,
    Word,
)
from antiphon.inference.link.messages import Applied, Note, Played, Rejected, ReplyTiming

_GAINS = {Move.START: 1.0, Move.SPEAK: 1.0, Move.DUCK: 0.5, Move.DISMISS: 1.0}
_PREFILL_SLACK_MS, _WRITE_ON_SLACK_MS = 500, 300
# What is left unread at a handoff adds to the next reply's time.
_WARM_TOKENS = 16
_REMEMBERED_WORDS = 64
_STAGES = "recognition", "prefill", "first_words", "synthesis", "floor"


class ComposedSession:
    def __init__(
        self, parts: Parts, setup: Setup, entries: Sequence[Entry], brief: str | None = None
    ) -> None:
        """`brief` is what the voice has of the instructions, if another model is the voice."""
        voicing, compute = Voicing(parts.voices, setup.voice, parts.fluent), parts.compute
        try:
            self._dialogue = Dialogue(parts.chat, setup.instructions, (), parts.history_tokens)
        except TooLong as error:
            raise SetupError("instructions", str(error)) from error
        self._author, self._voicing, self._compute = parts.new_author(), voicing, compute
        brief = brief or self._dialogue.brief
        self._desk = Desk(parts.judge, compute.submit, setup.instructions, (), brief)
        self._recitals = Recitals(voicing.for_text, compute)
        self._listener = Listener(parts.whisper, parts.recognition)
        self._listener.languages = voicing.tracker
        dialogue = self._dialogue
        self._listener.clerk.context = lambda: (dialogue.last_speech, dialogue.turn(""))
        self._dialogue.is_unreadable = self._desk.is_unreadable = voicing.is_unreadable
        self._floor, self._reins = Floor(setup.eagerness), Reins()
        self._typed: list[Typed] = []
        # In this frame no answer may be prepared.
        self._keeps_quiet = False
        self._hushed = False
        self._notes: list[Note] = []
        self._said = deque[Word](maxlen=_REMEMBERED_WORDS)
        self._sounding: Reply | Recital | None = None
        self._stopped = False
        self._turn_end_ms = 0
        # What is to become of the caller's turn, if it could be over and that is known.
        self._decision: Decision | None = None
        # The reply being spoken, or else a draft, and the turn or cue that it answers.
        self._reply: Reply | None = None
        self._drafted_for: str | None = None
        self._waited_ms = dict.fromkeys(_STAGES, 0)
        self._prefill: Job[object] | None = None
        self._prefilled_from: tuple[int, str] | None = None
        self._told: list[Note] = []
        self._understudy: Understudy | None = Understudy(
            self._dialogue, self._desk, self._listener, voicing, compute
        )
        self._warm_tokens = self._warming_tokens = 0
        self._prefer(setup.preferences)
        self._recall_standings(entries)
        try:
            self._understudy.recall(entries)
        except TooLong as error:
            raise SetupError("instructions", str(error)) from error

    def follow(self, entries: Sequence[Entry], frames: Sequence[Played]) -> bool:
        assert self._understudy
        self._recall_standings(entries)
        self._understudy.recall(entries)
        self._said += [e for e in entries if isinstance(e, Word) and e.role == "assistant"]
        at_seam = self._understudy.follow(frames)
        warm = self._warm_up()
        self._compute.wake()
        return at_seam and warm

    def add_context(self, number: int, context: Context) -> None:
        self._lead()
        try:
            self._dialogue.add_context(self._desk.add_context(context))
        except (TooLong, Full) as error:
            self._notes.append(Rejected(number, str(error)))
        else:
            self._notes.append(Applied(number))

    def direct(self, direction: Direction) -> None:
        self._lead()
        match direction:
            case Notice(kind="holding" | "waiting") if self._reins.silent_until_ms:
                return
            case Prefer():
                self._prefer(direction.preferences)
            case StopSpeech():
                self._dialogue.drop_cues()
            case Hold():
                self._reins.hold(direction.on)
            case Typed():
                self._typed.append(direction)
        self._desk.direct(direction)
        if isinstance(direction, StopSpeech | Typed) or direction == Hold(True):
            self._stopped = self._floor.speaking and not self._floor.firm

    def hush(self, on: bool) -> None:
        self._lead()
        self._hushed = on
        if on:
            move = Move.RETRACT if self._floor.firm else Move.YIELD
            self._floor.finished(0, asked=False)
            self._leave_floor(move)

    def close(self) -> None:
        if self._understudy:
            self._understudy.close()
        self._listener.close_utterance()
        self._drop_reply()
        self._stop_prefill()
        self._recitals.follow([], urgent=False)
        self._desk.close()
        self._compute.wake()

    def step(self, index: int, pcm: bytes) -> Spoken:
        now_ms = index * FRAME_MS
        self._lead()
        self._listen(pcm, now_ms)
        utterance, desk = self._listener.utterance, self._desk
        desk.idiom = self._voicing.idiom
        claimed = self._reins.held or self._reins.silent_until_ms
        desk.step(now_ms, hearing=bool(utterance or claimed) or self._dialogue.turn_waits)
        if self._keeps_quiet:
            self._decision = None
            self._drop_reply()
        elif not self._floor.speaking:
            self._think()
        if self._reply:
            self._reply.raise_fault()
        if self._prefill:
            self._prefill.poll()
        busy = self._sounding or ((utterance or self._dialogue.turn_waits) and not self._insists)
        self._recitals.follow(desk.agenda.lines, isinstance(self._sounding, Recital) or not busy)
        sound = self._make(self._choose(now_ms), now_ms)
        self._listener.hearing.played(sound)
        self._count_wait()
        notes, self._notes = self._changes() + self._notes + desk.take_notes(), []
        return Spoken(sound, notes)

    def _prefer(self, preferences: Preferences) -> None:
        """Runs at the start, before any history is recalled, and at each change."""
        self._preferences = preferences
        self._floor.prefer(preferences)
        self._reins.push_to_talk = preferences.turn_taking == "push_to_talk"
        self._voicing.prefer(preferences)
        self._listener.clerk.prefer(preferences)

    def _recall_standings(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            match entry:
                case Prefer():
                    self._prefer(entry.preferences)
                case Hold():
                    self._reins.hold(entry.on)
                case Unspoken():
                    self._reins.silent_until_ms = entry.silent_until_ms
                case Voiceprint():
                    self._listener.foreground.caller = entry

    @property
    def _insists(self) -> bool:
        """Whether a firm text is next, or is being said."""
        return any(line.firm for line in self._desk.agenda.lines[:1])

    def _listen(self, pcm: bytes, now_ms: int) -> None:
        listener, reins = self._listener, self._reins
        reins.advance(now_ms)
        if reins.held:
            self._floor.give_way()
        hears_all = reins.held or self._preferences.background_speech == "hear"
        listener.foreground.admits = (
            "none" if not reins.listening else "all" if hears_all else "near"
        )
        self._notes += listener.hear(pcm, now_ms, self._floor.speaking, self._echoable())
        while self._typed:
            self._take_typed(self._typed.pop(0), now_ms)
        utterance, order = listener.utterance, Order.GO_ON
        if not self._floor.speaking:
            text = utterance.text if utterance and utterance.may_be_over else ""
            caller = utterance.caller if utterance else None
            order = reins.order(caller, text, self._dialogue.turn_waits)
        if order in (Order.SET_ASIDE, Order.LET_PASS):
            self._close_utterance(in_turn=order is Order.SET_ASIDE)
        self._keeps_quiet = not self._floor.speaking and (order is not Order.GO_ON or self._insists)

    def _take_typed(self, turn: Typed, now_ms: int) -> None:
        utterance = self._listener.utterance
        self._close_utterance(in_turn=bool(utterance and utterance.caller.verdict == "words"))
        self._voicing.hear_typed(turn.text)
        self._notes += turn.words("user", now_ms)
        self._dialogue.heard(turn.text)
        self._turn_end_ms, self._reins.silent_until_ms = now_ms, 0
        if not self._sounding:
            self._drop_reply()

    def _close_utterance(self, in_turn: bool) -> None:
        if in_turn and (utterance := self._listener.utterance):
            self._voicing.tracker.settle()
            self._dialogue.heard(utterance.text)
        self._notes += self._listener.close_utterance()

    def _warm_up(self) -> bool:
        """Reads the history while another instance leads. Returns whether little is left."""
        if self._prefill and not self._prefill.over:
            return self._warming_tokens - self._warm_tokens <= _WARM_TOKENS
        if self._prefill:
            self._prefill.poll()
        self._warm_tokens = self._warming_tokens
        self._read_ahead("")
        return self._warming_tokens - self._warm_tokens <= _WARM_TOKENS

    def _lead(self) -> None:
        if self._understudy:
            self._take_over(self._understudy)

    def _take_over(self, understudy: Understudy) -> None:
        self._understudy, self._told = None, [understudy.bookmark, understudy.unspoken]
        if recital := understudy.hand_over():
            self._sounding = recital
            self._recitals.adopt(recital)
            self._floor.resume(recital.line.firm)
            if recital.line.complete or recital.line.speech is not None:
                self._read_ahead("")
            else:
                self._stop_prefill()
                steps = write_on(self._author, self._dialogue, recital.line)
                self._prefill = self._compute.submit(steps, lambda: _WRITE_ON_SLACK_MS)

    def _changes(self) -> list[Note]:
        """What another instance would need to know, if it has changed."""
        utterance, dialogue = self._listener.utterance, self._dialogue
        bookmark = Bookmark(utterance.window_start_ms // FRAME_MS if utterance else None)
        unspoken = Unspoken(
            self._sounding.passage if self._sounding else None,
            self._sounding.playout.said_words if self._sounding else 0,
            tuple(line.passage for line in self._desk.agenda.lines if not line.started),
            tuple(dialogue.cues),
            dialogue.turn_waits or bool(utterance and utterance.outgrew_window),
            self._voicing.tracker.detected,
            self._reins.silent_until_ms,
        )
        told = self._told
        self._told = [bookmark, unspoken, *filter(None, [self._listener.foreground.caller])]
        return [note for note in self._told if note not in told]

    def _think(self) -> None:
        """Drafts a reply whenever the turn could be over, and otherwise reads ahead."""
        dialogue, utterance = self._dialogue, self._listener.utterance
        if utterance:
            early = utterance.awaits_more and not self._reins.has_released(utterance.caller)
            answerable = utterance.may_be_over and not early
            heard = utterance.text if answerable else utterance.stable_text
            self._turn_end_ms = utterance.voiced_until_ms
        else:
            cued = dialogue.owes_reply and not self._desk.agenda.lines
            answerable, heard = dialogue.turn_waits or cued, ""
        self._decision = None
        if answerable and not self._hushed:
            paused = not utterance or utterance.caller.settled
            self._decision = self._desk.consider(dialogue.turn(heard), self._turn_end_ms, paused)
            # Other context does not restart a draft, or a stream of it would hold off the answer.
            question = heard or dialogue.cue
            if question != self._drafted_for:
                self._drop_reply()
                self._stop_prefill()
                draft = self._author.draft(dialogue.prompt(heard))
                self._reply = Reply(draft, self._voicing.for_reply, self._compute)
                self._drafted_for = question
            if self._reply and self._decision:
                self._reply.shelved = self._decision.move != "answer"
        else:
            self._drop_reply()
            self._read_ahead(heard)

    def _read_ahead(self, heard: str) -> None:
        if (basis := (self._dialogue.revision, heard)) != self._prefilled_from:
            self._stop_prefill()
            tokens = self._dialogue.opening(heard).tokens
            steps = self._author.read_ahead(tokens)
            self._prefill = self._compute.submit(steps, lambda: _PREFILL_SLACK_MS)
            self._prefilled_from, self._warming_tokens = basis, len(tokens)

    @property
    def _turn(self) -> str:
        utterance = self._listener.utterance
        return self._dialogue.turn(utterance.text if utterance else "")

    def _choose(self, now_ms: int) -> Move:
        sounding, utterance = self._sounding, self._listener.utterance
        if self._stopped or (
            isinstance(sounding, Recital) and sounding is not self._recitals.first
        ):
            self._floor.finished(now_ms, asked=False)
            return Move.YIELD
        if self._keeps_quiet:
            first = self._recitals.first
            due = first and first.line.firm and first.playout.ready and not self._hushed
            return self._floor.insist(now_ms) if due else Move.LISTEN
        caller = None
        if utterance:
            released = self._reins.has_released(utterance.caller)
            caller = replace(utterance.caller, halts=is_halt(utterance.text), released=released)
        return self._floor.step(now_ms, caller, None if self._reins.held else self._patience_ms())

    def _patience_ms(self) -> int | None:
        """The silence after which we would act, once we are ready to."""
        if self._hushed or self._sounding:
            return None
        if self._reply:
            if self._decision is None:
                return None
            if self._decision.move == "answer":
                return self._reply.patience_ms
            return self._reply.silent_patience_ms(self._turn)
        recital = self._recitals.first
        return 0 if recital and recital.playout.ready and not self._listener.utterance else None

    def _make(self, move: Move, now_ms: int) -> bytes:
        if move is Move.START:
            self._take_floor(now_ms)
        elif move is Move.DISMISS:
            self._notes += self._listener.close_utterance()
        if not (sounding := self._sounding):
            return b""
        sound, words = sounding.playout.play(now_ms, _GAINS.get(move, 0.0))
        for word in words:
            self._desk.said(word)
            if self._is_remembered(sounding):
                self._dialogue.said(word.text)
        self._said += words
        self._notes += words
        if self._floor.speaking and sounding.playout.finished:
            self._floor.finished(now_ms, asked=bool(self._said) and "?" in self._said[-1].text)
        if not self._floor.speaking:
            self._leave_floor(move)
        return sound

    @staticmethod
    def _is_remembered(sounding: Reply | Recital) -> bool:
        # A model that had seen itself say "one moment" would say it again, with nothing to follow.
        # A firm text may come in the middle of a turn, which it must not cut in two.
        return isinstance(sounding, Reply) or not (sounding.line.filler or sounding.line.firm)

    def _take_floor(self, now_ms: int) -> None:
        if not (self._reply and self._decision):
            self._sounding = recital = self._recitals.first
            assert recital
            question = self._desk.begin(recital.line)
            if self._is_remembered(recital):
                self._dialogue.begin_recital(question)
            return
        turn, utterance = self._turn, self._listener.utterance
        if turn:
            self._voicing.tracker.settle()
            self._reins.silent_until_ms = 0
        self._notes += self._listener.close_utterance()
        if turn:
            self._desk.end_turn(turn, self._turn_end_ms, self._decision)
        if self._decision.move != "answer":
            self._dialogue.drop_turn()
            self._drop_reply()
            self._floor.finished(now_ms, asked=False)
            return
        if utterance:
            self._notes.append(ReplyTiming(self._waited_ms.copy()))
            self._dialogue.heard(utterance.text)
        self._dialogue.begin_reply()
        self._sounding = self._reply

    def _leave_floor(self, move: Move) -> None:
        sounding, self._sounding, self._stopped = self._sounding, None, False
        if sounding and move is Move.RETRACT and self._is_remembered(sounding):
            self._dialogue.retract_reply()
            if self._dialogue.turn_waits:
                self._desk.retract_turn()
        if isinstance(sounding, Recital):
            self._recitals.discard(sounding)
            if move is Move.RETRACT:
                self._desk.agenda.retract(sounding.line)
            else:
                self._desk.end(
                    sounding.line, "spoken" if sounding.playout.finished else "interrupted"
                )
        self._desk.finished_speaking()
        self._stop_prefill()
        self._drop_reply()
        self._dialogue.trim()

    def _count_wait(self) -> None:
        """Books the coming frame to the stage that holds up the answer to a silent caller."""
        if not (utterance := self._listener.utterance):
            return
        caller = utterance.caller
        if not caller.quiet_ms:
            self._waited_ms = dict.fromkeys(_STAGES, 0)
        reading = not caller.settled and caller.quiet_ms >= PAUSE_MS
        stage = self._reply.stage if self._reply and not reading else "recognition"
        self._waited_ms[stage] += FRAME_MS

    def _echoable(self) -> list[str]:
        """Our words that may be in the open utterance, had they come back down the line."""
        utterance, delay_ms = self._listener.utterance, self._listener.hearing.echo_delay_ms
        if not utterance or delay_ms is None:
            return []
        return [word.text for word in self._said if word.end_ms + delay_ms > utterance.started_ms]

    def _drop_reply(self) -> None:
        if self._reply:
            self._reply.cancel()
        self._reply = self._drafted_for = None

    def _stop_prefill(self) -> None:
        if self._prefill:
            self._prefill.cancel()
        self._prefill = self._prefilled_from = None
