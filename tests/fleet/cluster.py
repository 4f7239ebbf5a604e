"""A fleet of real processes on loopback: PostgreSQL, two gateways and three workers."""

import asyncio
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil
import psycopg
from psycopg.rows import dict_row

from antiphon.api.fleet.roster import ROSTER_FILE, Roster
from antiphon.api.fleet.status import ask_media
from tests.fleet.cable import Cable
from tests.postgres import running_postgres
from tests.server import KEY, PROGRAM, Server, server_env

OPERATOR_KEY = "sk-antiphon-operator-test-key"
LINK_SECRET = "the link secret of the test cluster"
# Each one's options.
GATEWAYS = {
    "east": ("--region", "east", "--spill", "west"),
    "west": ("--region", "west", "--spill", "east"),
}
WORKERS = {
    "east-1": ("--region", "east"),
    "east-2": ("--region", "east"),
    "west-1": ("--region", "west"),
}
PATIENCE_S = 180


def until(probe, pause_s=0.05):
    """Returns the first true result of `probe`."""
    deadline = time.monotonic() + PATIENCE_S
    while not (result := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause_s)
    return result


@dataclass
class Member(Server):
    """A gateway or a worker. A worker's `base_url` is that of its probes.

    A worker with `cables` reaches gateways by the first, and the database by the second.
    """

    role: str = ""
    id: str = ""
    options: tuple = ()
    cables: tuple = ()

    def start(self):
        ports = "--peer-port" if self.role == "gateway" else "--probe-port"
        command = [self.program, self.role, "--id", self.id, "--port", "0", ports, "0"]
        command += ["--models", "echo", *map(str, self.options)]
        if self.cables:
            command += ["--address", f"127.0.0.1:{self.cables[0].port}"]
        with self.log_path.open("ab") as log:
            self._earlier = len(self.output())
            self.process = subprocess.Popen(
                command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self

    def wait_until_ready(self):
        def announced():
            assert self.process.poll() is None, f"{self.id} exited:\n{self.output()}"
            return re.search(r"ready at (\S+)(?:,.* (\d+))?\n", self.output()[self._earlier :])

        found = until(announced)
        self.base_url = f"http://127.0.0.1:{found[2]}" if found[2] else found[1]
        if self.cables:
            own = psutil.Process(self.process.pid).net_connections("tcp")
            ports = {one.laddr.port for one in own if one.status == psutil.CONN_LISTEN}
            (self.cables[0].target_port,) = ports - {int(found[2])}
        return self

    def stop(self):
        """SIGTERM, as Kubernetes sends it. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE_S)

    def kill(self):
        """As if its machine had failed."""
        if self.process and self.process.poll() is None:
            parent = psutil.Process(self.process.pid)
            parent.suspend()
            for one in *parent.children(recursive=True), parent:
                try:
                    one.kill()
                except psutil.NoSuchProcess:
                    continue
            self.process.wait()


class Cluster:
    def __init__(self, folder, postgres, stack, env):
        self.postgres, self.gateways, self.workers = postgres, {}, {}
        self._folder, self._stack = folder, stack
        self.env = server_env(folder / "operator") | {
            "ANTIPHON_DATABASE_URL": postgres.url(),
            "ANTIPHON_LINK_SECRET": LINK_SECRET,
            "ANTIPHON_ENCRYPTION_KEY": "the-encryption-key-of-the-test-cluster",
            "ANTIPHON_OPERATOR_KEY": OPERATOR_KEY,
            "TMPDIR": str(folder),
            **env,
        }

    def command(self, *args, check=True):
        """Runs `antiphon` as an operator does who is on none of the fleet's machines."""
        command = [PROGRAM, *args]
        done = subprocess.run(command, env=self.env, text=True, capture_output=True, timeout=120)
        assert not (check and done.returncode), done.stderr
        return done

    def add(self, role, member_id, *options, env=None, cabled=False):
        """Starts it, and returns at once."""
        data_dir = self._folder / f"{role}-{member_id}"
        env, cables = self.env | {"ANTIPHON_DATA_DIR": str(data_dir)} | (env or {}), ()
        if cabled:
            cables = tuple(self._stack.enter_context(Cable(to)) for to in (0, self.postgres.port))
            url = self.postgres.url().replace(f":{self.postgres.port}/", f":{cables[1].port}/")
            env["ANTIPHON_DATABASE_URL"] = url
        log_path = self._folder / f"{role}-{member_id}.log"
        member = Member("", KEY, data_dir, env, None, PROGRAM, log_path)
        member.role, member.id, member.options, member.cables = role, member_id, options, cables
        (self.gateways if role == "gateway" else self.workers)[member_id] = member
        # pytest shows this when a test fails.
        self._stack.callback(lambda: print(f"--- {role} {member_id}\n{member.output()}"))
        self._stack.callback(member.kill)
        return member.start()

    def leases(self, role):
        """The live ones, by ID."""
        query = (
            "SELECT * FROM leases WHERE role = %s "
            "AND expires_unix_ms > 1000 * extract(epoch FROM now())"
        )
        with psycopg.connect(self.postgres.url(), row_factory=dict_row) as connection:
            return {row["id"]: row for row in connection.execute(query, [role])}

    def sessions(self):
        """How many each worker has, by its lease."""
        return {key: sum(row["sessions"].values()) for key, row in self.leases("worker").items()}

    def wait_until_linked(self, *worker_ids):
        """Until each running gateway has a link to those of them that are in its regions."""
        rows = until(lambda: (found := self.leases("worker")).keys() >= {*worker_ids} and [found])[
            0
        ]
        for gateway in self.gateways.values():
            if gateway.process.poll() is None:
                regions = {(roster := roster_of(gateway)).region, *roster.spill}
                usable = {key for key in worker_ids if rows[key]["region"] in regions}
                until(lambda: usable <= linked(gateway))  # noqa: B023


def roster_of(gateway):
    return msgspec.json.decode((gateway.data_dir / ROSTER_FILE).read_bytes(), type=Roster)


def reports(gateway):
    """What its media processes say."""
    return list(asyncio.run(ask_media(roster_of(gateway))).values())


def linked(gateway):
    """The workers to which it would give a call."""
    shares = (share for report in reports(gateway) for share in report.workers.items())
    return {key for key, share in shares if share.capacity and share.listed}


def placed(gateway):
    """How many of its calls each worker has now, if any."""
    shares = (share for report in reports(gateway) for share in report.workers.items())
    return {key: sum(share.sessions.values()) for key, share in shares if share.sessions}


@contextmanager
def running_cluster(gateways=GATEWAYS, workers=WORKERS, *, cabled=(), env=None, durable=False):
    """`cabled` names the workers that can be cut off. Each gateway serves as a `Server`."""
    with (
        # Short, since it holds Unix sockets.
        tempfile.TemporaryDirectory(prefix="fleet-", dir="/tmp") as folder,
        running_postgres(durable) as postgres,
        ExitStack() as stack,
    ):
        cluster = Cluster(Path(folder), postgres, stack, env or {})
        cluster.command("migrate")
        members = [cluster.add("gateway", key, *options) for key, options in gateways.items()]
        for key, options in workers.items():
            members.append(cluster.add("worker", key, *options, cabled=key in cabled))
        for member in members:
            member.wait_until_ready()
        cluster.wait_until_linked(*workers)
        yield cluster
