"""When a listener would hear each chunk of a server's audio."""


class Playout:
    """A speaker that plays chunks in order, none before it arrives, and drops no sound.

    A late chunk delays those behind it. The speaker makes that up by skipping exact silence.
    """

    # After this long without audio, the next chunk starts a new stream.
    STREAM_GAP_MS = 500

    def __init__(self, rate_hz: int) -> None:
        self._rate_hz = rate_hz
        self._due: int | None = None  # Where the next chunk belongs, if the stream is on time.
        self._end = 0

    def place(self, length: int, silent: bool, arrived_ms: float) -> int:
        """Returns the sample at which a chunk starts. A silent one may overlap those before it."""
        arrived = round(arrived_ms * self._rate_hz / 1000)
        if self._due is None or arrived - self._end > self._rate_hz * self.STREAM_GAP_MS // 1000:
            self._due = arrived
        start = max(arrived, self._due, 0 if silent else self._end)
        self._due += length
        self._end = max(self._end, start + length)
        return start
