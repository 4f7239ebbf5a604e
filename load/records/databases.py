"""Times admission, and the list, transcript and usage routes, on a database with many sessions.

python -m load.records.databases sqlite|postgresql [--sizes 100000,1000000]
"""

import argparse
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from sqlalchemy import update

from antiphon.api.accounts import keys
from antiphon.api.accounts.billing.periods import DAY_S, date_of
from antiphon.api.accounts.quotas import slots
from antiphon.api.conversation.journal import new_session_id
from antiphon.api.store.tables import ApiKey, Project
from load.records.fill import DAYS, MESSAGES, USERS, Filler, session_id
from load.scratch import DATABASES, scratch_database
from tests.databases import opened
from tests.server import running_server

SAMPLES, WARMING = 100, 5
SESSIONS = "/live/sessions"
# Every quota is set, on the project and on each key, and none is reached.
LIMITS = {
    "concurrent_sessions": 10_000,
    "starts_per_minute": 10_000,
    "session_seconds": 600,
    "monthly_minutes": 10**9,
    "monthly_spend_micros": 10**15,
}


def cases(filler: Filler, http: httpx.Client) -> dict[str, Callable[[], object]]:
    chance = random.Random(filler.count)
    first_day = str(date_of(filler.end_s - DAYS * DAY_S))

    def admit() -> None:
        caller = keys.find_caller(filler.database, chance.choice(filler.secrets))
        assert caller
        slots.admit(filler.database, "benchmark", new_session_id(), caller, time.time())

    def get(path: str, least: int, **query: Any) -> None:
        data = http.get(path, params=query).raise_for_status().json()["data"]
        assert len(data) >= least, f"{path} gave {len(data)} items"

    def any_session() -> str:
        return session_id(chance.randint(1, filler.count))

    def between() -> dict[str, int]:
        start_s = filler.end_s - chance.randint(DAY_S, DAYS * DAY_S)
        return {"created_after": start_s, "created_before": start_s + DAY_S}

    def by_metadata(both: bool) -> dict[str, Any]:
        user = chance.randrange(USERS)
        return ({"metadata[tier]": user % 2} if both else {}) | {"metadata[user]": f"u{user}"}

    return {
        "admission": admit,
        "list": lambda: get(SESSIONS, 20),
        "list, 100 from a cursor": lambda: get(SESSIONS, 1, limit=100, after=any_session()),
        "list by time": lambda: get(SESSIONS, 20, **between()),
        "list by metadata": lambda: get(SESSIONS, 10, **by_metadata(False)),
        "list by a common and a rare pair": lambda: get(SESSIONS, 10, **by_metadata(True)),
        "list of active sessions": lambda: get(SESSIONS, 0, status="active"),
        "transcript": lambda: get(f"{SESSIONS}/{any_session()}/transcript", MESSAGES),
        "usage by day": lambda: get("/usage", DAYS, start=first_day),
        "usage by day, key and model": lambda: get(
            "/usage", 1_000, start=first_day, group_by="day,key_id,model"
        ),
        "a session's ledger": lambda: get("/usage/ledger", 1, session_id=any_session()),
    }


def time_ms(case: Callable[[], object], most_s: float = 8) -> list[float]:
    """A slow case gets fewer samples."""
    taken, end_s = list[float](), time.perf_counter() + most_s
    while len(taken) < SAMPLES + WARMING and (len(taken) <= WARMING or time.perf_counter() < end_s):
        began_s = time.perf_counter()
        case()
        taken.append(1000 * (time.perf_counter() - began_s))
    return taken[WARMING:]


def measure(filler: Filler, url: str, folder: Path) -> None:
    env, key = {"ANTIPHON_DATABASE_URL": url}, f"Bearer {filler.secrets[0]}"
    with (
        running_server(folder, "--models", "echo", env=env) as server,
        httpx.Client(
            base_url=server.base_url,
            headers={"Authorization": key},
            trust_env=False,
            timeout=30,
        ) as http,
    ):
        for name, case in cases(filler, http).items():
            median, p95 = np.percentile(taken := time_ms(case), [50, 95])
            figures = f"median {median:6.1f} ms, p95 {p95:6.1f} ms, of {len(taken)}"
            print(f"  {name:36}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=DATABASES)
    parser.add_argument("--sizes", default="100000,1000000")
    args = parser.parse_args()
    with scratch_database(args.database) as (url, folder), opened(url) as database:
        filler = Filler(database)
        with database.begin() as db:
            for table in Project, ApiKey:
                db.execute(update(table).values(limits=LIMITS))
        for size in map(int, args.sizes.split(",")):
            began_s = time.monotonic()
            filler.fill_to(size)
            print(f"{size} sessions, filled in {time.monotonic() - began_s:.0f} s", flush=True)
            measure(filler, url, folder)


if __name__ == "__main__":
    main()
