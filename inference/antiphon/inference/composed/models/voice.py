"""A Piper voice in two halves: words to a latent plan with times, and a plan to sound."""

import difflib
import functools
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from piper_tts.phoneme_ids import phonemes_to_ids
from piper_tts.phonemize_espeak import EspeakPhonemizer

from antiphon.inference.composed.models.runtime import Floats, load_graph

HOP_SAMPLES = 256
_LEVEL_DBFS = -22
_CALIBRATION = "The quick brown fox jumps over the lazy dog, and we all watch it go."


@dataclass(frozen=True, slots=True)
class Plan:
    """`latents` is [channels, frames]. `bounds` holds each word's first frame, and then the end."""

    latents: Floats
    bounds: list[int]


@functools.cache
def _phonemizer() -> EspeakPhonemizer:
    # eSpeak's state is global, so all voices share it, and only one thread may use it.
    return EspeakPhonemizer()


class Voice:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        self.sample_rate_hz: int = config["audio"]["sample_rate"]
        self._language = config["espeak"]["voice"]
        self._ids = config["phoneme_id_map"]
        scales = [config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
        self._scales = np.array(scales, np.float32)
        self._encoder = load_graph(folder / "encoder.onnx")
        self._decoder = load_graph(folder / "decoder.onnx")
        # Piper levels each finished sentence, which a stream cannot wait for.
        self._gain = 1.0
        sample = self.render(self.plan(_CALIBRATION.split()).latents[:, 20:220])
        self._gain = 10 ** (_LEVEL_DBFS / 20) / float(np.sqrt(np.mean(sample**2)))

    def plan(self, words: Sequence[str]) -> Plan:
        phonemes = self._phonemes(" ".join(words))
        ids = np.array([phonemes_to_ids(list(phonemes), self._ids)], np.int64)
        inputs = {"input": ids, "input_lengths": np.array([ids.size]), "scales": self._scales}
        latents, durations = self._encoder.run(None, inputs)
        ends = durations.ravel().cumsum().astype(int)
        # The ids are a start mark and then each phoneme, with a blank after every one.
        starts = [int(ends[2 * index]) for index in self._word_starts(words, phonemes)]
        return Plan(latents[0], [*starts, latents.shape[2]])

    def render(self, latents: Floats) -> Floats:
        """HOP_SAMPLES of sound per frame. Frames near either edge lack context, and are wrong."""
        return np.asarray(self._decoder.run(None, {"z": latents[None]})[0].ravel() * self._gain)

    def _phonemes(self, text: str) -> str:
        sentences = _phonemizer().phonemize(self._language, text)
        spoken = " ".join("".join(sentence).strip() for sentence in sentences)
        return "".join(phoneme for phoneme in spoken if phoneme in self._ids)

    def _word_starts(self, words: Sequence[str], phonemes: str) -> list[int]:
        """eSpeak joins some words and splits others, so match against each word said alone."""
        alone = [self._phonemes(word) + " " for word in words]
        blocks = difflib.SequenceMatcher(None, "".join(alone), phonemes, False).get_opcodes()
        starts = [0]
        for offset in itertools.accumulate(map(len, alone[:-1])):
            _, first, _, start, end = next(block for block in blocks if offset < block[2])
            starts.append(min(start + offset - first, end))
        return starts
