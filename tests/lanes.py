"""Marks each test with its lane, so that `make test` can keep both cores busy without harm."""

from pathlib import Path

import pytest

LANES = {
    "computed": "runs models on a supplied clock, so it can take whatever time is spare",
    "light": "mostly waits, or is over at once",
    "spoken": "holds calls with models or a browser in real time, so it needs the machine",
}
_SPOKEN = "browser/", "delegation/", "native/test_start.py", "voice/test_clients.py"


def pytest_configure(config):
    for name, meaning in LANES.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        path = item.path.relative_to(Path(__file__).parent).as_posix()
        if "voice_server" in item.fixturenames or path.startswith(_SPOKEN):
            item.add_marker("spoken")
        elif {"engines", "prepared"} & {*item.fixturenames} or path.startswith("native/"):
            item.add_marker("computed")
        else:
            item.add_marker("light")
