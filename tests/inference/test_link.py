import asyncio
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from antiphon.inference.link import connection
from antiphon.inference.link.audio import Resampler
from antiphon.inference.link.connection import Connection
from antiphon.inference.link.messages import Close, InputFrame, Tick, ToWorker


class End(asyncio.Transport):
    """One end of a link, whose bytes the test carries across."""

    def __init__(self, side, secret="secret"):
        super().__init__()
        self.written, self.messages, self.closed = bytearray(), [], []
        self.link = Connection(
            side, secret, ToWorker, on_message=self.messages.append, on_close=self.closed.append
        )
        self.link.connection_made(self)

    def write(self, data):
        self.written += data

    def get_write_buffer_size(self):
        return len(self.written)

    def is_closing(self):
        return bool(self.closed)

    def abort(self):
        self.link.connection_lost(None)


def carry(first, second, size=1 << 20):
    while first.written or second.written:
        for source, target in (first, second), (second, first):
            data, source.written = bytes(source.written[:size]), source.written[size:]
            target.link.data_received(data)


def on_a_loop(scenario):
    async def main():
        scenario()

    asyncio.run(main())


@given(st.integers(1, 50), st.lists(st.binary(max_size=100), max_size=5))
def test_messages_arrive_whole_however_the_bytes_are_split(size, payloads):
    @on_a_loop
    def scenario():
        media, worker = End("connector"), End("listener")
        carry(media, worker, size)
        sent = [Tick([InputFrame("a", 1, n, pcm)]) for n, pcm in enumerate(payloads)]
        for message in sent:
            media.link.send(message)
        carry(media, worker, size)
        assert (worker.messages, worker.closed) == (sent, [])


@pytest.mark.parametrize("side, secret", [("connector", "wrong"), ("listener", "secret")])
def test_a_wrong_secret_or_a_reflected_proof_gets_nothing_through(side, secret):
    @on_a_loop
    def scenario():
        stranger, worker = End(side, secret), End("listener")
        carry(stranger, worker)
        stranger.link.send(Close("a", 0))
        carry(stranger, worker)
        assert "does not hold the link secret" in str(worker.closed[0])
        assert not worker.messages


def test_another_version_is_refused_by_number(monkeypatch):
    @on_a_loop
    def scenario():
        with monkeypatch.context() as patch:
            patch.setattr(connection, "LINK_VERSION", 999)
            media = End("connector")
        carry(media, worker := End("listener"))
        assert "link version 999" in str(worker.closed[0])


@pytest.mark.parametrize("data", [struct.pack("!I", 1 << 30), struct.pack("!I", 2) + b"\xc1\xc1"])
def test_an_oversized_or_garbled_message_ends_the_link(data):
    @on_a_loop
    def scenario():
        carry(End("connector"), worker := End("listener"))
        worker.link.data_received(data)
        assert len(worker.closed) == 1 and worker.closed[0]


def test_a_peer_that_stops_reading_is_dropped():
    @on_a_loop
    def scenario():
        carry(media := End("connector"), End("listener"))
        for index in range(40):
            media.link.send(Tick([InputFrame("a", 0, index, bytes(1 << 20))]))
        assert "stopped reading" in str(media.closed[0])


@pytest.mark.parametrize("from_hz, to_hz", [(24000, 16000), (8000, 24000), (22050, 24000)])
def test_resampling_gives_whole_frames_of_an_unbroken_tone(from_hz, to_hz):
    tone = (9000 * np.sin(2 * np.pi * 440 * np.arange(from_hz) / from_hz)).astype("<i2")
    resample = Resampler(from_hz, to_hz)
    frames = [resample(frame.tobytes()) for frame in np.split(tone, 50)]
    assert {len(frame) for frame in frames} == {2 * to_hz // 50}
    spectrum = np.abs(np.fft.rfft(np.frombuffer(b"".join(frames[25:]), "<i2"))) ** 2
    assert spectrum[220] > 0.9999 * spectrum.sum()
