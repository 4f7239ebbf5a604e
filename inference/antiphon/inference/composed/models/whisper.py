"""Whisper for a window that keeps growing: each pass checks the last one's tokens in one run."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from antiphon.inference.composed.models.decoder import continuation
from antiphon.inference.composed.models.runtime import Floats, Steps
from antiphon.inference.composed.models.whisper_encoder import POSITION_SAMPLES, SAMPLE_RATE_HZ
from antiphon.inference.composed.models.whisper_network import CpuNetwork, Network, Reader

# Faster than anyone speaks, so more than this is the decoder looping.
_MOST_TOKENS_PER_S = 12
_SPARE_TOKENS = 4
_MOST_TOKENS, _MOST_PRIMER_TOKENS = 256, 64
_LOOP_REPEATS = 4
# Whisper hears faint speech better when it is brought up to an ordinary level.
_PEAK, _FAINTEST_PEAK = 0.5, 0.05
ENGLISH: Mapping[str, float] = {"en": 0.0}


@dataclass(frozen=True, slots=True)
class HeardWord:
    """A word and the 20 ms positions that it covers in the window, end excluded.

    `logprob` is that of its least likely token. For each capital letter that is a token by itself,
    by its place in `text`, `letters` has the log probabilities of A to Z.
    """

    text: str
    start: int
    end: int
    logprob: float = 0.0
    letters: Mapping[int, Floats] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, slots=True)
class Heard:
    """One pass over a window. `openings` holds the likeliest first tokens, with probabilities."""

    words: list[HeardWord]
    tokens: list[int]
    no_speech: float
    mean_logprob: float
    openings: list[tuple[str, float]]
    # The language that it was read in, and the logit of each that the model knows.
    language: str = "en"
    language_logits: Mapping[str, float] = field(default_factory=dict)


class Whisper:
    def __init__(self, folder: Path, network: Network | None = None) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self._network = network or CpuNetwork(folder)
        self.languages = set(self._network.layout.languages or ENGLISH)

    def known_words(self) -> list[str]:
        """The words, and starts of words, that are a token each."""
        return self._network.layout.words

    def new_state(self) -> Reader:
        return self._network.new_reader()

    def transcribe(
        self,
        state: Reader,
        audio: Floats,
        guess: Sequence[int],
        languages: Mapping[str, float] = ENGLISH,
        primer: str = "",
    ) -> Steps[Heard]:
        """Decodes greedily. A good `guess` at the tokens saves time and changes nothing.

        `languages` are those that it may be in, each with what is added to its logit. The first is
        tried first, so that detection costs a run only when another one wins. A `primer` is text
        whose words and manner of writing become likelier.
        """
        peak = max(float(np.abs(audio).max()), _FAINTEST_PEAK)
        state.hear(audio * np.float32(_PEAK / peak))
        return (yield from self.decode(state, len(audio), guess, languages, primer))

    def decode(
        self,
        state: Reader,
        samples: int,
        guess: Sequence[int],
        languages: Mapping[str, float],
        primer: str,
    ) -> Steps[Heard]:
        """Reads the audio that `state` heard last once more, without the cost of the encoder."""
        layout, positions = self._network.layout, samples // POSITION_SAMPLES
        end, primed = layout.end, self.encode(primer)[-_MOST_PRIMER_TOKENS:]
        limit = _SPARE_TOKENS + samples * _MOST_TOKENS_PER_S // SAMPLE_RATE_HZ
        limit = min(limit, _MOST_TOKENS - len(layout.prompt_in("en", primed)))
        tokens: list[int] = []
        logprobs: list[float] = []
        attention: list[Floats] = []
        letters: list[Floats] = []
        no_speech, openings = 0.0, []
        guessed = list(guess[:limit])
        language, logits = next(iter(languages)), ENGLISH
        while len(tokens) < limit and end not in tokens[-1:]:
            prompt = layout.prompt_in(language, primed)
            scores = yield from state.score(prompt, tokens.copy(), guessed)
            if not tokens:
                logits = scores.languages
                best = max(languages, key=lambda code: languages[code] + logits.get(code, 0))
                if best != language:
                    language, languages = best, {best: 0.0}
                    continue
                no_speech = scores.no_speech
                openings = [(self._tokenizer.decode([t]), chance) for t, chance in scores.openings]
            for (token, logprob, looked, rivals), expected in itertools.zip_longest(
                scores.choices, guessed
            ):
                tokens.append(token)
                logprobs.append(logprob)
                attention.append(looked[:positions])
                letters.append(rivals)
                if token != expected:
                    break
            if period := _loop_period(tokens):
                del tokens[-period * (_LOOP_REPEATS - 1) :]
                break
            guessed = continuation(tokens, guess, limit - len(tokens))
        tokens = [token for token in tokens if token != end]
        words = self._words(
            tokens, logprobs, letters, np.array(attention[: len(tokens)]), positions
        )
        return Heard(words, tokens, no_speech, float(np.mean(logprobs)), openings, language, logits)

    def encode(self, text: str) -> list[int]:
        """As it would follow other words. It is only ever text, whatever it looks like."""
        if not text:
            return []
        return self._tokenizer.encode(
            f" {text}", add_special_tokens=False, encode_special_tokens=True
        ).ids

    def _words(
        self,
        tokens: list[int],
        logprobs: list[float],
        letters: list[Floats],
        attention: Floats,
        positions: int,
    ) -> list[HeardWord]:
        if not tokens:
            return []
        starts = [*_align(attention), positions]
        pieces = [self._tokenizer.decode([token]) for token in tokens]
        firsts = [i for i, piece in enumerate(pieces) if i == 0 or piece.startswith(" ")]
        words = []
        for a, b in itertools.pairwise([*firsts, len(tokens)]):
            text = "".join(self._tokenizer.decode(tokens[a:b]).split())
            # Doubt about punctuation says nothing about the word.
            spoken = [logprobs[i] for i in range(a, b) if any(map(str.isalnum, pieces[i]))]
            if any(map(str.isalnum, text)):
                capitals = {
                    len(self._tokenizer.decode(tokens[a:i]).strip()): np.logaddexp(*letters[i])
                    for i in range(a, b)
                    if re.fullmatch(" ?[A-Z]", pieces[i])
                }
                logprob = float(min(spoken, default=0))
                words.append(HeardWord(text, starts[a], starts[b], logprob, capitals))
        return words


def _loop_period(tokens: list[int]) -> int:
    """The length of a phrase that ends `tokens` several times over, or 0.

    One or two tokens may repeat, as they do in a dictated number.
    """
    for period in range(3, len(tokens) // _LOOP_REPEATS + 1):
        phrase = tokens[-period:]
        if len(set(phrase)) > 2 and tokens[-period * _LOOP_REPEATS :] == phrase * _LOOP_REPEATS:
            return period
    return 0


def _align(attention: Floats) -> list[int]:
    """Each token's first position, on the monotonic path that gathers the most attention."""
    share = attention / np.linalg.norm(attention, axis=1, keepdims=True).clip(min=1e-9)
    gathered = np.pad(share.cumsum(axis=1), [(0, 0), (1, 0)])  # [tokens, positions + 1]
    best, gains = gathered[0], []
    for row in gathered[1:]:
        gains.append(best - row)
        best = np.maximum.accumulate(gains[-1]) + row
    starts, end = [], gathered.shape[1] - 1
    for gain in reversed(gains):
        end = int(gain[: end + 1].argmax())
        starts.append(end)
    return [0, *reversed(starts)]
