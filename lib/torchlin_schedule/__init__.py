"""Portable Linalg to fast CPU code. Knows nothing of Torch or ONNX."""
