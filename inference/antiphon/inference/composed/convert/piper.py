"""Splits a Piper voice in two, so that sound can start before a sentence is rendered."""

import shutil
from pathlib import Path

import onnx
import onnxruntime as ort
from piper_tts.patch_voice_with_alignment import add_alignment_output
from piper_tts.split_voice_for_streaming import split_model


def convert(source: Path, target: Path) -> None:
    """`source` is the voice's `.onnx` file, with its `.onnx.json` beside it."""
    model = onnx.load(source)
    add_alignment_output(model)
    for name, part in zip(("encoder", "decoder"), split_model(model), strict=True):
        # Folding the export's constants takes a second, which would otherwise delay every start.
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(target / f"{name}.onnx")
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", f"{name}.data"
        )
        ort.InferenceSession(part.SerializeToString(), options, ["CPUExecutionProvider"])
    shutil.copyfile(f"{source}.json", target / "config.json")
