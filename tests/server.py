"""Runs the real `antiphon serve` for a test."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("antiphon")
KEY = "sk-antiphon-test-key"
# Long enough for a first run to download the models.
START_TIMEOUT_S = 900


@dataclass
class Server:
    base_url: str
    key: str
    data_dir: Path
    env: dict
    process: subprocess.Popen
    program: Path
    log_path: Path

    def command(self, *args):
        """Runs another `antiphon` command against this server, and returns what it prints."""
        return subprocess.check_output([self.program, *args], env=self.env, text=True, timeout=60)

    def status(self):
        """What `antiphon status --json` prints."""
        return json.loads(self.command("status", "--json"))

    def processes(self, role):
        return [process for process in self.status()["processes"] if process["role"] == role]

    def output(self):
        """All that the server has printed."""
        return self.log_path.read_text()


def server_env(data_dir, env=None):
    """Our environment with `env` on top, where a value of None unsets a variable."""
    ours = {"ANTIPHON_DATA_DIR": str(data_dir), "ANTIPHON_API_KEY": KEY}
    merged = os.environ | {"ANTIPHON_DATABASE_URL": None} | ours | (env or {})
    return {name: value for name, value in merged.items() if value is not None}


@contextmanager
def running_server(data_dir, *serve_args, env=None, program=None):
    """Yields a ready server on a free loopback port, and stops it afterwards."""
    env, program = server_env(data_dir, env), program or PROGRAM
    with tempfile.NamedTemporaryFile(prefix="antiphon-log-") as log:
        command = [program, "serve", "--port", "0", *map(str, serve_args)]
        process = subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
        )
        server = Server("", "", Path(data_dir), env, process, program, Path(log.name))
        try:
            deadline = time.monotonic() + START_TIMEOUT_S
            while not (ready := re.search(r"ready at (\S+)\n", server.output())):
                assert process.poll() is None, f"the server exited:\n{server.output()}"
                assert time.monotonic() < deadline, f"the server is stuck:\n{server.output()}"
                time.sleep(0.02)
            server.base_url = ready[1]
            shown = re.search(r"sk-antiphon-[\w-]+", server.output())
            server.key = env.get("ANTIPHON_API_KEY") or (shown and shown[0])
            yield server
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()
                # pytest shows this when a test fails.
                print(server.output(), file=sys.stderr)
