"""Audio files in place of the microphone and the speaker."""

import os
import wave
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from antiphon.api.cli.talk.audio import AUDIBLE_DB, FRAME_MS, RATE_HZ, AudioFileError
from antiphon.api.cli.talk.connection import Event
from antiphon.api.cli.talk.timing import Clock
from antiphon.inference.link.audio import FRAME_BYTES, FRAME_SAMPLES
from antiphon.inference.link.pcm import Samples, from_pcm, level_db, to_pcm

ANSWER_WAIT_MS = 8000
ANSWER_END_MS = 2000
RESULT_WAIT_MS = 120_000
_RESULTS = ("response.output_text.delta", "session.commentary.appended", "error")


class FileCaller:
    """Speaks a recording, then stays silent until the answer has finished."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._now_ms = self._sound_ms = 0
        self._answered = self._delegated = False

    async def frames(self) -> AsyncIterator[bytes]:
        async for _ in Clock().frames():
            if (frame := self.next_frame()) is None:
                return
            yield frame

    def next_frame(self) -> bytes | None:
        """None once the call is over."""
        frame, self._samples = self._samples[:FRAME_SAMPLES], self._samples[FRAME_SAMPLES:]
        self._now_ms += FRAME_MS
        if level_db(frame) > AUDIBLE_DB:
            self._sound_ms, self._answered = self._now_ms, False
        wait_ms = ANSWER_END_MS if self._answered else ANSWER_WAIT_MS
        if self._delegated:
            wait_ms = RESULT_WAIT_MS
        if not len(frame) and self._now_ms - self._sound_ms > wait_ms:
            return None
        return to_pcm(frame).ljust(FRAME_BYTES, b"\0")

    def listen(self, pcm: bytes) -> None:
        if level_db(from_pcm(pcm)) > AUDIBLE_DB:
            self._sound_ms, self._answered = self._now_ms, True

    def follow(self, event: Event) -> None:
        """A holding phrase is not the answer, which may be long in coming."""
        kind = event["event"]["type"] if event["type"] == "response.event" else event["type"]
        if kind == "session.delegation.created":
            self._delegated = True
        elif kind in _RESULTS:
            self._sound_ms, self._answered, self._delegated = self._now_ms, False, False


def check_output(path: Path, source: Path | None) -> None:
    """Proves that `path` can be written, and leaves it as it was."""
    with _writing(path):
        is_new = not path.exists()
        if source and not is_new and source.exists() and path.samefile(source):
            raise AudioFileError(f"{path} is the input; give --output another file")
        # Without blocking, which a pipe with no reader would do.
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK), "wb") as file:
            if not file.seekable():
                raise AudioFileError(f"cannot write a WAV file to {path}; give --output a file")
        if is_new:
            path.resolve().unlink()


@contextmanager
def recording(path: Path) -> Iterator[Callable[[bytes], None]]:
    """Yields what appends audio. The file is a whole WAV after each call."""
    with _writing(path), path.open("wb") as file, wave.open(file, "wb") as writer:
        writer.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
        yield writer.writeframes


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # Whatever reads the captions has gone; the file is not at fault.
        raise
    except OSError as error:
        raise AudioFileError(f"cannot write {path}: {error.strerror}") from None
