"""Tries every route that the app has, so that a new one cannot go unguarded unnoticed."""

import re
import time

from starlette.routing import Route, WebSocketRoute
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from antiphon.api.fleet.roster import read_roster
from antiphon.api.http.credentials import Credentials
from antiphon.api.http.gateway import Gateway
from antiphon.api.http.routes import create_app
from antiphon.api.http.signalling import Signalling
from antiphon.api.store.tables import ToolCallRow
from tests.api.webrtc.raw import transport

# Under /v1, and takes a signature in place of a key.
OPEN = {("POST", "/v1/billing/stripe/webhook")}
PUBLIC = {
    "/health/live",
    "/health/ready",
    "/health/serving",
    "/{path:path}",
    "/",
    "/static/",
    "/static/sdk/",
}
FOR_PROJECT_READERS = {("GET", "/v1/project"), ("GET", "/v1/backend")}
FOR_SECRETS = ("/v1/live/sessions", "/v1/live/tickets")
# By a path's last word, for the routes that read the body before they look for the object.
BODIES = {"result": {"output": 1}, "ice_restart": transport()}


def add_tool_call(database, session, tool):
    row = ToolCallRow(
        id="toolcall_1",
        project_id=session["project_id"],
        session_id=session["session_id"],
        tool_id=tool["id"],
        name=tool["name"],
        status="accepted",
        attempts=1,
        kept=True,
        created_unix_ms=(now_ms := int(time.time() * 1000)),
        deadline_unix_ms=now_ms + 60_000,
    )
    with database.begin() as db:
        db.add(row)
    return row.id


def discover(database):
    """Each method and path of the server whose data folder the environment names."""
    gateway = Gateway(roster := read_roster(), database)
    app = create_app(gateway, Credentials(roster, database, ""), Signalling(gateway))
    for route in app.routes:
        if isinstance(route, WebSocketRoute):
            yield "WS", route.path
        elif isinstance(route, Route):
            yield from ((one, route.path) for one in sorted(route.methods - {"HEAD", "OPTIONS"}))
        else:
            yield "GET", f"{route.path}/"


def fill(path, ids):
    """`ids` has an object for the word before each parameter, such as `sessions`."""
    return re.sub(r"(\w+)/\{\w+\}", lambda found: f"{found[1]}/{ids.get(found[1], 'other')}", path)


def knock(fleet, method, path, key, body=None):
    """The status, and the text of the answer."""
    if method != "WS":
        response = fleet.ask(method, path, key, json=None if method == "GET" else body or {})
        return response.status_code, response.text
    url = fleet.first.base_url.replace("http", "ws", 1).removesuffix("/v1") + path
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        with connect(url, additional_headers=headers, proxy=None):
            return 101, ""
    except InvalidStatus as refusal:
        return refusal.response.status_code, refusal.response.body.decode()
