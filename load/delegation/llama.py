"""A real backend: llama.cpp's server, on the language model that the composed engine downloads."""

import json
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx2
import numpy as np
import platformdirs
from huggingface_hub import snapshot_download

from antiphon.inference.composed.convert.graph import Checkpoint
from antiphon.inference.composed.convert.llama import FILES

REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
MISSING = "llama-server is not installed. Run `make llama`, which needs micromamba."
START_TIMEOUT_S = 120


def program() -> str | None:
    installed = Path(__file__).parents[2] / ".tools/llama/bin"
    return shutil.which("llama-server", path=installed) or shutil.which("llama-server")


def model_file() -> Path:
    folder = platformdirs.user_cache_path("antiphon-backends", ensure_exists=True)
    if not (path := folder / "smollm2-360m-q8_0.gguf").exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            source = Path(snapshot_download(REPOSITORY, allow_patterns=FILES))
            _convert(source, partial := Path(scratch, path.name))
            partial.replace(path)
    return path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def llama_server(port: int, log: Path) -> Iterator[None]:
    """Runs a new server, whose cache is empty."""
    command = [
        *(program() or "llama-server", "--model", str(model_file()), "--offline", "--no-ui"),
        *("--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096", "--temp", "0"),
        *("--parallel", "1"),
        *("--chat-template-file", str(Path(__file__).with_name("smollm_tools.jinja"))),
    ]
    with (
        log.open("ab") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as server,
    ):
        try:
            deadline_s = time.monotonic() + START_TIMEOUT_S
            while not _is_ready(port):
                if server.poll() is not None or time.monotonic() > deadline_s:
                    raise OSError(f"llama-server did not start; see {log}")
                time.sleep(0.1)
            yield
        finally:
            server.kill()


def is_busy(port: int) -> bool:
    slots = httpx2.get(f"http://127.0.0.1:{port}/slots", trust_env=False, timeout=None).json()
    return any(slot["is_processing"] for slot in slots)


def _is_ready(port: int) -> bool:
    with suppress(httpx2.TransportError):
        return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


def _convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    file, checkpoint = gguf.GGUFWriter(target, "llama"), Checkpoint(source)
    layers = config["num_hidden_layers"]
    head_size = config["hidden_size"] // config["num_attention_heads"]
    file.add_block_count(layers)
    file.add_context_length(config["max_position_embeddings"])
    file.add_embedding_length(config["hidden_size"])
    file.add_feed_forward_length(config["intermediate_size"])
    file.add_head_count(config["num_attention_heads"])
    file.add_head_count_kv(config["num_key_value_heads"])
    file.add_layer_norm_rms_eps(config["rms_norm_eps"])
    file.add_rope_freq_base(config["rope_theta"])

    tokens, _, kinds = zip(*gguf.BpeVocab(source).all_tokens(), strict=True)
    special = len(json.loads((source / "tokenizer.json").read_bytes())["added_tokens"])
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    file.add_token_list(tokens)
    # The special tokens come first.
    file.add_token_types([gguf.TokenType.CONTROL] * special + list(kinds[special:]))
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(file)

    # Rotary positions turn dimension i with i + half there, and with its neighbour here.
    neighbours = np.arange(head_size).reshape(2, -1).T.ravel()
    for stem, (_, name) in gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, layers).mapping.items():
        if f"{stem}.weight" in checkpoint:
            weights = checkpoint[f"{stem}.weight"]
            if name.endswith(("attn_q", "attn_k")):
                heads = weights.reshape(-1, head_size, weights.shape[1])
                weights = heads[:, neighbours].reshape(weights.shape)
            kind = gguf.GGMLQuantizationType["F32" if weights.ndim == 1 else "Q8_0"]
            file.add_tensor(f"{name}.weight", gguf.quantize(weights, kind), raw_dtype=kind)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
