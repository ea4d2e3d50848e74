"""Tensors as expressions over views of buffers, and the plan that computes them."""
