"""The token in the playground's link. It can only list models and make client secrets."""

import hmac
import time

from antiphon.api.fleet.roster import Roster

PREFIX = "pg_"
LIFETIME_S = 12 * 60 * 60


def playground_link(roster: Roster) -> str:
    # Browsers send a fragment to no server, so it stays out of proxies' logs.
    token = _token(roster, str(int(time.time()) + LIFETIME_S))
    return f"{roster.base_url.removesuffix('/v1')}/#{token}"


def is_valid(roster: Roster, token: str) -> bool:
    expiry = token.removeprefix(PREFIX).partition("_")[0]
    ours = hmac.compare_digest(token.encode(), _token(roster, expiry).encode())
    return ours and time.time() < int(expiry)


def _token(roster: Roster, expiry: str) -> str:
    signature = hmac.digest(roster.local_key.encode(), f"playground {expiry}".encode(), "sha256")
    return f"{PREFIX}{expiry}_{signature[:16].hex()}"
