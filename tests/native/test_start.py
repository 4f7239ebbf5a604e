"""Starting the engine as an operator would, and one call through real processes."""

import json
import re
import socket
import subprocess

import httpx2
import pytest
import torch
from huggingface_hub.errors import GatedRepoError
from safetensors.torch import save_file

from antiphon.inference.engine import StartError
from antiphon.inference.link.pcm import to_pcm
from antiphon.inference.native import checkpoint
from antiphon.inference.native.served import read_options
from load.voices import speak
from tests.api import wire
from tests.api.client import calling, eventually
from tests.native import rig
from tests.server import PROGRAM, running_server, server_env

SMALL = {"ANTIPHON_NATIVE_MODEL": "random-small", "ANTIPHON_DEVICE": "cpu"}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "weights").mkdir()
    language, codec, pieces = (folder / name for name in checkpoint.FILES)
    save_file(rig.language_weights(), language)
    save_file(rig.codec_weights(), codec)
    pieces.write_bytes(checkpoint.byte_pieces())
    return folder


def test_a_folder_loads_and_only_personaplex_takes_a_prompt(folder):
    loaded = checkpoint.load(str(folder), rig.CPU, rig.SHAPE)
    torch.testing.assert_close(loaded.language, rig.language_weights())
    torch.testing.assert_close(loaded.codec, rig.codec_weights())
    assert loaded.prompted
    moshi = folder.rename(folder.with_name("moshiko-pytorch-bf16"))
    assert not checkpoint.load(str(moshi), rig.CPU, rig.SHAPE).prompted


def test_a_name_is_looked_up_in_the_model_folder(folder, monkeypatch):
    monkeypatch.setenv("ANTIPHON_MODEL_DIR", str(folder.parent.parent))
    assert checkpoint.fetch(f"{folder.parent.name}/weights") == folder


@pytest.mark.parametrize("file", checkpoint.FILES)
def test_a_broken_or_missing_file_is_named(folder, file):
    (folder / file).write_bytes((folder / file).read_bytes()[:-200] + b"?")
    with pytest.raises(StartError, match=f"^Cannot use .*{file}: .*$"):
        checkpoint.load(str(folder), rig.CPU, rig.SHAPE)
    (folder / file).unlink()
    with pytest.raises(StartError, match=f"{file} is missing"):
        checkpoint.load(str(folder), rig.CPU, rig.SHAPE)


def test_weights_of_another_size_are_refused(folder):
    with pytest.raises(StartError, match=r"model\.safetensors: .* has shape"):
        checkpoint.load(str(folder), rig.CPU)


def test_gated_weights_say_what_to_do(monkeypatch):
    def refuse(*_, **__):
        request = httpx2.Request("GET", "http://127.0.0.1/")
        raise GatedRepoError("401", response=httpx2.Response(401, request=request))

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(StartError, match=r"gated.*HF_TOKEN.*moshiko"):
        checkpoint.fetch(checkpoint.DEFAULT_MODEL)


@pytest.mark.parametrize(
    ("name", "value"), [("WINDOW", "601"), ("WINDOW", "4 min"), ("CACHE_BITS", "4")]
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"ANTIPHON_NATIVE_{name}", value)
    with pytest.raises(StartError, match=f"ANTIPHON_NATIVE_{name} must be"):
        read_options(checkpoint.load("random-small", rig.CPU), 1)


def test_without_a_gpu_the_server_says_so_and_serves_nothing_else(tmp_path):
    command = [PROGRAM, "serve", "--port", "0", "--models", "antiphon-native", "echo"]
    env = server_env(tmp_path, {"CUDA_VISIBLE_DEVICES": "", "ANTIPHON_DEVICE": None})
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stdout) == (1, "")
    (line,) = ended.stderr.splitlines()
    assert "antiphon-native needs an NVIDIA GPU" in line


def test_the_official_sdk_holds_a_session(tmp_path):
    question = speak("What is the capital of France?", "kristin").samples

    def deltas(side):
        kind = f"session.{side}_transcript.delta"
        return "".join(event["delta"] for event in call.events if event["type"] == kind)

    models = "--models", "antiphon-native", "--capacity", 1
    with running_server(tmp_path, *models, env=SMALL) as server:
        with calling(server, model="gpt-live-1", instructions="Be brief.") as call:
            eventually(lambda: deltas("output") and sum(map(any, call.frames)) > 60)
            call.send(wire.audio(to_pcm(question)))
            eventually(lambda: deltas("input").endswith("capital of France?"))
            call.connection.session.close()
            assert call.ended() == 1000
        assert "speaks only noise" in server.output()


def test_the_doctor_names_each_fault_and_tells_noise_from_speech(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [PROGRAM, "doctor", "--port", port, "--models", "antiphon-native"]
        env = server_env(tmp_path, SMALL)
        ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    verdicts = re.findall(r"^(ok|FAILED) +([\w-]+)", ended.stdout, re.MULTILINE)
    assert [name for verdict, name in verdicts if verdict == "ok"] == [
        "database",
        "device",
        "weights",
    ]
    assert f"FAILED  ports: Port {port} is in use" in ended.stdout
    assert "FAILED  antiphon-native: its sound is not its words" in ended.stdout
    assert ended.returncode == 1


@pytest.mark.soak
def test_the_benchmark_runs_beside_its_peer(tmp_path):
    subprocess.run([PROGRAM, "bench", "native", "--out", tmp_path], check=True, timeout=600)
    results = json.loads((tmp_path / "native.json").read_text())
    assert {curve["system"] for curve in results["curves"] if curve["points"]} == {
        "antiphon",
        "moshi",
    }
    assert (tmp_path / "native.png").stat().st_size
