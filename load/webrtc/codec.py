"""What each Opus setting costs, and how Antiphon's voices sound through it."""

import importlib
import time
from dataclasses import asdict
from random import Random
from statistics import mean

import numpy as np

from antiphon.api.cli.talk.audio import FRAME_MS, RATE_HZ, resample
from antiphon.api.media.webrtc.opus import Decoder, Encoder, Settings, has_fec
from antiphon.inference.composed import catalog
from antiphon.inference.link.audio import FRAME_SAMPLES
from antiphon.inference.link.pcm import Samples, from_pcm, to_pcm
from load.conversation.cases import cast
from load.conversation.report import table
from load.conversation.trials import Record
from load.voices import speak
from load.webrtc.bench import BAD, Bench
from load.webrtc.recognition import error_points, recognise
from load.webrtc.scoring import find_ms

PESQ_HZ = 16_000
# Each is the share of packets lost, and the percentage that the encoder is told to expect.
CONDITIONS = {"Clean": (0, 0), "10% loss": (BAD.loss, 0), "10% loss, FEC": (BAD.loss, 10)}
SETTINGS = [
    Settings(bitrate_bps=kbps * 1000, complexity=complexity, speech_mode=speech_mode)
    for speech_mode, pairs in {
        False: [(32, 0), (32, 3), (32, 10), (48, 0), (48, 3), (48, 10), (64, 0)],
        True: [(24, 3), (32, 0), (32, 3), (32, 10), (48, 3)],
    }.items()
    for kbps, complexity in pairs
]


def encode(settings: Settings, samples: Samples, loss_percent: int = 0) -> list[bytes]:
    encoder = Encoder(settings=settings)
    if loss_percent:
        encoder.expect_loss(loss_percent)
    frames = np.pad(samples, (0, -len(samples) % FRAME_SAMPLES)).reshape(-1, FRAME_SAMPLES)
    return [encoder.encode(pcm) for pcm in map(to_pcm, frames)]


def decode(packets: list[bytes], loss: float = 0, seed: int = 0) -> Samples:
    """Like a receiver whose buffer already holds the packet after a lost one."""
    decoder, random, frames = Decoder(), Random(seed), []
    arrived = [None if random.random() < loss else packet for packet in packets]
    for packet, following in zip(arrived, [*arrived[1:], None], strict=True):
        if packet:
            frames.append(decoder.decode(packet))
        elif following and has_fec(following):
            frames.append(decoder.recover(following, FRAME_SAMPLES))
        else:
            frames.append(decoder.conceal(FRAME_SAMPLES))
    return from_pcm(b"".join(frames))


def delay_ms(settings: Settings, speech: Samples) -> float:
    found_ms = find_ms(speech[:RATE_HZ], decode(encode(settings, speech[: 2 * RATE_HZ])))
    assert found_ms is not None
    return found_ms


async def measure(bench: Bench) -> Record:
    try:
        # Not a development package, since installing it takes a C compiler.
        pesq = importlib.import_module("pesq").pesq
    except ImportError:
        return {"error": "it needs the package pesq"}
    turns = [turn.replace(" | ", " ") for turn in bench.material.cases.turns]
    clips = [speak(*line) for line in cast(turns, list(catalog.voices()), bench.count(6))]
    originals = [np.pad(clip.samples, RATE_HZ // 5) for clip in clips]

    def score(settings: Settings, loss: float, loss_percent: int) -> Record:
        started_s = time.thread_time()
        coded = [encode(settings, samples, loss_percent) for samples in originals]
        spent_s, packets = time.thread_time() - started_s, [p for clip in coded for p in clip]
        heard = [decode(clip, loss, seed) for seed, clip in enumerate(coded)]
        return recognise(zip((clip.text for clip in clips), heard, strict=True)) | {
            "pesq": mean(
                float(pesq(PESQ_HZ, *(resample(one, RATE_HZ, PESQ_HZ) for one in pair), "wb"))
                for pair in zip(originals, heard, strict=True)
            ),
            "encode_us": 1e6 * spent_s / len(packets),
            "kbps": 8 * mean(map(len, packets)) / FRAME_MS,
            "celt_share": mean(packet[0] >> 7 for packet in packets),
            "fec_share": mean(map(has_fec, packets)),
        }

    results = [
        {"settings": asdict(settings), "default": settings == Settings()}
        | {name: score(settings, *condition) for name, condition in CONDITIONS.items()}
        for settings in dict.fromkeys([*SETTINGS, Settings()])
    ]
    return {"settings": results}


def report(record: Record) -> str:
    words = record["settings"][0]["Clean"]["words"]
    lines = [[f"Opus: encoding time, PESQ, word errors (n={words})", *CONDITIONS]]
    for result in record["settings"]:
        settings = result["settings"]
        title = (
            f"{'SILK' if settings['speech_mode'] else 'CELT'}, "
            f"{settings['bitrate_bps'] // 1000} kbit/s, complexity {settings['complexity']}"
        )
        cells = (
            f"{cell['encode_us']:.0f} µs, {cell['pesq']:.2f}, {error_points(cell):.1f}%"
            for cell in map(result.get, CONDITIONS)
        )
        lines.append([title + " (default)" * result["default"], *cells])
    return table(lines)
