"""One reply, drafted before it may be spoken: the language model writes while the voice speaks."""

from antiphon.inference.composed.compute import IDLE, Compute
from antiphon.inference.composed.cues import Ending, patience_ms
from antiphon.inference.composed.dialogue import Prompt
from antiphon.inference.composed.models.decoder import DecoderState
from antiphon.inference.composed.models.language import LanguageModel
from antiphon.inference.composed.models.runtime import Floats, Steps
from antiphon.inference.composed.models.voice import Voice
from antiphon.inference.composed.playout import Playout
from antiphon.inference.composed.speakable import SpokenWord, speakable
from antiphon.inference.composed.speech import HURRY_MS, Speech, slack_ms

# A reply ends with the first sentence past the first limit, or at the second.
_LONG_TOKENS, MOST_REPLY_TOKENS = 400, 500
# A reply with this much of its prompt still to read must not keep other calls waiting with it.
_LONG_READ_TOKENS, _LATE_ANYWAY_MS = 100, 150
_SENTENCE_ENDS = ".?!"


class Reply:
    def __init__(
        self,
        model: LanguageModel,
        state: DecoderState,
        voice: Voice,
        compute: Compute,
        prompt: Prompt,
    ) -> None:
        self.playout = Playout()
        # While the turn is not ours to answer, it is only read, to learn how finished it is.
        self.shelved = False
        self._written = False
        self._stage = "prefill"
        self._model, self._state = model, state
        self._speech = Speech(voice, self.playout)
        self._patience_ms = 0
        self._prompt_tokens = len(prompt.tokens)
        self._job = compute.submit(self._work(prompt), self._slack_ms)

    @property
    def patience_ms(self) -> int | None:
        """How long a silence the caller's turn calls for, or None until there is sound to play."""
        return self._patience_ms if self.playout.ready else None

    def silent_patience_ms(self, turn: str) -> int | None:
        """The same for a turn that gets no reply, which need not wait for a long prompt."""
        if self._stage != "prefill":
            return self._patience_ms
        return patience_ms(Ending.by_punctuation(turn)) if self._far_behind else None

    @property
    def stage(self) -> str:
        """What the first sound is waiting for."""
        return self._stage if self.patience_ms is None else "floor"

    def raise_fault(self) -> None:
        self._job.poll()

    def cancel(self) -> None:
        self._job.cancel()

    @property
    def _far_behind(self) -> bool:
        return self._prompt_tokens - len(self._state.tokens) > _LONG_READ_TOKENS

    def _slack_ms(self) -> float:
        if self.shelved and self._stage != "prefill":
            return IDLE
        return _LATE_ANYWAY_MS if self._far_behind else slack_ms(self.playout)

    def _work(self, prompt: Prompt) -> Steps[None]:
        logits = yield from self._read(prompt)
        self._stage = "first_words"
        if self.shelved:
            yield
        writer = self._model.generate(self._state, logits, [prompt.tokens[i] for i in prompt.turn])
        tokens: list[int] = []
        words: list[SpokenWord] = []
        while True:
            if self._speech.render(last=False):
                pass
            elif self._speech.has_piece(words, self._written, self.playout.buffered_ms < HURRY_MS):
                if not self.playout.pcm:
                    self._stage = "synthesis"
                self._speech.plan(words, self._written)
            elif self._written:
                if not self._speech.render(last=True):
                    break
            else:
                fresh = next(writer, None)
                tokens += fresh or []
                text = self._model.decode(tokens)
                long = len(tokens) >= _LONG_TOKENS and text.endswith(tuple(_SENTENCE_ENDS))
                self._written = fresh is None or long or len(tokens) >= MOST_REPLY_TOKENS
                words = speakable(text, final=self._written)
            yield
        self.playout.complete = True

    def _read(self, prompt: Prompt) -> Steps[Floats]:
        """Prefills the prompt, and in the same runs learns how finished the caller's turn is."""
        model, last = self._model, len(prompt.tokens) - 1
        if not prompt.turn:
            return (yield from model.prefill(self._state, prompt.tokens, [last]))[0]
        end = prompt.turn[-1]
        text = model.decode(prompt.tokens[prompt.turn.start : prompt.turn.stop])
        word = end if text[-1:].isalnum() else end - 1
        scored = sorted({word, end, last})
        rows = yield from model.prefill(self._state, prompt.tokens, scored)
        stops = [model.end, *(model.encode(mark)[0] for mark in _SENTENCE_ENDS)]
        ending = Ending(model.chance(rows[0], stops), model.chance(rows[-2], [model.end]), text)
        self._patience_ms = patience_ms(ending)
        return rows[-1]
