"""torchlin imports this package through its entry point, which registers all that is in it."""

from example_plugin import fusion, kernels, rules

__all__ = ["fusion", "kernels", "rules"]
