import json
import subprocess
from pathlib import Path

import pytest

from antiphon.inference.composed import catalog
from antiphon.inference.composed.voices import installed
from antiphon.inference.engine import StartError
from antiphon.inference.link.messages import VoiceFacts
from tests.api.client import connected, rest
from tests.server import PROGRAM, running_server

JOHN = catalog.voices()["john"][0]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(installed.FOLDER_VARIABLE, str(tmp_path / "my voices"))
    return tmp_path / "my voices"


def voices(*args):
    done = subprocess.run([PROGRAM, "voices", *args], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def copy_of_john(path):
    """With a configuration that calls it Mexican."""
    published = catalog.fetch(JOHN) / JOHN.file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(published)
    config = json.loads(Path(f"{published}.json").read_text())
    config |= {"language": {"code": "es_MX"}, "espeak": {"voice": "es-419"}}
    Path(f"{path}.json").write_text(json.dumps(config))
    path.with_name("MODEL_CARD").write_text("## Dataset\n\n* License: CC0\n")
    return str(path)


def test_a_voice_is_installed_by_name_listed_and_removed(engines, tmp_path, monkeypatch, folder):
    source = catalog.piper_source("es_MX-juan-medium")
    copy_of_john(tmp_path / source.repository / source.file)
    monkeypatch.setenv(catalog.FOLDER_VARIABLE, str(tmp_path))
    facts = VoiceFacts("es-MX", "MIT; training data: CC0", None)
    assert installed.install("es_MX-juan-medium") == ("juan", facts)
    assert json.loads(voices("list", "--json"))["data"][-1] == facts.listed("juan")
    installed.remove("juan")
    assert not any(folder.iterdir())


@pytest.mark.parametrize(
    ("wanted", "options", "told"),
    [
        ("davefx", {}, "such as es_ES-davefx-medium"),
        ("pl_PL-gosia-medium", {}, "not one of en, es"),
        ("en_US-john-medium", {}, "'john' already"),
        ("none.onnx", {}, "none.onnx is missing"),
        ("bare.onnx", {}, "bare.onnx.json is missing"),
        ("junk.onnx", {}, "does not work as a Piper voice"),
        ("junk.onnx", {"name": "../up"}, "cannot name a voice"),
        ("list.onnx", {}, "not a Piper voice's configuration"),
    ],
)
def test_a_bad_voice_is_refused_and_leaves_nothing(
    wanted, options, told, tmp_path, monkeypatch, folder
):
    monkeypatch.chdir(tmp_path)
    for name in "bare", "junk", "list":
        Path(f"{name}.onnx").write_text("not a model")
    Path("junk.onnx.json").write_text('{"espeak": {"voice": "es"}}')
    Path("list.onnx.json").write_text("[]")
    with pytest.raises(StartError, match=told):
        installed.install(wanted, **options)
    assert not list(folder.glob("*"))


@pytest.mark.parametrize(("name", "told"), [("john", "ANTIPHON_VOICES"), ("..", "No voice")])
def test_only_an_installed_voice_is_removed(name, told):
    with pytest.raises(StartError, match=told):
        installed.remove(name)


def test_the_endpoint_lists_each_voice_and_a_secret_is_checked(voice_server):
    listed = {voice["id"]: voice for voice in rest(voice_server, "/v1/voices").json()["data"]}
    assert (listed["john"]["language"], listed["john"]["licence"]) == ("en-US", "MIT")
    assert listed["john"]["models"] == ["antiphon-composed"]
    assert rest(voice_server, "/v1/voices", key="").status_code == 401
    session = {"model": "gpt-live-1", "antiphon": {"language": "xx"}}
    refused = rest(voice_server, "/v1/live/client_secrets", "POST", json={"session": session})
    assert "Use one of: en, es" in refused.json()["error"]["message"]


@pytest.mark.soak
def test_a_voice_from_a_file_speaks_in_a_call(tmp_path):
    assert "es-MX" in voices("install", copy_of_john(tmp_path / "juan.onnx"))
    with running_server(tmp_path / "data") as server, connected(server) as call:
        juan = rest(server, "/v1/voices").json()["data"][-1]
        assert (juan["id"], juan["language"], juan["licence"]) == ("juan", "es-MX", "CC0")
        call.start(model="gpt-live-1", audio={"output": {"voice": "juan"}})
        call.send({"type": "session.commentary.append", "content": "Hola.", "delegation_id": None})
        call.expect("session.commentary.appended")
        assert call.expect("session.output_transcript.delta")["delta"].strip() == "Hola."
        assert "did not load" not in server.output()
