"""`antiphon drain`."""

import argparse
import asyncio
import time
from contextlib import closing

from antiphon.api.cli.errors import CommandError
from antiphon.api.cli.local import local_roster
from antiphon.api.conversation.handoff import SPARE_TIMEOUT_S
from antiphon.api.fleet.control import ANSWER_TIMEOUT_S
from antiphon.api.fleet.placement import has_room
from antiphon.api.fleet.roster import Roster
from antiphon.api.fleet.status import ask_media
from antiphon.api.protocol.errors import excerpt
from antiphon.inference.link.connection import Connection
from antiphon.inference.link.messages import Drain, FromWorker, Load

_POLL_S = 0.1
# While another worker has room, each session gets two tries. Without one, a slot may yet come free.
_PATIENCE_S, _PATIENCE_WITHOUT_ROOM_S = 2 * SPARE_TIMEOUT_S, 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the worker, as `antiphon status` names it")
    parser.add_argument("--undo", action="store_true", help="give it new calls again")


def run(args: argparse.Namespace) -> int:
    roster, worker_id = local_roster(), args.id.strip()
    if worker_id not in (known := roster.ids("worker")):
        raise CommandError(f"There is no worker '{excerpt(worker_id)}'. Use {', '.join(known)}.")
    asyncio.run(drain(roster, worker_id, on=not args.undo))
    return 0


async def drain(roster: Roster, worker_id: str, on: bool) -> None:
    answers = asyncio.Queue[FromWorker]()
    link: Connection[FromWorker] = Connection(
        "connector",
        roster.link_secret,
        FromWorker,
        on_message=answers.put_nowait,
        on_close=lambda fault: answers.shutdown(),
    )

    async def ask(on: bool) -> dict[str, int]:
        link.send(Drain(on))
        async with asyncio.timeout(_PATIENCE_S):
            while not isinstance(load := await answers.get(), Load):
                pass
        if not on and load.duty == "draining":
            raise CommandError(f"{worker_id} has had SIGTERM. It serves its calls and then exits.")
        return load.sessions

    try:
        path = str(roster.link_path(worker_id))
        await asyncio.get_running_loop().create_unix_connection(lambda: link, path)
        with closing(link):
            await asyncio.wait_for(answers.get(), ANSWER_TIMEOUT_S)
            known, progress_s = 0, time.monotonic()
            while (sessions := await ask(on)) and on:
                if (left := sum(sessions.values())) != known:
                    print(f"Sessions left on {worker_id}: {left}", flush=True)
                    known, progress_s = left, time.monotonic()
                reports = (await ask_media(roster)).values()
                room = any(has_room(reports, model, worker_id) for model in sessions)
                if time.monotonic() - progress_s > (
                    _PATIENCE_S if room else _PATIENCE_WITHOUT_ROOM_S
                ):
                    await ask(False)
                    cause = "took its sessions" if room else "has room for its sessions"
                    raise CommandError(f"No other worker {cause}, so {worker_id} goes on serving.")
                await asyncio.sleep(_POLL_S)
    except (OSError, asyncio.QueueShutDown) as error:
        raise CommandError(
            f"{worker_id} does not answer. It is loading, frozen or down."
        ) from error
    if not on:
        print(f"{worker_id} takes calls.")
    elif roster.ids("worker") == [worker_id]:
        print(f"{worker_id} is empty, but will get new calls, as there is no other worker.")
    else:
        print(f"{worker_id} is empty, and takes no new calls.")
