"""The account's HTTP side: keys, idempotency, signed events, and faults on request."""

import hashlib
import hmac
import json
import pkgutil
import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.fake_stripe.account import DAY_S, KEY, Account
from tests.fake_stripe.wire import Refusal, check, read_form

# Each has its method, its path, the account's function and the library's type of its parameters.
_ROUTES = """
POST /v1/customers create_customer :CustomerCreate
GET /v1/billing/meters list_meters .billing:MeterList
POST /v1/billing/meters create_meter .billing:MeterCreate
POST /v1/billing/meter_events create_meter_event .billing:MeterEventCreate
GET /v1/billing/meters/ID/event_summaries list_summaries .billing:MeterEventSummaryList
GET /v1/prices list_prices :PriceList
POST /v1/prices create_price :PriceCreate
GET /v1/checkout/sessions list_checkouts .checkout:SessionList
POST /v1/checkout/sessions create_checkout .checkout:SessionCreate
POST /v1/checkout/sessions/ID/expire expire_checkout .checkout:SessionExpire
GET /v1/subscriptions list_subscriptions :SubscriptionList
POST /v1/subscriptions/ID update_subscription :SubscriptionUpdate
GET /v1/billing_portal/configurations list_portals .billing_portal:ConfigurationList
POST /v1/billing_portal/configurations create_portal .billing_portal:ConfigurationCreate
POST /v1/billing_portal/sessions create_portal_session .billing_portal:SessionCreate
GET /v2/core/event_destinations list_destinations .v2.core:EventDestinationList
POST /v2/core/event_destinations create_destination .v2.core:EventDestinationCreate
GET /v2/core/events/ID get_thin_event .v2.core:EventRetrieve
"""


class FakeStripe(Account):
    def __init__(self):
        super().__init__()
        # Gives each request's fate: None, an HTTP status, or "unanswered" once it has taken effect.
        self.fault = lambda path: None
        self.headers, self._replies, self._lock = [], {}, threading.Lock()
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.http.stripe = self
        url = f"http://127.0.0.1:{self.http.server_port}"
        self.env = {"ANTIPHON_STRIPE_KEY": KEY, "ANTIPHON_STRIPE_URL": url, "NO_PROXY": "127.0.0.1"}

    def signed(self, event, secret=None, age_s=0):
        """The body and the signature, by default as the event's destination would get them."""
        if secret is None:
            destinations = self.objects["ed"].values()
            (to,) = (one for one in destinations if event["type"] in one["enabled_events"])
            secret = to["webhook_endpoint"]["signing_secret"]
        body = event if isinstance(event, bytes) else json.dumps(event).encode()
        at = int(time.time()) - age_s
        digest = hmac.new(secret.encode(), b"%d.%s" % (at, body), hashlib.sha256).hexdigest()
        return body, f"t={at},v1={digest}"

    def answer(self, method, target, headers, body):
        if headers["Authorization"] != f"Bearer {KEY}":
            raise Refusal(f"Invalid API Key provided: {headers['Authorization']}", 401)
        with self._lock:
            key, asked = headers["Idempotency-Key"], (target, body)
            at, earlier, reply = self._replies.get(key, (-DAY_S, None, None))
            if key and self.clock() - at < DAY_S:
                if earlier != asked:
                    raise Refusal(
                        "The key was used with other parameters.", 400, "idempotency_error"
                    )
                return reply
            reply = json.dumps(self._dispatch(method, target, body))
            self._replies[key] = self.clock(), asked, reply
            return reply

    def _dispatch(self, method, target, body):
        path, _, query = target.partition("?")
        params = json.loads(body) if path.startswith("/v2") and body else read_form(body or query)
        for verb, pattern, function, kind in map(str.split, _ROUTES.strip().splitlines()):
            if verb == method and (found := re.fullmatch(pattern.replace("ID", r"(\w+)"), path)):
                check(params, pkgutil.resolve_name(f"stripe.params{kind}Params"))
                return getattr(self, function)(params, *found.groups())
        raise Refusal(f"Unrecognized request URL ({method}: {path}).", 404)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        stripe, status = self.server.stripe, 200
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            return
        stripe.headers.append(dict(self.headers))
        try:
            if isinstance(fault := stripe.fault(self.path), int):
                raise Refusal("Try again later.", fault, "api_error")
            reply = stripe.answer(self.command, self.path, self.headers, body.decode())
        except Refusal as refusal:
            status, reply = refusal.status, json.dumps(refusal.body)
        if fault != "unanswered":
            self.send_response(status)
            self.send_header("Content-Length", str(len(reply)))
            self.send_header("Request-Id", "req_1")
            self.end_headers()
            self.wfile.write(reply.encode())

    do_POST = do_GET

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def running_stripe():
    stripe = FakeStripe()
    threading.Thread(target=stripe.http.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield stripe
    finally:
        stripe.http.shutdown()
        stripe.http.server_close()
