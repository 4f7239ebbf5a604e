"""Converts Whisper into an encoder that takes any length, and a decoder that tells word times."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from antiphon.inference.composed.convert.graph import FLOAT, Checkpoint, Graph
from antiphon.inference.composed.models.whisper_encoder import record_padding

_COPIED = ["config.json", "generation_config.json", "preprocessor_config.json", "tokenizer.json"]
FILES = [*_COPIED, "*.safetensors"]


class _Stack:
    """The layers that the encoder and the decoder have in common."""

    def __init__(self, weights: Checkpoint, graph: Graph, linear: Callable[..., str]) -> None:
        self._weights, self._graph, self._linear = weights, graph, linear

    def pair(self, name: str) -> tuple[Any, Any]:
        weight, bias = self._weights[f"model.{name}.weight"], f"model.{name}.bias"
        return weight, self._weights[bias] if bias in self._weights else np.zeros(len(weight), "f")

    def norm(self, x: str, name: str) -> str:
        return self._graph.op("LayerNormalization", x, *self.pair(name))

    def linear(self, x: str, *names: str) -> str:
        weights, biases = zip(*map(self.pair, names), strict=True)
        return self._linear(x, np.concat(weights), np.concat(biases))

    def qkv(self, x: str, layer: str) -> str:
        normed = self.norm(x, f"{layer}.self_attn_layer_norm")
        return self.linear(normed, *(f"{layer}.self_attn.{part}_proj" for part in "qkv"))

    def add(self, x: str, update: str, name: str) -> str:
        return self._graph.op("Add", x, self.linear(update, name))

    def feed_forward(self, x: str, layer: str) -> str:
        wide = self.linear(self.norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return self.add(x, self._graph.runtime_ops("Gelu", [wide], 1)[0], f"{layer}.fc2")

    def by_head(self, x: str, heads: int, order: list[int]) -> str:
        """Splits [1, time, width] into [1, time, heads, size], then reorders those axes."""
        split = self._graph.op("Reshape", x, [0, 0, heads, -1])
        return self._graph.op("Transpose", split, perm=order)


def _encoder(weights: Checkpoint, config: dict[str, Any]) -> Graph:
    graph = Graph()
    stack = _Stack(weights, graph, graph.bulk_linear)
    x = graph.input("mel", FLOAT, [1, config["num_mel_bins"], "frames"])
    bias = graph.input("bias", FLOAT, [1, 1, "positions", "audio"])
    for stride in 1, 2:
        x = graph.op("Conv", x, *stack.pair(f"encoder.conv{stride}"), pads=[1, 1], strides=[stride])
        x = graph.runtime_ops("Gelu", [x], 1)[0]
    table = weights["model.encoder.embed_positions.weight"]
    positions = graph.op("Slice", table, [0], graph.op("Shape", x, start=2))
    x = graph.op("Add", graph.op("Transpose", x, perm=[0, 2, 1]), positions)
    for index in range(config["encoder_layers"]):
        layer = f"encoder.layers.{index}"
        query, *pair = graph.ops("Split", [stack.qkv(x, layer)], 3, axis=-1, num_outputs=3)
        inputs = [query]
        for part, value in zip("kv", pair, strict=True):
            padding = graph.input(
                f"padding_{part}{index}", FLOAT, [1, "padding", config["d_model"]]
            )
            inputs.append(graph.op("Concat", value, padding, axis=1))
        heads = config["encoder_attention_heads"]
        attended = graph.runtime_ops(
            "MultiHeadAttention", [*inputs, "", "", bias], 1, num_heads=heads
        )[0]
        for part, value in zip("kv", inputs[1:], strict=True):
            graph.output(f"self_{part}{index}", value)
        x = stack.feed_forward(stack.add(x, attended, f"{layer}.self_attn.out_proj"), layer)
    x = stack.norm(x, "encoder.layer_norm")
    for index in range(config["decoder_layers"]):
        for part, order in ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]):
            value = stack.linear(x, f"decoder.layers.{index}.encoder_attn.{part}_proj")
            value = stack.by_head(value, config["decoder_attention_heads"], order)
            graph.output(f"audio_{part}{index}", value)
    return graph


def _decoder(weights: Checkpoint, config: dict[str, Any], aligned: list[list[int]]) -> Graph:
    graph = Graph()
    stack = _Stack(weights, graph, graph.linear)
    heads = config["decoder_attention_heads"]
    size = config["d_model"] // heads
    x, rows = graph.decoder_inputs(config["d_model"])
    alignments = []
    for index in range(config["decoder_layers"]):
        layer = f"decoder.layers.{index}"
        qkv = stack.qkv(x, layer)
        attended = graph.cached_attention(index, qkv, num_heads=heads, kv_num_heads=heads)
        x = stack.add(x, attended, f"{layer}.self_attn.out_proj")

        normed = stack.norm(x, f"{layer}.encoder_attn_layer_norm")
        query = stack.linear(normed, f"{layer}.encoder_attn.q_proj")
        query = stack.by_head(graph.op("Mul", query, np.float32(size**-0.5)), heads, [0, 2, 1, 3])
        keys = graph.input(f"audio_k{index}", FLOAT, [1, heads, size, "audio"])
        values = graph.input(f"audio_v{index}", FLOAT, [1, heads, "audio", size])
        scores = graph.op("Add", graph.op("MatMul", query, keys), "audio_bias")
        attention = graph.op("Softmax", scores)  # [1, heads, tokens, audio]
        if chosen := [head for at, head in aligned if at == index]:
            alignments.append(graph.op("Gather", attention, chosen, axis=1))
        heard = graph.op("Transpose", graph.op("MatMul", attention, values), perm=[0, 2, 1, 3])
        heard = graph.op("Reshape", heard, [0, 0, -1])
        x = stack.feed_forward(stack.add(x, heard, f"{layer}.encoder_attn.out_proj"), layer)
    graph.input("audio_bias", FLOAT, ["audio"])
    x = stack.norm(graph.op("Gather", x, rows, axis=1), "decoder.layer_norm")
    graph.output("logits", graph.linear(x, weights["model.decoder.embed_tokens.weight"]))
    alignment = graph.op("ReduceMean", graph.op("Concat", *alignments, axis=1), [1], keepdims=0)
    graph.output("alignment", graph.op("Gather", alignment, rows, axis=1))
    return graph


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    if config["model_type"] != "whisper":
        raise ValueError("it is not a Whisper model")
    aligned = json.loads((source / "generation_config.json").read_bytes())["alignment_heads"]
    weights = Checkpoint(source)
    _encoder(weights, config).save(target / "encoder.onnx")
    _decoder(weights, config, aligned).save(target / "decoder.onnx")
    for name, tensor in ("embeddings", "embed_tokens"), ("positions", "embed_positions"):
        table = weights[f"model.decoder.{tensor}.weight"]
        np.save(target / f"{name}.npy", table.astype(np.float16))
    for name in _COPIED:
        shutil.copyfile(source / name, target / name)
    record_padding(target)
