"""What 1,000 workers' rows cost a gateway. The rows are real, and no process is behind them."""

import json
import random
import time
from collections.abc import Callable
from typing import Any, cast

from sqlalchemy.orm import sessionmaker

from antiphon.api.conversation.journal import Caller
from antiphon.api.fleet import leases
from antiphon.api.fleet.directory import Directory
from antiphon.api.media.relay import Relay
from antiphon.api.media.seats import Seats
from antiphon.api.media.session import Session
from antiphon.api.store.database import connect, migrate
from antiphon.inference.link import messages as link

WORKERS, CAPACITY, REGIONS = 1_000, 16, ("east", "west", "north")


class _Unsent:
    """A link that takes every message and sends none."""

    def send(self, message: link.ToWorker) -> None:
        pass


def _step[*Args](act: Callable[[*Args], None], *args: *Args) -> None:
    act(*args)


def _p50_p95_ms(act: Callable[[], object], times: int) -> list[float]:
    took_s = []
    for _ in range(times):
        began_s = time.perf_counter()
        act()
        took_s.append(time.perf_counter() - began_s)
    return [round(1000 * sorted(took_s)[int(share * times)], 2) for share in (0.5, 0.95)]


def _start_ms(workers: dict[str, int], rows: dict[str, leases.Lease]) -> list[float]:
    """From `session.start` until `Open` is on its way to the chosen worker."""
    relays = [Relay(key, rows[key].address, "") for key in workers]
    for relay in relays:
        relay._link, relay.distance = cast(Any, _Unsent()), workers[relay.worker_id]
        relay.receive(link.Welcome(relay.worker_id, {"echo": link.ModelOffer(CAPACITY, {})}))
        relay.receive(link.Load(rows[relay.worker_id].sessions, "serving"))
    start = json.dumps({"type": "session.start", "session": {"model": "echo"}}).encode()

    def place() -> None:
        session = Session(f"live_{random.random()}", Caller("project", None), ["echo"], 0, 0)
        seats = Seats(session, relays, lambda: True, _step, time.monotonic)
        session.receive(start, 0)
        seats.settle()
        assert seats.moving

    return _p50_p95_ms(place, 200)


def measure(url: str) -> dict[str, object]:
    migrate(engine := connect(url))
    database, draw, rows = sessionmaker(engine), random.Random(0), {}
    for number in range(WORKERS):
        key, load = f"worker-{number}", {"echo": draw.randint(0, CAPACITY)}
        about = draw.choice(REGIONS), draw.choice("12"), f"{key}:8100", "tag"
        rows[key] = leases.Lease(key, "worker", *about, "serving", {"echo": CAPACITY}, load)
    directory = Directory(REGIONS, ["echo"])

    def refresh() -> dict[str, int]:
        directory.take(found := leases.shared_workers(database, REGIONS), time.monotonic())
        assert len(found) == WORKERS
        return {one.worker_id: one.distance for one in directory.shortlist("gateway")}

    leases.renew(database, list(rows.values()))
    shortlist = refresh()
    return {
        "ms to read the rows and shortlist, p50 and p95": _p50_p95_ms(refresh, 60),
        "ms to renew one lease": _p50_p95_ms(lambda: leases.renew(database, [rows[key]]), 200),
        "workers on the shortlist": len(shortlist),
        "ms to place a session": _start_ms(shortlist, rows),
        "ms to place one if all were linked": _start_ms(dict.fromkeys(rows, 0), rows),
    }
