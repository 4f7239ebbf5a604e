"""What every measure gets: its speech, its counts, and the servers."""

import asyncio
import shlex
import socket
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from antiphon.api.cli.talk.audio import RATE_HZ
from antiphon.api.cli.talk.connection import CallError
from load.conversation.measures import Material
from load.conversation.scoring import comparable_words
from load.conversation.systems import System, running
from load.network import LOOPBACK, Link, UdpRelay
from load.signals import Clip, Span, sounds

PHRASE_GAP_MS = 60
ROUND_TRIP_MS = 200
FAR = Link(delay_ms=ROUND_TRIP_MS / 2)
BAD = Link(delay_ms=ROUND_TRIP_MS / 2, jitter_ms=40, loss=0.1)
LINKS = {"clean": FAR, "bad": BAD}
ECHO, COMPOSED = "echo", "antiphon-composed"
SERVERS = ("stock", "antiphon")


class Row(NamedTuple):
    """A line of the table. `met` is None where there is no goal."""

    title: str
    stock: str
    antiphon: str
    goal: str = ""
    met: bool | None = None


@dataclass(frozen=True, slots=True)
class Bench:
    material: Material
    scale: float

    def count(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def sentences(self, words: int) -> list[Clip]:
        """The real turns, then synthetic sentences, until they hold this many words."""
        cases, clips = self.material.cases, list[Clip]()
        texts = [turn.replace(" | ", " ") for turn in cases.turns]
        texts += [*cases.interruptions, *cases.prompts, *cases.questions]
        # A word or two says little for the time that it takes.
        real = (turn for turn in self.material.real_turns if len(turn.text.split()) > 2)
        while words > 0:
            synthetic = sum(clip not in self.material.real_turns for clip in clips)
            clips.append(next(real, None) or self.material.clips(tuple(texts), synthetic + 1)[-1])
            words -= len(comparable_words(clips[-1].text))
        return clips

    def monologue(self) -> Clip:
        """Wideband speech with hardly a pause."""
        texts = self.material.cases.interruptions
        phrases = [
            Clip(clip.samples[slice(*(round(ms * RATE_HZ / 1000) for ms in span))], "", span)
            for clip in self.material.clips(texts, len(texts))
            for span in sounds(clip.samples, bridge_ms=PHRASE_GAP_MS)
        ]
        samples = joined(phrases, PHRASE_GAP_MS)[0].samples
        return Clip(samples, " ".join(texts), Span(0, len(samples) * 1000 / RATE_HZ))

    @asynccontextmanager
    async def server(
        self, name: str, model: str = ECHO, relay: UdpRelay | None = None
    ) -> AsyncIterator[System]:
        """Antiphon advertises `relay` as its own address. The stock server cannot."""
        log = self.material.folder / f"{name}.log"
        if name == "stock":
            command = f"{shlex.quote(sys.executable)} -m load.webrtc.stock_server {{port}}"
            launch = running(name, command, None, model, log, _try_connection)
        else:
            program = shlex.quote(str(Path(sys.executable).with_name("antiphon")))
            command = f"{program} serve --port {{port}} --models {model}"
            if relay:
                relay.server = LOOPBACK, _free_udp_port()
                command += f" --udp-port {relay.server[1]}"
                command += f" --advertise {LOOPBACK}:{relay.address[1]}"
            launch = running(name, command, None, model, log)
        async with launch as system:
            yield system


def joined(clips: Sequence[Clip], gap_ms: int, lead_ms: int = 0) -> tuple[Clip, list[Span]]:
    """One clip with a gap after each of these, and where in it their speech is."""
    pieces, spans = [np.zeros(lead_ms * RATE_HZ // 1000, np.float32)], []
    for clip in clips:
        spans.append(clip.speech.shifted(sum(map(len, pieces)) * 1000 / RATE_HZ))
        pieces.append(np.pad(clip.samples, (0, gap_ms * RATE_HZ // 1000)))
    speech = Span(spans[0].start_ms, spans[-1].end_ms)
    return Clip(np.concatenate(pieces), " ".join(clip.text for clip in clips), speech), spans


def _free_udp_port() -> int:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


async def _try_connection(system: System) -> None:
    with suppress(OSError):
        port = int(system.url.removesuffix("/v1").rpartition(":")[2])
        _, writer = await asyncio.open_connection(LOOPBACK, port)
        return writer.close()
    raise CallError("nothing listens on its port")
