"""The account's objects and rules, as Stripe documents them."""

import secrets
import time
from decimal import Decimal

from tests.fake_stripe.wire import Refusal

KEY = "sk_test_antiphon"
DAY_S = 86_400
_KINDS = {
    "cus": "customer",
    "mtr": "billing.meter",
    "price": "price",
    "cs": "checkout.session",
    "sub": "subscription",
    "bpc": "billing_portal.configuration",
    "bps": "billing_portal.session",
    "ed": "v2.core.event_destination",
    "thin": "v2.core.event",
}


def _list(items, params):
    items, limit = list(items)[::-1], int(params.get("limit", 10))
    if after := params.get("starting_after"):
        items = items[[one["id"] for one in items].index(after) + 1 :]
    return {"object": "list", "data": items[:limit], "has_more": len(items) > limit, "url": ""}


class Account:
    def __init__(self):
        self.clock = time.time
        self.objects = {prefix: {} for prefix in _KINDS}
        # The meter events that count, and all events in the order that they happened.
        self.usage, self.events = [], []
        # While set, a meter event is answered as good and then rejected with this code.
        self.rejecting = None
        self._identifiers = {}

    # What customers and banks do.

    def complete_checkout(self, url):
        """Returns the subscription."""
        page = self._get("cs", url.rpartition("/")[2])
        assert page["status"] == "open", "the page has expired"
        items = [
            {"id": f"si_{secrets.token_hex(6)}", "object": "subscription_item"}
            | {"price": self._get("price", line["price"])}
            for line in page["line_items"]
        ]
        page["status"], customer = "complete", page["customer"]
        made = self._add("sub", customer=customer, status="active", items=_list(items, {}))
        self._emit("customer.subscription.created", made)
        self._emit("checkout.session.completed", page)
        return made

    def fail_payment(self, subscription):
        self._move(subscription, "past_due", "updated", "invoice.payment_failed")

    def pay(self, subscription):
        self._move(subscription, "active", "updated", "invoice.paid")

    def cancel(self, subscription):
        self._move(subscription, "canceled", "deleted")

    def counted(self, customer=None):
        return sum(one["value"] for one in self.usage if customer in (None, one["customer"]))

    def invoice(self, subscription):
        """All that the subscription has come to, in the currency's smallest unit and unrounded."""
        total = Decimal()
        for price in (item["price"] for item in subscription["items"]["data"]):
            if meter := price["recurring"].get("meter"):
                units = self._sum(meter, subscription["customer"], 0, 1 << 62)
                total += units * Decimal(price["unit_amount_decimal"])
            else:
                total += int(price["unit_amount"])
        return total

    # The API.

    def create_customer(self, params):
        return self._add("cus", **params)

    def list_meters(self, params):
        meters = self.objects["mtr"].values()
        return _list(
            (one for one in meters if params.get("status") in (None, one["status"])), params
        )

    def create_meter(self, params):
        if self._meter(params["event_name"]):
            raise Refusal("An active meter already exists for that event name.")
        return self._add("mtr", status="active", **params)

    def create_meter_event(self, params):
        now, name = self.clock(), params["event_name"]
        identifier, at = params.get("identifier"), int(params.get("timestamp", now))
        if not now - 35 * DAY_S <= at <= now + 300:
            raise Refusal("The timestamp must be in the past 35 days, or the next 5 minutes.")
        if now - self._identifiers.get(identifier, -DAY_S) < DAY_S:
            raise Refusal(f"An event already exists with identifier {identifier}.")
        self._identifiers[identifier or secrets.token_hex()] = now
        if not (meter := self._meter(name)):
            self._complain("no_meter_found", "no_meter")
        else:
            customer = params["payload"].get(meter["customer_mapping"]["event_payload_key"])
            value = params["payload"].get(meter["value_settings"]["event_payload_key"], "")
            if code := (
                self.rejecting
                or (customer not in self.objects["cus"] and "meter_event_customer_not_found")
                or (not (value.isdecimal() and len(value) <= 15) and "meter_event_invalid_value")
            ):
                self._complain("error_report_triggered", code)
            else:
                event = {"meter": meter["id"], "customer": customer, "value": int(value), "at": at}
                self.usage.append(event | {"identifier": identifier})
        return {"object": "billing.meter_event", **params}

    def list_summaries(self, params, meter):
        start, end = int(params["start_time"]), int(params["end_time"])
        step = {"day": DAY_S, "hour": 3_600}.get(params.get("value_grouping_window"))
        if start % (step or 60) or end % (step or 60):
            raise Refusal("The times must align with the grouping window.")
        self._get("mtr", meter), self._get("cus", params["customer"])
        step = step or end - start
        summaries = [
            {"id": f"mtrusg_{at}", "object": "billing.meter_event_summary"}
            | {"start_time": at, "end_time": at + step}
            | {"aggregated_value": float(self._sum(meter, params["customer"], at, at + step))}
            for at in range(start, end, step)
        ]
        return _list(summaries, params)

    def list_prices(self, params):
        prices = self.objects["price"].values()
        return _list((one for one in prices if one["lookup_key"] in params["lookup_keys"]), params)

    def create_price(self, params):
        if (params["recurring"].get("usage_type") == "metered") != ("meter" in params["recurring"]):
            raise Refusal("A metered price needs a meter.")
        if len(params.get("unit_amount_decimal", "").partition(".")[2]) > 12:
            raise Refusal("unit_amount_decimal has at most 12 decimal places.")
        if len(params["product_data"].get("unit_label", "")) > 12:
            raise Refusal("unit_label has at most 12 characters.")
        return self._add("price", **params)

    def create_checkout(self, params):
        self._get("cus", params["customer"])
        prices = [self._get("price", line["price"]) for line in params["line_items"]]
        if params["mode"] != "subscription" or len({one["currency"] for one in prices}) > 1:
            raise Refusal("Recurring prices need the subscription mode, and one currency.")
        for line, price in zip(params["line_items"], prices, strict=True):
            if ("quantity" in line) == ("meter" in price["recurring"]):
                raise Refusal("Quantity is required, except where usage_type is metered.")
        page = self._add("cs", status="open", **params)
        page["url"] = f"https://checkout.stripe.test/{page['id']}"
        return page

    def list_checkouts(self, params):
        return _list(self._of_customer("cs", params), params)

    def expire_checkout(self, params, page_id):
        if (page := self._get("cs", page_id))["status"] != "open":
            raise Refusal("Only an open Checkout Session can be expired.")
        page["status"] = "expired"
        return page

    def list_subscriptions(self, params):
        found = self._of_customer("sub", params)
        return _list((s for s in found if "status" in params or s["status"] != "canceled"), params)

    def update_subscription(self, params, subscription_id):
        subscription = self._get("sub", subscription_id)
        for change in params["items"]:
            (item,) = (one for one in subscription["items"]["data"] if one["id"] == change["id"])
            item["price"] = self._get("price", change["price"])
        self._emit("customer.subscription.updated", subscription)
        return subscription

    def list_portals(self, params):
        return _list(self.objects["bpc"].values(), params)

    def create_portal(self, params):
        return self._add("bpc", **params)

    def create_portal_session(self, params):
        self._get("cus", params["customer"]), self._get("bpc", params["configuration"])
        return self._add("bps", url=f"https://billing.stripe.test/{params['customer']}", **params)

    def list_destinations(self, params):
        shown = "webhook_endpoint.url" in params.get("include", ())
        found = [
            one | {"webhook_endpoint": {"url": one["webhook_endpoint"]["url"] if shown else None}}
            for one in self.objects["ed"].values()
        ]
        return {"data": found, "next_page_url": None}

    def create_destination(self, params):
        params["webhook_endpoint"]["signing_secret"] = f"whsec_{secrets.token_hex(16)}"
        made = self._add("ed", **params)
        shown = "webhook_endpoint.signing_secret" in params.get("include", ())
        return made if shown else made | {"webhook_endpoint": {"signing_secret": None}}

    def get_thin_event(self, params, event_id):
        return self._get("thin", event_id)

    def _add(self, prefix, **fields):
        made = {"id": f"{prefix}_{secrets.token_hex(8)}", "object": _KINDS[prefix], "metadata": {}}
        self.objects[prefix][made["id"]] = made = made | {"created": int(self.clock())} | fields
        return made

    def _get(self, prefix, object_id):
        if object_id not in self.objects[prefix]:
            raise Refusal(f"No such {_KINDS[prefix]}: '{object_id}'", 404)
        return self.objects[prefix][object_id]

    def _of_customer(self, prefix, params):
        owned = (
            one for one in self.objects[prefix].values() if one["customer"] == params["customer"]
        )
        return [one for one in owned if params.get("status", "all") in ("all", one["status"])]

    def _meter(self, name):
        active = (one for one in self.objects["mtr"].values() if one["status"] == "active")
        return next((one for one in active if one["event_name"] == name), None)

    def _sum(self, meter, customer, start, end):
        assert self.objects["mtr"][meter]["default_aggregation"] == {"formula": "sum"}
        own = (one for one in self.usage if (one["meter"], one["customer"]) == (meter, customer))
        return sum(one["value"] for one in own if start <= one["at"] < end)

    def _move(self, subscription, status, verb, invoice_event=None):
        subscription["status"] = status
        if invoice_event:
            self._emit(invoice_event, {"object": "invoice", "customer": subscription["customer"]})
        self._emit(f"customer.subscription.{verb}", subscription)

    def _emit(self, kind, about):
        event = {"id": f"evt_{secrets.token_hex(8)}", "object": "event", "type": kind}
        self.events.append(event | {"data": {"object": dict(about)}})

    def _complain(self, kind, code):
        thin = {"type": f"v1.billing.meter.{kind}", "livemode": False}
        reason = {"error_count": 1, "error_types": [{"code": code, "error_count": 1}]}
        data = {"developer_message_summary": "There is 1 invalid event", "reason": reason}
        made = self._add("thin", data=data, **thin)
        self.events.append({name: made[name] for name in ("id", "object", *thin)})
