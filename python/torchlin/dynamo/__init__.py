"""``torch.compile(model, backend="torchlin")``."""

from torchlin.dynamo.graphs import backend

__all__ = ["backend"]
