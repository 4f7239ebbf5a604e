"""`antiphon gateway`."""

import argparse
import asyncio
import hmac
import os
import socket
from contextlib import suppress

from antiphon.api.cli import roles, serve
from antiphon.api.cli.errors import CommandError
from antiphon.api.fleet import control
from antiphon.api.fleet.child import start_logging
from antiphon.api.fleet.roster import Roster, write_roster
from antiphon.api.fleet.status import ask_media
from antiphon.api.fleet.supervisor import Supervisor

_POLL_S = 0.1
# So that api has heard, and no call that it has just admitted is on its way to media.
_LEAST_WAIT_S = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    serve.add_gateway_arguments(parser)
    roles.add_arguments(parser, "one that the data folder keeps")
    parser.add_argument(
        "--spill",
        nargs="+",
        type=serve.label,
        default=[],
        metavar="REGION",
        help="regions to use, in this order, when its own has no room (default: none)",
    )
    parser.add_argument(
        "--peer-port",
        type=serve.whole_number(0, 65_535),
        default=8200,
        metavar="P",
        help="where other gateways reach it (default: %(default)s; 0 picks one)",
    )


def run(args: argparse.Namespace) -> int:
    start_logging("gateway")
    roles.need_database()
    secret, local_key = roles.link_secret(), _local_key()
    with (
        serve.open_gateway(args, args.id) as (roster, sockets),
        serve.listen(_peer_host(args), args.peer_port, "--peer-port") as peers,
    ):
        roster.link_secret, roster.local_key = secret, local_key
        roster.peer_address = roles.own_address(args.address, peers)
        roster.spill = [one for one in dict.fromkeys(args.spill) if one != args.region]
        write_roster(roster)
        return asyncio.run(_supervise(roster, sockets, peers, args.stop_grace))


def _local_key() -> str:
    """The same on every gateway, so that a playground link works behind a load balancer."""
    keys = os.environ.get("ANTIPHON_ENCRYPTION_KEY", "").replace(",", " ").split()
    if not keys:
        raise CommandError(
            "Set ANTIPHON_ENCRYPTION_KEY, the same on every gateway, so that each can read the "
            "secrets that another has stored. Make one with: openssl rand -hex 32"
        )
    return f"local-{hmac.digest(keys[0].encode(), b'local key', 'sha256').hex()}"


def _peer_host(args: argparse.Namespace) -> str:
    """HTTP may be on loopback behind a proxy, but other gateways come straight in."""
    if args.address and not roles.is_wildcard(args.host):
        host = roles.host_of(args.address)
        with suppress(CommandError), serve.listen(host, 0):
            return host
    return str(args.host)


async def _supervise(
    roster: Roster, sockets: dict[str, socket.socket], peers: socket.socket, grace_s: int
) -> int:
    from antiphon.api.fleet.bridge import Bridge

    bridge = Bridge(roster, peers, serve.own_address(sockets["api-0"]))

    async def announce() -> None:
        await serve.until_up(roster, sockets["api-0"])
        print(f"The gateway {roster.gateway_id} is ready at {roster.base_url}", flush=True)

    async def retire() -> None:
        print(f"Stopping. Calls have {grace_s} s to end. A second signal ends them.", flush=True)
        await ask_media(roster, control.Retire())
        await asyncio.sleep(_LEAST_WAIT_S)
        # Each round tells them again, in case one has restarted.
        while True:
            reports = await ask_media(roster, control.Retire())
            is_empty = not any(report.calls or report.unstored for report in reports.values())
            if is_empty and len(reports) == len(roster.ids("media")) and not bridge.crossing:
                return
            await asyncio.sleep(_POLL_S)

    supervisor = Supervisor(roster, sockets, None)
    return await supervisor.run(announce, beside=bridge.run, retire=retire, grace_s=grace_s)
