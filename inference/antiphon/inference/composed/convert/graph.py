"""A small builder for ONNX graphs over a safetensors checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16, which safetensors then reads.
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors import safe_open

type Weights = NDArray[np.float32]

FLOAT, INT32, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT32, onnx.TensorProto.INT64
_RUNTIME_DOMAIN = "com.microsoft"
_BLOCK = 64


class Checkpoint:
    """Reads one tensor at a time, as float32, from a folder of safetensors files."""

    def __init__(self, folder: Path) -> None:
        files: list[Any] = [safe_open(path, "numpy") for path in folder.glob("*.safetensors")]
        self._files = {name: file for file in files for name in file.keys()}  # noqa: SIM118

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def __getitem__(self, name: str) -> Weights:
        return np.asarray(self._files[name].get_tensor(name), np.float32)


class Graph:
    """Nodes are added in order; a value is known by its name."""

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="model")

    def input(self, name: str, kind: int, shape: Sequence[int | str]) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, value: str) -> None:
        """Renames `value`, since an Identity node would copy it."""
        for node in self._graph.node:
            for names in node.input, node.output:
                names[:] = [name if each == value else each for each in names]
        self._graph.output.append(helper.make_tensor_value_info(name, FLOAT, None))

    def ops(self, kind: str, inputs: Sequence[Any], outputs: int, **attributes: Any) -> list[str]:
        """Adds a node. An input that is not a name becomes a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        results = [f"{kind}_{len(self._graph.node)}_{index}" for index in range(outputs)]
        self._graph.node.append(helper.make_node(kind, names, results, **attributes))
        return results

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(kind, inputs, 1, **attributes)[0]

    def runtime_ops(self, kind: str, inputs: Sequence[Any], outputs: int, **more: Any) -> list[str]:
        """Adds one of ONNX Runtime's own fused operators."""
        return self.ops(kind, inputs, outputs, domain=_RUNTIME_DOMAIN, **more)

    def linear(self, x: str, weights: Weights, bias: Weights | str = "") -> str:
        """`x @ weights.T` in 8 bits, scaled per block so that outlying activations stay exact."""
        rows, columns = weights.shape
        blocks = np.pad(weights, [(0, 0), (0, -columns % _BLOCK)]).reshape(rows, -1, _BLOCK)
        codes, scales = _quantize(blocks)
        inputs = [x, (codes + 128).astype(np.uint8), scales, "", "", bias]
        shape = {"K": columns, "N": rows, "block_size": _BLOCK}
        return self.runtime_ops("MatMulNBits", inputs, 1, bits=8, accuracy_level=4, **shape)[0]

    def bulk_linear(self, x: str, weights: Weights, bias: Weights | str = "") -> str:
        """As `linear`, with one scale for all of `x`: coarser, and twice as fast on many rows."""
        # Seven bits, since x86 without VNNI adds pairs of products in 16 bits, and would saturate.
        codes, scales = _quantize(weights, largest=63)
        inputs = [x, codes.T.astype(np.int8), scales, "", bias]
        return self.runtime_ops("DynamicQuantizeMatMul", inputs, 1)[0]

    def cached_attention(self, layer: int, qkv: str, *rotary: Weights, **heads: int) -> str:
        """Causal self-attention that writes into the caller's cache; see `models.decoder`."""
        shape: list[int | str] = [1, heads["kv_num_heads"], "capacity", "head_size"]
        past = [self.input(f"past_{part}{layer}", FLOAT, shape) for part in "kv"]
        inputs = [qkv, "", "", *past, "last_position", "length", *rotary]
        attended, *present = self.runtime_ops(
            "GroupQueryAttention", inputs, 3, do_rotary=bool(rotary), **heads
        )
        for part, value in zip("kv", present, strict=True):
            self.output(f"present_{part}{layer}", value)
        return attended

    def decoder_inputs(self, width: int) -> tuple[str, str]:
        """Declares the new tokens' embeddings, and the rows among them that need logits."""
        self.input("last_position", INT32, [1])
        self.input("length", INT32, [])
        return self.input("x", FLOAT, [1, "tokens", width]), self.input("rows", INT64, ["rows"])

    def save(self, path: Path) -> None:
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_RUNTIME_DOMAIN, 1)]
        model = helper.make_model(self._graph, ir_version=10, opset_imports=opsets)
        onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _quantize(weights: Weights, largest: int = 127) -> tuple[Weights, Weights]:
    """Whole-numbered codes, and one scale for each run of the last axis."""
    scales = np.abs(weights).max(axis=-1).clip(min=1e-12) / largest
    return np.rint(weights / scales[..., None]), scales
