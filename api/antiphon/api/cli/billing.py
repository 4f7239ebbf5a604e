"""`antiphon billing`. It works on the database, whether or not a server is running."""

import argparse
import re
from decimal import Decimal

from antiphon.api.cli import values

# Stripe takes no usage that is older.
MAX_DAYS = 35


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str, of_project: bool = False) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=summary, description=summary)
        if of_project:
            added.add_argument("project", help="its name or ID")
        added.add_argument("--json", action="store_true", help="print JSON")
        return added

    action("plans", "list the plans")
    _add_plan(action("plan", "make a plan, or change or delete one"))
    assign = action("assign", "put a project on a plan", True)
    assign.add_argument("plan", help="its ID, or 'none' for the default plan")
    action("show", "show a project's plan, standing and month so far", True)
    _add_usage(action("usage", "add up usage by day, project, key and model"))
    action("suspend", "refuse a project's calls", True)
    action("reinstate", "take a project's calls again", True)

    backend = action("backend", "show, set or remove a project's own backend", True)
    change = backend.add_mutually_exclusive_group()
    change.add_argument("--url", help="as in https://host/v1")
    change.add_argument("--remove", action="store_true", help="go back to the server's")
    backend.add_argument("--key-stdin", action="store_true", help="read its key from the input")

    setup = action("setup", "make the meters, prices, portal and webhooks in Stripe")
    setup.add_argument("--url", help="this server's public address, for Stripe's events")
    checkout = action("checkout", "print the address of a page where a project subscribes", True)
    checkout.add_argument("plan", help="its ID")
    checkout.add_argument("--success-url", required=True, help="where the customer goes after")
    portal = action("portal", "print the address of a project's invoices and cards", True)
    portal.add_argument("--return-url", help="where the customer goes after")
    reconcile = action("reconcile", "compare the ledger with Stripe; exit with 1 if they differ")
    reconcile.add_argument("--days", type=_days, default=MAX_DAYS, help="(default: %(default)s)")
    reconcile.add_argument("--fix", action="store_true", help="send what Stripe is missing")


def run(args: argparse.Namespace) -> int:
    from antiphon.api.cli import billing_actions

    return billing_actions.run(args)


def _add_plan(plan: argparse.ArgumentParser) -> None:
    plan.add_argument("id", help="letters, digits, underscores and hyphens")
    plan.add_argument("--currency", help="the same for all plans (default: usd)")
    plan.add_argument("--fee", type=values.micros, metavar="AMOUNT", help="for each month")
    plan.add_argument("--included-minutes", type=values.count, metavar="N", help="in each month")
    for flag, metavar, read, summary in [
        ("--voice", "MODEL=PRICE", _voice_price, "for a minute"),
        ("--backend", "MODEL=IN/[CACHED/]OUT", _backend_price, "for a million tokens"),
    ]:
        plan.add_argument(
            flag,
            action="append",
            default=[],
            type=read,
            metavar=metavar,
            help=f"{summary}. MODEL may be a pattern such as '*', and MODEL=none removes a price",
        )
    switch = argparse.BooleanOptionalAction
    plan.add_argument("--default", action=switch, help="for projects that have no plan")
    plan.add_argument("--public", action=switch, help="projects may subscribe by themselves")
    plan.add_argument("--delete", action="store_true", help="delete it")


def _add_usage(usage: argparse.ArgumentParser) -> None:
    usage.add_argument("--project", help="only this project's")
    usage.add_argument("--start", metavar="DATE", help="default: the first of the end's month")
    usage.add_argument("--end", metavar="DATE", help="the last day (default: today, by UTC)")
    usage.add_argument(
        "--by",
        default="project,kind,model",
        help="any of day, project, key, kind and model (default: %(default)s)",
    )


def _days(text: str) -> int:
    if not 1 <= (days := values.count(text)) <= MAX_DAYS:
        raise argparse.ArgumentTypeError(f"it must be from 1 to {MAX_DAYS}")
    return days


def _prices(text: str, counts: range, example: str) -> tuple[str, list[int]]:
    """Commas are refused, since one could be a decimal point."""
    model, _, given = text.rpartition("=")
    prices = [] if given.strip().lower() == "none" else [one.strip() for one in given.split("/")]
    readable = all(re.fullmatch(r"\d{1,7}(\.\d{1,6})?|\.\d{1,6}", one) for one in prices)
    if not (model.strip() and readable and len(prices) in (0, *counts)):
        message = f"{text!r} is no price. Write it as in {example}, with at most six decimals"
        raise argparse.ArgumentTypeError(message)
    return model.strip(), [int(Decimal(one) * 1_000_000) for one in prices]


def _voice_price(text: str) -> tuple[str, dict[str, int] | None]:
    model, prices = _prices(text, range(1, 2), "antiphon-composed=0.05")
    return model, {"micros_per_minute": prices[0]} if prices else None


def _backend_price(text: str) -> tuple[str, dict[str, int] | None]:
    model, prices = _prices(text, range(2, 4), "'gpt-*=1.25/10' or 'gpt-*=1.25/0.125/10'")
    if not prices:
        return model, None
    return model, {
        "input_micros_per_million": prices[0],
        "cached_micros_per_million": prices[-2],
        "output_micros_per_million": prices[-1],
    }
