"""Walks a block of Linalg, and plans each op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.locations import place
from torchlin_schedule.graph.plan import at
from torchlin_schedule.planning import control, linalg, movement, scalars
from torchlin_schedule.planning.composites import plan_composite
from torchlin_schedule.planning.constant_pieces import constant_maximum, constant_pieces
from torchlin_schedule.planning.constant_sums import constant_sum, integer_sum
from torchlin_schedule.planning.scope import Scope, uniform
from torchlin_schedule.planning.slices import Slices
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.sized import before_computed_sizes
from torchlin_schedule.reading.structured import Structured, read_structured
from torchlin_schedule.reading.values import Unsupported, element_of, is_tensor

_PLANNERS: dict[str, Callable[[Scope, ir.Operation], None]] = {
    **control.PLANNERS,
    **movement.PLANNERS,
    **scalars.PLANNERS,
}


def _read(op: ir.Operation) -> Structured | str:
    """Gives a Linalg op's form in vectors, or why it has none."""
    try:
        return read_structured(op)
    except Unsupported as error:
        return str(error)


def _tensors_used(op: ir.Operation) -> list[ir.Value]:
    """Lists the tensors whose elements ``op`` reads, inside its regions too."""
    inside = emit.walk(op) if len(op.regions) else [op]
    return [
        x for each in inside if each.name != "tensor.dim" for x in each.operands if is_tensor(x)
    ]


def _row_statistics(
    ops: Sequence[ir.Operation], structured: Mapping[ir.Operation, Structured | str]
) -> set[ir.Value]:
    """Finds the reductions of last axes, and what is computed from nothing else."""
    statistics: set[ir.Value] = set()
    for op in ops:
        found = structured.get(op)
        inputs = list(op.operands[:1]) if op.name in movement.RESHAPES else []
        if isinstance(found, Structured) and found.kind == "map":
            inputs = found.inputs
        is_total = isinstance(found, Structured) and found.reduces_last_axes
        if is_total or (inputs and statistics.issuperset(inputs)):
            statistics.add(op.result)
    return statistics


def _shared_values(
    ops: Sequence[ir.Operation], structured: Mapping[ir.Operation, Structured | str]
) -> set[ir.Value]:
    """Finds the values that would be computed in more than one kernel unless they were stored.

    A norm's statistics need no kernel to be results too, since the norm's own can store them.
    """
    statistics = _row_statistics(ops, structured)
    returned = {x for x in ops[-1].operands if x in statistics}
    homes: dict[ir.Value, set[ir.Operation | ir.Value]] = {}
    for op in reversed(ops):
        found = structured.get(op)
        home: set[ir.Operation | ir.Value] = {op}
        fuses = isinstance(found, Structured) and found.kind in ("map", "reduce")
        if fuses or op.name in movement.RESHAPES:
            later = homes.get(op.results[0], home)
            if op.results[0] in statistics and later - returned:
                later -= returned
            home = later if len(later) == 1 else home
        for operand in _tensors_used(op):  # Each result of the block has a kernel of its own.
            homes.setdefault(operand, set()).update({operand} if op is ops[-1] else home)
    return {value for value, users in homes.items() if len(users) > 1}


def _exact_products(
    ops: Sequence[ir.Operation], structured: Mapping[ir.Operation, Structured | str]
) -> dict[ir.Operation, Structured]:
    """Marks the products that no precision may round."""
    products = {
        op: x for op, x in structured.items() if isinstance(x, Structured) and x.kind == "contract"
    }
    early = before_computed_sizes(ops, products) if products else ()
    return {op: replace(products[op], is_exact=True) for op in early if op in products}


def _is_empty(value: ir.Value) -> bool:
    return is_tensor(value) and value.type.has_static_shape and 0 in value.type.shape


def _constant(scope: Scope, op: ir.Operation, found: Structured | str | None) -> Lazy | None:
    """Computes ``op`` now, if it is one of those that are worth it for constant operands."""
    if isinstance(found, Structured):
        return (
            constant_sum(scope, found)
            or integer_sum(scope, found)
            or constant_maximum(scope, found)
        )
    return constant_pieces(scope, op)


def _plan(scope: Scope, op: ir.Operation, found: Structured | str | None) -> None:
    name = op.name
    if not scope.plan.machine.has_fma and any(x.name == "math.fma" for x in emit.walk(op)):
        raise Unsupported("math.fma on a CPU without a fused multiply-add")
    if len(op.results) == 1 and _is_empty(op.result) and name not in control.PLANNERS:
        shape = tuple(op.result.type.shape)
        scope[op.result] = Lazy(shape, uniform(element_of(op.result), shape))
    elif (known := _constant(scope, op, found)) is not None:
        scope[op.result] = known
    elif found is not None:
        linalg.plan_linalg(scope, op, found)
    elif name == "func.call" and plan_composite(scope, op):
        pass
    elif name in _PLANNERS:
        _PLANNERS[name](scope, op)
    elif name not in ("arith.constant", "complex.constant"):  # Those wait until they are used.
        scalars.plan_scalar(scope, op)


def walk(scope: Scope, block: ir.Block) -> list[ir.Value]:
    """Plans ``block``, and gives the operands of its terminator."""
    ops = emit.operations(block)
    structured = {op: _read(op) for op in ops if op.name.startswith("linalg.")}
    if scope.plan.options.precision != "highest":
        structured |= _exact_products(ops, structured)
    shared = _shared_values(ops, structured)
    slices = Slices(ops, structured)
    for op in ops[:-1]:
        with at(scope.shared.place or place(op.location)):
            if scope.shared.intercept and scope.shared.intercept(scope, op, structured.get(op)):
                continue
            if not slices.plan(scope, op):
                _plan(scope, op, structured.get(op))
            for result in op.results:
                if result in shared and op.name != "arith.constant":
                    scope.tensor(result).share(scope.plan)
    return list(ops[-1].operands)
