"""The native engine: one model on a GPU, stepping all of a worker's sessions together."""

import statistics
import sys
from collections.abc import Sequence

import torch
from msgspec.structs import replace

from antiphon.inference.composed.engine import ComposedEngine
from antiphon.inference.composed.parts import Parts
from antiphon.inference.composed.session import ComposedSession
from antiphon.inference.engine import Busy, Spoken, StartError
from antiphon.inference.link.entries import Entry, Setup
from antiphon.inference.native import checkpoint
from antiphon.inference.native.model.runner import NoRoomError
from antiphon.inference.native.served import STEP_BUDGET_MS, Served, read_options
from antiphon.inference.native.session import NativeSession
from antiphon.inference.threads import start_vital

# The worker's frame clock, one Python thread, has time for about this many.
DEFAULT_CAPACITY = 64


class NativeEngine(ComposedEngine):
    """It takes a frame on each tick like the others, and steps its model on every fourth."""

    # The model itself decides when to speak, and how.
    preferences = frozenset({"language"})

    def __init__(self, parts: Parts, capacity: int | None = None) -> None:
        """Someone else must run `served.stepper`."""
        name = checkpoint.chosen()
        try:
            loaded = checkpoint.load(name, torch.device(parts.device))
            options = read_options(loaded, capacity or DEFAULT_CAPACITY)
            self.served = Served(loaded, options, parts.samples)
        except (torch.OutOfMemoryError, NoRoomError) as error:
            raise StartError(
                f"The GPU has too little free memory for {name}, which needs about 20 GB. "
                "Give each worker a GPU of its own."
            ) from error
        if not self.served.capacity:
            raise StartError(
                f"This device cannot run one step of {name} in {STEP_BUDGET_MS:.0f} ms."
            )
        if name in checkpoint.RANDOM_MODELS:
            print(f"antiphon-native has {name} weights, and speaks only noise.", file=sys.stderr)
        super().__init__(parts, self.served.capacity)
        # The model speaks English, in the voices that it has samples of.
        voices = {name: parts.voices.registers[name] for name in parts.voices.standard}
        facts = {name: parts.voices.facts[name] for name in voices}
        self.offer = replace(self.offer, voices=voices, voice_facts=facts, languages=("en",))

    @classmethod
    def start(cls, parts: Parts, capacity: int | None = None) -> NativeEngine:
        engine = cls(parts, capacity)
        start_vital("stepper", engine.served.stepper.run_forever)
        return engine

    def open(self, setup: Setup, entries: Sequence[Entry]) -> NativeSession:
        # Capacity was measured on an idle device, and something else may be using it now.
        if statistics.median(self.served.stepper.recent_steps_s.copy()) * 1000 > STEP_BUDGET_MS:
            raise Busy("The GPU has no time for another session.")
        return NativeSession(self._parts, self.served, setup, entries)

    def step(self, batch: Sequence[tuple[ComposedSession, int, bytes]]) -> list[Spoken | Exception]:
        results = super().step(batch)
        self.served.stepper.wake()
        return results
