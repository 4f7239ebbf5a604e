"""The REST routes, on a real server."""

import json
import subprocess
import uuid

import pytest

from antiphon.api.delegation.tools import limits
from antiphon.api.delegation.tools.requests import CreateTool
from tests.api.client import failure, rest
from tests.api.tools.hook import ALLOW_LOOPBACK, Answer, Hook
from tests.server import PROGRAM, running_server, server_env

# Never called.
URL = "https://tools.test/hook"
ROUTES = [
    *(("GET", "/v1/tools/ID"), ("PATCH", "/v1/tools/ID"), ("DELETE", "/v1/tools/ID")),
    *(("POST", "/v1/tools/ID"), ("POST", "/v1/tools/ID/rotate_secret")),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory, databases):
    folder = tmp_path_factory.mktemp("tools")
    with databases.fresh() as url:
        env = ALLOW_LOOPBACK | {"ANTIPHON_DATABASE_URL": url}
        with running_server(folder, "--models", "echo", env=env) as server:
            yield server


def new_key(server, project):
    return json.loads(server.command("keys", "create", "--project", project, "--json"))["key"]


def create(server, key=None, **fields):
    body = {"name": uuid.uuid4().hex, "url": URL} | fields
    return rest(server, "/v1/tools", "POST", key, json=body)


def test_a_tool_is_registered_changed_rotated_and_deleted(server):
    created = create(server, description="Books a table.", parameters={"type": "object"})
    tool = created.json()
    path, secret = f"/v1/tools/{tool['id']}", tool.pop("secret")
    assert created.status_code == 201 and secret.startswith("whsec_")
    assert (tool["read_only"], tool["idempotent"], tool["timeout_ms"]) == (False, False, 20_000)
    assert rest(server, path).json() == tool and tool in rest(server, "/v1/tools").json()["data"]
    changed = rest(server, path, "PATCH", json={"read_only": True, "url": None}).json()
    assert changed == tool | {"read_only": True, "updated_at": changed["updated_at"]}
    rotated = rest(server, f"{path}/rotate_secret", "POST").json()
    assert rotated["secret"] != secret
    assert rotated["previous_secret_expires_at"] == rotated["updated_at"] + 86_400
    assert failure(create(server, name=tool["name"])) == (409, "tool_exists")
    renamed = rest(server, path, "POST", json={"name": create(server).json()["name"]})
    assert failure(renamed) == (409, "tool_exists")
    assert rest(server, path, "DELETE").json()["deleted"]
    assert failure(rest(server, path)) == (404, "not_found")
    assert secret not in server.output()


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"name": "two words"}, "name"),
        ({"url": "file:///tmp/tool"}, "url"),
        ({"url": "http://"}, "url"),
        ({"url": "http://tools.test:99999"}, "url"),
        ({"url": "http://[tools"}, "url"),
        ({"url": "https://user:password@tools.test"}, "url"),
        ({"url": "http://127.0.0.2/"}, "url"),
        ({"url": "http://[::ffff:127.0.0.2]/"}, "url"),
        ({"parameters": {"type": "array"}}, "parameters.type"),
        ({"parameters": {"properties": {"day": {"type": "day"}}}}, "parameters"),
        ({"parameters": {"properties": {"day": {"pattern": "("}}}}, "parameters"),
        ({"parameters": {"$ref": "#/nowhere"}}, "parameters"),
        ({"parameters": {"description": "x" * 40_000}}, "parameters"),
        ({"timeout_ms": 0}, "timeout_ms"),
        ({"secret": "whsec_mine"}, "secret"),
    ],
    ids=range(15),
)
def test_a_bad_tool_is_refused_by_name(server, fields, param):
    path = f"/v1/tools/{create(server).json()['id']}"
    for response in create(server, **fields), rest(server, path, "PATCH", json=fields):
        assert (response.status_code, response.json()["error"]["param"]) == (400, param)


def test_a_schema_fetches_nothing(server, tmp_path):
    (file := tmp_path / "schema.json").write_text("{}")
    with Hook() as hook:
        for keyword in "$ref", "$schema":
            for target in hook.url, file.as_uri():
                assert create(server, parameters={keyword: target}).status_code == 400
    assert not hook.requests


def test_only_the_projects_key_reaches_its_tools(server):
    tool_id, stranger = create(server).json()["id"], new_key(server, "stranger")
    minted = rest(server, "/v1/live/client_secrets", "POST", json={"session": {"model": "echo"}})
    lists = [("GET", "/v1/tools"), ("POST", "/v1/tools"), ("GET", "/v1/tool_calls")]
    calls = [("GET", "/v1/tool_calls/ID"), ("POST", "/v1/tool_calls/ID/result")]
    for method, path in [*ROUTES, *lists, *calls]:
        for key in "", minted.json()["value"]:
            assert rest(server, path.replace("ID", tool_id), method, key).status_code == 401
    for method, path in ROUTES:
        response = rest(server, path.replace("ID", tool_id), method, stranger, json={})
        assert failure(response) == (404, "not_found")
    assert rest(server, "/v1/tools", key=stranger).json()["data"] == []


def test_the_list_pages_even_past_a_deleted_tool(server):
    key = new_key(server, "pages")
    ids = [create(server, key).json()["id"] for _ in range(5)]
    first = rest(server, "/v1/tools?limit=3", key=key).json()
    rest(server, f"/v1/tools/{first['last_id']}", "DELETE", key)
    second = rest(server, f"/v1/tools?limit=2&after={first['last_id']}", key=key).json()
    assert [tool["id"] for tool in first["data"] + second["data"]] == ids
    assert (first["has_more"], second["has_more"]) == (True, False)
    for query in "limit=0", "limit=x", "limit=101", "page=2", "after=%00":
        assert rest(server, f"/v1/tools?{query}").status_code == 400


def test_a_project_has_a_bounded_number_of_tools(shop, monkeypatch):
    monkeypatch.setattr("antiphon.api.delegation.tools.registry.MAX_TOOLS", 1)
    shop.register(URL)
    with pytest.raises(Exception, match="Delete one first"):
        shop.webhooks.registry.create(shop.project_id, CreateTool(name="second", url=URL))
    assert len(shop.webhooks.registry.all(shop.project_id)) == 1


def test_calls_are_listed_and_take_their_results(shop, tmp_path, database_url):
    """The server stands for a second gateway on the same database."""
    with Hook(Answer(1), Answer(2), Answer(b"", 202)) as hook:
        shop.register(hook.url)
        shop.call({"n": 1})
        shop.call({"n": 2}, store=False)
        call = shop.prepare(session_id="live_2")
        task = shop.start(call, lambda: shop.webhooks._posted)
    env = {"ANTIPHON_DATABASE_URL": database_url}
    with running_server(tmp_path, "--models", "echo", env=env) as server:
        key, path = new_key(server, "shop"), f"/v1/tool_calls/{shop.record().id}"

        def listed(query):
            return rest(server, f"/v1/tool_calls?{query}", key=key).json()["data"]

        def post(key, **body):
            return rest(server, f"{path}/result", "POST", key, json=body)

        (accepted,) = listed("limit=1")
        assert [accepted] == listed("status=accepted") == [rest(server, path, key=key).json()]
        older = listed(f"after={accepted['id']}")
        assert older == listed("session_id=live_1")
        assert [(one["arguments"], one["output"]) for one in older] == [
            (None, None),
            ('{"n": 1}', "1"),
        ]
        for foreign in rest(server, path), post(None, output=1):
            assert failure(foreign) == (404, "not_found")
        for bad in {}, {"output": 1, "error": "x"}, {"output": "x" * limits.MAX_REPLY_BYTES}:
            assert failure(post(key, **bad)) == (400, "invalid_value")
        assert post(key, error="Sold out.").json()["error_code"] == "tool_failed"
        assert failure(post(key, output=1)) == (409, "tool_call_closed")

    async def outcome():
        return await task

    assert "Sold out." in shop.run(outcome()).output


@pytest.mark.parametrize("variable", ["ANTIPHON_WEBHOOK_ALLOW", "ANTIPHON_ENCRYPTION_KEY"])
def test_a_bad_setting_stops_the_start_and_is_named(tmp_path, variable):
    command = [PROGRAM, "serve", "--port", "0", "--models", "echo"]
    env = server_env(tmp_path, {variable: "nonsense"})
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert result.returncode and variable in result.stderr and "Traceback" not in result.stderr
