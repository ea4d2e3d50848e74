"""Keeps PyTorch from tracing a write through ``unfold``, whose meaning it changes.

It would write back with the gradient's formula, which zeroes all that lies in no window.
"""

from __future__ import annotations

from typing import Any

import torch

from torchlin.frontends.torch import private

_UNFOLDS = ("unfold", torch.Tensor.unfold, torch.ops.aten.unfold, torch.ops.aten.unfold.default)


def _by_other_views(self: Any, dimension: int, size: Any, step: Any) -> Any:
    if not self.ndim or size > step:  # PyTorch refuses a write through windows that overlap.
        return self.unfold(dimension, size, step)
    axis = dimension % self.ndim
    count = (self.shape[axis] - size) // step + 1
    if count * step <= self.shape[axis]:
        steps = self.narrow(axis, 0, count * step).unflatten(axis, (count, step))
        return steps.narrow(axis + 1, 0, size).movedim(axis + 1, -1)
    shape, strides = [*self.shape, size], [*self.stride(), self.stride(axis)]
    shape[axis], strides[axis] = count, strides[axis] * step
    return self.as_strided(shape, strides)  # A write is refused if ``self`` is a view.


def replace_written_unfolds(module: Any) -> None:
    """In one of Dynamo's graphs, each ``unfold`` of memory that is written becomes other views."""
    calls = (x for x in module.graph.nodes if x.op in ("call_method", "call_function"))
    unfolds = [x for x in calls if x.target in _UNFOLDS]
    written = [x for x in unfolds if private.may_be_written(x.meta.get("example_value"))]
    for node in written:
        node.op, node.target = "call_function", _by_other_views
    if written:
        module.recompile()
