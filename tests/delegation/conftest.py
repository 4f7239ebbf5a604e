"""Real speech through the composed engine, with a scripted backend and real webhooks."""

import json

import pytest

from load.delegation import llama
from tests.api.client import rest
from tests.api.tools.hook import ALLOW_LOOPBACK
from tests.backend import scripted
from tests.server import running_server


@pytest.fixture(scope="session")
def llama_port():
    """Where the model "llama" is looked for."""
    return llama.free_port()


@pytest.fixture(scope="package")
def shared(tmp_path_factory, llama_port):
    models = json.dumps({"llama": {"url": f"http://127.0.0.1:{llama_port}/v1"}})
    env = ALLOW_LOOPBACK | {"ANTIPHON_BACKEND_MODELS": models}
    folder = tmp_path_factory.mktemp("delegation")
    with scripted() as backend, running_server(folder, env=backend.env | env) as server:
        yield server, backend


@pytest.fixture
def server(shared):
    yield (server := shared[0])
    for tool in rest(server, "/v1/tools").json()["data"]:
        rest(server, f"/v1/tools/{tool['id']}", "DELETE")


@pytest.fixture
def backend(shared):
    backend = shared[1]
    backend.requests.clear()
    backend.prefills.clear()
    return backend
