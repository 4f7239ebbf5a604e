"""A server with one slow worker of three, which a real Prometheus scrapes."""

import json
import math
import re
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import pytest

from tests.api.client import calling, eventually, failure, rest
from tests.server import running_server
from tests.telemetry.scrapes import METRICS_KEY, Scrape, monitored

MONITORING = Path(__file__).parents[2] / "deploy/monitoring"
OPERATOR_KEY = "sk-antiphon-operator-of-telemetry"
SOURCES = {"network", "jitter_buffer", "link", "queue", "model", "delegation"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    env = monitored(
        ANTIPHON_TEST_SLOW_WORKER="worker-1",
        ANTIPHON_TEST_REPLIES="1",
        ANTIPHON_OPERATOR_KEY=OPERATOR_KEY,
        ANTIPHON_WORKER_VERSION="v7",
        ANTIPHON_REGION="north",
        ANTIPHON_LOG_FORMAT="json",
        ANTIPHON_LOG_LEVEL="info",
    )
    options = "--models", "echo", "--workers", 3, "--capacity", 15
    with running_server(tmp_path_factory.mktemp("monitored"), *options, env=env) as server:
        yield server


class Traffic:
    """Keeps a call on each worker, and answers the calls' delegations."""

    def __init__(self, server, stack):
        self._server, self._stack = server, stack
        self.calls, self._answered = [], set()

    def until(self, probe):
        deadline_s = time.monotonic() + 120
        while True:
            self._keep_up()
            if probe():
                return
            assert time.monotonic() < deadline_s, "it never happened"
            time.sleep(0.25)

    def _keep_up(self):
        # On a busy machine, a worker may stall and lose its call to another.
        idle = sum(not one.value for one in Scrape.of(self._server).find("sessions"))
        if len(self.calls) < 12:
            self.calls += [self._stack.enter_context(calling(self._server)) for _ in range(idle)]
        for call in self.calls:
            created = (e for e in call.events[:] if e["type"] == "session.delegation.created")
            for name in {event["delegation"]["id"] for event in created} - self._answered:
                self._answered.add(name)
                result = {"delegation_id": name, "content": "Done."}
                call.send({"type": "session.commentary.append", **result})


@pytest.fixture(scope="module")
def traffic(server):
    with ExitStack() as stack:
        traffic = Traffic(server, stack)
        traffic.until(lambda: traffic.calls)
        yield traffic


@pytest.fixture
def ask_prometheus(prometheus_installed, server, tmp_path):
    """It runs the shipped configuration, at this server's address and a faster pace."""
    folder = shutil.copytree(MONITORING, tmp_path / "monitoring")
    config, address = folder / "prometheus.yaml", server.base_url.split("/")[2]
    config.write_text(config.read_text().replace("127.0.0.1:8000", address).replace("15s", "1s"))
    (folder / "metrics-key").write_text(METRICS_KEY + "\n")
    subprocess.run(["promtool", "check", "config", config], check=True, timeout=60)
    options = f"--config.file={config}", "--web.listen-address=127.0.0.1:0"
    process = psutil.Popen(["prometheus", *options], cwd=tmp_path)
    try:
        [listener] = eventually(lambda: [c for c in process.net_connections() if not c.raddr])
        url = f"http://127.0.0.1:{listener.laddr.port}/api/v1/"
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            eventually(lambda: client.get("rules").is_success)
            yield lambda path, **query: client.get(path, params=query).json()["data"]
    finally:
        process.kill()
        process.wait()


def test_each_query_of_the_dashboard_returns_data(traffic, ask_prometheus):
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    empty = [one["expr"] for panel in dashboard["panels"] for one in panel.get("targets", [])]
    assert len(empty) > 20

    def has_data(query):
        query = re.sub(r"\$\w+", ".*", query.replace("$__rate_interval", "5m"))
        results = ask_prometheus("query", query=query)["result"]
        return any(math.isfinite(float(one["value"][1])) for one in results)

    def all_have_data():
        while empty and has_data(empty[-1]):
            empty.pop()
        return not empty

    try:
        traffic.until(all_have_data)
    finally:
        print("No data for:", empty[-1:])
    for variable in dashboard["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert ask_prometheus(f"label/{label}/values", **{"match[]": metric})
    known = ask_prometheus("label/__name__/values")
    for rule in ask_prometheus("rules")["groups"][0]["rules"]:
        assert rule["health"] != "err"
        assert set(re.findall(r"antiphon_\w+", rule["query"])) <= set(known)


def test_the_slow_worker_is_flagged_while_the_median_looks_well(server, traffic):
    traffic.until(lambda: Scrape.of(server).flagged(measure="model") == {"worker-1"})

    def quick_share(**labels):
        scrape = Scrape.of(server)
        quick = scrape.sum("delay_seconds_bucket", source="model", le="0.01", **labels)
        return quick / scrape.sum("delay_seconds_count", source="model", **labels)

    traffic.until(lambda: quick_share() > 0.5 > quick_share(worker="worker-1"))
    eventually(lambda: "worker-1 is far worse than its peers: model" in server.output())


def test_every_source_of_delay_is_kept_by_worker_engine_version_and_region(server, traffic):
    place = {"worker": "worker-2", "engine": "echo", "version": "v7", "region": "north"}

    def sources():
        return {s.labels["source"] for s in Scrape.of(server).find("delay_seconds_count", **place)}

    traffic.until(lambda: sources() == SOURCES)
    scrape = Scrape.of(server)
    replies = scrape.sum("reply_seconds_count", stage="total")
    assert scrape.sum("reply_seconds_sum", stage="total") == pytest.approx(0.18 * replies)
    assert not any(call.id in scrape.text for call in traffic.calls)


def test_promtool_finds_no_fault_in_the_exposition(prometheus_installed, server, traffic):
    text = Scrape.of(server).text
    ours = "".join(re.findall(r"^(?:# \w+ )?antiphon_(?!\w+_created\b).*\n", text, re.MULTILINE))
    subprocess.run(["promtool", "check", "metrics"], input=ours, text=True, check=True, timeout=60)


def test_a_session_takes_a_free_slot_and_is_logged_by_its_id(server, traffic):
    free = 45 - len(traffic.calls)
    eventually(lambda: Scrape.of(server).sum("free_slots") == free)
    with calling(server) as call:
        eventually(lambda: Scrape.of(server).sum("free_slots") == free - 1)
        call.connection.session.close()
        call.ended()
    eventually(lambda: f"{call.id} ended" in server.output())
    lines = [json.loads(line) for line in server.output().splitlines() if call.id in line]
    assert {line["session_id"] for line in lines} == {call.id}
    assert lines[0]["transport"] == "websocket" and lines[0]["region"] == "north"
    assert lines[-1]["reason"] == "close_requested" and lines[-1]["process"] == "media-0"
    scrape = Scrape.of(server)
    assert (scrape.sum("ended_sessions_total"), scrape.sum("failed_sessions_total")) == (1, 0)


def test_metrics_are_closed_to_projects_and_the_public(server):
    secret = rest(server, "/v1/live/client_secrets", "POST", json={"session": {"model": "echo"}})
    for key in "", "wrong", METRICS_KEY[:-1]:
        assert failure(rest(server, "/metrics", key=key)) == (401, "invalid_api_key")
    for key in server.key, secret.json()["value"]:
        assert failure(rest(server, "/metrics", key=key)) == (403, "insufficient_permissions")
    assert "antiphon_media_up" in rest(server, "/metrics", key=OPERATOR_KEY).text
    for path in "/v1/models", "/v1/organization/projects":
        assert failure(rest(server, path, key=METRICS_KEY)) == (401, "invalid_api_key")


def test_without_a_metrics_key_an_empty_one_opens_nothing(echo_server):
    assert failure(rest(echo_server, "/metrics", key="")) == (401, "invalid_api_key")
