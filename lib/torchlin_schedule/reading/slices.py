"""Reads and makes the ops for slices, for the rewrites before planning."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.size import Dim, Size, dynamic_part, static_part
from torchlin_schedule.graph.layout import Shape


def mixed(static: Iterable[int], dynamic: Iterator[ir.Value]) -> list[Size]:
    """Joins a static attribute with the operands that fill its gaps."""
    return [Dim.of(next(dynamic), -math.inf, math.inf) if n == emit.DYNAMIC else n for n in static]


def with_placement(
    name: str, kind: ir.Type, tensors: Sequence[ir.Value], starts: Shape, sizes: Shape, steps: Shape
) -> ir.Value:
    groups = {"static_offsets": starts, "static_sizes": sizes, "static_strides": steps}
    attributes = {key: emit.i64s(static_part(group)) for key, group in groups.items()}
    dynamic = [dynamic_part(group) for group in groups.values()]
    attributes |= emit.segments(*[1] * len(tensors), *map(len, dynamic))
    return emit.value(name, kind, *tensors, *(x for each in dynamic for x in each), **attributes)


def extracted(x: ir.Value, starts: Shape, sizes: Shape) -> ir.Value:
    kind = ir.RankedTensorType.get(static_part(sizes), x.type.element_type)
    return with_placement("tensor.extract_slice", kind, [x], starts, sizes, [1] * len(sizes))


def inserted(x: ir.Value, part: ir.Value, starts: Shape, sizes: Shape) -> ir.Value:
    return with_placement("tensor.insert_slice", x.type, [part, x], starts, sizes, [1] * len(sizes))
