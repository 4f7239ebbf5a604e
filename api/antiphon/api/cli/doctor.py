"""`antiphon doctor`: checks what `antiphon serve` needs, given the same options."""

import argparse
import subprocess
import sys
from collections.abc import Callable

from antiphon.api.cli import serve, udp
from antiphon.api.cli.errors import CommandError

add_arguments = serve.add_arguments


def run(args: argparse.Namespace) -> int:
    sound = [_check("ports", lambda: _ports(args)), _check("database", _database)]
    # A process of its own, as in a server: this package loads no model.
    command = [sys.executable, "-P", "-m", "antiphon.inference", "check", "--models", *args.models]
    command += ["--capacity", str(args.capacity)] if args.capacity else []
    sound.append(subprocess.run(command, check=False).returncode == 0)
    return 0 if all(sound) else 1


def _check(name: str, probe: Callable[[], str]) -> bool:
    try:
        print(f"ok      {name}: {probe()}", flush=True)
    except CommandError as error:
        print(f"FAILED  {name}: {error}", flush=True)
        return False
    return True


def _ports(args: argparse.Namespace) -> str:
    with serve.listen(args.host, args.port) as listener:
        host, port = listener.getsockname()[:2]
        ports = []
        for index in range(args.media):
            with udp.bind_for(args, host, index) as bound:
                ports.append(str(bound.getsockname()[1]))
    return f"TCP {port} and UDP {', '.join(ports)} are free on {host}"


def _database() -> str:
    from antiphon.api.store.database import StoreError, open_database

    try:
        with open_database()() as session:
            return f"{session.get_bind().dialect.name}, with the current schema"
    except StoreError as error:
        raise CommandError(str(error)) from None
