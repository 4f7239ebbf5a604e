"""What `antiphon billing` does and prints."""

import asyncio
import json
import sys
import time
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from antiphon.api.accounts import projects
from antiphon.api.accounts.audit import CLI
from antiphon.api.accounts.billing import account, plans, usage
from antiphon.api.accounts.billing.currencies import written
from antiphon.api.accounts.billing.ledger import COUNTS
from antiphon.api.accounts.billing.own_backend import SetBackend
from antiphon.api.accounts.billing.requests import Checkout, Portal
from antiphon.api.accounts.billing.service import Billing
from antiphon.api.accounts.billing.stripe_settings import SECRET_VARIABLE, WEBHOOK_PATH
from antiphon.api.cli.accounts import opened, read
from antiphon.api.cli.errors import CommandError
from antiphon.api.cli.table import print_table
from antiphon.api.delegation.tools.addresses import Reach
from antiphon.api.delegation.tools.sender import Sender
from antiphon.api.outbox.courier import Courier
from antiphon.api.store.billing_tables import PlanRow

_GROUPS = {"project": "project_id", "key": "key_id"}


def run(args: Namespace) -> int:
    try:
        sender = Sender(Reach.from_environment())
    except ValueError as error:
        raise CommandError(error) from None
    with opened() as database:
        actions = _Actions(Billing(database, sender), args)
        return int(asyncio.run(getattr(actions, args.action)()) or 0)


class _Actions:
    def __init__(self, billing: Billing, args: Namespace) -> None:
        self._billing, self._database, self._args = billing, billing.database, args

    async def plans(self) -> None:
        found = plans.listed(self._database)
        if not self._printed({"plans": [plans.describe(plan) for plan in found]}):
            _print_plans(found)

    async def plan(self) -> None:
        args = self._args
        if args.delete:
            plans.delete(self._database, CLI, args.id)
            if not self._printed({"id": args.id, "object": "plan", "deleted": True}):
                print(f"The plan '{args.id}' is deleted.")
            return
        before = next((one for one in plans.listed(self._database) if one.id == args.id), PlanRow())
        fields = {name: getattr(args, name) for name in ("currency", "default", "public")} | {
            "monthly_fee_micros": args.fee,
            "included_minutes": args.included_minutes,
            "voice_prices": _merged(before.voice_prices, args.voice),
            "backend_prices": _merged(before.backend_prices, args.backend),
        }
        plan = plans.save(self._database, CLI, args.id, read(plans.ChangePlan, fields))
        if not self._printed(plans.describe(plan)):
            _print_plans([plan])

    async def assign(self) -> None:
        plan_id = None if self._args.plan == "none" else self._args.plan
        await self._billing.set_plan(CLI, self._project_id(), plan_id)
        await self.show()

    async def suspend(self) -> None:
        account.set_suspended(self._database, CLI, self._project_id(), True)
        await self.show()

    async def reinstate(self) -> None:
        account.set_suspended(self._database, CLI, self._project_id(), False)
        await self.show()

    async def show(self) -> None:
        found = account.describe(self._database, self._project_id(), time.time())
        if self._printed(found):
            return
        row = found["month"] | {
            "plan": found["plan"] and found["plan"]["id"],
            "suspended": " and ".join(f"by {one}" for one in found["suspended_for"]) or False,
            "subscription": found["subscription"] and found["subscription"]["status"],
            found["currency"]: written(found["month"]["amount_micros"]),
        }
        columns = "plan", "suspended", "subscription", "seconds", "included_seconds"
        print_table([row], *columns, found["currency"])

    async def usage(self) -> None:
        args = self._args
        groups = [_GROUPS.get(name.strip(), name.strip()) for name in args.by.split(",")]
        if not set(groups) <= usage.GROUPS.keys():
            raise CommandError("--by takes any of day, project, key, kind and model.")
        query = {"start": args.start, "end": args.end, "group_by": ",".join(groups)}
        query["project_id"] = args.project and self._project_id()
        given = {name: value for name, value in query.items() if value is not None}
        if self._printed(found := usage.summarise(self._database, given, time.time())):
            return
        names, currency = self._project_names(), found["currency"]
        rows = [*found["data"], found["total"] | dict.fromkeys(groups, "") | {groups[0]: "total"}]
        for row in rows:
            row[currency] = written(row.pop("amount_micros"))
            row["project"] = names.get(row.get("project_id"), row.get("project_id"))
        shown = ["project" if name == "project_id" else name for name in groups]
        print(f"From {found['start']} to {found['end']}:")
        print_table(rows, *shown, *COUNTS[:-1], currency)

    async def backend(self) -> None:
        args, backends, project_id = self._args, self._billing.backends, self._project_id()
        if args.key_stdin and args.url is None:
            raise CommandError("--key-stdin needs --url, since a key is kept for one address only.")
        if args.url is not None:
            key = sys.stdin.readline() if args.key_stdin else ""
            backends.set(CLI, project_id, read(SetBackend, {"url": args.url, "key": key}))
        elif args.remove:
            backends.set(CLI, project_id, None)
        if not self._printed(found := backends.describe(project_id)):
            print_table([found], "url", "has_key")

    async def setup(self) -> None:
        payments, url = self._billing.payments, self._args.url
        if url is not None:
            if not url.startswith(("https://", "http://")):
                raise CommandError("--url takes this server's address, as in https://voice.example")
            url = url.rstrip("/").removesuffix(WEBHOOK_PATH).removesuffix("/v1") + WEBHOOK_PATH
        if self._printed(made := await payments.set_up(url)):
            return
        print(f"Stripe has the meters, the portal and the prices of {len(made['plans'])} plans.")
        if made["webhook_secrets"]:
            print(f"It will send events to {url}. Give the server this, shown only this once:")
            print(f"{SECRET_VARIABLE}={','.join(made['webhook_secrets'])}")
        elif url:
            print(f"It already sends events to {url}. Its dashboard shows the signing secrets.")
        else:
            print("To have it send events here, run this again with --url.")

    async def checkout(self) -> None:
        payments, args = self._billing.payments, self._args
        url = read(Checkout, {"plan": args.plan, "success_url": args.success_url}).success_url
        plan = plans.find(self._database, args.plan)
        self._print_url(await payments.checkout(self._project_id(), plan, url, url))

    async def portal(self) -> None:
        fields = read(Portal, {"return_url": self._args.return_url})
        self._print_url(await self._billing.payments.portal(self._project_id(), fields.return_url))

    async def reconcile(self) -> bool:
        payments, courier = self._billing.payments, Courier(self._database, CLI)
        self._billing.deliver_by(courier)
        # No server may be running to send what is due.
        await courier.flush()
        found = await payments.reconcile(self._args.days, self._args.fix)
        await courier.flush()
        differing = [asdict(line) for line in found.lines if line.verdict != "agrees"]
        faults = [line for line in differing if line["verdict"] in ("missing", "excess")]
        if not self._printed(asdict(found)):
            names = self._project_names()
            for line in differing:
                line |= {side: written(line[f"{side}_micros"]) for side in ("ledger", "stripe")}
                line["project"] = names[line["project_id"]]
            if differing:
                print_table(differing, "project", "meter", "day", "ledger", "stripe", "verdict")
            agreeing = len(found.lines) - len(differing)
            for complaint in found.complaints:
                print(f"Stripe has reported: {complaint}")
            for project_id in found.doubled:
                print(f"'{names[project_id]}' has two subscriptions, and both bill it. Cancel one.")
            print(f"{agreeing} of {len(found.lines)} daily sums agree.")
        return bool(faults or found.doubled)

    def _project_id(self) -> str:
        return projects.find(self._database, self._args.project).id

    def _project_names(self) -> dict[str | None, str]:
        return {one.id: one.name for one in projects.page(self._database, True, None, None)}

    def _print_url(self, url: str) -> None:
        if not self._printed({"url": url}):
            print(url)

    def _printed(self, record: Mapping[str, Any]) -> bool:
        """Prints it if JSON was asked for."""
        if self._args.json:
            print(json.dumps(record))
        return bool(self._args.json)


def _merged(before: dict[str, Any] | None, changes: list[tuple[str, Any]]) -> dict[str, Any]:
    return {model: price for model, price in ((before or {}) | dict(changes)).items() if price}


def _print_plans(found: list[PlanRow]) -> None:
    def show(prices: Mapping[str, Mapping[str, int]]) -> str | None:
        shown = (f"{model}={'/'.join(map(written, one.values()))}" for model, one in prices.items())
        return " ".join(shown) or None

    rows = [
        plans.describe(plan)
        | {"fee": f"{written(plan.monthly_fee_micros)} {plan.currency}"}
        | {"voice": show(plan.voice_prices), "backend": show(plan.backend_prices)}
        for plan in found
    ]
    print_table(rows, "id", "fee", "included_minutes", "default", "public", "voice", "backend")
