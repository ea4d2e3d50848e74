"""Loops and branches of other kinds, as ``scf.for`` over an index and ``scf.if``."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torch_mlir import ir

from torchlin_conversion.foreign.rewriting import (
    Rule,
    body_of,
    is_tensor,
    mixed,
    size_of,
)
from torchlin_ir import emit
from torchlin_ir.scalar import equal
from torchlin_ir.size import Size, to_index

Step = Callable[[Sequence[Size], Sequence[ir.Value]], Sequence[ir.Value]]


def loop_nest(
    limits: Sequence[Sequence[Size]], initial: Sequence[ir.Value], step: Step
) -> list[ir.Value]:
    """Runs ``carried = step(counters, carried)``. Each loop has a start, an end and a stride."""

    def nest(at: list[Size], carried: Sequence[ir.Value]) -> list[ir.Value]:
        if len(at) == len(limits):
            return list(step(at, carried))
        types = [x.type for x in carried]
        loop = emit.op("scf.for", [*map(to_index, limits[len(at)]), *carried], types, 1)
        with emit.body(loop, [ir.IndexType.get(), *types]) as (counter, *inside):
            emit.op("scf.yield", nest([*at, size_of(counter)], inside))
        return list(loop.results)

    return nest([], initial)


def _forall(op: ir.Operation) -> list[ir.Value] | None:
    """Runs the steps in turn. The kernels inside them still use all threads."""
    block = body_of(op)
    *ops, end = emit.operations(block)
    writes = emit.operations(body_of(end))
    if any(write.name != "tensor.parallel_insert_slice" for write in writes):
        return None
    operands = iter(op.operands)
    names = ("LowerBound", "UpperBound", "Step")
    starts, ends, strides = (mixed(op.attributes[f"static{x}"], operands) for x in names)
    shared = list(block.arguments)[len(starts) :]

    def step(at: Sequence[Size], carried: Sequence[ir.Value]) -> list[ir.Value]:
        given = dict(zip(block.arguments, [*map(to_index, at), *carried], strict=True))
        copies = emit.cloned(ops, given)
        for write in writes:
            target = write.operands[1]
            placement = {name: write.attributes[name] for name in write.attributes}
            parts = (copies.get(x, x) for x in write.operands)
            copies[target] = emit.value("tensor.insert_slice", target.type, *parts, **placement)
        return [copies[x] for x in shared]

    return loop_nest(list(zip(starts, ends, strides, strict=True)), list(operands), step)


def _for(op: ir.Operation) -> list[ir.Value] | None:
    """Counts with an index, in place of an integer of another type."""
    kind, index = op.operands[0].type, ir.IndexType.get()
    is_unsigned = "unsignedCmp" in op.attributes
    if kind == index or (is_unsigned and kind.width >= 64):
        return None
    cast = "arith.index_castui" if is_unsigned else "arith.index_cast"
    limits = [size_of(emit.value(cast, index, x)) for x in list(op.operands)[:3]]

    def step(at: Sequence[Size], carried: Sequence[ir.Value]) -> list[ir.Value]:
        return emit.inlined(body_of(op), [emit.value(cast, kind, to_index(at[0])), *carried])

    return loop_nest([limits], list(op.operands)[3:], step)


def _switch(op: ir.Operation) -> list[ir.Value]:
    default, *regions = op.regions
    types = [x.type for x in op.results]

    def from_case(n: int) -> list[ir.Value]:
        if n == len(regions):
            return emit.inlined(default.blocks[0], [])
        is_taken = equal(size_of(op.operands[0]), op.attributes["cases"][n])
        branch = emit.op("scf.if", [is_taken.value], types, 2)
        with emit.body(branch, []):
            emit.op("scf.yield", emit.inlined(regions[n].blocks[0], []))
        with emit.body(branch, [], 1):
            emit.op("scf.yield", from_case(n + 1))
        return list(branch.results)

    return from_case(0)


def _poison(op: ir.Operation) -> list[ir.Value] | None:
    """Gives an empty tensor for one that is never read, as lifted branches have them."""
    if not is_tensor(op.result):
        return None
    sizes = [emit.index(0) for n in op.result.type.shape if n == emit.DYNAMIC]
    return [emit.value("tensor.empty", op.result.type, *sizes)]


RULES: dict[str, Rule] = {
    "scf.forall": _forall,
    "scf.for": _for,
    "scf.index_switch": _switch,
    "ub.poison": _poison,
}
