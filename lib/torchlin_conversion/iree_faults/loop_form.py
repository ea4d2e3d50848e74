"""Brings a loop to the one form that IREE compiles in all cases.

That is an ``scf.while`` whose first region only tests a number and hands on all its arguments, the
tensors first. IREE loses dynamic sizes in an ``scf.for``. It crashes unless a tensor has one
position in both regions of an ``scf.while``, and MLIR drops the numbers that a region does not use.
"""

from __future__ import annotations

from collections.abc import Sequence

from torch_mlir import ir

from torchlin_conversion.iree_faults.reading import is_tensor
from torchlin_ir import emit
from torchlin_ir.dtypes import BOOL, I64
from torchlin_ir.scalar import Scalar


def _tensors_first(values: Sequence[ir.Value]) -> list[int]:
    return sorted(range(len(values)), key=lambda n: not is_tensor(values[n]))


def _has_form(loop: ir.Operation) -> bool:
    test = loop.regions[0].blocks[0]
    *ops, end = emit.operations(test)
    arguments = list(test.arguments)
    return (
        list(end.operands)[1:] == arguments
        and _tensors_first(arguments) == list(range(len(arguments)))
        and all(op.name.startswith("arith.") and not is_tensor(op.results[0]) for op in ops)
    )


def _rotated(loop: ir.Operation) -> ir.Operation:
    """The first region runs once before the loop, and then at the end of each step."""
    test, step = (region.blocks[0] for region in loop.regions)
    order = _tensors_first(list(loop.results))

    def tested(values: Sequence[ir.Value]) -> list[ir.Value]:
        going, *handed = emit.inlined(test, values)
        return [*(handed[n] for n in order), Scalar(going, BOOL).to(I64).value]

    operands = tested(list(loop.operands))
    types = [x.type for x in operands]
    new = emit.op("scf.while", operands, types, 2)
    with emit.body(new, types) as arguments:
        emit.op("scf.condition", [(Scalar(arguments[-1], I64) != 0).value, *arguments])
    with emit.body(new, types, 1) as arguments:
        given = [arguments[order.index(n)] for n in range(len(order))]
        emit.op("scf.yield", tested(emit.inlined(step, given)))
    for position, n in enumerate(order):
        loop.results[n].replace_all_uses_with(new.results[position])
    return new


def _counting(loop: ir.Operation) -> ir.Operation:
    index, unsigned = ir.IndexType.get(), "unsignedCmp" in loop.attributes

    def cast(value: ir.Value, kind: ir.Type) -> ir.Value:
        name = "arith.index_castui" if unsigned else "arith.index_cast"
        return value if value.type == kind else emit.value(name, kind, value)

    first, limit, stride = (cast(x, index) for x in list(loop.operands)[:3])
    initial, step = list(loop.operands)[3:], loop.regions[0].blocks[0]
    order = _tensors_first(initial)
    operands = [*(initial[n] for n in order), first]
    types = [x.type for x in operands]
    new = emit.op("scf.while", operands, types, 2)
    with emit.body(new, types) as arguments:
        less = emit.integer(6 if unsigned else 2)
        going = emit.value("arith.cmpi", emit.type_("i1"), arguments[-1], limit, predicate=less)
        emit.op("scf.condition", [going, *arguments])
    with emit.body(new, types, 1) as arguments:
        given = [arguments[order.index(n)] for n in range(len(order))]
        results = emit.inlined(step, [cast(arguments[-1], step.arguments[0].type), *given])
        following = emit.value("arith.addi", index, arguments[-1], stride)
        emit.op("scf.yield", [*(results[n] for n in order), following])
    for position, n in enumerate(order):
        loop.results[n].replace_all_uses_with(new.results[position])
    return new


def in_safe_form(loop: ir.Operation) -> ir.Operation:
    """Replaces an ``scf.for`` or ``scf.while``, unless it already has the form."""
    if loop.name == "scf.while" and _has_form(loop):
        return loop
    with ir.InsertionPoint(loop):
        new = _counting(loop) if loop.name == "scf.for" else _rotated(loop)
    loop.erase()
    return new
