"""``torch.compile(model, backend="torchlin")``."""

from torchlin_ir.float_mode import default_float_mode

with default_float_mode():  # Modules compute constants as they load.
    from torchlin.dynamo.graphs import backend

__all__ = ["backend"]
