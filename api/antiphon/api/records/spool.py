"""The WAV files that grow on a gateway's own disk while their calls run."""

import logging
import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from antiphon.api.conversation.tape import Take
from antiphon.inference.link.audio import FRAME_BYTES, SAMPLE_RATE_HZ, SILENCE

log = logging.getLogger(__name__)

_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_STEREO_FRAME_BYTES = 2 * FRAME_BYTES
# Sizes have 32 bits, which last 12 hours. A streamed file has this, and is read to its end.
_UNKNOWN_BYTES = 0xFFFF_FFFF


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, session_id: str) -> Path:
        return self.folder / f"{session_id}.wav"

    def write(self, takes: Sequence[Take]) -> list[str]:
        """Returns the sessions whose recordings are given up. A repeated take changes nothing."""
        discarded = []
        for take in takes:
            try:
                if take.failed:
                    raise OSError("it could not be collected in time")
                self._write(take)
            except OSError as error:
                log.warning("Cannot record %s: %s", take.session_id, error)
                discarded.append(take.session_id)
                with suppress(OSError):
                    self.path(take.session_id).unlink()
        return discarded

    def _write(self, take: Take) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(self.path(take.session_id), os.O_RDWR | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "r+b") as file:
            offset = _HEADER.size + take.first * _STEREO_FRAME_BYTES
            if take.first and not take.after_gap and file.seek(0, os.SEEK_END) < offset:
                raise OSError("its earlier part is gone")
            file.seek(offset)
            file.write(np.stack([_samples(take.caller), _samples(take.assistant)], 1).tobytes())
            # Every time, so that the file is whole wherever a crash ends it.
            data_bytes = file.seek(0, os.SEEK_END) - _HEADER.size
            file.seek(0)
            file.write(_header(max(0, data_bytes)))


def _samples(frames: Sequence[bytes]) -> np.typing.NDArray[np.int16]:
    return np.frombuffer(b"".join(frame or SILENCE for frame in frames), "<i2")


def _header(data_bytes: int) -> bytes:
    """`wave` can only write a file from its start."""
    pcm16_stereo = 16, 1, 2, SAMPLE_RATE_HZ, 4 * SAMPLE_RATE_HZ, 4, 16
    if (riff_bytes := _HEADER.size - 8 + data_bytes) > _UNKNOWN_BYTES:
        riff_bytes = data_bytes = _UNKNOWN_BYTES
    return _HEADER.pack(b"RIFF", riff_bytes, b"WAVE", b"fmt ", *pcm16_stereo, b"data", data_bytes)
