"""Messages as ChatML tokens."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer


class Chat:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self._start, self.end = self._tokenizer.encode("<|im_start|><|im_end|>").ids
        self.footer = [self.end, *self.encode("\n")]

    def encode(self, text: str) -> list[int]:
        """Text stays text: a `<|im_end|>` in it does not end a message."""
        return self._tokenizer.encode(
            text, add_special_tokens=False, encode_special_tokens=True
        ).ids

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(tokens)

    def header(self, role: str) -> list[int]:
        return [self._start, *self.encode(f"{role}\n")]

    def message(self, role: str, text: str) -> list[int]:
        return self.header(role) + self.encode(text) + self.footer

    def messages(self, tokens: list[int]) -> list[tuple[str, str]]:
        """The role and text of each whole message."""
        marks = [at for at, token in enumerate(tokens) if token in (self._start, self.end)]
        bodies = (tokens[a + 1 : b] for a, b in itertools.pairwise(marks) if tokens[b] == self.end)
        return [self.decode(body).partition("\n")[::2] for body in bodies]
