import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from antiphon.api.media.codecs import Decoder, Encoder, g711_tables
from antiphon.api.media.levels import Gain
from antiphon.api.protocol.config import AudioFormat
from antiphon.inference.link.audio import FRAME_BYTES
from tests.api.wire import peak, tone

FORMATS = [
    ("audio/pcm", 24_000, bytes(960)),
    ("audio/pcm", 16_000, bytes(640)),
    ("audio/pcmu", 8_000, b"\xff" * 160),
    ("audio/pcma", 8_000, b"\xd5" * 160),
]
each_format = pytest.mark.parametrize(
    ("kind", "rate", "silence"), FORMATS, ids=lambda x: str(x)[:10]
)


def frames_of(pcm):
    return [pcm[at : at + FRAME_BYTES] for at in range(0, len(pcm), FRAME_BYTES)]


@pytest.mark.parametrize(
    ("codec", "known"),
    [
        ("pcm_mulaw", {0xFF: 0, 0x80: 32_124, 0x00: -32_124}),
        ("pcm_alaw", {0xD5: 8, 0x55: -8, 0xAA: 32_256, 0x2A: -32_256}),
    ],
)
def test_g711_tables_hold_the_standard_values_and_invert_each_other(codec, known):
    samples, codes = g711_tables(codec)
    assert {code: samples[code] for code in known} == known
    assert (samples[codes[samples.view(np.uint16)]] == samples).all()


@each_format
def test_a_tone_keeps_its_pitch_level_and_length(kind, rate, silence):
    audio_format = AudioFormat(type=kind, rate=rate)
    encode, decode = Encoder(audio_format), Decoder(audio_format)
    encoded = [encode(frame) for frame in frames_of(tone(1))]
    assert {len(frame) for frame in encoded} == {len(silence)}
    samples = np.frombuffer(b"".join(map(decode, encoded)), "<i2")
    spectrum = np.abs(np.fft.rfft(samples))
    assert len(samples) == 24_000
    assert spectrum.argmax() == 440
    assert spectrum[440] / 12_000 == pytest.approx(8_000, rel=0.03)


@each_format
def test_silence_is_exact_before_and_after_sound(kind, rate, silence):
    encode = Encoder(AudioFormat(type=kind, rate=rate))
    assert encode(b"") == silence
    encode(tone(0.02))
    encode(b"")
    assert encode(b"") == silence
    assert encode(bytes(FRAME_BYTES)) == silence, "old sound was left in the filter"


@given(st.floats(-12, 12))
def test_gain_scales_quiet_audio_exactly(gain_db):
    pcm = tone(0.02, peak=4_000)
    assert peak(Gain(gain_db)(pcm)) == pytest.approx(peak(pcm) * 10 ** (gain_db / 20), abs=1)


def test_gain_limits_peaks_without_distorting_and_then_recovers():
    gain, loud = Gain(12), tone(0.02, peak=30_000)
    limited, original = np.frombuffer(gain(loud), "<i2"), np.frombuffer(loud, "<i2")
    assert np.abs(limited - original * (32_767 / peak(loud))).max() <= 1
    quiet = [gain(tone(0.02, peak=1_000)) for _ in range(15)]
    assert peak(quiet[-1]) == pytest.approx(3_980, abs=5)
