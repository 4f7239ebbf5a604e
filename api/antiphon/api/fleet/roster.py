"""The record of a running server, which its children and local commands read.

It holds secrets, so it is private to the user. It is valid only while the lock is held.
"""

import fcntl
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal

import msgspec

from antiphon.api.settings import data_dir, private_file

ROSTER_FILE = "server.json"
LOCK_FILE = "server.lock"
# Holds the first key from when api makes it until `serve` has shown it.
FIRST_KEY_FILE = "first-key"
DEFAULT_REGION = "default"

type Role = Literal["api", "media", "worker"]


class Member(msgspec.Struct):
    """One supervised process. It has no `pid` while it is down."""

    role: Role
    id: str
    pid: int | None = None
    restarts: int = 0
    # That of a worker's engines.
    version: str = ""


class Roster(msgspec.Struct):
    gateway_id: str
    base_url: str
    local_key: str
    link_secret: str
    data_dir: str
    socket_dir: str
    models: list[str]
    members: list[Member]
    # Where clients are told to reach each media process.
    udp_addresses: dict[str, list[tuple[str, int]]] = msgspec.field(default_factory=dict)
    region: str = DEFAULT_REGION
    # For a fleet's gateway: the regions that it spills over to, and where its peers reach it.
    spill: list[str] = msgspec.field(default_factory=list)
    peer_address: str = ""
    # Those of the command that count towards its fingerprint.
    options: dict[str, str] = msgspec.field(default_factory=dict)

    @property
    def is_shared(self) -> bool:
        """Whether it is a gateway that uses the fleet's workers, and has none of its own."""
        return bool(self.peer_address)

    def ids(self, role: Role) -> list[str]:
        return [member.id for member in self.members if member.role == role]

    def link_path(self, member_id: str) -> Path:
        """Where a worker or a media process listens for its link."""
        return Path(self.socket_dir, f"{member_id}.sock")

    def handover_path(self, media_id: str) -> Path:
        """Where a media process takes clients' sockets."""
        return Path(self.socket_dir, f"{media_id}.calls")


def read_roster() -> Roster:
    return msgspec.json.decode((data_dir() / ROSTER_FILE).read_bytes(), type=Roster)


def write_roster(roster: Roster) -> None:
    draft = private_file(f"{ROSTER_FILE}.new")
    draft.write_bytes(msgspec.json.encode(roster))
    draft.replace(data_dir() / ROSTER_FILE)


def remove_roster() -> None:
    with suppress(OSError, msgspec.DecodeError):
        roster = read_roster()
        # A copied data folder names the sockets of a server that may still be running.
        if roster.data_dir == str(data_dir()):
            shutil.rmtree(roster.socket_dir)
    (data_dir() / ROSTER_FILE).unlink(missing_ok=True)


def take_lock(lock: IO[bytes]) -> bool:
    """Claims the data folder until `lock` closes, unless another server has it."""
    # `is_running` holds the lock for an instant, so one refusal proves nothing.
    for _ in range(5):
        if _try_lock(lock, fcntl.LOCK_EX):
            return True
        time.sleep(0.02)
    return False


def is_running() -> bool:
    with (data_dir() / LOCK_FILE).open("rb") as lock:
        return not _try_lock(lock, fcntl.LOCK_SH)


def _try_lock(lock: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
