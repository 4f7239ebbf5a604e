"""`antiphon serve`."""

import argparse
import asyncio
import errno
import os
import re
import resource
import secrets
import shlex
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from itertools import cycle
from pathlib import Path

from antiphon.api import settings
from antiphon.api.accounts.playground import playground_link
from antiphon.api.cli import udp
from antiphon.api.cli.errors import CommandError
from antiphon.api.fleet import roster as rosters
from antiphon.api.fleet.child import start_logging
from antiphon.api.fleet.roster import Member, Roster
from antiphon.api.fleet.status import ask_media
from antiphon.api.fleet.supervisor import Supervisor
from antiphon.inference.link.entries import DEFAULT_MODELS, MODELS
from antiphon.inference.link.messages import REGION_VARIABLE, VERSION_VARIABLE

# The shortest limit on a Unix socket's path, which is that of macOS.
MAX_SOCKET_PATH_BYTES = 103
OPEN_FILES = 8_192


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_gateway_arguments(parser)
    add, count = parser.add_argument, whole_number(1, 1_024)
    add("--workers", type=count, default=1, metavar="N", help="worker processes (default: 1)")
    add_capacity_argument(parser)
    add(
        "--engine-version",
        nargs="+",
        type=label,
        default=[default_version()],
        metavar="V",
        help="what rollouts know the workers' engines as; several go to the workers in turn",
    )


def add_capacity_argument(parser: argparse.ArgumentParser) -> None:
    summary = "most sessions per model on each worker"
    parser.add_argument("--capacity", type=whole_number(1, 1_024), metavar="N", help=summary)


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
    add(
        "--models",
        nargs="+",
        choices=MODELS,
        default=DEFAULT_MODELS,
        help="engines to serve; gpt-live-* names select the first (default: all but native)",
    )
    region = os.environ.get(REGION_VARIABLE, "").strip() or rosters.DEFAULT_REGION
    add("--region", type=label, default=region, help="where it runs (default: %(default)s)")


def add_gateway_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser)
    add, count = parser.add_argument, whole_number(1, 1_024)
    add("--port", type=whole_number(0, 65_535), default=8000, help="(default: 8000; 0 picks one)")
    add(
        "--udp-port",
        type=whole_number(0, 65_535),
        metavar="P",
        help="WebRTC's port; further media processes take the next (default: the same as --port)",
    )
    add(
        "--advertise",
        nargs="+",
        type=udp.advertised,
        default=[],
        metavar="IP[:PORT]",
        help="where WebRTC clients reach this machine (default: the addresses of --host)",
    )
    add("--media", type=count, default=1, metavar="N", help="media processes (default: 1)")


def run(args: argparse.Namespace) -> int:
    start_logging("serve")
    with open_gateway(args, None) as (roster, sockets):
        versions = zip(range(args.workers), cycle(args.engine_version))
        roster.members += (Member("worker", f"worker-{n}", version=one) for n, one in versions)
        rosters.write_roster(roster)
        supervisor = Supervisor(roster, sockets, args.capacity)
        return asyncio.run(supervisor.run(lambda: _announce_when_ready(roster, sockets["api-0"])))


def raise_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # The usual soft limits, 256 and 1,024, are below what a media process may hold.
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


@contextmanager
def open_gateway(
    args: argparse.Namespace, gateway_id: str | None
) -> Iterator[tuple[Roster, dict[str, socket.socket]]]:
    """Claims the data folder and the ports. The roster has no workers yet."""
    raise_file_limit()
    with (
        _claim_data_dir(),
        listen(args.host, args.port) as listener,
        # Not in the data folder, whose path may be too long for a socket's.
        tempfile.TemporaryDirectory(prefix="antiphon-") as socket_dir,
        ExitStack() as ports,
    ):
        roster, sockets = _make_roster(args, listener, socket_dir), {"api-0": listener}
        roster.gateway_id = gateway_id or roster.gateway_id
        roster.options = args.options_in_effect
        host = listener.getsockname()[0]
        for index, media_id in enumerate(roster.ids("media")):
            bound = udp.bind_for(args, host, index)
            sockets[media_id] = ports.enter_context(bound)
            roster.udp_addresses[media_id] = udp.addresses(bound, index, args.advertise)
        if len(bytes(roster.handover_path("media-1024"))) > MAX_SOCKET_PATH_BYTES:
            raise CommandError("TMPDIR is too long for Unix sockets. Set it to a shorter path.")
        yield roster, sockets


def default_version() -> str:
    return os.environ.get(VERSION_VARIABLE, "").strip() or version("antiphon")


def label(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}", text := text.strip()):
        raise argparse.ArgumentTypeError(f"'{text}' must be 1 to 64 letters, digits and _.+-")
    return text


def whole_number(low: int, high: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return int(text)

    return number


@contextmanager
def _claim_data_dir() -> Iterator[None]:
    folder = settings.data_dir()
    try:
        lock = settings.private_file(rosters.LOCK_FILE).open("rb")
    except OSError as error:
        raise CommandError(
            f"Cannot use the data folder {folder}: {error.strerror}. Change ANTIPHON_DATA_DIR."
        ) from None
    with lock:
        if not rosters.take_lock(lock):
            raise CommandError(
                f"A server is already running on the data folder {folder}. "
                "Stop it, or give this one its own ANTIPHON_DATA_DIR and --port."
            )
        # A killed server leaves its roster and its sockets behind.
        rosters.remove_roster()
        try:
            yield
        finally:
            rosters.remove_roster()


def listen(host: str, port: int, flag: str = "--port") -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2_048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} is in use. Stop what holds it, or choose another with {flag}."
        else:
            message = f"Cannot listen: {error.strerror}. Choose another --host or {flag}."
        raise CommandError(message) from None


def own_address(listener: socket.socket) -> tuple[str, int]:
    host, port = listener.getsockname()[:2]
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port


def _make_roster(args: argparse.Namespace, listener: socket.socket, socket_dir: str) -> Roster:
    # It lasts across restarts, so that api can settle the sessions that a crash left open.
    id_file = settings.private_file("gateway-id")
    if not id_file.read_text():
        id_file.write_text(f"gateway_{secrets.token_hex(8)}")
    host, port = own_address(listener)
    return Roster(
        gateway_id=id_file.read_text(),
        base_url=f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1",
        local_key=f"local-{secrets.token_hex(24)}",
        link_secret=secrets.token_hex(32),
        data_dir=str(settings.data_dir()),
        socket_dir=socket_dir,
        models=list(dict.fromkeys(args.models)),
        members=[
            Member("api", "api-0"),
            *(Member("media", f"media-{n}") for n in range(args.media)),
        ],
        region=args.region,
    )


async def until_up(roster: Roster, listener: socket.socket) -> None:
    while not (await _workers_are_up(roster) and await _api_is_up(listener)):  # noqa: ASYNC110
        await asyncio.sleep(0.05)


async def _announce_when_ready(roster: Roster, listener: socket.socket) -> None:
    await until_up(roster, listener)
    first_key = settings.data_dir() / rosters.FIRST_KEY_FILE
    lines = [f"Antiphon is ready at {roster.base_url}", f"Models: {', '.join(roster.models)}"]
    with suppress(FileNotFoundError):
        lines.append(f"API key, shown only this once: {first_key.read_text()}")
    talk = _talk_command()
    lines += [
        "",
        f"Playground: {playground_link(roster)}",
        "",
        "Or talk to it from another terminal, by microphone or from a file:",
        f"  {talk}",
        f"  {talk} --input question.wav --output answer.wav",
        "",
        "Ctrl-C stops the server.",
    ]
    sys.stdout.write("\n".join(lines) + "\n")
    sys.stdout.flush()
    first_key.unlink(missing_ok=True)


async def _workers_are_up(roster: Roster) -> bool:
    reports = (await ask_media(roster)).values()
    workers = [report.workers[key] for report in reports for key in roster.ids("worker")]
    return len(reports) == len(roster.ids("media")) and all(one.capacity for one in workers)


async def _api_is_up(listener: socket.socket) -> bool:
    with suppress(OSError):
        reader, writer = await asyncio.open_connection(*own_address(listener))
        try:
            writer.write(b"GET /health/live HTTP/1.0\r\n\r\n")
            return b" 200 " in await reader.readline()
        finally:
            writer.close()
    return False


def _talk_command() -> str:
    """A command that works when pasted into a new terminal, in any folder."""
    program = Path(sys.argv[0]).absolute()
    # An activated virtual environment is on this terminal's PATH only.
    on_path = shutil.which("antiphon") == str(program) and "VIRTUAL_ENV" not in os.environ
    command = f"{'antiphon' if on_path else shlex.quote(str(program))} talk"
    if os.environ.get(settings.DATA_DIR_VARIABLE):
        return f"{settings.DATA_DIR_VARIABLE}={shlex.quote(str(settings.data_dir()))} {command}"
    return command
