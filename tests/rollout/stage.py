"""The test cluster, with a sound v1 worker in each region, and a faulty candidate."""

import os
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from antiphon.inference.link.audio import FRAME_BYTES
from tests.api import wire
from tests.api.client import PATIENCE_S, calling
from tests.fleet.cluster import OPERATOR_KEY, running_cluster, until

BUZZ = b"\x7f" * FRAME_BYTES
SOUND, CANDIDATE = ("east-1", "west-1"), "east-2"
_WORKERS = {
    name: ("--region", name[:4], "--engine-version", "v2" if name == CANDIDATE else "v1")
    for name in (*SOUND, CANDIDATE)
}


class Stage:
    """Orders go to the first gateway."""

    def __init__(self, cluster, client, fault_file):
        self.gateways, self.set_fault = list(cluster.gateways.values()), fault_file.write_text
        self.client = client

    def ask(self, method, path, **body):
        return self.client.request(method, path, json=body or None)

    def operate(self, method, path, **body):
        response = self.ask(method, path, **body)
        assert response.is_success, response.text
        return response.json()

    def insist(self, path, **body):
        """A worker may be restarting, or its lease may have lapsed on a busy machine."""
        until(lambda: self.ask("POST", path, **body).is_success)

    def switch(self, off, *worker_ids):
        for name in worker_ids:
            self.operate("POST", "switches", kind="worker", name=name, off=off, force=True)

    @contextmanager
    def calls(self, each, key=None):
        with ExitStack() as stack:
            yield [stack.enter_context(calling(one, key)) for one in self.gateways * each]

    @contextmanager
    def shadowing(self):
        """Yields a function that reads the report."""
        self.insist("shadow_runs", engine="echo", version="v2", percent=100)
        try:
            yield lambda: self.operate("GET", "shadow_runs/echo")["report"]
        finally:
            self.set_fault("")
            self.operate("POST", "shadow_runs/echo/stop")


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
def running_stage(folder, env=None):
    (fault_file := folder / "fault").write_text("")
    paths = filter(None, [str(Path(__file__).with_name("faulty")), os.environ.get("PYTHONPATH")])
    own = {"ANTIPHON_TEST_FAULT": str(fault_file), "PYTHONPATH": os.pathsep.join(paths)}
    with running_cluster(workers=_WORKERS, env=own | (env or {})) as cluster:
        root = f"{cluster.gateways['east'].base_url}/organization"
        headers = {"Authorization": f"Bearer {OPERATOR_KEY}"}
        options = {"headers": headers, "trust_env": False, "timeout": PATIENCE_S}
        with httpx.Client(base_url=root, **options) as client:
            (stage := Stage(cluster, client, fault_file)).insist("pins/echo", version="v1")
            yield stage
