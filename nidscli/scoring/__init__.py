"""Saved models, and running them in ONNX Runtime."""
