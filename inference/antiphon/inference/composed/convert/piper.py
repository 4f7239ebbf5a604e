"""Splits a Piper voice in two, so that sound can start before a sentence is rendered."""

import shutil
from pathlib import Path

import onnx
from piper_tts.patch_voice_with_alignment import add_alignment_output
from piper_tts.split_voice_for_streaming import split_model


def convert(source: Path, target: Path) -> None:
    """`source` is the voice's `.onnx` file, with its `.onnx.json` beside it."""
    model = onnx.load(source)
    add_alignment_output(model)
    for name, part in zip(("encoder", "decoder"), split_model(model), strict=True):
        onnx.save(
            part, target / f"{name}.onnx", save_as_external_data=True, location=f"{name}.data"
        )
    shutil.copyfile(f"{source}.json", target / "config.json")
