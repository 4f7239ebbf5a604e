"""What Whisper's decoding asks of its network, and the network that runs on the CPU."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase
from typing import Protocol

import numpy as np

from antiphon.inference.composed.models.decoder import DecoderState, shared_prefix
from antiphon.inference.composed.models.runtime import Floats, Steps, load_graph, log_softmax
from antiphon.inference.composed.models.whisper_encoder import WhisperEncoder

OPENINGS = 24


class Layout:
    """A Whisper model's sizes and special tokens."""

    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_bytes())
        special = json.loads((folder / "generation_config.json").read_bytes())
        self.alignment_heads = special["alignment_heads"]
        self.end = special["eos_token_id"]
        self.no_speech = special["no_timestamps_token_id"] - 1
        self.start = special["decoder_start_token_id"]
        self._earlier = self.no_speech - 1
        self.prompt = [self.start]
        self.languages: dict[str, int] = {}
        if special["is_multilingual"]:
            self.languages = {mark.strip("<|>"): id_ for mark, id_ in special["lang_to_id"].items()}
            self.prompt += self.languages["en"], special["task_to_id"]["transcribe"]
        self.prompt.append(special["no_timestamps_token_id"])
        vocabulary = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
        # Each capital letter's token, within a word and after a space, which is written as Ġ.
        self.letters = np.array(
            [[vocabulary[gap + c] for c in ascii_uppercase] for gap in ("", "Ġ")]
        )
        self.words = [text[1:] for text in vocabulary if re.fullmatch("Ġ[A-Za-z]{3,}", text)]
        self.banned = np.zeros(self.config["vocab_size"], np.float32)
        self.banned[special["suppress_tokens"]] = self.banned[self.end + 1 :] = -np.inf

    def prompt_in(self, language: str, primer: Sequence[int] = ()) -> list[int]:
        """The model takes a `primer` for what was said just before, and writes in its manner."""
        start, _, *rest = self.prompt
        own = [start, self.languages[language], *rest] if self.languages else self.prompt
        return [self._earlier, *primer, *own] if primer else own


@dataclass(frozen=True, slots=True)
class Scores:
    """`choices` are the best next token, its log probability, its attention over the audio and the
    log probabilities of `Layout.letters`: after the known tokens, then after each guessed one.

    The rest is given only while no token is known. `openings` are the likeliest first tokens, and
    `languages` has the logit of each language, whichever was asked for.
    """

    choices: Iterable[tuple[int, float, Floats, Floats]]
    no_speech: float = 0.0
    openings: Sequence[tuple[int, float]] = ()
    languages: Mapping[str, float] = field(default_factory=dict)


class Reader(Protocol):
    """One session's use of a network."""

    def hear(self, audio: Floats) -> None: ...

    def score(self, prompt: list[int], known: list[int], guessed: list[int]) -> Steps[Scores]: ...


class Network(Protocol):
    layout: Layout

    def new_reader(self) -> Reader: ...


class CpuNetwork:
    def __init__(self, folder: Path) -> None:
        self.layout = Layout(folder)
        self.encode = WhisperEncoder(folder)
        self._decoder = load_graph(folder / "decoder.onnx")
        self.embeddings = np.load(folder / "embeddings.npy", mmap_mode="r")
        self.positions = np.load(folder / "positions.npy").astype(np.float32)

    def new_reader(self) -> Reader:
        config = self.layout.config
        heads = config["decoder_attention_heads"]
        shape = config["decoder_layers"], heads, len(self.positions), config["d_model"] // heads
        return _CpuReader(self, DecoderState(self._decoder, *shape))


@dataclass(frozen=True, slots=True)
class _CpuReader:
    network: CpuNetwork
    state: DecoderState

    def hear(self, audio: Floats) -> None:
        self.state.bind(self.network.encode(audio))
        self.state.tokens.clear()

    def score(self, prompt: list[int], known: list[int], guessed: list[int]) -> Steps[Scores]:
        yield
        network, state, layout = self.network, self.state, self.network.layout
        tokens = prompt + known
        del state.tokens[shared_prefix(state.tokens, tokens[:-1]) if known else 0 :]
        at = len(state.tokens)
        fed = tokens[at:] + guessed
        embedded = network.embeddings[fed] + network.positions[at : at + len(fed)]
        rows = range(len(tokens) - 1 - at, len(fed))
        start = prompt.index(layout.start)
        logits, attention = state.read(fed, embedded, rows if known else [start, *rows])
        # Lazily, since the rows after a wrong guess are never looked at.
        allowed = (log_softmax(row + layout.banned) for row in logits[-len(rows) :])
        choices = (
            (int(row.argmax()), float(row.max()), looked, row[layout.letters])
            for row, looked in zip(allowed, attention[-len(rows) :], strict=True)
        )
        if known:
            return Scores(choices)
        chances = np.exp(log_softmax(logits[1] + layout.banned))
        likeliest = np.argpartition(chances, -OPENINGS)[-OPENINGS:].tolist()
        no_speech = float(np.exp(log_softmax(logits[0])[layout.no_speech]))
        openings = [(token, float(chances[token])) for token in likeliest]
        languages = {code: float(logits[0][token]) for code, token in layout.languages.items()}
        return Scores(choices, no_speech, openings, languages)
