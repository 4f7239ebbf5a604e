"""What a running server's processes are doing. It asks media, so it works while api is down."""

import asyncio
from contextlib import closing
from typing import Any

import msgspec

from antiphon.api.fleet.control import Ask, MediaClient, Report, Retire
from antiphon.api.fleet.roster import Roster


async def ask_media(roster: Roster, request: Retire | None = None) -> dict[str, Report]:
    """The reports of the media processes that answer."""

    async def ask(media_id: str) -> Report | None:
        try:
            client = await MediaClient.connect(roster.link_path(media_id), roster.link_secret)
            with closing(client):
                return await client.request(request or Ask(), Report)
        except OSError:
            return None

    ids = roster.ids("media")
    reports = await asyncio.gather(*map(ask, ids))
    return {media_id: report for media_id, report in zip(ids, reports, strict=True) if report}


async def silences_s(roster: Roster) -> dict[str, float]:
    """For each worker, how long no media process has heard from it."""
    reports = (await ask_media(roster)).values()
    return {
        key: min((one.workers[key].silent_s for one in reports if key in one.workers), default=0)
        for key in roster.ids("worker")
    }


def describe(roster: Roster, reports: dict[str, Report]) -> list[dict[str, Any]]:
    processes = []
    for member in roster.members:
        # A worker's sessions are on every media process, and a media process's on every worker.
        shares = [
            share
            for media_id, report in reports.items()
            for worker_id, share in report.workers.items()
            if member.id in (media_id, worker_id)
        ]
        process = msgspec.to_builtins(member)
        process["sessions"] = sum(sum(share.sessions.values()) for share in shares)
        if member.role != "worker":
            del process["version"]
        if member.role != "api":
            process["ready"] = any(share.capacity for share in shares)
            process["late_frames"] = sum(share.late_frames for share in shares)
        if member.role == "worker":
            process["duty"] = next((share.duty for share in shares if share.capacity), None)
        if report := reports.get(member.id):
            process |= {"connections": report.connections, "late_ticks": report.late_ticks}
        processes.append(process)
    return processes
