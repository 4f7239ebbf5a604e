import pytest

from antiphon.inference.composed import catalog
from antiphon.inference.composed.engine import ComposedEngine
from antiphon.inference.composed.models.runtime import ort
from antiphon.inference.composed.parts import Parts
from tests.voice.simulation import Call


@pytest.fixture(scope="session")
def prepared():
    catalog.prepare(print)


@pytest.fixture(scope="module")
def loaded(prepared):
    # Piper draws noise for every sentence.
    ort.set_seed(0)
    parts = Parts()
    return ComposedEngine(parts), parts.compute


@pytest.fixture
def dial(loaded):
    """Opens simulated calls, and checks afterwards that closing them left no work behind."""
    calls = []

    def open_call(*args, **setup):
        calls.append(call := Call(*loaded, *args, **setup))
        call.wait(300)
        return call

    yield open_call
    for call in calls:
        call.session.close()
    assert not loaded[1].run_step()
