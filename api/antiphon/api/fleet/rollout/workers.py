"""The workers that are up, against which an operator's orders are checked."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from antiphon.api.fleet.roster import is_running, read_roster
from antiphon.api.fleet.status import ask_media
from antiphon.inference.link.messages import Duty


class Worker(NamedTuple):
    """`engines` has the number of sessions that it runs of each engine that it offers."""

    id: str
    version: str
    region: str
    duty: Duty
    engines: dict[str, int]


def live() -> list[Worker]:
    """As each media process of this data folder's server sees them. It blocks while it asks."""
    reports = {}
    with suppress(FileNotFoundError):
        if is_running():
            reports = asyncio.run(ask_media(read_roster()))
    return [
        Worker(
            name, one.version, one.region, one.duty, dict.fromkeys(one.capacity, 0) | one.sessions
        )
        for report in reports.values()
        for name, one in report.workers.items()
        if one.capacity
    ]
