"""Compares torchlin with a reference on seeded random programs, in the manner of NNSmith."""
