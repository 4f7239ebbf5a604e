"""Whisper's encoder at the cost of the speech alone, with nearly the result of its 30 s window.

Whisper was trained on windows padded to 30 s, and both its halves lean on that padding: with the
window simply cut, it loops and invents words. But the padding's keys and values hardly depend on
the speech before it. So they are recorded once, and every run attends to each eighth of them,
weighted eightfold.
"""

import json
from pathlib import Path

import numpy as np

from antiphon.inference.composed.models.runtime import Floats, load_graph

SAMPLE_RATE_HZ = 16_000
POSITION_SAMPLES = 320
_HOP, _WINDOW = 160, 400
_FULL_POSITIONS = 1500
_SILENT_POSITIONS = 10
_PADDING = range(150, _FULL_POSITIONS, 8)
_TIME_AXIS = {"self_k": 1, "self_v": 1, "audio_k": 3, "audio_v": 2}


def _time_axis(name: str) -> int:
    return _TIME_AXIS[name.rstrip("0123456789")]


def mel_filters(folder: Path) -> Floats:
    """Slaney's filters, [bands, bins]. Only Whisper's older repositories list them."""
    bands = json.loads((folder / "config.json").read_bytes())["num_mel_bins"]
    # The scale is linear up to 1 kHz, which is 15 mels, and logarithmic from there.
    mels = np.linspace(0, 15 + 27 * np.log(SAMPLE_RATE_HZ / 2000) / np.log(6.4), bands + 2)
    edges_hz = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    bins_hz = np.fft.rfftfreq(_WINDOW, 1 / SAMPLE_RATE_HZ)
    triples = np.lib.stride_tricks.sliding_window_view(edges_hz, 3)
    return np.array([np.interp(bins_hz, hz, [0, 2 / np.ptp(hz), 0]) for hz in triples], np.float32)


class _Graph:
    def __init__(self, folder: Path) -> None:
        self._filters = mel_filters(folder)
        self._window = np.hanning(_WINDOW + 1)[:-1].astype(np.float32)
        self._session = load_graph(folder / "encoder.onnx")
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]
        self.no_padding = {
            value.name.replace("padding", "self"): np.zeros((1, 0, value.shape[2]), np.float32)
            for value in self._session.get_inputs()
            if value.name.startswith("padding")
        }

    def run(
        self, audio: Floats, positions: int, padding: dict[str, Floats], outputs: list[str]
    ) -> dict[str, Floats]:
        bias = np.zeros(positions + padding["self_k0"].shape[1], np.float32)
        bias[positions:] = np.log(_PADDING.step)
        inputs = {name.replace("self", "padding"): padding[name] for name in self.no_padding}
        inputs |= {"mel": self._mel(audio, positions), "bias": np.tile(bias, (1, 1, positions, 1))}
        results = self._session.run(outputs, inputs)
        return dict(zip(outputs, results, strict=True)) | {"audio_bias": bias}

    def _mel(self, audio: Floats, positions: int) -> Floats:
        padded = np.zeros(positions * POSITION_SAMPLES + _WINDOW - _HOP, np.float32)
        padded[_WINDOW // 2 :][: len(audio)] = audio
        frames = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::_HOP]
        power = np.abs(np.fft.rfft(frames * self._window)) ** 2
        mel = np.log10(np.maximum(self._filters @ power.T, 1e-10))
        return np.asarray((np.maximum(mel, mel.max() - 8) + 4)[None] / 4, np.float32)


class WhisperEncoder:
    def __init__(self, folder: Path) -> None:
        self._graph = _Graph(folder)
        with np.load(folder / "padding.npz") as archive:
            self._padding: dict[str, Floats] = dict(archive)
        self._outputs = [name for name in self._graph.outputs if name.startswith("audio")]

    def __call__(self, audio: Floats) -> dict[str, Floats]:
        """The decoder's inputs. Their first positions are those of `audio`, 20 ms each."""
        positions = len(audio) // POSITION_SAMPLES + _SILENT_POSITIONS
        covered = len(range(_PADDING.start, positions, _PADDING.step))
        padding = {
            name: array[(slice(None),) * _time_axis(name) + (slice(covered, None),)]
            for name, array in self._padding.items()
        }
        encoded = self._graph.run(audio, positions, padding, self._outputs)
        for name in self._outputs:
            encoded[name] = np.concat([encoded[name], padding[name]], _time_axis(name))
        return encoded


def record_padding(folder: Path) -> None:
    """Runs one whole window. It opens with a voice-like sound, as padding after noise differs."""
    time_s = np.arange(2 * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
    phase = 2 * np.pi * (120 * time_s + 10 * time_s**2)
    buzz = np.sum([np.sin(harmonic * phase) / harmonic for harmonic in range(1, 25)], axis=0)
    syllables = 0.1 * buzz * np.sin(4 * np.pi * time_s) ** 2
    graph = _Graph(folder)
    whole = graph.run(syllables, _FULL_POSITIONS, graph.no_padding, graph.outputs)
    padding = {name: whole[name].take(_PADDING, _time_axis(name)) for name in graph.outputs}
    np.savez(folder / "padding.npz", allow_pickle=False, **padding)
