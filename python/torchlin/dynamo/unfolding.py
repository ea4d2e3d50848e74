"""Keeps PyTorch from tracing a write through ``unfold``, whose meaning it changes.

It would write back with the gradient's formula, which zeroes all that lies in no window.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import torch

from torchlin.errors import ModelError
from torchlin.frontends.torch import private

_UNFOLDS = ("unfold", torch.Tensor.unfold, torch.ops.aten.unfold, torch.ops.aten.unfold.default)
#: The calls that lead to writes which no version counter shows.
_UNCOUNTED = re.compile("^_foreach_|^_fused_|^_get_data_attr")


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
    calls = [x for x in module.graph.nodes if x.op in ("call_method", "call_function")]
    written = [x for x in calls if x.target in _UNFOLDS]
    if not any(_UNCOUNTED.search(getattr(x.target, "__name__", "")) for x in calls):
        written = [x for x in written if private.may_be_written(x.meta.get("example_value"))]
    for node in written:
        node.op, node.target = "call_function", _by_other_views
    if written:
        module.recompile()


def _has_overlapping_windows(x: Any) -> bool:
    if not isinstance(x, torch.Tensor) or x.layout is not torch.strided or x.is_nested:
        return False
    reach = 0
    for step, size in sorted(zip(x.stride(), x.shape, strict=True)):
        if size > 1 and 0 < step <= reach:
            return True
        reach += (size - 1) * step
    return False


def check_written_inputs(graph: Any, examples: Sequence[Any]) -> None:
    """Refuses a write to windows that overlap, which an earlier graph or the caller has made.

    ``graph`` is functional, and PyTorch would copy all of their new values back, stale ones too.
    """
    if not (written := private.written_positions()):
        return
    if not any(map(_has_overlapping_windows, examples)):
        return
    inputs = graph.find_nodes(op="placeholder")
    scatters = graph.find_nodes(
        op="call_function", target=torch.ops.aten.as_strided_scatter.default
    )
    if scatters or any(_has_overlapping_windows(inputs[n].meta["val"]) for n in written):
        raise ModelError("the graph writes to an input whose elements overlap, as an unfold's may")
