"""`antiphon worker`."""

import argparse
import asyncio
import socket
import tempfile

from antiphon.api.cli import roles, serve
from antiphon.api.cli.errors import CommandError
from antiphon.api.fleet.child import start_logging
from antiphon.api.fleet.roster import Member, Roster
from antiphon.api.fleet.supervisor import Supervisor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, port = parser.add_argument, serve.whole_number(0, 65_535)
    serve.add_shared_arguments(parser)
    add("--port", type=port, default=8100, help="for gateways (default: 8100; 0 picks one)")
    add("--probe-port", type=port, default=8101, metavar="P", help="for /health (default: 8101)")
    serve.add_capacity_argument(parser)
    add(
        "--engine-version",
        type=serve.label,
        default=serve.default_version(),
        metavar="V",
        help="what rollouts know its engines as (default: %(default)s)",
    )
    roles.add_arguments(parser, "HOSTNAME-PORT")


def run(args: argparse.Namespace) -> int:
    from antiphon.api.configuration.baselines import configured
    from antiphon.api.fleet import leases, tenancy
    from antiphon.api.fleet.warder import Warder
    from antiphon.api.store.database import StoreError, join_database

    roles.need_database()
    secret = roles.link_secret()
    serve.raise_file_limit()
    with (
        serve.listen(args.host, args.port) as listener,
        serve.listen(args.host, args.probe_port, "--probe-port") as probes,
        tempfile.TemporaryDirectory(prefix="antiphon-") as socket_dir,
    ):
        worker_id = args.id or f"{socket.gethostname()[:56]}-{listener.getsockname()[1]}"
        start_logging(worker_id)
        lease = leases.Lease(
            id=worker_id,
            role="worker",
            region=args.region,
            version=args.engine_version,
            address=roles.own_address(args.address, listener),
            secret_tag=leases.tag_of(secret),
            duty="serving",
            capacity={},
            sessions={},
        )
        try:
            # A worker uses only its lease, so an older one may stay on as a rollout's baseline.
            database = join_database(allow_newer=True)
            lease = configured(database, lease, args.options_in_effect)
            tenancy.claim(database, lease)
        except StoreError as error:
            raise CommandError(str(error)) from None
        members = [Member("worker", worker_id, version=args.engine_version)]
        models = list(dict.fromkeys(args.models))
        roster = Roster("", "", "", secret, "", socket_dir, models, members, region=args.region)
        warder = Warder(roster, database, lease, probes)

        async def announce() -> None:
            await warder.loaded.wait()
            about = f"{lease.address}, with probes on port {probe_port}"
            print(f"The worker {worker_id} is ready at {about}", flush=True)

        probe_port = probes.getsockname()[1]
        supervisor = Supervisor(roster, {worker_id: listener}, args.capacity, warder.silences_s)
        retire, grace_s = supervisor.drain_workers, args.stop_grace
        return asyncio.run(
            supervisor.run(announce, beside=warder.run, retire=retire, grace_s=grace_s)
        )
