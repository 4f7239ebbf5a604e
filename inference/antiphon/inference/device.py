"""Where a worker's models run."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Literal

from antiphon.inference.engine import StartError
from antiphon.inference.link.entries import NATIVE

VARIABLE = "ANTIPHON_DEVICE"

type Device = Literal["cpu", "cuda"]


def choose_device(models: Sequence[str]) -> Device:
    """A GPU for the native engine and the CPU otherwise, unless the operator says which."""
    given = os.environ.get(VARIABLE, "").strip().lower()
    if given not in ("", "cpu", "cuda"):
        raise StartError(f"{VARIABLE} must be cpu or cuda. CUDA_VISIBLE_DEVICES picks the GPU.")
    on_gpu = given == "cuda" or (not given and NATIVE in models)
    who = NATIVE if NATIVE in models else f"{VARIABLE}=cuda"
    if (on_gpu or NATIVE in models) and not (find_spec("torch") and find_spec("sentencepiece")):
        raise StartError(f"{who} needs torch. Run `make install-native` in the repository.")
    if not on_gpu:
        return "cpu"
    import torch

    if not torch.cuda.is_available():
        raise StartError(
            f"{who} needs an NVIDIA GPU, and torch finds none. Check the driver with nvidia-smi, "
            "or serve antiphon-composed on the CPU."
        )
    return "cuda"
