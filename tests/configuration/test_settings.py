"""Settings from the environment, a file and the command line, through the real entry point."""

import re
from pathlib import Path

import httpx
import pytest

from antiphon.api.configuration import exposure
from antiphon.api.configuration.declared import SETTINGS
from tests.server import running_server

ROOT = Path(__file__).parents[2]
FILE = """# Réglages
data_dir = "état"
api_key = "sk-antiphon-from-the-file"
webhook_allow = ["10.1.0.0/16", "127.0.0.1"]
backend_url = "http://gpu-1:8000/v1"
backend_timeout_s = 12.0

[backend_models]
"gpt-*" = "Qwen/Qwen3-8B"

[serve]
models = ["echo"]
media = 2
udp_port = 0
"""


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "DATABSE_URL",
            "x",
            "ANTIPHON_DATABSE_URL is not a setting. Did you mean ANTIPHON_DATABASE_URL?",
        ),
        ("api_key", "x", "Did you mean ANTIPHON_API_KEY?"),
        ("PORT", "9000", "ANTIPHON_PORT is not a setting. Did you mean the option --port?"),
        ("DEVICE", "cudda", "ANTIPHON_DEVICE must be cpu or cuda. Did you mean cuda?"),
        ("HISTORY_TOKENS", "2k", "ANTIPHON_HISTORY_TOKENS must be a whole number"),
        ("BACKEND_TIMEOUT_S", "nan", "ANTIPHON_BACKEND_TIMEOUT_S must be a number"),
        ("LANGUAGE_MODEL_URL", "gpu:8000", "ANTIPHON_LANGUAGE_MODEL_URL must be a URL"),
        ("BACKEND_MODELS", '{"a": {"key": "hunter2"', "ANTIPHON_BACKEND_MODELS is not valid JSON"),
        ("DATABASE_URL", "me:hunter2@db/antiphon", "ANTIPHON_DATABASE_URL must be a URL"),
    ],
)
def test_a_wrong_variable_stops_the_start(antiphon, name, text, message):
    status, output = antiphon("serve", **{name: text})
    assert status == 1
    assert message in output
    assert "hunter2" not in output


def test_all_faults_are_named_at_once_and_other_commands_only_warn(antiphon, tmp_path):
    assert len(antiphon("serve", DEVICE="gpu", VOISES="x", TLS="yes")[1].splitlines()) == 3
    status, output = antiphon("keys list", DATA_DIR=str(tmp_path), DATABSE_URL="x")
    assert status == 0
    assert "warning: ANTIPHON_DATABSE_URL" in output


def test_variables_of_kubernetes_clients_and_tests_stop_nothing(antiphon):
    injected = {}
    for service in "", "GATEWAY_", "WORKER_CPU_", "METRICS_":
        injected |= {
            f"{service}SERVICE_HOST": "10.96.0.7",
            f"{service}SERVICE_PORT": "80",
            f"{service}SERVICE_PORT_HTTP": "80",
            f"{service}PORT": "tcp://10.96.0.7:80",
            f"{service}PORT_80_TCP": "tcp://10.96.0.7:80",
            f"{service}PORT_80_TCP_PROTO": "tcp",
            f"{service}PORT_80_TCP_PORT": "80",
            f"{service}PORT_3478_UDP_ADDR": "10.96.0.7",
        }
    injected["V6_PORT"] = "udp://[fd00::7]:3478"
    others = {"URL": "x", "BASE_URL": "x", "TEST_SEED": "1", "EMPTY": " "}
    assert antiphon("serve", **injected, **others) == (0, "")


def test_every_variable_in_the_source_is_declared_and_in_the_manual():
    def named(*patterns):
        texts = (path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
        return {name for text in texts for name in re.findall(r"\bANTIPHON_\w*[A-Z]\b", text)}

    declared = {setting.variable for setting in SETTINGS.values()}
    assert named("api/**/*.py", "inference/**/*.py") - declared == set()
    assert declared - named("docs/*.md") == set()


def test_the_command_line_wins_and_then_the_environment(antiphon, tmp_path):
    status, output = antiphon("config check serve --media 3", FILE, BACKEND_URL="http://gpu-2/v1")
    assert status == 0
    assert {
        "--media 3 -",
        "--models echo -",
        "--port 8000 -",
        f"ANTIPHON_DATA_DIR {tmp_path}/état file",
        "ANTIPHON_API_KEY (secret) file",
        "ANTIPHON_WEBHOOK_ALLOW 10.1.0.0/16,127.0.0.1 file",
        "ANTIPHON_BACKEND_TIMEOUT_S 12 file",
        "ANTIPHON_BACKEND_URL http://gpu-2/v1 environment",
        "ANTIPHON_HISTORY_TOKENS 2048 default",
    } <= set(output.splitlines())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(antiphon, encoding):
    saved = FILE.replace("\n", "\r\n").encode(encoding)
    assert antiphon("config check", saved) == (0, antiphon("config check", FILE)[1])


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ('bakend_url = "x"', "bakend_url is not a setting. Did you mean backend_url?"),
        ('ANTIPHON_DEVICE = "cpu"', "Did you mean device?"),
        ("workers = 2", "Did you mean workers under [serve]?"),
        ("[server]", "Did you mean [serve]?"),
        ("serve = 1", "serve must be a table"),
        ("[serve]\nudp-port = 1", "serve.udp-port is not a setting. Did you mean udp_port?"),
        ("[serve]\nport = 70000", "serve.port: must be from 0 to 65535"),
        ("[serve]\nport = true", "serve.port: must be one number or string"),
        ('[serve]\nport = "eighty"', "serve.port: cannot be 'eighty'"),
        ('[serve]\nmodels = ["ecko"]', "The nearest choice is echo"),
        ("[serve]\nmodels = []", "serve.models: must not be empty"),
        ('[serve]\ntls = "proxy"', "tls belongs at the top of the file, above [serve]"),
        ('device = "gpu"', "device must be cpu or cuda"),
        ('api_key = "a\\u0000"', "api_key holds a NUL"),
        ("api_key = false", "api_key must be in quotes"),
        ("\napi_key = hunter2", "is not valid TOML: Invalid value (at line 2"),
        (FILE.encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_a_wrong_file_stops_the_start(antiphon, file, message):
    status, output = antiphon("serve", file)
    assert status == 1
    assert "antiphon.toml" in output
    assert message in output
    assert "hunter2" not in output


def test_a_missing_file_and_a_wrong_option_are_named(antiphon, tmp_path):
    assert antiphon("serve", CONFIG=f"{tmp_path}/no.toml") == (
        1,
        f"antiphon: Cannot read {tmp_path}/no.toml: No such file or directory.\n",
    )
    status, output = antiphon("serve --wokers 2")
    assert status == 2
    assert "Did you mean --workers?" in output


def test_check_finds_what_the_gateways_parts_would_refuse(antiphon):
    wrong = {"WEBHOOK_ALLOW": "10.1.0.0/99", "ENCRYPTION_KEY": "short", "BACKEND_URL": "gpu-1"}
    status, output = antiphon("config check", **wrong)
    assert status == 1
    assert all(f"ANTIPHON_{name}" in output for name in wrong)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7"])
def test_leaving_loopback_needs_a_word_on_tls(antiphon, host):
    status, output = antiphon(f"serve --host {host}")
    assert status == 1
    assert "ANTIPHON_TLS=proxy" in output
    assert antiphon("serve", f'[serve]\nhost = "{host}"')[0] == 1
    assert antiphon(f"serve --host {host}", TLS="proxy") == (0, "")
    status, output = antiphon(f"serve --host {host}", TLS="none")
    assert status == 0
    assert "unencrypted" in output


def test_loopback_has_many_names_and_the_empty_host_is_none_of_them():
    assert all(map(exposure.is_loopback, ["127.0.0.1", "127.1", "127.0.0.2", "::1", "localhost"]))
    assert not any(map(exposure.is_loopback, ["", "0"]))


def test_a_server_and_its_children_run_on_the_file(tmp_path):
    (path := tmp_path / "antiphon.toml").write_text(FILE, "utf-8-sig", newline="\r\n")
    env = {"ANTIPHON_CONFIG": str(path), "ANTIPHON_DATA_DIR": None, "ANTIPHON_API_KEY": None}
    env["ANTIPHON_PORT"] = "tcp://10.96.0.7:80"
    with running_server(tmp_path / "état", env=env) as server:
        headers = {"Authorization": "Bearer sk-antiphon-from-the-file"}
        models = httpx.get(f"{server.base_url}/models", headers=headers, timeout=60).json()
        assert [model["id"] for model in models["data"]] == ["echo"]
        assert len(server.processes("media")) == 2
        assert (tmp_path / "état" / "antiphon.db").exists()
