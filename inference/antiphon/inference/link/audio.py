"""The audio that crosses the link: mono PCM16 at 24 kHz, in frames of 20 ms."""

import av

SAMPLE_RATE_HZ = 24_000
FRAME_MS = 20
FRAME_SAMPLES = SAMPLE_RATE_HZ * FRAME_MS // 1000
FRAME_BYTES = 2 * FRAME_SAMPLES
SILENCE = bytes(FRAME_BYTES)


class Resampler:
    """Converts one mono PCM16 stream between rates, giving out as much time as it takes in."""

    # Covers the filter's look-ahead, so that the first call already returns a whole frame.
    _DELAY_MS = 3

    def __init__(self, from_hz: int, to_hz: int) -> None:
        self._from_hz, self._to_hz = from_hz, to_hz
        self._resampler = av.AudioResampler("s16", "mono", to_hz)
        self._ready = bytearray(2 * (to_hz * self._DELAY_MS // 1000))
        self._samples_in = self._samples_out = 0

    def __call__(self, pcm: bytes) -> bytes:
        if self._from_hz == self._to_hz or not pcm:
            return pcm
        frame = av.AudioFrame("s16", "mono", len(pcm) // 2, align=1)
        frame.planes[0].update(pcm)
        frame.sample_rate = self._from_hz
        for converted in self._resampler.resample(frame):
            self._ready += memoryview(converted.planes[0])[: 2 * converted.samples]
        self._samples_in += frame.samples
        due = self._samples_in * self._to_hz // self._from_hz - self._samples_out
        self._samples_out += due
        result = bytes(self._ready[: 2 * due]).rjust(2 * due, b"\0")
        del self._ready[: 2 * due]
        return result
