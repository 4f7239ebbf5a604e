"""The `moshi` package's own batched step, with its CUDA graphs and compiled layers."""

import gc
from typing import Any

import torch
from moshi.models import LMGen, loaders
from moshi.modules.transformer import set_attention_context

from antiphon.inference.native.bench.results import Curve, Point, time_steps
from antiphon.inference.native.model.shapes import CodecShape, Shape
from antiphon.inference.native.model.tokens import Floats


def language_model(shape: Shape, device: torch.device, dtype: torch.dtype, **more: Any) -> Any:
    sizes = {
        "dim": shape.temporal.dim,
        "num_heads": shape.temporal.heads,
        "num_layers": shape.temporal.layers,
        "text_card": shape.text_tokens,
        "context": shape.window_frames,
        "depformer_dim": shape.depth.dim,
        "depformer_num_heads": shape.depth.heads,
        "depformer_num_layers": shape.depth.layers,
        "depformer_dim_feedforward": shape.depth.hidden * 3 // 2,
    }
    return loaders.get_moshi_lm(None, device=device, dtype=dtype, lm_kwargs_overrides=sizes | more)


def codec(shape: CodecShape, device: torch.device) -> Any:
    stack, config = shape.stack, dict(loaders._mimi_config)
    config["seanet"] = config["seanet"] | {"dimension": stack.dim, "n_filters": shape.filters}
    config["quantizer"] = config["quantizer"] | {
        "dimension": shape.code_dim,
        "input_dimension": stack.dim,
        "output_dimension": stack.dim,
    }
    config["transformer"] = config["transformer"] | {
        "d_model": stack.dim,
        "num_heads": stack.heads,
        "num_layers": stack.layers,
        "dim_feedforward": stack.hidden,
        "input_dimension": stack.dim,
        "output_dimensions": [stack.dim],
    }
    return loaders.get_mimi(None, config, device)


def measure(
    shape: Shape, device: torch.device, dtype: torch.dtype, most: int, steps: int
) -> list[Curve]:
    """Searches for the most sessions that fit and are on time, at the whole window and at half.

    It attends over its whole ring however little is in it, so there is no need to fill that.
    """
    # The same freedom that our codec has.
    torch.set_float32_matmul_precision("high")
    model, mimi = language_model(shape, device, dtype), codec(shape.codec, device)
    curves = []
    for frames in shape.window_frames, shape.window_frames // 2:
        set_attention_context(model.transformer, frames)
        points, good, bad = [], 0, most + 1
        while bad - good > max(1, good // 32):
            sessions = (good + bad) // 2
            try:
                points.append(point := _measure(model, mimi, device, sessions, steps))
                good, bad = (sessions, bad) if point.on_time else (good, sessions)
            except torch.OutOfMemoryError:
                bad = sessions
            for module in *model.modules(), *mimi.modules():
                # Running out of memory leaves a part of the streaming state behind.
                module._streaming_state = None
            gc.collect()
            torch.cuda.empty_cache()
        points.sort(key=lambda point: point.sessions)
        curves.append(Curve("moshi", dtype.itemsize * 8, frames, points))
    return curves


@torch.no_grad()
def _measure(model: Any, mimi: Any, device: torch.device, sessions: int, steps: int) -> Point:
    generator = LMGen(model, support_out_of_sync=True)

    def step(audio: Floats) -> None:
        tokens = generator.step(mimi.encode(torch.from_numpy(audio).to(device)[:, None]))
        mimi.decode(tokens[:, 1:].clamp(min=0)).cpu(), tokens.cpu()

    with generator.streaming(sessions), mimi.streaming(sessions):
        return Point(
            sessions, *time_steps(step, sessions, steps), torch.cuda.memory_reserved() / 1e9
        )
