"""Brings each published layout of the weights to one set of names, and checks it."""

import math
import re
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from antiphon.inference.native.model.shapes import CODEBOOKS, CodecShape, Manifest

type Weights = dict[str, Tensor]
type Named = Iterable[tuple[str, Tensor]]

# PersonaPlex has eight more depth steps, which predict the caller. Mimi has 24 more codebooks.
_UNUSED = re.compile(
    r"(depformer_in|linears|_projs|gating)\.([89]|1[0-5])\.|depformer_emb\.([7-9]|1[0-4])\."
    r"|rvq_rest\.vq\.layers\.([7-9]|\d\d)\.|\._?init(ializ)?ed$"
)
_FUSED_STEPS = re.compile(r"(.*self_attn\.(in|out)_proj)[._]weight")
# Early Kyutai checkpoints, then `transformers`.
_CODEC_NAMES = (
    (r"\.cluster_size$", ".cluster_usage"),
    (r"\.embed_(sum|avg)$", ".embedding_sum"),
    (r"^decoder\.layers\.(2|5|8|11)\.conv\.", r"decoder.model.\1.convtr.convtr."),
    (r"^(..coder)\.layers\.(.*)\.conv\.", r"\1.model.\2.conv.conv."),
    (r"^downsample\.conv\.weight", "downsample.conv.conv.conv.weight"),
    (r"^upsample\.conv\.weight", "upsample.convtr.convtr.convtr.weight"),
    (r"_transformer\.layers\.", "_transformer.transformer.layers."),
    (r"input_layernorm", "norm1"),
    (r"post_attention_layernorm", "norm2"),
    (r"mlp\.fc", "linear"),
    (r"self_attn_layer_scale", "layer_scale_1"),
    (r"mlp_layer_scale", "layer_scale_2"),
    (r"\.o_proj\.", ".out_proj."),
    (r"semantic_residual_vector_quantizer", "rvq_first"),
    (r"acoustic_residual_vector_quantizer", "rvq_rest"),
    (r"\.layers\.(\d+)\.codebook", r".vq.layers.\1._codebook"),
)


class WeightsError(Exception):
    """The tensors are not those of this model."""


def random_weights(
    manifest: Manifest, device: torch.device, dtype: torch.dtype, seed: int = 0
) -> Weights:
    """Weights that cost what trained ones do, and keep activations near unit size."""
    generator = torch.Generator(device).manual_seed(seed)
    weights = {}
    for name, shape in manifest.items():
        noise = torch.randn(shape, generator=generator, device=device, dtype=dtype)
        if name.endswith("bias"):
            weights[name] = noise * 0.01
        elif math.prod(shape) == shape[-1]:
            weights[name] = 1 + noise * 0.1
        else:
            weights[name] = noise.mul_(math.prod(shape[1:]) ** -0.5)
    return weights


def adopt(named: Named, manifest: Manifest, device: torch.device, dtype: torch.dtype) -> Weights:
    """Takes exactly the manifest's tensors, or raises `WeightsError`."""
    weights = {}
    for name, tensor in _split_steps(named):
        if name not in manifest:
            if _UNUSED.search(name):
                continue
            raise WeightsError(f"it has a tensor that this model lacks, {name}")
        if tensor.shape != manifest[name]:
            raise WeightsError(f"{name} has shape {tuple(tensor.shape)}, not {manifest[name]}")
        if not tensor.is_floating_point():
            raise WeightsError(f"{name} is quantised, and the engine needs floating-point weights")
        weights[name] = tensor.to(device, dtype)
    if missing := [name for name in manifest if name not in weights]:
        raise WeightsError(f"it lacks {len(missing)} tensors, such as {missing[0]}")
    return weights


def rename_codec(named: Named, shape: CodecShape) -> Named:
    weights = {}
    for name, tensor in named:
        for old, new in _CODEC_NAMES:
            name = re.sub(old, new, name)
        weights[name] = tensor
    for at in [name.removesuffix("q_proj.weight") for name in weights if "q_proj" in name]:
        query, key, value = (weights.pop(f"{at}{part}_proj.weight") for part in "qkv")
        # `transformers` rotates the two halves of a head against each other, and Kyutai neighbours.
        query, key = (
            part.unflatten(0, (shape.stack.heads, 2, -1)).transpose(1, 2).flatten(0, 2)
            for part in (query, key)
        )
        weights[f"{at}in_proj.weight"] = torch.cat([query, key, value])
    return weights.items()


def _split_steps(named: Named) -> Iterator[tuple[str, Tensor]]:
    """Published checkpoints stack the attention weights of all depth steps in one tensor."""
    for name, tensor in named:
        if fused := _FUSED_STEPS.fullmatch(name):
            rows = tensor.shape[-1] * (3 if fused[2] == "in" else 1)
            for step, part in enumerate(tensor.split(rows)[:CODEBOOKS]):
                yield f"{fused[1]}s.{step}.weight", part
        else:
            yield name, tensor
