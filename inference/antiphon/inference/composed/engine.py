"""The composed engine: one set of weights, shared by all of a worker's sessions."""

import os
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np

from antiphon.inference.composed import catalog
from antiphon.inference.composed.compute import Compute
from antiphon.inference.composed.models.language import LanguageModel
from antiphon.inference.composed.models.runtime import finish
from antiphon.inference.composed.models.sentences import load_judge
from antiphon.inference.composed.models.voice import Voice
from antiphon.inference.composed.models.whisper import Whisper
from antiphon.inference.composed.models.whisper_encoder import SAMPLE_RATE_HZ
from antiphon.inference.composed.session import ComposedSession
from antiphon.inference.engine import SetupError, Spoken
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Entry, Setup
from antiphon.inference.link.messages import ModelOffer

DEFAULT_CAPACITY = 4
_COMPUTE_NICENESS = 5


class ComposedEngine:
    step_ms = FRAME_MS

    def __init__(self, compute: Compute, capacity: int | None = None) -> None:
        """Loads the prepared models. Someone else must run `compute`."""
        self._compute = compute
        self._whisper = Whisper(catalog.RECOGNISER.converted)
        self._model = LanguageModel(catalog.LANGUAGE_MODEL.converted)
        self._voices = {name: Voice(s.converted) for name, (s, _) in catalog.VOICES.items()}
        self._judge = load_judge(catalog.JUDGE.converted)
        registers = {name: register for name, (_, register) in catalog.VOICES.items()}
        self.offer = ModelOffer(capacity or DEFAULT_CAPACITY, registers)
        # A first run allocates its buffers, which the first caller should not wait for.
        silence = np.zeros(4 * SAMPLE_RATE_HZ, np.float32)
        finish(self._whisper.transcribe(self._whisper.new_state(), silence, []))
        prompt = self._model.message("user", "Hello there.")
        finish(self._model.prefill(self._model.new_state(), prompt, [len(prompt) - 1]))

    @classmethod
    def start(cls, capacity: int | None = None) -> ComposedEngine:
        """An engine whose models load and run on a thread that yields to the frame clock."""
        loaded = Future[ComposedEngine]()

        def run() -> None:
            if sys.platform == "linux":
                # Niceness is per thread there, and the runtime's own threads inherit it.
                os.nice(_COMPUTE_NICENESS)
            try:
                loaded.set_result(cls(compute := Compute(), capacity))
            except Exception as error:
                loaded.set_exception(error)
            else:
                compute.run_forever()

        threading.Thread(target=run, name="compute", daemon=True).start()
        return loaded.result()

    def open(self, setup: Setup, entries: Sequence[Entry]) -> ComposedSession:
        if (voice := self._voices.get(setup.voice)) is None:
            raise SetupError("voice", f"The installed voices are {', '.join(self._voices)}.")
        return ComposedSession(
            self._whisper, self._model, voice, self._judge, self._compute, setup, entries
        )

    def step(self, batch: Sequence[tuple[ComposedSession, int, bytes]]) -> list[Spoken | Exception]:
        results: list[Spoken | Exception] = []
        for session, index, pcm in batch:
            try:
                results.append(session.step(index, pcm))
            except Exception as fault:
                results.append(fault)
        self._compute.wake()
        return results
