"""A media process's links to workers, which in a fleet come and go with their leases."""

import asyncio
from collections.abc import Sequence

from antiphon.api.fleet.control import Posting
from antiphon.api.fleet.roster import Roster
from antiphon.api.media.relay import Relay

_SWEEP_INTERVAL_S = 1


class Links:
    def __init__(self, roster: Roster) -> None:
        self._secret = roster.link_secret
        # Others hold this list, so it changes in place.
        self.relays = [
            Relay(worker_id, roster.link_path(worker_id), self._secret)
            for worker_id in roster.ids("worker")
        ]
        self._posted = asyncio.Event()

    def post(self, postings: Sequence[Posting]) -> None:
        """A worker that is left out gets no new session, and keeps those that it has."""
        known = {relay.worker_id: relay for relay in self.relays}
        for relay in self.relays:
            relay.listed = False
        for posting in postings:
            if (found := known.get(posting.worker_id)) is None:
                self.relays.append(found := Relay(posting.worker_id, posting.address, self._secret))
            found.address, found.distance, found.listed = posting.address, posting.distance, True
        self._posted.set()

    async def run(self) -> None:
        running: dict[Relay, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._posted.clear()
                self.relays[:] = [r for r in self.relays if r.listed or r.seats or r.shadows]
                for relay in running.keys() - self.relays:
                    running.pop(relay).cancel()
                for relay in self.relays:
                    if relay not in running:
                        running[relay] = tasks.create_task(relay.stay_connected())
                timer = asyncio.get_running_loop().call_later(_SWEEP_INTERVAL_S, self._posted.set)
                await self._posted.wait()
                timer.cancel()
