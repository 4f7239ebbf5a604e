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
from piper_tts.phonemize_espeak import ESPEAK_LOCK, EspeakPhonemizer

from antiphon.inference.composed.models.accents import ACCENTS, with_accent
from antiphon.inference.composed.models.runtime import Floats, load_graph
from antiphon.inference.link.languages import code_of

HOP_SAMPLES = 256
_LEVEL_DBFS = -22
_CALIBRATION = "The quick brown fox jumps over the lazy dog, and we all watch it go."
# Durations are rounded up to whole frames, so this share of the speech does not scale.
_FIXED_SHARE = 0.2


@dataclass(frozen=True, slots=True)
class Style:
    """`language` is a tag, or blank for the voice's own. `rate` multiplies its pace."""

    language: str = ""
    rate: float = 1.0


_PLAIN = Style()


@dataclass(frozen=True, slots=True)
class Plan:
    """`latents` is [channels, frames]. `bounds` holds each word's first frame, and then the end."""

    latents: Floats
    bounds: list[int]


@functools.cache
def _phonemizer() -> EspeakPhonemizer:
    # eSpeak's state is global, so all voices share it, under its lock.
    return EspeakPhonemizer()


class Voice:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        self.sample_rate_hz: int = config["audio"]["sample_rate"]
        self._language = config["espeak"]["voice"]
        speaker = np.array([config.get("default_speaker_id", 0)], np.int64)
        self._speaker = {"sid": speaker} if config.get("num_speakers", 1) > 1 else {}
        self._ids = config["phoneme_id_map"]
        scales = [config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
        self._scales = np.array(scales, np.float32)
        self._encoder = load_graph(folder / "encoder.onnx")
        self._decoder = load_graph(folder / "decoder.onnx")
        # Piper levels each finished sentence, which a stream cannot wait for.
        self._gain = 1.0
        sample = self.render(self.plan(_CALIBRATION.split()).latents[:, 20:220])
        self._gain = 10 ** (_LEVEL_DBFS / 20) / float(np.sqrt(np.mean(sample**2)))

    def plan(self, words: Sequence[str], style: Style = _PLAIN) -> Plan:
        language = code_of(style.language)
        phonemes = self._phonemes(" ".join(words), language)
        stretch = (1 / style.rate - _FIXED_SHARE) / (1 - _FIXED_SHARE)
        scales = self._scales * np.array([1, stretch, 1], np.float32)
        ids = np.array([phonemes_to_ids(list(phonemes), self._ids)], np.int64)
        inputs = {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}
        latents, durations = self._encoder.run(None, inputs | self._speaker)
        ends = durations.ravel().cumsum().astype(int)
        # The ids are a start mark and then each phoneme, with a blank after every one.
        starts = [int(ends[2 * index]) for index in self._word_starts(words, phonemes, language)]
        return Plan(latents[0], [*starts, latents.shape[2]])

    def render(self, latents: Floats) -> Floats:
        """HOP_SAMPLES of sound per frame. Frames near either edge lack context, and are wrong."""
        (sound,) = self._decoder.run(None, {"z": latents[None], **self._speaker})
        return np.asarray(sound.ravel() * self._gain)

    def _phonemes(self, text: str, language: str) -> str:
        own = code_of(self._language)
        native = self._language if language in ("", own) else language
        espeak_voice, sounds = ACCENTS.get((language, own), (native, None))
        with ESPEAK_LOCK:
            sentences = _phonemizer().phonemize(espeak_voice, text)
        spoken = " ".join("".join(sentence).strip() for sentence in sentences)
        if sounds:
            spoken = with_accent(spoken, sounds, self._language)
        return "".join(phoneme for phoneme in spoken if phoneme in self._ids)

    def _word_starts(self, words: Sequence[str], phonemes: str, language: str) -> list[int]:
        """eSpeak joins some words and splits others, so match against each word said alone."""
        alone = [self._phonemes(word, language) + " " for word in words]
        blocks = difflib.SequenceMatcher(None, "".join(alone), phonemes, False).get_opcodes()
        starts = [0]
        for offset in itertools.accumulate(map(len, alone[:-1])):
            _, first, _, start, end = next(block for block in blocks if offset < block[2])
            starts.append(min(start + offset - first, end))
        return starts
