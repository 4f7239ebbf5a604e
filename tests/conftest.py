import os

import pytest
from hypothesis import settings

from tests.server import running_server

pytest_plugins = ["tests.commands", "tests.databases", "tests.lanes"]

# Or a test with many calls would pass only on a machine with time to spare.
os.environ["ANTIPHON_MEDIA_LOAD_PERCENT"] = "0"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def echo_server(tmp_path_factory):
    """A shared server with `echo` alone. A test that harms a process starts its own."""
    with running_server(tmp_path_factory.mktemp("echo"), "--models", "echo") as server:
        yield server


@pytest.fixture(scope="session")
def voice_server(tmp_path_factory):
    """A shared server with every model."""
    with running_server(tmp_path_factory.mktemp("voice")) as server:
        yield server


@pytest.fixture(scope="session")
def engines():
    from tests.engines import Engines

    return Engines()


@pytest.fixture
def dial_composed(engines):
    """Opens calls with the real composed engine, on a supplied clock."""
    from antiphon.inference.link.entries import COMPOSED, Preferences
    from tests.voice.simulation import Call

    calls = []

    def open_call(entries=(), **preferences):
        setup = {"entries": entries, "preferences": Preferences(**preferences)}
        calls.append(Call(engines[COMPOSED], engines, **setup))
        calls[-1].wait(300)
        return calls[-1]

    yield open_call
    for call in calls:
        call.session.close()
    engines.settle()
