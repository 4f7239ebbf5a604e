"""Kills the client, the api process or the database in mid-call, then audits the books.

python -m load.records.kills [--runs 100] [--victims client,api,database]
"""

import argparse
import json
import math
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import update

from antiphon.api.store.account_tables import OutboxRow
from tests.api.client import rest
from tests.backend import scripted
from tests.databases import dump, opened
from tests.fake_stripe import running_stripe
from tests.postgres import running_postgres
from tests.records.helpers import TALKER
from tests.server import running_server

VICTIMS = ("client", "api", "database", "media")
MICROS_PER_S, MICROS_PER_ANSWER = 1_000, 190
PLAN = {
    "voice_prices": {"*": {"micros_per_minute": 60 * MICROS_PER_S}},
    "backend_prices": {
        "*": {"input_micros_per_million": 1_000_000, "output_micros_per_million": 10_000_000}
    },
}
PROJECT = "/v1/organization/projects/default"
OPERATOR_KEY = "sk-antiphon-operator-for-kill-runs"
PATIENCE_S = 90


@dataclass(frozen=True)
class Audit:
    """Of one call, against what its client saw."""

    finals: int
    finals_lost: int
    turns_doubled: int
    billed_s: int
    lost_s: float
    overcharged_s: int
    answers: int
    answers_lost: int
    answers_overcharged: int
    mispriced: bool


@dataclass(frozen=True)
class Outcome:
    calls: list[Audit]
    ledger_micros: int
    stripe_micros: int
    stripe_events: int
    reconciled: bool


def until[T](probe: Callable[[], T]) -> T:
    deadline_s = time.monotonic() + PATIENCE_S
    while not (found := probe()):
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"Waited {PATIENCE_S} s in vain.")
        time.sleep(0.1)
    return found


class Client:
    def __init__(self, server: Any, seed: float, log: Path) -> None:
        url = server.base_url.replace("http", "ws", 1) + "/live/sessions"
        command = [sys.executable, str(Path(__file__).with_name("caller.py")), url, str(seed)]
        with log.open("w") as output:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output)
        assert self._process.stdin
        self._process.stdin.write(f"{server.key}\n".encode())
        self._process.stdin.flush()
        self._log, self.gone_s = log, math.inf

    def told(self, kind: str) -> list[tuple[Any, float]]:
        lines = map(json.loads, self._log.read_text().split("\n")[:-1])
        return [(value, at_s) for name, value, at_s in lines if name == kind]

    def kill(self) -> None:
        self._process.kill()
        self.finish()

    def finish(self) -> None:
        self._process.communicate(timeout=PATIENCE_S)
        self.gone_s = min(self.gone_s, time.monotonic())


class Site:
    """A server whose default project has subscribed at a Stripe that often fails."""

    def __init__(self, stack: ExitStack, kind: str, seed: int) -> None:
        self._chance, self._clients = random.Random(seed), list[Client]()
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = f"sqlite:///{self._folder / 'antiphon.db'}"
        if kind == "postgresql":
            self._postgres = stack.enter_context(running_postgres())
            url = self._postgres.url()
        self._stripe = stripe = stack.enter_context(running_stripe())
        env = stripe.env | stack.enter_context(scripted()).env | TALKER
        env |= {"ANTIPHON_DATABASE_URL": url, "ANTIPHON_OPERATOR_KEY": OPERATOR_KEY}
        env |= {"ANTIPHON_STRIPE_WEBHOOK_SECRET": "whsec_kills"}
        self._server = stack.enter_context(
            running_server(self._folder, "--models", "echo", env=env)
        )
        self._database = stack.enter_context(opened(url))
        stack.callback(self._kill_clients)
        self._post("/v1/organization/plans/metered", json=PLAN)
        page = {"plan": "metered", "success_url": "https://shop.test"}
        stripe.complete_checkout(self._post(f"{PROJECT}/billing/checkout", json=page)["url"])
        body, signature = stripe.signed(stripe.events[0], "whsec_kills")
        headers = {"Stripe-Signature": signature}
        self._post("/v1/billing/stripe/webhook", content=body, headers=headers)
        fates = random.Random(seed)
        stripe.fault = lambda path: fates.choice([None, None, None, 500, "unanswered"])

    def run(self, victims: Sequence[str], longest_s: float) -> None:
        """Two calls, during which each victim is killed at a moment of its own."""
        chance, pids = self._chance, {}
        if {"api", "media"} & set(victims):
            pids = {one["role"]: one["pid"] for one in self._server.status()["processes"]}
        for _ in range(2):
            log = self._folder / f"client-{len(self._clients)}"
            self._clients.append(Client(self._server, chance.random(), log))
        clients = self._clients[-2:]
        until(lambda: all(client.told("started") for client in clients))
        for victim in chance.sample(victims, len(victims)):
            time.sleep(chance.uniform(0, longest_s / len(victims)))
            if victim == "client":
                clients[0].kill()
            elif victim == "database":
                self._postgres.kill()
            else:
                os.kill(pids[victim], signal.SIGKILL)
        # So some calls end while api or the database is away, and some after.
        for client in clients:
            time.sleep(chance.uniform(0, longest_s / 4))
            if client.gone_s == math.inf:
                client.finish()
        if "database" in victims:
            self._postgres.start()
        until(lambda: rest(self._server, "/health/ready").is_success)

    def audit(self) -> Outcome:
        until(lambda: all(row["closed_at"] for row in self._rows("sessions")))
        self._stripe.fault = lambda path: None
        # There is no need to sit out a backoff.
        with self._database.begin() as db:
            db.execute(update(OutboxRow).filter_by(status="pending").values(due_unix_ms=0))
        until(lambda: all(row["status"] == "delivered" for row in self._rows("outbox")))
        ledger = self._rows("ledger")
        lines = json.loads(self._server.command("billing", "reconcile", "--json"))["lines"]
        return Outcome(
            [self._audit(client, ledger) for client in self._clients],
            sum(row["amount_micros"] for row in ledger),
            self._stripe.counted(),
            len(self._stripe.usage),
            {line["verdict"] for line in lines} == {"agrees"},
        )

    def _audit(self, client: Client, ledger: list[dict[str, Any]]) -> Audit:
        [(session_id, _)], [(_, began_s)] = client.told("started"), client.told("starting")
        path = f"/v1/live/sessions/{session_id}/transcript?include=acknowledgements"
        stored = rest(self._server, path).json().get("data", [])
        finals = [message for message, _ in client.told("final")]
        turns = Counter(re.findall(r"t\d+", " ".join(one["text"] for one in stored)))
        own = [row for row in ledger if row["session_id"] == session_id]
        billed_s = sum(row["seconds"] for row in own)
        answers = sum(row["kind"] == "backend" for row in own)
        ended_s = min([client.gone_s, *(at_s for _, at_s in client.told("closed"))])
        # A second that has begun counts whole.
        most_s = min([math.ceil(ended_s - began_s), *(told for told, _ in client.told("closed"))])
        return Audit(
            finals=len(finals),
            finals_lost=sum(stored[at : at + 1] != [one] for at, one in enumerate(finals)),
            turns_doubled=turns.total() - len(turns),
            billed_s=billed_s,
            lost_s=max(0, len(client.told("frame")) / 50 - billed_s),
            overcharged_s=max(0, billed_s - most_s),
            answers=answers,
            answers_lost=max(0, len(client.told("answered")) - answers),
            answers_overcharged=max(0, answers - len(client.told("asked"))),
            mispriced=sum(row["amount_micros"] for row in own)
            != billed_s * MICROS_PER_S + answers * MICROS_PER_ANSWER,
        )

    def _kill_clients(self) -> None:
        for client in self._clients:
            if client.gone_s == math.inf:
                client.kill()

    def _rows(self, table: str) -> list[dict[str, Any]]:
        return list(dump(self._database, table)[table])

    def _post(self, path: str, **request: Any) -> Any:
        return rest(self._server, path, "POST", OPERATOR_KEY, **request).raise_for_status().json()


def play(kind: str, seed: int, runs: Sequence[Sequence[str]], longest_s: float = 6) -> Outcome:
    with ExitStack() as stack:
        site = Site(stack, kind, seed)
        for victims in runs:
            site.run(victims, longest_s)
        return site.audit()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--victims", default="client,api,database", help=", ".join(VICTIMS))
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    victims, kinds = args.victims.split(","), ["postgresql"] * 3 + ["sqlite"] * 2
    if not set(victims) <= set(VICTIMS):
        parser.error(f"--victims takes any of {', '.join(VICTIMS)}")
    shares: list[list[list[str]]] = [[] for _ in kinds]
    for number in range(args.runs):
        victim = victims[number % len(victims)]
        # SQLite has no process but api.
        able = [
            one
            for one, kind in zip(shares, kinds, strict=True)
            if victim != "database" or kind != "sqlite"
        ]
        min(able, key=len).append([victim])
    with ThreadPoolExecutor(len(kinds)) as pool:
        playing = [
            pool.submit(play, kind, 100 * args.seed + at, runs)
            for at, (kind, runs) in enumerate(zip(kinds, shares, strict=True))
            if runs
        ]
        outcomes = [one.result() for one in playing]
    calls = [call for outcome in outcomes for call in outcome.calls]
    print(f"runs: {dict(Counter(run[0] for runs in shares for run in runs))}, calls: {len(calls)}")
    for name in Audit.__annotations__:
        values = [getattr(call, name) for call in calls]
        print(f"{name}: {sum(values):g} in all, at most {max(values):g} in a call")
    for one in outcomes:
        agreement = f"ledger {one.ledger_micros}, Stripe {one.stripe_micros}"
        print(f"{agreement} in {one.stripe_events} events, reconciled: {one.reconciled}")


if __name__ == "__main__":
    main()
