"""The three models, on ONNX Runtime. They know nothing of sessions or the floor."""
