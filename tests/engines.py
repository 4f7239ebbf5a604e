"""All the engines on one set of models, with their threads' work done on a supplied clock."""

import math

import pytest

from antiphon.inference.composed import catalog
from antiphon.inference.composed.engine import ComposedEngine
from antiphon.inference.composed.models.runtime import ort
from antiphon.inference.composed.parts import Parts
from antiphon.inference.echo import EchoEngine
from antiphon.inference.link.entries import COMPOSED, ECHO, NATIVE


class Engines(dict):
    """The native one has a small random model, and is made when it is first asked for."""

    def __init__(self):
        catalog.prepare(print)
        # Piper draws noise for every sentence.
        ort.set_seed(0)
        self.parts, self._now_s = Parts(with_samples=True), 0.0
        super().__init__({COMPOSED: ComposedEngine(self.parts), ECHO: EchoEngine()})

    def __missing__(self, model):
        from antiphon.inference.native.engine import NativeEngine
        from tests.native import rig  # noqa: F401

        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ANTIPHON_NATIVE_MODEL", "random-small")
            patch.setattr("antiphon.inference.native.served.STEP_BUDGET_MS", math.inf)
            self[NATIVE] = NativeEngine(self.parts, 2)
        stepper = self[NATIVE].served.stepper
        stepper._clock_s = stepper._batcher._clock_s = lambda: self._now_s
        return self[model]

    def run_step(self):
        """A frame's time: the native model keeps up, and the other models get one step."""
        self._now_s += 0.02
        while NATIVE in self and self[NATIVE].served.stepper.run_step():
            pass
        return self.parts.compute.run_step()

    def settle(self):
        """Checks that closed sessions have left no work and hold no slot."""
        assert not self.run_step()
        assert NATIVE not in self or not self[NATIVE].served.stepper._seats
