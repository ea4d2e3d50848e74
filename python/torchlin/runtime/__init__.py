"""Runs compiled models. It never needs the compiler."""

from torchlin.system.installation import check_system

check_system()

from torchlin.runtime.model import CompiledModel, load  # noqa: E402

# Pickles name ``torchlin.runtime.CompiledModel``.
__all__ = ["CompiledModel", "load"]
