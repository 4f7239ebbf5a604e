"""Asks a loaded engine one spoken question at the live clock, and listens to its answer."""

import time
from dataclasses import dataclass
from typing import Any

from antiphon.inference.composed.compute import Compute
from antiphon.inference.composed.models.runtime import Steps
from antiphon.inference.composed.models.whisper_encoder import SAMPLE_RATE_HZ
from antiphon.inference.composed.parts import Parts, say
from antiphon.inference.delegation.text import plain_words
from antiphon.inference.engine import Engine
from antiphon.inference.link import audio
from antiphon.inference.link.audio import FRAME_BYTES, FRAME_MS, SILENCE
from antiphon.inference.link.entries import Setup, Word
from antiphon.inference.link.pcm import from_pcm, to_pcm

QUESTION = "What is the capital of France?"
# The native model may greet the caller first.
_GREETING_FRAMES, _ANSWER_FRAMES = 2000 // FRAME_MS, 6000 // FRAME_MS


@dataclass(frozen=True)
class Exchange:
    """`said` is the engine's own account of its answer, and `sounded` the recogniser's."""

    heard: str
    said: str
    sounded: str

    @property
    def fault(self) -> str | None:
        said, sounded = set(plain_words(self.said)), set(plain_words(self.sounded))
        if "france" not in plain_words(self.heard):
            return "it did not hear the question"
        if not said:
            return "it did not answer"
        return None if 2 * len(said & sounded) >= len(said) else "its sound is not its words"


def ask(parts: Parts, model: str, engine: Engine[Any]) -> Exchange:
    own, *others = parts.voices.standard

    def synthesise() -> Steps[bytes]:
        yield
        return to_pcm(say(parts.voices.standard[(others or [own])[0]], QUESTION))

    question = SILENCE * _GREETING_FRAMES + _wait(parts.compute, synthesise())
    asked_frames = -(-len(question) // FRAME_BYTES)
    words: list[Word] = []
    answer = bytearray()
    session, started_s = engine.open(Setup(model, own), []), time.monotonic()
    for index in range(asked_frames + _ANSWER_FRAMES):
        time.sleep(max(0, started_s + index * FRAME_MS / 1000 - time.monotonic()))
        pcm = question[index * FRAME_BYTES :][:FRAME_BYTES].ljust(FRAME_BYTES, b"\0")
        (spoken,) = engine.step([(session, index, pcm)])
        if isinstance(spoken, Exception):
            raise spoken
        answering = index >= asked_frames
        words += [
            n for n in spoken.notes if isinstance(n, Word) and (answering or n.role == "user")
        ]
        answer += (spoken.pcm or SILENCE) * answering
    session.close()

    clip = from_pcm(audio.Resampler(audio.SAMPLE_RATE_HZ, SAMPLE_RATE_HZ)(bytes(answer)))
    sounded = _wait(
        parts.recognition, parts.whisper.transcribe(parts.whisper.new_state(), clip, [])
    )
    heard, said = (" ".join(w.text for w in words if w.role == r) for r in ("user", "assistant"))
    return Exchange(heard, said, " ".join(word.text for word in sounded.words))


def _wait[Result](compute: Compute, steps: Steps[Result]) -> Result:
    job = compute.submit(steps, lambda: 0)
    compute.wake()
    while (result := job.poll()) is None:
        time.sleep(0.01)
    return result
