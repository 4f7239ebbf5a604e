"""Which weights the engine serves, and how it finds and reads them."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from antiphon.inference.composed import catalog
from antiphon.inference.engine import StartError
from antiphon.inference.native.model import shapes, tokens
from antiphon.inference.native.model.shapes import Shape
from antiphon.inference.native.model.weights import (
    Weights,
    WeightsError,
    adopt,
    random_weights,
    rename_codec,
)

MODEL_VARIABLE = "ANTIPHON_NATIVE_MODEL"
DEFAULT_MODEL, UNGATED_MODEL = "nvidia/personaplex-7b-v1", "kyutai/moshiko-pytorch-bf16"
FILES = (
    "model.safetensors",
    "tokenizer-e351c8d8-checkpoint125.safetensors",
    "tokenizer_spm_32k_3.model",
)
# These make only noise. They are for load tests, and are served only when named.
RANDOM_MODELS = {"random-small": shapes.SMALL, "random-full": shapes.FULL}


@dataclass(frozen=True)
class Checkpoint:
    """Only PersonaPlex is `prompted`: Moshi was not trained to take a voice or instructions."""

    shape: Shape
    language: Weights
    codec: Weights
    tokenizer: SentencePieceProcessor
    prompted: bool = True


def chosen() -> str:
    return os.environ.get(MODEL_VARIABLE, "").strip() or DEFAULT_MODEL


def fetch(name: str) -> Path:
    """The folder that holds the checkpoint, downloaded if it is not one already."""
    from huggingface_hub.errors import GatedRepoError

    if not (folder := Path(name).expanduser()).is_dir() and re.fullmatch(
        r"\w[\w.-]*/[\w.-]+", name
    ):
        try:
            folder = catalog.fetch(catalog.Source("moshi", name), FILES)
        except StartError as error:
            if not isinstance(error.__cause__, GatedRepoError):
                raise
            raise StartError(
                f"{name} is gated. Accept its licence at https://huggingface.co/{name} and set "
                f"HF_TOKEN, or set {MODEL_VARIABLE}={UNGATED_MODEL}."
            ) from error
    if missing := [file for file in FILES if not (folder / file).exists()]:
        raise StartError(f"{folder / missing[0]} is missing. Check {MODEL_VARIABLE}.")
    return folder


def load(name: str, device: torch.device, shape: Shape = shapes.FULL) -> Checkpoint:
    dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
    shape = RANDOM_MODELS.get(name, shape)
    wanted = shapes.language_manifest(shape), shapes.codec_manifest(shape.codec)
    if name in RANDOM_MODELS:
        language = random_weights(wanted[0], device, dtype)
        codec = random_weights(wanted[1], device, torch.float32)
        return Checkpoint(shape, language, codec, SentencePieceProcessor(model_proto=byte_pieces()))
    folder = fetch(name)
    paths = [folder / file for file in FILES]
    try:
        language = adopt(_tensors(path := paths[0]), wanted[0], device, dtype)
        named = rename_codec(_tensors(path := paths[1]), shape.codec)
        codec = adopt(named, wanted[1], device, torch.float32)
        tokenizer = SentencePieceProcessor(str(path := paths[2]))
        if len(tokenizer) > shape.text_tokens:
            raise WeightsError(f"it has {len(tokenizer)} tokens, not {shape.text_tokens}")
    except torch.OutOfMemoryError:
        raise
    except (WeightsError, SafetensorError, OSError, RuntimeError) as error:
        raise StartError(f"Cannot use {path}: {error}. Check {MODEL_VARIABLE}.") from error
    return Checkpoint(shape, language, codec, tokenizer, "moshi" not in Path(name).name.lower())


def byte_pieces() -> bytes:
    """A tokenizer for random weights, with little more than a token for each byte."""
    SentencePieceTrainer.train(
        sentence_iterator=iter(["the quick brown fox jumps over the lazy dog"]),
        model_writer=(model := io.BytesIO()),
        model_type="bpe",
        vocab_size=350,
        byte_fallback=True,
        pad_id=tokens.PAD,
        minloglevel=2,
    )
    return model.getvalue()


def _tensors(path: Path) -> Iterator[tuple[str, torch.Tensor]]:
    with safe_open(path, "pt") as file:
        for name in list(file.keys()):
            yield name, file.get_tensor(name)
