"""Guards the loops and branches outside kernels against faults in IREE, most of them silent.

IREE's analysis of integer ranges does not update an aligned size once it may overflow. So a size
in or after a loop stays what it was in the first step; and of several tensors that share an
allocation, all are taken to be at offset 0 after a branch. IREE may also batch kernels from before
and after a loop together, and then fails.

The cure for all three is a call of a function that gives 0, which IREE cannot know. Added to a
size, it hides the size. As the condition of a copy, it gives the copy an allocation of its own. In
an assertion, it ends a batch.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

from torch_mlir import ir

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.control import branch, while_loop
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.slicing import extract
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.iree_faults.scalars import guard_carried_scalars
from torchlin_ir import emit
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Dim, to_index

OPAQUE_ZERO = "opaque_zero"


def _control_ops(region: ir.Region) -> Iterator[ir.Operation]:
    for op in [op for block in region.blocks for op in emit.operations(block)]:
        if op.name in ("scf.for", "scf.while", "scf.if"):
            yield op
            for inner in op.regions:
                yield from _control_ops(inner)


def _is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def _has_dynamic_sizes(function: ir.Operation) -> bool:
    types = {x.type for op in emit.walk(function) for x in (*op.operands, *op.results)}
    return any(isinstance(t, ir.RankedTensorType) and not t.has_static_shape for t in types)


def _as_while(loop: ir.Operation) -> ir.Operation:
    """IREE loses dynamic sizes in an ``scf.for``. Tensors come first: see ``while_loop``."""
    first, limit, step, *initial = loop.operands
    old = loop.regions[0].blocks[0]
    *ops, end = emit.operations(old)
    order = sorted(range(len(initial)), key=lambda n: not _is_tensor(initial[n]))
    operands = [*(initial[n] for n in order), first]
    types = [x.type for x in operands]
    with ir.InsertionPoint(loop):
        new = emit.op("scf.while", operands, types, 2)
    with emit.body(new, types) as arguments:
        going = Dim.of(arguments[-1]) < Dim.of(limit, -math.inf, math.inf)
        emit.op("scf.condition", [going.value, *arguments])
    with emit.body(new, types, 1) as arguments:
        following = emit.value("arith.addi", step.type, arguments[-1], step)
        emit.op("scf.yield", [*(end.operands[n] for n in order), following])
    for op in ops:
        op.move_before(following.owner)
    old.arguments[0].replace_all_uses_with(arguments[-1])
    for position, n in enumerate(order):
        old.arguments[1 + n].replace_all_uses_with(arguments[position])
        loop.results[n].replace_all_uses_with(new.results[position])
    loop.erase()
    return new


class _Guards:
    def __init__(self, module: ir.Operation) -> None:
        self.module = module

    @functools.cached_property
    def _callee(self) -> ir.Attribute:
        with ir.InsertionPoint(self.module.regions[0].blocks[0]), ir.Location.unknown():
            function = emit.op(
                "func.func",
                regions=1,
                sym_name=ir.StringAttr.get(OPAQUE_ZERO),
                sym_visibility=ir.StringAttr.get("private"),
                function_type=ir.TypeAttr.get(ir.FunctionType.get([], [emit.type_("i64")])),
                noinline=ir.UnitAttr.get(),
            )
            with emit.body(function, []):
                (zero,) = while_loop(lambda n: n != 0, [3], lambda n: [n >> 1])
                emit.op("func.return", [zero.value])
            guard_carried_scalars(function)
        return ir.FlatSymbolRefAttr.get(ir.SymbolTable(self.module).insert(function).value)

    def zero(self) -> Scalar:
        return Scalar(emit.value("func.call", emit.type_("i64"), callee=self._callee), I64)

    def _guarded(self, value: ir.Value, hide: bool) -> ir.Value:
        """A copy of a tensor. ``hide`` also hides its sizes, or the value of an integer."""
        if hide and str(value.type) == "i64":
            return (Scalar(value, I64) + self.zero()).value
        if hide and str(value.type) == "index":
            return to_index(Dim.of(value) + self.zero().size)
        if not _is_tensor(value) or 0 in value.type.shape:
            return value
        x, zero = Tensor.wrap(value), self.zero()
        if hide and not x.is_static:
            # A call for each: IREE merges equal sizes in just one region of a loop, and crashes.
            hidden = [
                n if isinstance(n, int) else Dim.of(to_index(n + self.zero().size)) for n in x.shape
            ]
            x = extract(x, [0] * x.rank, hidden)
        keep = zero == 0

        def copy() -> list[Tensor]:
            return [elementwise(lambda element: where(keep, element, 0), x, widen=False)]

        return branch(self.zero() == 0, copy, lambda: [x])[0].value

    def guard_operands(self, op: ir.Operation) -> None:
        """For an op whose operands go to another block."""
        with ir.InsertionPoint(op):
            for position, value in enumerate(list(op.operands)):
                op.operands[position] = self._guarded(value, hide=True)

    def copy_outer_destinations(self, loop: ir.Operation) -> None:
        """IREE would write into such a tensor in place, and the next step would see that."""
        inside = emit.walk(loop)
        own = {x for op in inside for x in op.results}
        own.update(x for op in inside for r in op.regions for b in r.blocks for x in b.arguments)
        for op in inside:
            if op.name == "tensor.insert_slice" and (target := op.operands[1]) not in own:
                with ir.InsertionPoint(op):
                    op.operands[1] = self._guarded(target, hide=False)

    def guard(self, op: ir.Operation, dynamic: bool) -> None:
        with op.location:
            with ir.InsertionPoint(op):
                require(self.zero() == 0, "unreachable")
            if op.name != "scf.if":
                self.copy_outer_destinations(op)
            if not dynamic:
                return
            if op.name != "scf.if":
                op = _as_while(op) if op.name == "scf.for" else op
                self.guard_operands(op)
            for block in [block for region in op.regions for block in region.blocks]:
                end = emit.operations(block)[-1]
                if end.name == "scf.yield":
                    self.guard_operands(end)


def guard_control_flow(root: ir.Operation) -> None:
    """Does nothing unless ``root`` is a module, since it adds a function."""
    if root.name != "builtin.module":
        return
    guards = _Guards(root)
    for function in emit.operations(root.regions[0].blocks[0]):
        found = list(_control_ops(function.regions[0])) if function.name == "func.func" else []
        dynamic = bool(found) and _has_dynamic_sizes(function)
        for op in found:
            guards.guard(op, dynamic)
