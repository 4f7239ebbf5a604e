"""Converts a chat model of the Llama architecture."""

import json
import shutil
from pathlib import Path

import numpy as np

from antiphon.inference.composed.convert.graph import Checkpoint, Graph

FILES = ["config.json", "tokenizer.json", "*.safetensors"]


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    if config["model_type"] != "llama" or config.get("rope_scaling"):
        raise ValueError("it is not a Llama model with plain rotary positions")
    if "<|im_start|>" not in (source / "tokenizer.json").read_text():
        raise ValueError("its chat format is not ChatML")
    weights, graph = Checkpoint(source), Graph()
    width, heads = config["hidden_size"], config["num_attention_heads"]

    head_size = width // heads
    rates = config["rope_theta"] ** -(np.arange(0, head_size, 2) / head_size)
    angles = np.outer(np.arange(config["max_position_embeddings"]), rates)
    rotary = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)

    def norm(x: str, name: str) -> str:
        scale = weights[f"model.{name}.weight"]
        return graph.op("SimplifiedLayerNormalization", x, scale, epsilon=config["rms_norm_eps"])

    def linear(x: str, *names: str) -> str:
        return graph.linear(x, np.concat([weights[f"model.{name}_proj.weight"] for name in names]))

    x, rows = graph.decoder_inputs(width)
    for index in range(config["num_hidden_layers"]):
        layer = f"layers.{index}"
        normed = norm(x, f"{layer}.input_layernorm")
        qkv = linear(normed, *(f"{layer}.self_attn.{part}" for part in "qkv"))
        attended = graph.cached_attention(
            index, qkv, *rotary, num_heads=heads, kv_num_heads=config["num_key_value_heads"]
        )
        x = graph.op("Add", x, linear(attended, f"{layer}.self_attn.o"))
        normed = norm(x, f"{layer}.post_attention_layernorm")
        both = linear(normed, f"{layer}.mlp.gate", f"{layer}.mlp.up")
        gate, up = graph.ops("Split", [both], 2, axis=-1, num_outputs=2)
        gated = graph.op("Mul", graph.runtime_ops("QuickGelu", [gate], 1, alpha=1.0)[0], up)
        x = graph.op("Add", x, linear(gated, f"{layer}.mlp.down"))

    embeddings = weights["model.embed_tokens.weight"]
    head = embeddings if config["tie_word_embeddings"] else weights["lm_head.weight"]
    graph.output("logits", graph.linear(norm(graph.op("Gather", x, rows, axis=1), "norm"), head))
    graph.save(target / "decoder.onnx")
    np.save(target / "embeddings.npy", embeddings.astype(np.float16))
    for name in "config.json", "tokenizer.json":
        shutil.copyfile(source / name, target / name)
