"""Runs compiled models. It never needs the compiler."""

from torchlin.runtime.model import CompiledModel, load

# Pickles name ``torchlin.runtime.CompiledModel``.
__all__ = ["CompiledModel", "load"]
