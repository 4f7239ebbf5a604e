"""One conversation: each frame it listens, keeps a draft current, and makes the floor's move."""

from collections import deque
from collections.abc import Sequence

from antiphon.inference.composed.compute import Compute, Job
from antiphon.inference.composed.dialogue import Dialogue, TooLong
from antiphon.inference.composed.floor import Floor, Move
from antiphon.inference.composed.listener import Listener
from antiphon.inference.composed.models.language import LanguageModel
from antiphon.inference.composed.models.runtime import Floats
from antiphon.inference.composed.models.voice import Voice
from antiphon.inference.composed.models.whisper import Whisper
from antiphon.inference.composed.reply import Reply
from antiphon.inference.composed.utterance import PAUSE_MS
from antiphon.inference.engine import SetupError, Spoken
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Context, Direction, Entry, Setup, Word
from antiphon.inference.link.messages import Applied, Note, Rejected, ReplyTiming

_GAINS = {Move.START: 1.0, Move.SPEAK: 1.0, Move.DUCK: 0.5, Move.DISMISS: 1.0}
_PREFILL_SLACK_MS = 500
_REMEMBERED_WORDS = 64
_STAGES = "recognition", "prefill", "first_words", "synthesis", "floor"


class ComposedSession:
    def __init__(
        self,
        whisper: Whisper,
        model: LanguageModel,
        voice: Voice,
        compute: Compute,
        setup: Setup,
        entries: Sequence[Entry],
    ) -> None:
        try:
            self._dialogue = Dialogue(model, setup.instructions, entries)
        except TooLong as error:
            raise SetupError("instructions", str(error)) from error
        self._model, self._voice, self._compute = model, voice, compute
        self._state = model.new_state()
        self._listener = Listener(whisper, compute)
        self._floor = Floor(setup.eagerness)
        self._hushed = False
        self._notes: list[Note] = []
        self._said = deque[Word](maxlen=_REMEMBERED_WORDS)
        # The reply being spoken, or else a draft, and the turn or cue that it answers.
        self._reply: Reply | None = None
        self._drafted_for: str | None = None
        self._waited_ms = dict.fromkeys(_STAGES, 0)
        self._prefill: Job[list[Floats]] | None = None
        self._prefilled_from: tuple[int, str] | None = None

    def add_context(self, number: int, context: Context) -> None:
        try:
            self._dialogue.add_context(context)
        except TooLong as error:
            self._notes.append(Rejected(number, str(error)))
        else:
            self._notes.append(Applied(number))

    def direct(self, direction: Direction) -> None:
        pass

    def hush(self, on: bool) -> None:
        self._hushed = on
        if on:
            self._floor.finished(0, asked=False)
            self._drop_reply()

    def close(self) -> None:
        self._listener.close_utterance()
        self._drop_reply()
        self._stop_prefill()
        self._compute.wake()

    def step(self, index: int, pcm: bytes) -> Spoken:
        now_ms = index * FRAME_MS
        self._notes += self._listener.hear(pcm, now_ms, self._floor.speaking, self._echoable())
        if not self._floor.speaking:
            self._think()
        utterance, reply = self._listener.utterance, self._reply
        if reply:
            reply.raise_fault()
        move = self._floor.step(
            now_ms, utterance.caller if utterance else None, reply.patience_ms if reply else None
        )
        sound = self._make(move, now_ms)
        self._listener.hearing.played(sound)
        self._count_wait()
        notes, self._notes = self._notes, []
        return Spoken(sound, notes)

    def _think(self) -> None:
        """Drafts a reply whenever the turn could be over, and otherwise reads ahead."""
        dialogue, utterance = self._dialogue, self._listener.utterance
        if utterance:
            answerable = utterance.may_be_over
            heard = utterance.text if answerable else utterance.stable_text
        else:
            answerable, heard = dialogue.owes_reply, ""
        if answerable and not self._hushed:
            # Other context does not restart a draft, or a stream of it would hold off the answer.
            question = heard or dialogue.cue
            if question != self._drafted_for:
                self._drop_reply()
                self._stop_prefill()
                prompt = dialogue.prompt(heard)
                self._reply = Reply(self._model, self._state, self._voice, self._compute, prompt)
                self._drafted_for = question
        else:
            self._drop_reply()
            if (basis := (dialogue.revision, heard)) != self._prefilled_from:
                self._stop_prefill()
                steps = self._model.prefill(self._state, dialogue.opening(heard).tokens)
                self._prefill = self._compute.submit(steps, lambda: _PREFILL_SLACK_MS)
                self._prefilled_from = basis

    def _make(self, move: Move, now_ms: int) -> bytes:
        if move is Move.START:
            self._start_reply()
        elif move is Move.DISMISS:
            self._notes += self._listener.close_utterance()
        if not self._reply or (move in (Move.LISTEN, Move.DISMISS) and not self._floor.speaking):
            return b""
        sound, words = self._reply.playout.play(now_ms, _GAINS.get(move, 0.0))
        for word in words:
            self._dialogue.said(word.text)
        self._said += words
        self._notes += words
        if move is Move.RETRACT:
            self._dialogue.retract_reply()
        if self._floor.speaking and self._reply.playout.finished:
            self._floor.finished(now_ms, asked=bool(self._said) and "?" in self._said[-1].text)
        if not self._floor.speaking:
            self._drop_reply()
            self._dialogue.trim()
        return sound

    def _start_reply(self) -> None:
        if utterance := self._listener.utterance:
            self._notes += self._listener.close_utterance()
            self._notes.append(ReplyTiming(self._waited_ms.copy()))
            self._dialogue.heard(utterance.text)
        self._dialogue.begin_reply()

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
