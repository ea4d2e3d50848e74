"""Computes only the rows that a later slice keeps, such as a classifier's first token."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torch_mlir import ir

from torchlin_schedule.graph.expression import nodes
from torchlin_schedule.planning import fusion, linalg
from torchlin_schedule.planning.movement import RESHAPES
from torchlin_schedule.planning.scope import Scope
from torchlin_schedule.planning.values import Lazy, sliced
from torchlin_schedule.reading.structured import Structured
from torchlin_schedule.reading.values import CONSTANT_TENSORS, is_tensor, producer


class KeptSteps(NamedTuple):
    """``kept`` steps from ``start``, of a tensor reshaped to [any, ``length``, ``inner``]."""

    length: int
    inner: int
    start: int
    kept: int

    def axis(self, shape: Sequence[int]) -> tuple[int, int] | None:
        """Finds the axis that holds all of ``length``, and its elements for each such step."""
        after = 1
        for axis in reversed(range(len(shape))):
            holds_all = (after * shape[axis]) % (self.length * self.inner) == 0
            if self.inner % after == 0 and holds_all:
                return axis, self.inner // after
            after *= shape[axis]
        return None

    def shape(self, whole: Sequence[int]) -> tuple[int, ...]:
        axis, _ = self.axis(whole) or (-1, 0)
        return tuple(x // self.length * self.kept if n == axis else x for n, x in enumerate(whole))


def _is_static(value: ir.Value) -> bool:
    return is_tensor(value) and value.type.has_static_shape and 0 not in value.type.shape


def _taken(op: ir.Operation) -> KeptSteps | None:
    """Finds what a slice takes, if that is at most half of one axis."""
    if len(op.operands) != 1 or not _is_static(op.operands[0]) or not _is_static(op.result):
        return None
    starts, sizes, steps = (
        list(op.attributes[f"static_{x}"]) for x in ("offsets", "sizes", "strides")
    )
    shape = op.operands[0].type.shape
    cut = [n for n, size in enumerate(shape) if sizes[n] != size]
    if len(cut) != 1 or steps[cut[0]] != 1 or 2 * sizes[cut[0]] > shape[cut[0]]:
        return None
    (n,) = cut
    return KeptSteps(shape[n], math.prod(shape[n + 1 :]), starts[n], sizes[n])


def _is_constant(value: ir.Value) -> bool:
    """Tells whether it is a constant, or one in another layout."""
    op = producer(value)
    if op is not None and (op.name in RESHAPES or op.name == "linalg.transpose"):
        return _is_constant(op.operands[0])
    return op is not None and op.name in CONSTANT_TENSORS


def _operand_parts(op: Structured, part: KeptSteps) -> dict[ir.Value, KeptSteps | None] | None:
    """Finds what each operand must give, with None for all of it.

    Gives None if ``op`` cannot run in part.
    """
    found = part.axis(op.output.type.shape)
    if found is None or any(node.op in ("loop", "extract") for node in nodes(op.body)):
        return None
    (loop, each) = found
    whole = [{n: 1} for n in range(op.output.type.rank)]
    parts: dict[ir.Value, KeptSteps | None] = {}
    for x, access in [*zip(op.inputs, op.accesses, strict=True), (op.output, whole)]:
        axes = [n for n, sums in enumerate(access) if loop in sums]
        if not _is_static(x) or len(axes) > 1 or any(len(sums) > 1 for sums in access):
            return None
        length = op.output.type.shape[loop]
        if axes and (access[axes[0]][loop] != 1 or x.type.shape[axes[0]] != length):
            return None
        # Only rows times weights. Attention would no longer be seen as a whole.
        if op.kind == "contract" and x != op.output and _is_constant(x) == bool(axes):
            return None
        own = part._replace(inner=each * math.prod(x.type.shape[axes[0] + 1 :])) if axes else None
        if parts.setdefault(x, own) != own:
            return None
    return parts


class Slices:
    """Tracks the values of one block of which only a part is computed."""

    def __init__(
        self, ops: Sequence[ir.Operation], structured: Mapping[ir.Operation, Structured | str]
    ) -> None:
        self._structured = structured
        self._parts: dict[ir.Value, KeptSteps] = {}
        #: For each op that reads only parts: that of each operand.
        self._wanted: dict[ir.Operation, dict[ir.Value, KeptSteps | None]] = {}
        for op in reversed(ops):
            if op.name == "tensor.extract_slice":
                if (part := _taken(op)) is not None:
                    self._wanted[op] = {op.operands[0]: part}
            elif self._wanted and (op in structured or op.name in RESHAPES):
                self._restrict(op)

    def _restrict(self, op: ir.Operation) -> None:
        """Restricts ``op`` to the part of its result that all its users ask for, if it can be."""
        result = op.results[0]
        found = self._structured.get(op)
        asked = {self._wanted.get(use.owner.operation, {}).get(result) for use in result.uses}
        part = asked.pop() if len(asked) == 1 and len(op.results) == 1 else None
        if part is None or part.axis(result.type.shape) is None or op.name == "linalg.fill":
            return
        wanted: dict[ir.Value, KeptSteps | None] | None = None
        if isinstance(found, Structured):
            wanted = _operand_parts(found, part)
        elif found is None and _is_static(op.operands[0]):
            wanted = {op.operands[0]: part}
        if wanted is not None:
            self._parts[result] = part
            self._wanted[op] = wanted

    def _operand(self, scope: Scope, value: ir.Value, part: KeptSteps | None) -> Lazy:
        x = scope.tensor(value)
        if part is None or value in self._parts:
            return x
        outer = math.prod(value.type.shape) // (part.length * part.inner)
        whole = fusion.rearranged(scope.plan, x, (outer, part.length, part.inner))
        sizes = (outer, part.kept, part.inner)
        some = Lazy(sizes, sliced(scope.plan, whole, [0, part.start, 0], sizes, [1] * 3))
        fits = part.axis(value.type.shape) is not None
        return fusion.rearranged(scope.plan, some, part.shape(value.type.shape)) if fits else some

    def plan(self, scope: Scope, op: ir.Operation) -> bool:
        """Plans ``op`` if it reads or gives only a part."""
        wanted = self._wanted.get(op)
        found = self._structured.get(op)
        if wanted is None or (op.result not in self._parts and op.operands[0] not in self._parts):
            return False
        operands = {x: self._operand(scope, x, part) for x, part in wanted.items()}
        if isinstance(found, Structured):
            inner = Scope(scope.plan, scope.shared, scope)
            for value, operand in operands.items():
                inner[value] = operand
            linalg.plan_linalg(inner, op, found)
            scope[op.result] = inner[op.result]
            return True
        shape = tuple(op.result.type.shape)
        part = self._parts.get(op.result)
        shape = shape if part is None else part.shape(shape)
        scope[op.result] = fusion.rearranged(scope.plan, operands[op.operands[0]], shape)
        return True
