"""One reply, drafted before it may be spoken: the language model writes while the voice speaks."""

from antiphon.inference.composed.author import Draft
from antiphon.inference.composed.compute import IDLE, Compute
from antiphon.inference.composed.cues import Ending, patience_ms
from antiphon.inference.composed.models.runtime import Steps
from antiphon.inference.composed.playout import Playout
from antiphon.inference.composed.speakable import SpokenWord
from antiphon.inference.composed.speech import HURRY_MS, Casting, Speech, slack_ms
from antiphon.inference.link.entries import Passage

# A reply with much of its prompt still to read must not keep other calls waiting with it.
_LATE_ANYWAY_MS = 150
_SPARE_TIME_MS = 600


class Reply:
    def __init__(self, draft: Draft, cast: Casting, compute: Compute) -> None:
        self.playout = Playout()
        # While the turn is not ours to answer, it is only read, to learn how finished it is.
        self.shelved = False
        # The text so far, and whether that is all.
        self.written = "", False
        self._stage = "prefill"
        self._draft = draft
        self._speech = Speech(cast, self.playout)
        self._patience_ms = 0
        # Whether it was in a hurry when it found nothing to do but wait for more text.
        self._starved_in_hurry: bool | None = None
        self._job = compute.submit(self._work(), self._slack_ms)

    @property
    def patience_ms(self) -> int | None:
        """How long a silence the caller's turn calls for, or None until there is sound to play."""
        return self._patience_ms if self.playout.ready else None

    def silent_patience_ms(self, turn: str) -> int | None:
        """The same for a turn that gets no reply, which need not wait for a long prompt."""
        if self._stage != "prefill":
            return self._patience_ms
        return patience_ms(Ending.by_punctuation(turn)) if self._draft.far_behind else None

    @property
    def passage(self) -> Passage:
        return Passage(*self.written)

    @property
    def stage(self) -> str:
        """What the first sound is waiting for."""
        return self._stage if self.patience_ms is None else "floor"

    def raise_fault(self) -> None:
        self._job.poll()

    def cancel(self) -> None:
        self._job.cancel()
        self._draft.cancel()

    @property
    def _hurried(self) -> bool:
        return self.playout.buffered_ms < HURRY_MS

    @property
    def _writes_ahead(self) -> bool:
        """Spare time goes to the rest of the text, which another instance may have to speak."""
        rest_unknown = self.playout.said_words > 0 and not self.written[1]
        return rest_unknown and slack_ms(self.playout) == IDLE and not self._draft.stalled

    def _slack_ms(self) -> float:
        if self._writes_ahead:
            return _SPARE_TIME_MS
        starved = self._draft.stalled and self._starved_in_hurry == self._hurried
        if starved or ((self.shelved or self._speech.loading) and self._stage != "prefill"):
            return IDLE
        return _LATE_ANYWAY_MS if self._draft.far_behind else slack_ms(self.playout)

    def _work(self) -> Steps[None]:
        if ending := (yield from self._draft.read()):
            self._patience_ms = patience_ms(ending)
        self._stage = "first_words"
        if self.shelved:
            yield
        words: list[SpokenWord] = []
        while True:
            hurried, self._starved_in_hurry, written = self._hurried, None, self.written[1]
            if self._writes_ahead:
                words = self._write()
            elif self._speech.loading or self._speech.render(last=False):
                pass
            elif self._speech.has_piece(words, written, hurried):
                if not self.playout.pcm:
                    self._stage = "synthesis"
                self._speech.plan(words, written)
            elif written:
                if not self._speech.render(last=True):
                    break
            elif self._draft.stalled:
                self._starved_in_hurry = hurried
            else:
                words = self._write()
            yield
        self.playout.complete = True

    def _write(self) -> list[SpokenWord]:
        self.written = text, final = self._draft.write()
        return self._speech.words(text, final)
