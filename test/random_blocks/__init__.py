"""Compares torchlin with eager PyTorch on realistic blocks that reach the tuned kernels."""
