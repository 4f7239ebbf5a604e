"""Converts a BERT sentence encoder into a graph, and fits the decision to delegate on top."""

import json
import shutil
from pathlib import Path

import numpy as np

from antiphon.inference.composed.convert.graph import FLOAT, Checkpoint, Graph, Weights
from antiphon.inference.composed.models.sentences import SentenceEncoder
from antiphon.inference.delegation import fitting

FILES = ["config.json", "tokenizer.json", "*.safetensors"]


def convert(source: Path, target: Path) -> None:
    weights, graph = Checkpoint(source), Graph()
    config = json.loads((source / "config.json").read_bytes())

    def pair(name: str) -> tuple[Weights, Weights]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def norm(x: str, name: str) -> str:
        epsilon = config["layer_norm_eps"]
        return graph.op("LayerNormalization", x, *pair(f"{name}.LayerNorm"), epsilon=epsilon)

    def add(x: str, update: str, name: str) -> str:
        return norm(graph.op("Add", x, graph.linear(update, *pair(f"{name}.dense"))), name)

    x = graph.input("x", FLOAT, [1, "tokens", config["hidden_size"]])
    table = weights["embeddings.position_embeddings.weight"]
    table = table + weights["embeddings.token_type_embeddings.weight"][0]
    positions = graph.op("Slice", table, [0], graph.op("Shape", x, start=1, end=2))
    x = norm(graph.op("Add", x, positions), "embeddings")
    states = []
    for index in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{index}"
        parts = "query", "key", "value"
        qkv = [graph.linear(x, *pair(f"{layer}.attention.self.{part}")) for part in parts]
        heads = config["num_attention_heads"]
        attended = graph.runtime_ops("MultiHeadAttention", qkv, 1, num_heads=heads)[0]
        x = add(x, attended, f"{layer}.attention.output")
        wide = graph.linear(x, *pair(f"{layer}.intermediate.dense"))
        x = add(x, graph.runtime_ops("Gelu", [wide], 1)[0], f"{layer}.output")
        states.append(x)
    graph.output("states", graph.op("Concat", *states, axis=0))  # [layers, tokens, width]
    graph.save(target / "encoder.onnx")
    embeddings = weights["embeddings.word_embeddings.weight"]
    np.save(target / "embeddings.npy", embeddings.astype(np.float16))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
    fitting.save(SentenceEncoder(target), target)
