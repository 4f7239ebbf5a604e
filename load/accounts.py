"""Times revocation, event webhooks and the return of a dead gateway's slots, on two gateways.

python -m load.accounts sqlite|postgresql
"""

import argparse
import random
import time
from collections.abc import Sequence

import numpy as np

from antiphon.api.accounts.events.announce import KIND, new_event
from antiphon.api.outbox.queue import enqueue
from load.scratch import DATABASES, scratch_database
from tests.accounts.fleet import Fleet, kill, refusal, running_fleet
from tests.api.client import calling, eventually
from tests.api.tools.hook import Answer, Hook
from tests.databases import opened

SAMPLES = 20
BACKLOG = 20_000
ENDED = "antiphon.session.ended"


def pause() -> None:
    """So that no sample falls in step with the server's polls."""
    time.sleep(random.uniform(0, 0.5))


def revocation_s(fleet: Fleet) -> float:
    """From asking one gateway to revoke a key, to the close of its call on the other."""
    key, path = fleet.key(fleet.project())
    with calling(fleet.second, key) as call:
        pause()
        began_s = time.monotonic()
        fleet.do("DELETE", path)
        call.ended()
        assert call.events[-1]["reason"] == "expired"
        return time.monotonic() - began_s


def delivery_s(fleet: Fleet, key: str, hook: Hook) -> float:
    """From sending `session.close`, to the arrival of its webhook."""
    hook.requests.clear()
    with calling(fleet.first, key) as call:
        pause()
        began_s = time.monotonic()
        call.close()
    return float(eventually(lambda: hook.requests)[0].monotonic_s - began_s)


def time_webhooks(fleet: Fleet) -> None:
    key, _ = fleet.key(project := fleet.project())

    def listen(hook: Hook) -> str:
        made = fleet.do("POST", "/v1/webhook_endpoints", key, url=hook.url, event_types=[ENDED])
        return str(made["id"])

    with Hook() as hook, Hook(Answer(delay_s=600)) as dead, opened(fleet.url) as database:
        listen(hook)
        show("webhook", [delivery_s(fleet, key, hook) for _ in range(SAMPLES)])
        lane, event = listen(dead), new_event("antiphon.quota.threshold", "backlog", 0, {})
        for first in range(0, BACKLOG, 500):
            with database.begin() as db:
                for number in range(first, first + 500):
                    enqueue(db, f"wh_{number}", KIND, lane, project.rpartition("/")[2], event)
        show("beside a dead endpoint", [delivery_s(fleet, key, hook) for _ in range(SAMPLES)])
        assert dead.requests
        fleet.do("DELETE", f"/v1/webhook_endpoints/{lane}", key)


def slot_back_s(fleet: Fleet) -> float:
    """From killing a gateway that has a project's only slot, to a start on the other."""
    key, _ = fleet.key(fleet.project(concurrent_sessions=1))
    with calling(fleet.second, key):
        began_s = time.monotonic()
        kill(fleet.second)
        assert refusal(fleet.first, key)
        eventually(lambda: refusal(fleet.first, key) is None)
        return time.monotonic() - began_s


def show(name: str, taken_s: Sequence[float]) -> None:
    figures = f"median {np.median(taken_s):5.2f} s, most {max(taken_s):5.2f} s, of {len(taken_s)}"
    print(f"{name:26}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=DATABASES)
    args = parser.parse_args()
    with scratch_database(args.database) as (url, folder), running_fleet(url, folder) as fleet:
        show("revocation", [revocation_s(fleet) for _ in range(SAMPLES)])
        time_webhooks(fleet)
        show("a dead gateway's slot", [slot_back_s(fleet)])


if __name__ == "__main__":
    main()
