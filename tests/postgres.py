"""A PostgreSQL server of our own, on a free loopback port."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg


def find_programs():
    """The folder of the `initdb` on PATH, or else of Debian's newest. None if there is neither."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = shutil.which("initdb") or (debian and debian[-1])
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self, folder, durable):
        self.folder, self._programs, self._durable = folder, find_programs(), durable
        self._options = {"cwd": folder, "stdin": subprocess.DEVNULL}
        # It refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        # Text sorts by a language's rules, as on most real servers and unlike on SQLite.
        flags = "-D data -U antiphon -A trust -E UTF8 --no-sync --locale C --locale-provider icu"
        command = [self._programs / "initdb", *flags.split(), "--icu-locale", "en-US"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._options)

    def url(self, name="postgres"):
        return f"postgresql://antiphon@127.0.0.1:{self.port}/{name}"

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def start(self):
        """Returns once it answers. After `kill`, that is once it has recovered."""
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-k", ""]
        command += ["-p", str(self.port), *([] if self._durable else ["-c", "fsync=off"])]
        log_path = self.folder / "log"
        with log_path.open("ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._options)
        deadline = time.monotonic() + 60
        while True:
            with suppress(psycopg.OperationalError):
                return self.execute("SELECT 1")
            running = self._process.poll() is None and time.monotonic() < deadline
            assert running, f"PostgreSQL did not start:\n{log_path.read_text()}"
            time.sleep(0.02)

    def kill(self):
        """SIGKILL for each of its processes."""
        server = psutil.Process(self._process.pid)
        server.suspend()
        children = server.children()
        for process in *children, server:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                while child.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.005)

    def stop(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()


@contextmanager
def running_postgres(durable=False):
    """Unless `durable` it skips fsync, which only a crash of the machine would show."""
    with tempfile.TemporaryDirectory(prefix="antiphon-postgres-") as folder:
        server = Postgres(Path(folder), durable)
        server.start()
        try:
            yield server
        finally:
            server.stop()
