"""Callers' speech, synthesised with Piper voices and cached on disk.

Synthesis takes both cores, so make every clip before any timing starts.
"""

import functools
import hashlib
import os
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import platformdirs

from antiphon.api.cli.talk.audio import RATE_HZ, resample
from antiphon.inference.link.pcm import Samples, level_db
from load.signals import Clip, Span, gain, levels_db, sounds

if TYPE_CHECKING:
    from piper_tts import PiperVoice

VOICES = {
    "ljspeech": "en_US-ljspeech-medium",
    "john": "en_US-john-medium",
    "kristin": "en_US-kristin-medium",
    "bryce": "en_US-bryce-medium",
    "norman": "en_US-norman-medium",  # Garbles utterances of a word or two.
    "cori": "en_GB-cori-high",
}
SPEECH_DB = -23
# A clip starts with the first 10 ms above this level, and ends with the last.
SPEECH_EDGE_DB = -48

_SAMPLES_PER_MS = RATE_HZ // 1000
_PAUSE = re.compile(r"\s*<(\d+)>\s*")
# eSpeak spells "mhm" out, letter by letter, and stresses both halves of "uh-huh".
_HUMS = {"mhm": "mˈmhˈmm", "uh-huh": "ʌhˈʌ"}  # noqa: RUF001
_HUM = re.compile(rf"\b({'|'.join(_HUMS)})\b([.,]?)", re.IGNORECASE)
# Any change to this file may change the audio.
_RECIPE = Path(__file__).read_bytes()


def speak(text: str, voice: str = "john") -> Clip:
    """A clip that starts and ends with its speech. The same arguments give the same audio.

    `<400>` between two words splices in a pause of 400 ms. The words around it are synthesised as
    one utterance, so they keep the melody of a turn that goes on.
    """
    parts = _PAUSE.split(text)
    phrases, pauses_ms = parts[::2], [int(ms) for ms in parts[1::2]]
    pieces = _cached(phrases, voice)
    samples, pauses = pieces[0], []
    for pause_ms, piece in zip(pauses_ms, pieces[1:], strict=True):
        pauses.append(Span(0, pause_ms).shifted(len(samples) / _SAMPLES_PER_MS))
        samples = np.concatenate([np.pad(samples, (0, pause_ms * _SAMPLES_PER_MS)), piece])
    return Clip(samples, " ".join(phrases), Span(0, len(samples) / _SAMPLES_PER_MS), tuple(pauses))


def _cached(phrases: list[str], voice: str) -> list[Samples]:
    folder = platformdirs.user_cache_path("antiphon-callers", ensure_exists=True)
    digest = hashlib.sha256(_RECIPE + repr(phrases).encode()).hexdigest()[:24]
    path = folder / f"{voice}-{digest}.npz"
    if not path.exists():
        pieces = _synthesise(phrases, _load(VOICES[voice]))
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            np.savez(file, *pieces)
        Path(file.name).replace(path)
    with np.load(path) as archive:
        return list(archive.values())


@functools.cache
def _load(name: str) -> PiperVoice:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read when ONNX Runtime is imported.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download
    from piper_tts import PiperVoice

    locale, speaker, quality = name.split("-")
    model, config = (
        hf_hub_download("rhasspy/piper-voices", f"en/{locale}/{speaker}/{quality}/{name}{suffix}")
        for suffix in (".onnx", ".onnx.json")
    )
    return PiperVoice.load(model, config, include_alignments=True)


def unload() -> None:
    """Frees the voices' memory. Clips that are not yet cached load them again."""
    _load.cache_clear()


def _synthesise(phrases: list[str], voice: PiperVoice) -> list[Samples]:
    from piper_tts import SynthesisConfig

    phonemes: list[str] = []
    boundaries = []  # For each phrase, the index of the phoneme ID for the space after it.
    for phrase in phrases:
        text = _HUM.sub(lambda hum: f"[[{_HUMS[hum[1].lower()]}{hum[2]}]]", phrase)
        for sentence in voice.phonemize(text):
            phonemes += [*sentence, " "]
        boundaries.append(len(voice.phonemes_to_ids(phonemes[:-1])) - 1)
    result = voice.phoneme_ids_to_audio(
        voice.phonemes_to_ids(phonemes[:-1]),
        SynthesisConfig(noise_scale=0, noise_w_scale=0),
        include_alignments=True,
    )
    assert isinstance(result, tuple) and result[1] is not None
    samples = resample(result[0], voice.config.sample_rate, RATE_HZ)
    starts = np.cumsum([0, *result[1]]) * RATE_HZ // voice.config.sample_rate
    cuts = [_quietest(samples, starts[index], starts[index + 2]) for index in boundaries[:-1]]
    samples *= gain(SPEECH_DB - level_db(_trimmed(samples)))
    return [_trimmed(piece) for piece in np.split(samples, cuts)]


def _quietest(samples: Samples, start: int, end: int) -> int:
    return int(start + (levels_db(samples[start:end]).argmin() * 10 + 5) * _SAMPLES_PER_MS)


def _trimmed(piece: Samples) -> Samples:
    fade = np.linspace(0, 1, 5 * _SAMPLES_PER_MS, dtype=np.float32)  # A bare cut would click.
    piece[: len(fade)] *= fade
    piece[-len(fade) :] *= fade[::-1]
    spans = sounds(piece, above_db=SPEECH_EDGE_DB)
    start, end = (round(ms * _SAMPLES_PER_MS) for ms in (spans[0].start_ms, spans[-1].end_ms))
    return piece[start:end]
