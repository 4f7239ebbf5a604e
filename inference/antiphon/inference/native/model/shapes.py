"""The model's sizes, and the name and shape of every tensor in its checkpoints."""

from dataclasses import dataclass

type Manifest = dict[str, tuple[int, ...]]

STEP_MS = 80
STEP_SAMPLES = 1920
CODEBOOKS = 8
CODEBOOK_SIZE = 2048
# The codec's strides, from the waveform inwards, and the attention span of its 25 Hz transformers.
CODEC_STRIDES = 4, 5, 6, 8
CODEC_WINDOW = 250


@dataclass(frozen=True)
class Stack:
    """A transformer's size."""

    layers: int
    dim: int
    heads: int
    hidden: int

    @property
    def head_dim(self) -> int:
        return self.dim // self.heads


@dataclass(frozen=True)
class CodecShape:
    stack: Stack
    filters: int
    code_dim: int


@dataclass(frozen=True)
class Shape:
    temporal: Stack
    depth: Stack
    codec: CodecShape
    text_tokens: int
    window_frames: int


FULL = Shape(
    temporal=Stack(32, 4096, 32, 11_264),
    depth=Stack(6, 1024, 16, 2816),
    codec=CodecShape(Stack(8, 512, 8, 2048), filters=64, code_dim=256),
    text_tokens=32_000,
    window_frames=3000,
)
# For tests and for benchmarks without a GPU.
SMALL = Shape(
    temporal=Stack(2, 128, 4, 352),
    depth=Stack(1, 64, 2, 176),
    codec=CodecShape(Stack(1, 64, 2, 128), filters=4, code_dim=16),
    text_tokens=512,
    window_frames=600,
)


def language_manifest(shape: Shape) -> Manifest:
    dim, depth_dim = shape.temporal.dim, shape.depth.dim
    # Each embedding has one more row, for the token that starts a stream.
    tensors: Manifest = {
        "text_emb.weight": (shape.text_tokens + 1, dim),
        "text_linear.weight": (shape.text_tokens, dim),
        "out_norm.alpha": (1, 1, dim),
        "depformer_text_emb.weight": (shape.text_tokens + 1, depth_dim),
    }
    tensors |= {f"emb.{n}.weight": (CODEBOOK_SIZE + 1, dim) for n in range(2 * CODEBOOKS)}
    for n in range(CODEBOOKS):
        tensors[f"depformer_in.{n}.weight"] = depth_dim, dim
        tensors[f"linears.{n}.weight"] = CODEBOOK_SIZE, depth_dim
    for n in range(CODEBOOKS - 1):
        tensors[f"depformer_emb.{n}.weight"] = CODEBOOK_SIZE + 1, depth_dim
    for name, stack, gatings in (
        ("transformer", shape.temporal, ["gating"]),
        ("depformer", shape.depth, [f"gating.{n}" for n in range(CODEBOOKS)]),
    ):
        for layer in range(stack.layers):
            at = f"{name}.layers.{layer}"
            tensors |= {f"{at}.norm{n}.alpha": (1, 1, stack.dim) for n in (1, 2)}
            for n, gating in enumerate(gatings):
                tensors |= _attention(at, stack, n)
                tensors[f"{at}.{gating}.linear_in.weight"] = 2 * stack.hidden, stack.dim
                tensors[f"{at}.{gating}.linear_out.weight"] = stack.dim, stack.hidden
    return tensors


def codec_manifest(shape: CodecShape) -> Manifest:
    stack, dim = shape.stack, shape.stack.dim
    tensors: Manifest = {
        "downsample.conv.conv.conv.weight": (dim, dim, 4),
        "upsample.convtr.convtr.convtr.weight": (dim, 1, 4),
    }

    def conv(at: str, inputs: int, outputs: int, kernel: int) -> None:
        tensors[f"{at}.conv.conv.weight"] = outputs, inputs, kernel
        tensors[f"{at}.conv.conv.bias"] = (outputs,)

    width = shape.filters
    conv("encoder.model.0", 1, width, 7)
    conv("decoder.model.14", width, 1, 3)
    for n, stride in enumerate(CODEC_STRIDES):
        for block in f"encoder.model.{3 * n + 1}.block", f"decoder.model.{12 - 3 * n}.block":
            conv(f"{block}.1", width, width // 2, 3)
            conv(f"{block}.3", width // 2, width, 1)
        conv(f"encoder.model.{3 * n + 3}", width, 2 * width, 2 * stride)
        tensors[f"decoder.model.{11 - 3 * n}.convtr.convtr.weight"] = 2 * width, width, 2 * stride
        tensors[f"decoder.model.{11 - 3 * n}.convtr.convtr.bias"] = (width,)
        width *= 2
    conv("encoder.model.14", width, dim, 3)
    conv("decoder.model.0", dim, width, 7)
    for side in "encoder", "decoder":
        for layer in range(stack.layers):
            at = f"{side}_transformer.transformer.layers.{layer}"
            tensors |= _attention(at, stack, 0)
            tensors[f"{at}.linear1.weight"] = stack.hidden, dim
            tensors[f"{at}.linear2.weight"] = dim, stack.hidden
            for n in 1, 2:
                vectors = f"norm{n}.weight", f"norm{n}.bias", f"layer_scale_{n}.scale"
                tensors |= {f"{at}.{vector}": (dim,) for vector in vectors}
    for group, books in ("rvq_first", 1), ("rvq_rest", CODEBOOKS - 1):
        tensors[f"quantizer.{group}.input_proj.weight"] = shape.code_dim, dim, 1
        tensors[f"quantizer.{group}.output_proj.weight"] = dim, shape.code_dim, 1
        for n in range(books):
            at = f"quantizer.{group}.vq.layers.{n}._codebook"
            tensors[f"{at}.cluster_usage"] = (CODEBOOK_SIZE,)
            tensors[f"{at}.embedding_sum"] = CODEBOOK_SIZE, shape.code_dim
    return tensors


def _attention(at: str, stack: Stack, step: int) -> Manifest:
    return {
        f"{at}.self_attn.in_projs.{step}.weight": (3 * stack.dim, stack.dim),
        f"{at}.self_attn.out_projs.{step}.weight": (stack.dim, stack.dim),
    }
