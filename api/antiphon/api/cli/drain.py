"""`antiphon drain`."""

import argparse
import asyncio
import time
from collections.abc import Awaitable, Callable, Collection

from antiphon.api.cli import roles
from antiphon.api.cli.errors import CommandError
from antiphon.api.cli.local import fleet_database, roster_or_fleet
from antiphon.api.conversation.handoff import SPARE_TIMEOUT_S
from antiphon.api.fleet.addresses import Address
from antiphon.api.fleet.control import ANSWER_TIMEOUT_S
from antiphon.api.fleet.placement import has_room
from antiphon.api.fleet.roster import Roster
from antiphon.api.fleet.status import ask_media
from antiphon.api.fleet.worker_client import reach
from antiphon.api.protocol.errors import excerpt
from antiphon.inference.link.messages import Drain

_POLL_S = 0.1
# While another worker has room, each session gets two tries. Without one, a slot may yet come free.
_PATIENCE_S, _PATIENCE_WITHOUT_ROOM_S = 2 * SPARE_TIMEOUT_S, 2
_MOST_NAMED = 10

# Whether another worker could take a session of one of these models.
type HasRoom = Callable[[Collection[str]], Awaitable[bool]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the worker, as `antiphon status` names it")
    parser.add_argument("--undo", action="store_true", help="give it new calls again")


def run(args: argparse.Namespace) -> int:
    roster, worker_id, on = roster_or_fleet(), args.id.strip(), not args.undo
    if roster and not roster.is_shared:
        _check(worker_id, roster.ids("worker"))
        asyncio.run(drain(roster, worker_id, on))
    else:
        _drain_shared(worker_id, roster.link_secret if roster else roles.link_secret(), on)
    return 0


async def drain(roster: Roster, worker_id: str, on: bool) -> None:
    async def room(models: Collection[str]) -> bool:
        reports = (await ask_media(roster)).values()
        return any(has_room(reports, model, worker_id) for model in models)

    await _drain(worker_id, roster.link_path(worker_id), roster.link_secret, on, room)
    _conclude(worker_id, roster.ids("worker"), on)


def _drain_shared(worker_id: str, secret: str, on: bool) -> None:
    from sqlalchemy.exc import SQLAlchemyError

    from antiphon.api.accounts import audit
    from antiphon.api.fleet import leases

    def workers() -> dict[str, leases.Lease]:
        with database() as db:
            return {one.id: one for one in leases.live(db, "worker") if not one.private_to}

    async def room(models: Collection[str]) -> bool:
        try:
            others = (await asyncio.to_thread(workers)).values()
        except SQLAlchemyError:
            return True
        able = [one for one in others if one.id != worker_id and one.duty != "draining"]
        return any(one.free(model) for one in able for model in models)

    with fleet_database() as database:
        _check(worker_id, known := workers())
        asyncio.run(_drain(worker_id, known[worker_id].address, secret, on, room))
        leases.note_drain(database, audit.CLI, worker_id, on)
    _conclude(worker_id, known, on)


def _check(worker_id: str, known: Collection[str]) -> None:
    if worker_id not in known:
        hint = (
            f"Use {', '.join(known)}."
            if 0 < len(known) <= _MOST_NAMED
            else "See `antiphon status`."
        )
        raise CommandError(f"There is no worker '{excerpt(worker_id)}'. {hint}")


async def _drain(worker_id: str, address: Address, secret: str, on: bool, room: HasRoom) -> None:
    try:
        async with reach(address, secret, ANSWER_TIMEOUT_S) as worker:
            known, progress_s = 0, time.monotonic()
            while (load := await worker.ask(Drain(on), _PATIENCE_S)).sessions and on:
                if (left := sum(load.sessions.values())) != known:
                    print(f"Sessions left on {worker_id}: {left}", flush=True)
                    known, progress_s = left, time.monotonic()
                could_move = await room(load.sessions)
                patience_s = _PATIENCE_S if could_move else _PATIENCE_WITHOUT_ROOM_S
                if time.monotonic() - progress_s > patience_s:
                    await worker.ask(Drain(False), _PATIENCE_S)
                    cause = "took its sessions" if could_move else "has room for its sessions"
                    raise CommandError(f"No other worker {cause}, so {worker_id} goes on serving.")
                await asyncio.sleep(_POLL_S)
    except OSError as error:
        causes = "loading, frozen or down"
        if isinstance(address, str):
            causes += ", or has another link secret"
        raise CommandError(f"{worker_id} does not answer. It is {causes}.") from error
    if not on and load.duty == "draining":
        raise CommandError(f"{worker_id} has had SIGTERM. It serves its calls and then exits.")


def _conclude(worker_id: str, known: Collection[str], on: bool) -> None:
    if not on:
        print(f"{worker_id} takes calls.")
    elif len(known) == 1:
        print(f"{worker_id} is empty, but will get new calls, as there is no other worker.")
    else:
        print(f"{worker_id} is empty, and takes no new calls.")
