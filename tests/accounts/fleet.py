"""Two real gateways on one database, and what their operator does."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count

import httpx
import psutil
from websockets.exceptions import InvalidStatus

from tests.api import sockets
from tests.api.client import PATIENCE_S
from tests.api.tools.hook import ALLOW_LOOPBACK
from tests.server import running_server

OPERATOR_KEY = "sk-antiphon-admin-test-key"
PROJECTS = "/v1/organization/projects"


class Fleet:
    def __init__(self, url, gateways, client):
        self.url, self.gateways, self._client, self._numbers = url, gateways, client, count()
        self.first, self.second = gateways

    def ask(self, method, path, key=OPERATOR_KEY, **options):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        url = self.first.base_url.removesuffix("/v1") + path
        return self._client.request(method, url, headers=headers, **options)

    def do(self, method, path, key=OPERATOR_KEY, **body):
        response = self.ask(method, path, key, json=body or None)
        assert response.is_success, response.text
        return response.json()

    def project(self, **limits):
        """A new one's path."""
        made = self.do("POST", PROJECTS, name=f"project {next(self._numbers)}", limits=limits)
        return f"{PROJECTS}/{made['id']}"

    def key(self, project, **fields):
        """A new one's secret and path."""
        made = self.do("POST", f"{project}/api_keys", **fields)
        return made["value"], f"{project}/api_keys/{made['id']}"


def refusal(server, key):
    """The answer to an upgrade, or None if it was taken."""
    try:
        with sockets.websocket(server, key=key):
            return None
    except InvalidStatus as error:
        return error.response


def kill(server):
    group = psutil.Process(server.process.pid)
    for process in [group, *group.children(recursive=True)]:
        process.kill()


@contextmanager
def running_fleet(url, folder):
    env = ALLOW_LOOPBACK | {
        "ANTIPHON_DATABASE_URL": url,
        "ANTIPHON_OPERATOR_KEY": OPERATOR_KEY,
        "ANTIPHON_ENCRYPTION_KEY": "0123456789abcdef" * 2,
    }
    with ExitStack() as stack, httpx.Client(trust_env=False, timeout=PATIENCE_S) as client:

        def start(name):
            return stack.enter_context(running_server(folder / name, "--models", "echo", env=env))

        with ThreadPoolExecutor() as pool:
            gateways = list(pool.map(start, ["first", "second"]))
        yield Fleet(url, gateways, client)
        assert not any("Traceback" in gateway.output() for gateway in gateways)
