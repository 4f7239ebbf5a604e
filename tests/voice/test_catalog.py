import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from antiphon.inference.composed import catalog
from antiphon.inference.composed.models.voice import Voice
from antiphon.inference.engine import StartError
from tests.server import PROGRAM, server_env

SOURCE = catalog.voices()["john"][0]


@pytest.fixture
def dead_hub():
    """A loopback address that refuses connections."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{unused.getsockname()[1]}"}


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv(catalog.FOLDER_VARIABLE, str(tmp_path / "my models"))
    voice = tmp_path / "my models" / SOURCE.repository / SOURCE.file
    voice.parent.mkdir(parents=True)
    return voice


def test_a_failed_download_is_one_line_that_says_what_to_do(tmp_path, dead_hub):
    empty = {"XDG_CACHE_HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hub")}
    env = server_env(tmp_path / "data", empty | dead_hub)
    done = subprocess.run(
        [PROGRAM, "serve", "--port", "0"], env=env, capture_output=True, text=True, timeout=120
    )
    _, failure = done.stderr.splitlines()
    assert done.returncode == 1
    assert "Cannot download openai/whisper-base" in failure and "ANTIPHON_MODEL_DIR" in failure


def test_prepared_models_need_no_network(prepared, tmp_path, dead_hub):
    command = [sys.executable, "-m", "antiphon.inference", "prepare"]
    env = os.environ | dead_hub | {"HF_HOME": str(tmp_path)}
    assert subprocess.check_output(command, env=env, stderr=subprocess.STDOUT) == b""


def test_voices_are_chosen_by_their_piper_names(monkeypatch):
    monkeypatch.setenv(
        "ANTIPHON_VOICES", " en_GB-cori-high: feminine, en_US-john-medium:masculine,"
    )
    (cori, register), john = catalog.voices().values()
    assert (cori.file, register) == ("en/en_GB/cori/high/en_GB-cori-high.onnx", "feminine")
    assert john == (SOURCE, "masculine")
    monkeypatch.setenv("ANTIPHON_VOICES", "cori")
    with pytest.raises(StartError, match="ANTIPHON_VOICES must list"):
        catalog.voices()


def test_a_model_loads_from_a_folder(own_folder):
    names = [SOURCE.file, f"{SOURCE.file}.json"]
    downloaded = Path(snapshot_download(SOURCE.repository, allow_patterns=names))
    for name in names:
        own_folder.with_name(Path(name).name).symlink_to(downloaded / name)
    catalog.prepare(print, [SOURCE])
    assert len(Voice(SOURCE.converted).plan(["Hello", "there."]).bounds) == 3


def test_a_missing_or_broken_file_is_named_and_leaves_nothing(own_folder):
    with pytest.raises(StartError, match=rf"{own_folder.name} is missing"):
        catalog.prepare(print, [SOURCE])
    own_folder.write_text("not a model")
    own_folder.with_suffix(".onnx.json").write_text("{}")
    with pytest.raises(StartError, match="Cannot read en_US-john-medium"):
        catalog.prepare(print, [SOURCE])
    assert not any(path.is_dir() for path in catalog.cache_folder().iterdir())
