import json

import openai
import pytest
from websockets.exceptions import InvalidStatus

from antiphon.api.cli.local import local_server
from tests.api import sockets
from tests.api.client import calling, failure, rest, sdk

SESSIONS = "/v1/live/sessions"
UNBUILT = [
    ("POST", "/live_1/accept", "SIP"),
    ("POST", "/live_1/reject", "SIP"),
    ("POST", "/live_1/refer", "SIP"),
]


def test_health_needs_no_key(echo_server):
    for path in "/health/live", "/health/ready":
        assert rest(echo_server, path, key="").status_code == 200


@pytest.mark.parametrize("key", ["", "sk-wrong"])
def test_every_other_route_needs_a_good_key(echo_server, key):
    posts = [("POST", path) for path in ("", "/live_1/hangup", "/live_1/ice_restart")]
    routes = [
        (method, SESSIONS + path) for method, path, *_ in [*UNBUILT, ("GET", "/live_1"), *posts]
    ]
    routes += [
        ("GET", "/v1/models"),
        ("POST", "/v1/live/client_secrets"),
        ("POST", "/v1/live/tickets"),
    ]
    for method, path in routes:
        assert failure(rest(echo_server, path, method, key)) == (401, "invalid_api_key")


@pytest.mark.parametrize(("method", "path", "feature"), UNBUILT)
def test_an_unbuilt_route_is_refused_by_name(echo_server, method, path, feature):
    response = rest(echo_server, SESSIONS + path, method)
    assert failure(response) == (400, "unsupported_feature")
    assert feature in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("path", "status", "code"),
    [
        ("/live/sessions/live_1/attach", 404, "not_found"),
        ("/live/sessions/live_1/fork", 404, "not_found"),
        ("/realtime", 404, "not_found"),
    ],
)
def test_other_websockets_are_refused_in_the_official_shape(echo_server, path, status, code):
    with pytest.raises(InvalidStatus) as caught, sockets.websocket(echo_server, path):
        pass
    response = caught.value.response
    assert (response.status_code, json.loads(response.body)["error"]["code"]) == (status, code)


def test_wrong_paths_and_methods_have_the_official_shape(echo_server):
    for path in "/v1/nothing", f"{SESSIONS}/live_1", f"{SESSIONS}/%00":
        assert failure(rest(echo_server, path)) == (404, "not_found")
    assert failure(rest(echo_server, SESSIONS, "PUT")) == (405, "method_not_allowed")


def test_another_projects_session_does_not_exist(echo_server):
    key = json.loads(echo_server.command("keys", "create", "--project", "other", "--json"))["key"]
    with calling(echo_server, key) as call, sdk(echo_server) as stranger:
        assert rest(echo_server, f"{SESSIONS}/{call.id}", key=key).json()["id"] == call.id
        assert failure(rest(echo_server, f"{SESSIONS}/{call.id}")) == (404, "not_found")
        with pytest.raises(openai.NotFoundError):
            stranger.live.sessions.hangup(call.id)
        call.assert_echoes()
    listing = echo_server.command("keys", "list")
    assert "other" in listing and key[-4:] in listing and key not in listing


def test_the_data_folder_leads_to_the_server_and_its_default_project(echo_server, monkeypatch):
    monkeypatch.setenv("ANTIPHON_DATA_DIR", str(echo_server.data_dir))
    local = local_server()
    assert local.base_url == echo_server.base_url
    with calling(echo_server, local.key) as call:
        assert rest(echo_server, f"{SESSIONS}/{call.id}").status_code == 200


def test_a_kept_alive_connection_can_upgrade(echo_server):
    with sockets.tcp(echo_server) as client:
        client.sendall(b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\n")
        sockets.read_until(client, b'"live"}')
        client.sendall(sockets.upgrade_request(echo_server))
        assert sockets.read_until(client, b"\r\n\r\n").startswith(b"HTTP/1.1 101")
