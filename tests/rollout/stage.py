"""Two real gateways on one database, each with a sound v1 worker and a faulty v2 one."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from antiphon.inference.link.audio import FRAME_BYTES
from tests.accounts.fleet import OPERATOR_KEY, Fleet
from tests.api import wire
from tests.api.client import PATIENCE_S, calling
from tests.server import running_server

BUZZ = b"\x7f" * FRAME_BYTES


def until(probe, patience_s=90):
    """Returns the first true result. A busy machine sheds shadows, which take time to return."""
    deadline_s = time.monotonic() + patience_s
    while not (result := probe()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return result


class Stage(Fleet):
    def __init__(self, url, gateways, client, fault_file):
        super().__init__(url, gateways, client)
        self.set_fault = fault_file.write_text

    def operate(self, method, path, **body):
        return self.do(method, f"/v1/organization/{path}", **body)

    def switch(self, worker_id, off):
        self.operate("POST", "switches", kind="worker", name=worker_id, off=off)

    @contextmanager
    def calls(self, each, key=None):
        with ExitStack() as stack:
            yield [stack.enter_context(calling(one, key)) for one in self.gateways * each]

    @contextmanager
    def shadowing(self):
        """Yields a function that reads the report. The candidate may still be restarting."""
        path, run = "/v1/organization/shadow_runs", {"engine": "echo", "version": "v2"}
        until(lambda: self.ask("POST", path, json=run | {"percent": 100}).is_success)
        try:
            yield lambda: self.operate("GET", "shadow_runs/echo")["report"]
        finally:
            self.set_fault("")
            self.operate("POST", "shadow_runs/echo/stop")

    def ramp(self, **terms):
        path, ramp = "/v1/organization/rollouts", {"engine": "echo", "version": "v2"} | terms
        until(lambda: self.ask("POST", path, json=ramp).is_success)


def speak_until(calls, is_over):
    """Returns the distinct frames that each caller has said, once all have come back."""
    said = []
    while not (said and is_over()):
        assert len(said) < 4_500, "it never happened"
        said += (fresh := wire.speech(25, len(said)))
        for call in calls:
            call.send(wire.audio(b"".join(fresh)))
        until(lambda first=fresh[0]: all(first in call.frames for call in calls))
    until(lambda: all(said[-1] in call.frames for call in calls))
    return said


@contextmanager
def running_stage(url, folder):
    (fault_file := folder / "fault").write_text("")
    paths = [str(Path(__file__).with_name("faulty")), os.environ.get("PYTHONPATH")]
    env = {
        "ANTIPHON_DATABASE_URL": url,
        "ANTIPHON_OPERATOR_KEY": OPERATOR_KEY,
        "ANTIPHON_ENCRYPTION_KEY": "0123456789abcdef" * 2,
        "ANTIPHON_WORKER_VERSION": "v1",
        "ANTIPHON_TEST_FAULT": str(fault_file),
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
    }
    with ExitStack() as stack, httpx.Client(trust_env=False, timeout=PATIENCE_S) as client:

        def start(name):
            options = "--models", "echo", "--workers", 2, "--media", 1
            return stack.enter_context(running_server(folder / name, *options, env=env))

        with ThreadPoolExecutor() as pool:
            gateways = list(pool.map(start, ["first", "second"]))
        stage = Stage(url, gateways, client, fault_file)
        stage.operate("POST", "pins/echo", version="v1")
        yield stage
