"""Chooses the axis along which a look-up reads whole vectors, and prepares its sources."""

from __future__ import annotations

from collections.abc import Mapping

from torch_mlir import ir

from torchlin_schedule.emitting.executables import Program
from torchlin_schedule.graph.expression import Expr, Load, loads, nodes
from torchlin_schedule.graph.layout import Shape, estimate
from torchlin_schedule.kernels.look_up import LookUp, axes_along, passes_through
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy

#: Shorter vectors do not repay a transposed copy of the source.
_WORTH_A_COPY = 8


def looked_up(
    program: Program, body: Expr, shape: Shape, tensors: Mapping[ir.Value, Lazy], lead: ir.Value
) -> Load | None:
    """The result of ``body``, laid out like the tensor ``lead``; None if no axis can be vectors."""
    reads = [node for node in nodes(body) if node.op == "extract"]
    main = next(read for read in reads if read.detail == lead)
    axes = {
        loop: axes_along(main, loop)[0]
        for loop, size in enumerate(shape)
        if size != 1
        and axes_along(main, loop)
        and passes_through(body, loop)
        and all(len(leaf.view.axes[loop]) <= 1 for leaf in loads(body))
    }
    if not axes:
        return None
    sources = {value: tensor.stored(program) for value, tensor in tensors.items()}
    view = sources[lead].view
    loop = max(axes, key=lambda n: (view.is_unit(axes[n]), estimate(shape[n])))
    if not view.is_unit(axes[loop]) and estimate(shape[loop]) < _WORTH_A_COPY:
        return None
    steps = [(read.detail, axis) for read in reads for axis in axes_along(read, loop)]
    for value, axis in steps:
        sources[value] = with_unit_stride(program, sources[value], axis)
    if not all(sources[value].view.is_unit(axis) for value, axis in steps):
        return None
    order = sources[lead].view.order() if len(view.axes) == len(shape) else range(len(shape))
    return LookUp(shape, [*(n for n in order if n != loop), loop], body, sources).result()
