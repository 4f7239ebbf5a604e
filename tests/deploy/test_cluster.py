"""The chart against a real API server, and its pods' commands as real processes."""

import os
import re
import subprocess
import sys
import tomllib
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx
import pytest

from load.delegation.llama import free_port
from tests.api.client import calling, eventually
from tests.deploy.chart import FIELDS, SECRET, VALUES, helm, launched, pod_of, render
from tests.deploy.kubernetes import running_kubernetes
from tests.server import KEY, PROGRAM

pytestmark = pytest.mark.soak
# Their definitions come with KEDA and the Prometheus operator.
CUSTOM = "ScaledObject", "TriggerAuthentication", "PodMonitor"


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with running_kubernetes(tmp_path_factory.mktemp("kubernetes")) as running:
        yield running


def create(kubernetes, path, body, **params):
    response = kubernetes.api.post(path, json=body, params={"fieldValidation": "Strict"} | params)
    assert response.status_code == 201, response.text
    return response.json()


@pytest.mark.parametrize("case", VALUES)
def test_the_api_server_accepts_each_object(kubernetes, case):
    inside = "namespaces/default"
    for (kind, _), one in render(VALUES[case]).items():
        if kind in CUSTOM:
            continue
        group = "api/v1" if one["apiVersion"] == "v1" else f"apis/{one['apiVersion']}"
        plural = "ingresses" if kind == "Ingress" else f"{kind.lower()}s"
        path = f"/{group}/{plural}" if kind.startswith("Cluster") else f"/{group}/{inside}/{plural}"
        create(kubernetes, path, one, dryRun="All")


def test_helm_installs_and_upgrades_it_and_a_gateway_finds_its_address(kubernetes, tmp_path):
    # Nothing here would run the migration's Job.
    words = "upgrade", "--install", "--no-hooks", "--kubeconfig", kubernetes.config, "antiphon"
    for values in "", "image: {tag: next}":
        done = helm(*words, values=values)
        assert done.returncode == 0, done.stderr

    path = "/apis/apps/v1/namespaces/default/deployments/antiphon-gateway"
    pod = pod_of(kubernetes.api.get(path).json())
    (first,) = pod["initContainers"]
    assert first["image"] == "antiphon:next"
    path = f"/api/v1/namespaces/default/serviceaccounts/{pod['serviceAccountName']}/token"
    (tmp_path / "token").write_text(create(kubernetes, path, {"spec": {}})["status"]["token"])
    (tmp_path / "ca.crt").write_bytes(kubernetes.authority.read_bytes())

    def advertised(name, annotations, **addresses):
        status = {"addresses": [{"type": kind, "address": ip} for kind, ip in addresses.items()]}
        node = {"metadata": {"name": name, "annotations": annotations}, "status": status}
        create(kubernetes, "/api/v1/nodes", node)
        env = {"NODE_NAME": name, "KUBERNETES_SERVICE_HOST": "127.0.0.1"}
        env["KUBERNETES_SERVICE_PORT"] = str(kubernetes.api.base_url.port)
        command = [sys.executable, *first["command"][1:], tmp_path, tmp_path / "out"]
        subprocess.run(command, env=env, check=True)
        return tomllib.loads((tmp_path / "out").read_text())["gateway"]["advertise"]

    both = {"InternalIP": "10.0.0.2", "ExternalIP": "203.0.113.7"}
    assert advertised("a", {}, InternalIP="10.0.0.1") == ["10.0.0.1"]
    assert advertised("b", {}, **both) == ["203.0.113.7"]
    assert advertised("c", {"antiphon/public-ip": "203.0.113.8"}, **both) == ["203.0.113.8"]


@pytest.mark.parametrize("databases", ["postgresql"], indirect=True)
def test_the_pods_commands_make_a_fleet_that_answers_its_probes_and_a_call(databases, tmp_path):
    rendered = render(
        "gateway: {media: 1, models: [echo], udp: {lookUpAddress: false}}\n"
        "workerDefaults: {models: [echo]}"
    )

    def start(kind, name):
        """On loopback and free ports, and otherwise as it is."""
        (container,) = pod_of(rendered[kind, name])["containers"]
        fields = dict.fromkeys(FIELDS, "127.0.0.1") | {"metadata.name": name}
        args, env = launched(container, secret, fields)
        ports = {one["containerPort"]: free_port() for one in container.get("ports", ())}
        line = " ".join(args).replace("0.0.0.0", "127.0.0.1")
        line = re.sub(r"(?<=port=)\d+", lambda found: str(ports[int(found[0])]), line)
        env |= {"PATH": os.environ["PATH"], "ANTIPHON_DATA_DIR": str(tmp_path / name)}
        process = stack.enter_context(subprocess.Popen([PROGRAM, *line.split()], env=env))
        stack.callback(process.kill)
        named = {one["name"]: ports[one["containerPort"]] for one in container.get("ports", ())}
        for probe in (one["httpGet"] for key, one in container.items() if key.endswith("Probe")):
            eventually(lambda probe=probe: answers(named[probe["port"]], probe["path"]))
        return process, named

    with databases.fresh(migrated=False) as url, ExitStack() as stack:
        secret = SECRET | {"ANTIPHON_DATABASE_URL": url, "ANTIPHON_API_KEY": KEY}
        assert start("Job", "migrate")[0].wait(120) == 0
        worker, _ = start("Deployment", "worker-cpu")
        gateway, ports = start("Deployment", "gateway")
        eventually(lambda: answers(ports["http"], "/health/ready"))
        server = SimpleNamespace(base_url=f"http://127.0.0.1:{ports['http']}/v1", key=KEY)
        with calling(server) as call:
            call.assert_echoes()
            gateway.terminate()
            eventually(lambda: not answers(ports["http"], "/health/serving"))
            call.assert_echoes()
            call.close()
        worker.terminate()
        assert gateway.wait(120) == worker.wait(120) == 0


def answers(port, path):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False).is_success
