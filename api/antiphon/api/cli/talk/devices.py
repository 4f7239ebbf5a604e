"""The microphone and the speaker, through PortAudio."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, Literal

from antiphon.api.cli.errors import CommandError
from antiphon.api.cli.talk.audio import FRAME_MS, RATE_HZ
from antiphon.inference.link.audio import Resampler

# The audio that waits for the speaker, to ride out jitter. It all adds to the reply time.
CUSHION_MS = 60
# Past this, the microphone drops new audio and the speaker old.
MAX_QUEUED_MS = 10_000
MICROPHONE_TIMEOUT_S = 5
_WITHOUT_DEVICES = "or use files: antiphon talk --input FILE --output FILE"


class SpeakerQueue:
    """Audio on its way to the speaker. Exact silence stretches or shrinks to keep the cushion."""

    def __init__(self, rate_hz: int) -> None:
        self._cushion_bytes = 2 * (rate_hz * CUSHION_MS // 1000)
        self._max_bytes = 2 * (rate_hz * MAX_QUEUED_MS // 1000)
        self._queued = bytearray()
        self._lock = threading.Lock()

    def put(self, pcm: bytes) -> None:
        with self._lock:
            self._queued += pcm if any(pcm) else bytes(self._shortfall_bytes())
            del self._queued[: -self._max_bytes]

    def take(self, size: int) -> bytes:
        with self._lock:
            taken = bytes(self._queued[:size])
            del self._queued[:size]
        return taken.ljust(size, b"\0")

    def _shortfall_bytes(self) -> int:
        return max(0, self._cushion_bytes - len(self._queued))


@contextmanager
def microphone() -> Iterator[AsyncIterator[bytes]]:
    """Yields the audio captured from when it is first read."""
    loop = asyncio.get_running_loop()
    captured: asyncio.Queue[bytes] = asyncio.Queue(MAX_QUEUED_MS // FRAME_MS)

    def keep(pcm: bytes) -> None:
        with suppress(asyncio.QueueFull):
            captured.put_nowait(pcm)

    def capture(buffer: memoryview, *_: object) -> None:
        loop.call_soon_threadsafe(keep, bytes(buffer))

    async def frames(resample: Resampler) -> AsyncIterator[bytes]:
        while not captured.empty():  # Sent now, this would delay all that follows.
            captured.get_nowait()
        try:
            while True:
                yield resample(await asyncio.wait_for(captured.get(), MICROPHONE_TIMEOUT_S))
        except TimeoutError:
            raise CommandError(f"The microphone stopped. Check it, {_WITHOUT_DEVICES}") from None

    with _stream("input", capture) as stream:
        stream.start()
        yield frames(Resampler(int(stream.samplerate), RATE_HZ))


@contextmanager
def speaker() -> Iterator[Callable[[bytes], None]]:
    """Yields what plays audio."""

    def play(buffer: memoryview, *_: object) -> None:
        buffer[:] = queue.take(len(buffer))

    with _stream("output", play) as stream:
        queue = SpeakerQueue(int(stream.samplerate))
        resample = Resampler(RATE_HZ, int(stream.samplerate))
        stream.start()
        yield lambda pcm: queue.put(resample(pcm))


@contextmanager
def _stream(kind: Literal["input", "output"], callback: Callable[..., None]) -> Iterator[Any]:
    """The default device at its own rate, which is the only one that it is sure to take."""
    try:
        import sounddevice
    except OSError:
        raise CommandError(
            "PortAudio is missing. Install it (on Debian or Ubuntu: apt install libportaudio2), "
            + _WITHOUT_DEVICES
        ) from None
    except Exception as error:  # The import starts PortAudio, and takes its error class with it.
        raise CommandError(f"{error}. Check the sound system, {_WITHOUT_DEVICES}") from None
    create = sounddevice.RawInputStream if kind == "input" else sounddevice.RawOutputStream
    try:
        rate_hz = int(sounddevice.query_devices(kind=kind)["default_samplerate"])
        size = rate_hz * FRAME_MS // 1000
        stream = create(rate_hz, size, channels=1, dtype="int16", latency="low", callback=callback)
        with closing(stream):
            yield stream
    except sounddevice.PortAudioError as error:
        device = "microphone" if kind == "input" else "speaker"
        raise CommandError(
            f"No usable {device} ({error}). Connect one, {_WITHOUT_DEVICES}"
        ) from None
