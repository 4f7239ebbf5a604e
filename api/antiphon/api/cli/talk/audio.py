"""Mono audio as floats, where full scale is 1: resampling and files."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import av
import numpy as np

from antiphon.inference.link.pcm import Samples

RATE_HZ = 24_000
FRAME_MS = 20
AUDIBLE_DB = -50


class AudioFileError(Exception):
    """The message is one line that names the file and the cause."""


def read_audio(path: Path, rate_hz: int = RATE_HZ) -> Samples:
    """Decodes a file of any format, rate, width and channel count."""
    try:
        # An open file, because FFmpeg would take a name with a colon for a URL.
        with path.open("rb") as file:
            if not file.peek(1):
                raise AudioFileError(f"{path} is empty")
            with av.open(file, "r") as container:
                if not container.streams.audio:
                    raise AudioFileError(f"{path} holds no audio")
                samples = _convert(container.decode(audio=0), rate_hz)
    except av.FFmpegError as error:
        raise AudioFileError(f"{path} is not readable as audio: {error.strerror}") from None
    except OSError as error:
        raise AudioFileError(f"cannot read {path}: {error.strerror}") from None
    if not len(samples):
        raise AudioFileError(f"{path} holds no audio")
    return samples


def resample(samples: Samples, from_hz: int, to_hz: int) -> Samples:
    """Converts a whole clip, without shifting it in time."""
    if from_hz == to_hz:
        return samples
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], "flt", "mono")
    frame.sample_rate = from_hz
    return _convert([frame], to_hz)


def _convert(frames: Iterable[av.AudioFrame], rate_hz: int) -> Samples:
    return np.concatenate([np.zeros(0, np.float32), *_mono_blocks(frames, rate_hz)])


def _mono_blocks(frames: Iterable[av.AudioFrame], rate_hz: int) -> Iterator[Samples]:
    # FFmpeg's own downmix needs to know what each channel is for; an average does not.
    resampler = av.AudioResampler("flt", rate=rate_hz)
    for frame in chain(frames, [None]):
        for block in resampler.resample(frame):
            yield block.to_ndarray().reshape(block.samples, -1).mean(axis=1, dtype=np.float32)
