"""The files for one machine: Compose, systemd, and the real proxy in front of a real server."""

import json
import ssl
import subprocess
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx
import pytest
from websockets.sync.client import connect

from load.delegation.llama import free_port
from tests.api.client import Call, eventually
from tests.deploy.programs import DEPLOY, need
from tests.server import PROGRAM


def check(*options, **variables):
    """What `antiphon config check` prints, if it accepts them."""
    return subprocess.check_output([PROGRAM, "config", "check", *options], env=variables, text=True)


@pytest.mark.parametrize("folder", ["compose", "systemd"])
def test_the_example_settings_are_accepted(folder, antiphon):
    status, output = antiphon("config check", CONFIG=f"{DEPLOY}/{folder}/antiphon.toml")
    assert status == 0
    assert "--models antiphon-composed echo" in output


@pytest.mark.soak
@pytest.mark.parametrize("files", [["compose.yaml"], ["compose.yaml", "compose.gpu.yaml"]])
def test_compose_gives_a_command_that_is_accepted(files):
    command = [need("docker-compose"), *(f"--file={name}" for name in files), "config"]
    options = {"cwd": DEPLOY / "compose", "capture_output": True, "text": True}
    assert "Set POSTGRES_PASSWORD" in subprocess.run(command, env={}, **options).stderr
    env = {"DOMAIN": "voice.example", "PUBLIC_IP": "203.0.113.7", "POSTGRES_PASSWORD": "p@ss/"}
    printed = subprocess.run([*command, "--format=json"], env=env, check=True, **options).stdout
    services = json.loads(printed)["services"]
    ours = services["antiphon"]
    mounted = {volume["target"]: volume["source"] for volume in ours["volumes"]}
    variables = ours["environment"]
    variables["ANTIPHON_CONFIG"] = mounted[variables["ANTIPHON_CONFIG"]]
    assert "203.0.113.7" in check(*ours["command"], **variables)
    # Plain HTTP and the database stay inside.
    assert {port["protocol"] for port in ours["ports"]} == {"udp"}
    assert "ports" not in services["postgres"]


@contextmanager
def caddy(folder, upstream):
    """Yields its address, and a client's context that trusts its own authority."""
    options = "admin off\nskip_install_trust\nauto_https disable_redirects\ndefault_bind 127.0.0.1"
    (folder / "Caddyfile").write_text(f"{{\n{options}\n}}\nimport {DEPLOY}/Caddyfile\n")
    address = f"localhost:{free_port()}"
    env = {"DOMAIN": address, "UPSTREAM": upstream, "HOME": folder, "XDG_DATA_HOME": folder}
    with subprocess.Popen([need("caddy"), "run"], cwd=folder, env=env) as process:

        def trusting():
            with suppress(OSError, httpx.TransportError):
                root = folder / "caddy/pki/authorities/local/root.crt"
                context = ssl.create_default_context(cafile=root)
                url = f"https://{address}/health/ready"
                return httpx.get(url, verify=context, trust_env=False).is_success and context

        try:
            yield address, eventually(trusting)
        finally:
            process.kill()


@pytest.mark.soak
def test_a_call_and_a_page_work_through_the_proxy(echo_server, tmp_path):
    headers = {"Authorization": f"Bearer {echo_server.key}"}
    with caddy(tmp_path, httpx.URL(echo_server.base_url).netloc.decode()) as (address, context):
        url = f"wss://{address}/v1/live/sessions"
        with connect(url, ssl=context, additional_headers=headers, proxy=None) as socket:
            call = Call(
                SimpleNamespace(recv_bytes=lambda: socket.recv(decode=False), send_raw=socket.send)
            )
            call.send({"type": "session.start", "session": {"model": "echo"}})
            call.expect("session.started")
            call.assert_echoes()
        # The playground's requests count as the server's own origin.
        page = headers | {"Origin": f"https://{address}"}
        with httpx.Client(base_url=f"https://{address}", verify=context, trust_env=False) as client:
            assert client.get("/v1/live/sessions", headers=page).status_code == 200
            assert client.get("/v1/live/sessions").status_code == 401
