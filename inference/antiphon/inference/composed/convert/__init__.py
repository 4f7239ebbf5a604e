"""Turns published checkpoints into the 8-bit ONNX graphs that `models` runs, without torch."""
