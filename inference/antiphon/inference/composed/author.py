"""Who writes a session's replies, and the author that runs in the worker itself."""

from collections.abc import Iterator
from typing import Protocol

from antiphon.inference.composed.cues import Ending
from antiphon.inference.composed.dialogue import Prompt
from antiphon.inference.composed.models.decoder import DecoderState
from antiphon.inference.composed.models.language import LanguageModel
from antiphon.inference.composed.models.runtime import Steps

# A reply ends with the first sentence past the first limit, or at the second.
_LONG_TOKENS, MOST_REPLY_TOKENS = 400, 500
_LONG_READ_TOKENS = 100
_SENTENCE_ENDS = ".?!"


class Draft(Protocol):
    @property
    def far_behind(self) -> bool:
        """Whether much of the prompt is still to be read."""

    @property
    def stalled(self) -> bool:
        """Whether `write` has nothing new yet."""

    def read(self) -> Steps[Ending | None]:
        """Reads the prompt, and says how finished the caller's turn is, if it ends with one."""

    def write(self) -> tuple[str, bool]:
        """The text so far, after one more step, and whether that is all."""

    def cancel(self) -> None: ...


class Author(Protocol):
    def read_ahead(self, tokens: list[int]) -> Steps[object]: ...

    def draft(self, prompt: Prompt) -> Draft: ...


class LocalAuthor:
    def __init__(self, model: LanguageModel) -> None:
        self._model, self._state = model, model.new_state()

    def read_ahead(self, tokens: list[int]) -> Steps[object]:
        return self._model.prefill(self._state, tokens)

    def draft(self, prompt: Prompt) -> Draft:
        return _LocalDraft(self._model, self._state, prompt)


class _LocalDraft:
    stalled = False

    def __init__(self, model: LanguageModel, state: DecoderState, prompt: Prompt) -> None:
        self._model, self._state, self._prompt = model, state, prompt
        self._writer: Iterator[list[int]] = iter(())
        self._tokens: list[int] = []

    @property
    def far_behind(self) -> bool:
        return len(self._prompt.tokens) - len(self._state.tokens) > _LONG_READ_TOKENS

    def read(self) -> Steps[Ending | None]:
        model, tokens, turn = self._model, self._prompt.tokens, self._prompt.turn
        said = tokens[turn.start : turn.stop]
        text, scored = model.decode(said), {len(tokens) - 1}
        if turn:
            scored |= {turn[-1], turn[-1] if text[-1:].isalnum() else turn[-1] - 1}
        rows = yield from model.prefill(self._state, tokens, sorted(scored))
        self._writer = model.generate(self._state, rows[-1], said)
        if not turn:
            return None
        stops = [model.end, *(model.encode(mark)[0] for mark in _SENTENCE_ENDS)]
        return Ending(model.chance(rows[0], stops), model.chance(rows[-2], [model.end]), text)

    def write(self) -> tuple[str, bool]:
        fresh = next(self._writer, None)
        self._tokens += fresh or []
        text, count = self._model.decode(self._tokens), len(self._tokens)
        long = count >= _LONG_TOKENS and text.endswith(tuple(_SENTENCE_ENDS))
        return text, fresh is None or long or count >= MOST_REPLY_TOKENS

    def cancel(self) -> None:
        pass
