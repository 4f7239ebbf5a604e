"""The api program, which `antiphon serve` starts with its ID and the listening descriptor."""

import asyncio
import logging
import socket
import sys
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import override

import uvicorn
import uvloop
from sqlalchemy.exc import SQLAlchemyError

from antiphon.api import settings
from antiphon.api.accounts import keys, projects
from antiphon.api.delegation.backend.client import Backends
from antiphon.api.delegation.backend.executor import Executor
from antiphon.api.delegation.backend.routes import Routes, RoutesError
from antiphon.api.fleet.attendant import attend
from antiphon.api.fleet.child import on_stop, start_logging
from antiphon.api.fleet.membership import Membership
from antiphon.api.fleet.roster import FIRST_KEY_FILE, read_roster
from antiphon.api.http.credentials import Credentials
from antiphon.api.http.gateway import Gateway
from antiphon.api.http.resumes import Resumes
from antiphon.api.http.routes import create_app
from antiphon.api.http.signalling import Signalling
from antiphon.api.http.upgrade import Upgrade
from antiphon.api.records.sweeper import sweep
from antiphon.api.safety import blocks
from antiphon.api.safety.moderator import Moderator
from antiphon.api.safety.policy import Policy
from antiphon.api.store.database import Database, StoreError, join_database, open_database
from antiphon.api.store.tables import Project

log = logging.getLogger(__name__)

# How long an orphan waits for media to end its calls, so that their usage is stored.
LAST_ENTRIES_S = 4


class _Server(uvicorn.Server):
    @override
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()


def set_up_default_project(database: Database, makes_key: bool = True) -> str:
    project = keys.ensure_project(database, projects.DEFAULT)
    if operator_key := settings.adopted_operator_key():
        _adopt(database, None, operator_key)
    if adopted := settings.adopted_key():
        _adopt(database, project, adopted)
    elif makes_key and not keys.list_keys(database, project.id):
        secret = keys.new_secret()
        # Written first, so that no crash leaves a key that nobody was shown.
        settings.private_file(FIRST_KEY_FILE).write_text(secret)
        keys.add_key(database, project, secret)
    return project.id


def _adopt(database: Database, project: Project | None, secret: str) -> None:
    key = keys.adopt_key(database, project, secret)
    if (status := keys.status(key, time.time())) != "active":
        log.warning("The key %s from the environment is %s. Set a new one.", key.id, status)


async def serve(
    gateway: Gateway,
    membership: Membership,
    credentials: Credentials,
    routes: Routes,
    listener: socket.socket,
) -> None:
    signalling = Signalling(gateway)
    backends = Backends(routes, lambda host: ("backend", host) in gateway.steward.orders.off)
    policy = Policy.from_environment()
    moderate = Moderator(policy, gateway.database).check if policy else None
    executor = Executor(backends, gateway.tools, gateway.billing.backends.route, moderate)
    config = uvicorn.Config(
        create_app(gateway, credentials, signalling),
        http="h11",
        ws=Upgrade,
        ws_per_message_deflate=False,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    server, orphaned = _Server(config), asyncio.Event()

    def stop() -> None:
        server.should_exit = True

    def stop_after_media() -> None:
        orphaned.set()
        stop()

    on_stop(terminated=stop, orphaned=stop_after_media)
    async with asyncio.TaskGroup() as tasks:
        chores = [
            signalling.purge_secrets(),
            gateway.tools.run(),
            gateway.courier.run(),
            gateway.warden.run(),
            blocks.enforce(gateway.database, gateway.roster.gateway_id, gateway.followers),
            membership.run(),
            gateway.monitor.run(),
            gateway.steward.run(),
            Resumes(gateway).run(),
            sweep(gateway.database, gateway.recordings),
            *map(gateway.recordings.follow, gateway.followers.values()),
            credentials.note_uses(),
        ]
        following = [tasks.create_task(one) for one in chores]
        for follower in gateway.followers.values():
            jobs = attend(follower.media_id, gateway.roster, executor.carry_out)
            following += map(
                tasks.create_task, (follower.run(), signalling.watch_tickets(follower), jobs)
            )
        # A request that waited out a restart in the backlog should find media connected.
        await _until_connected(gateway, True, 0.5)
        await server.serve([listener])
        if orphaned.is_set():
            await _until_connected(gateway, False, LAST_ENTRIES_S)
        for task in following:
            task.cancel()
    if any(follower.retiring for follower in gateway.followers.values()):
        # Media has ended, and this machine's disk may not outlast the gateway.
        gateway.followers.clear()
        with suppress(SQLAlchemyError):
            await gateway.recordings.settle_all()
    await membership.tenancy.give_up()


async def _until_connected(gateway: Gateway, connected: bool, timeout_s: float) -> None:
    followers = gateway.followers.values()
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            while any(one.connected != connected for one in followers):  # noqa: ASYNC110
                await asyncio.sleep(0.01)


def main(api_id: str, descriptor: str) -> None:
    start_logging(api_id)
    try:
        routes = Routes.from_environment()
        roster = read_roster()
        database = join_database() if roster.is_shared else open_database()
        # A fleet's logs are no place for a first key.
        project_id = set_up_default_project(database, makes_key=not roster.is_shared)
        credentials = Credentials(roster, database, project_id)
        gateway = Gateway(roster, database)
        membership = Membership(roster, database, gateway.followers.values())
    except (RoutesError, StoreError) as error:
        sys.exit(f"antiphon: {error}")
    uvloop.run(
        serve(gateway, membership, credentials, routes, socket.socket(fileno=int(descriptor)))
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
