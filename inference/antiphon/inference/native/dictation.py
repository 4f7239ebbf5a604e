"""Makes the model say what the caller hears from the synthesiser, so that it remembers saying it.

Text alone, fed to the model, is not reliably spoken. So the synthesised speech is played, and its
codes and words are forced into the assistant's rows a moment later.
"""

from collections import deque
from collections.abc import Sequence

from antiphon.inference.native.model.batcher import UNFORCED
from antiphon.inference.native.model.tokens import ASSISTANT, CALLER, PAD, TEXT, WORD_NEXT, Ints


class Dictation:
    def __init__(self) -> None:
        # Of the last three blocks, oldest first. None leaves the model free.
        self._codes = deque[Sequence[int] | None]([None] * 3, 3)
        self._text = deque[int]()
        self._last_text = PAD

    def add(self, codes: Sequence[int] | None, text: Sequence[int]) -> None:
        """After each step: the codes of its block, and the tokens of the words that began in it."""
        self._codes.append(codes)
        if text and not self._text and self._last_text == PAD:
            self._text.append(WORD_NEXT)
        self._text += text

    def next_step(self) -> Ints:
        """The codes run a step behind the text, which leaves room to announce a word."""
        oldest, middle, _ = self._codes
        if not self._text and all(codes is None for codes in self._codes):
            self._last_text = PAD
            return UNFORCED
        step = UNFORCED.copy()
        step[TEXT] = self._last_text = self._text.popleft() if self._text else PAD
        if middle is not None:
            step[ASSISTANT] = middle[0]
        if oldest is not None:
            step[ASSISTANT + 1 : CALLER] = oldest[1:]
        return step
