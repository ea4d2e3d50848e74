"""Forms of ``linalg.generic`` that no kernel takes: assertions, partial writes and odd outputs."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence

from torch_mlir import ir
from torch_mlir._mlir_libs._mlirDialectsLinalg import get_indexing_maps

from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.reduce import MAX, MIN, SUM, reduce
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Tensor, filled, shape_of
from torchlin_conversion.foreign.control import loop_nest
from torchlin_conversion.foreign.rewriting import (
    RESHAPES,
    Result,
    Rule,
    body_of,
    fill_of,
    is_tensor,
    is_used,
    number_of,
    tensor_of,
    yielded,
)
from torchlin_ir import emit
from torchlin_ir.dtypes import BOOL, I32
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Size, ceil_div, minimum, to_index

_AFFINE: dict[type, Callable[[Size, Size], Size]] = {
    ir.AffineAddExpr: operator.add,
    ir.AffineMulExpr: operator.mul,
    ir.AffineModExpr: operator.mod,
    ir.AffineFloorDivExpr: operator.floordiv,
    ir.AffineCeilDivExpr: ceil_div,
}
_REDUCERS = {"arith.addf": SUM, "arith.maximumf": MAX, "arith.minimumf": MIN}
_ORDERED_EQUAL = 1


def _indices(op: ir.Operation, operand: int) -> list[ir.AffineExpr]:
    return list(op.attributes["indexing_maps"][operand].value.results)


def loops_along(op: ir.Operation, operand: int) -> list[int | None]:
    """Gives the loop along each axis of an operand, or None where the index is anything else."""
    return [x.position if isinstance(x, ir.AffineDimExpr) else None for x in _indices(op, operand)]


def _loop_count(op: ir.Operation) -> int:
    return len(op.attributes["iterator_types"])


def _outputs(op: ir.Operation) -> range:
    return range(len(op.operands) - len(op.results), len(op.operands))


def _loop_sizes(op: ir.Operation) -> list[Size]:
    sizes: dict[int | None, Size] = {}
    for n, x in enumerate(op.operands):
        sizes.update(zip(loops_along(op, n), shape_of(x) if is_tensor(x) else (), strict=True))
    return [sizes[loop] for loop in range(_loop_count(op))]


def _evaluated(index: ir.AffineExpr, at: Sequence[Size]) -> Size:
    if isinstance(index, ir.AffineDimExpr):
        return at[index.position]
    if isinstance(index, ir.AffineConstantExpr):
        return index.value
    return _AFFINE[type(index)](_evaluated(index.lhs, at), _evaluated(index.rhs, at))


def _place(op: ir.Operation, operand: int, at: Sequence[Size]) -> list[ir.Value]:
    return [to_index(_evaluated(index, at)) for index in _indices(op, operand)]


def _needed_for(
    wanted: Iterable[ir.Value], ops: Sequence[ir.Operation], assertions: bool = False
) -> tuple[list[ir.Operation], set[ir.Value]]:
    """Finds those of ``ops`` that ``wanted`` depend on, and all the values that are read."""
    needed, read = [], set(wanted)
    for op in reversed(ops):
        inside = emit.walk(op)
        is_checking = assertions and any(x.name == "cf.assert" for x in inside)
        if is_checking or not read.isdisjoint(op.results):
            needed.append(op)
            read.update(x for each in inside for x in each.operands)
    return needed[::-1], read


def _step(
    op: ir.Operation,
    wanted: Sequence[ir.Value],
    operands: Sequence[ir.Value],
    at: Sequence[Size],
    assertions: bool = False,
) -> list[ir.Value]:
    """Computes the ``wanted`` values of the body for the step ``at``."""
    block = body_of(op)
    ops, read = _needed_for(wanted, emit.operations(block), assertions)
    given = dict(zip(block.arguments, operands, strict=True))
    for n, (argument, x) in enumerate(list(given.items())):
        if argument in read and is_tensor(x):
            given[argument] = emit.value("tensor.extract", argument.type, x, *_place(op, n, at))
    positions = [x for x in ops if x.name == "linalg.index"]
    given |= {x.result: to_index(at[x.attributes["dim"].value]) for x in positions}
    copies = emit.cloned([x for x in ops if x not in positions], given)
    return [copies.get(x, x) for x in wanted]


def _as_loops(op: ir.Operation) -> list[ir.Value]:
    """Runs the steps one after another, each on what the earlier ones wrote."""
    inputs = list(op.operands)[: _outputs(op)[0]]

    def step(at: Sequence[Size], outputs: Sequence[ir.Value]) -> list[ir.Value]:
        elements = _step(op, yielded(op), [*inputs, *outputs], at, assertions=True)
        return [
            emit.value("tensor.insert", out.type, x, out, *_place(op, n, at))
            for n, x, out in zip(_outputs(op), elements, outputs, strict=True)
        ]

    limits = [(0, size, 1) for size in _loop_sizes(op)]
    return loop_nest(limits, list(op.operands)[len(inputs) :], step)


# Assertions


def _loops_in(index: ir.AffineExpr) -> set[int]:
    if type(index) in _AFFINE:
        return _loops_in(index.lhs) | _loops_in(index.rhs)
    return {index.position} if isinstance(index, ir.AffineDimExpr) else set()


def _hoist(op: ir.Operation, assertion: ir.Operation) -> None:
    """Checks before ``op`` that the assertion holds in all steps, along the loops that matter."""
    condition = list(assertion.operands)
    block = body_of(op)
    ops, read = _needed_for(condition, emit.operations(block))
    operands = [n for n, argument in enumerate(block.arguments) if argument in read]
    positions = [x for x in ops if x.name == "linalg.index"]
    loops = {loop for n in operands for index in _indices(op, n) for loop in _loops_in(index)}
    loops |= {x.attributes["dim"].value for x in positions}
    shape = [size if n in loops else minimum(size, 1) for n, size in enumerate(_loop_sizes(op))]

    def fails(*at: Size) -> Scalar:
        return ~Scalar(_step(op, condition, list(op.operands), at)[0], BOOL)

    if 0 not in shape:
        worst = reduce(generate(shape, I32, fails), None, MAX).item()
        emit.op("cf.assert", [(worst <= 0).value], msg=assertion.attributes["msg"])
    assertion.erase()


def _without_assertions(op: ir.Operation) -> ir.Operation | list[ir.Value] | None:
    """Hoists them in their order, since one may protect a read that the next one needs."""
    assertions = [x for x in emit.walk(op) if x.name == "cf.assert"]
    if not assertions:
        return None
    block = body_of(op)
    _, read = _needed_for([x.operands[0] for x in assertions], emit.operations(block))
    totals = list(block.arguments)[_outputs(op)[0] :]
    if any(x.parent != op for x in assertions) or not read.isdisjoint(totals):
        return _as_loops(op)
    for assertion in assertions:
        _hoist(op, assertion)
    return op


# Outputs


def _is_unit_axis(op: ir.Operation, operand: int, axis: int) -> bool:
    index = _indices(op, operand)[axis]
    return isinstance(index, ir.AffineConstantExpr) and op.operands[operand].type.shape[axis] == 1


def _partial_writes(op: ir.Operation) -> list[ir.Value] | None:
    """Takes an op that writes only some elements, or whose outputs differ in their loops."""
    written = []
    for n in _outputs(op):
        loops = enumerate(loops_along(op, n))
        written.append([x for axis, x in loops if x is not None or not _is_unit_axis(op, n, axis)])
    first = set(written[0]) - {None}
    is_whole = all(len(loops) == len(first) and set(loops) == first for loops in written)
    return None if is_whole else _as_loops(op)


def _without_unit_axes(op: ir.Operation) -> list[Result] | None:
    """Takes the axes that a reduction keeps, with size 1, out of its result."""
    last = len(op.operands) - 1
    loops = loops_along(op, last)
    if len(op.results) != 1 or None not in loops:
        return None
    start = Tensor.wrap(op.operands[last])
    shape = [size for size, loop in zip(start.shape, loops, strict=True) if loop is not None]
    fill = emit.made_by(start.value, "linalg.fill")
    if fill is not None and fill.operands[0].type == start.value.type.element_type:
        smaller = filled(shape, Scalar.wrap(fill.operands[0]))
    else:
        smaller = reshape(start, shape).value
    kept = [ir.AffineDimExpr.get(loop) for loop in loops if loop is not None]
    access = ir.AffineMapAttr.get(ir.AffineMap.get(_loop_count(op), 0, kept))
    new = op.clone().operation
    new.attributes["indexing_maps"] = ir.ArrayAttr.get(
        [*list(op.attributes["indexing_maps"])[:last], access]
    )
    new.operands[last] = smaller
    new.result.set_type(smaller.type)
    return [reshape(Tensor(new.result, shape, start.dtype), start.shape)]


# Reductions


def _reduced_axes(
    op: ir.Operation, result: int, names: Iterable[str]
) -> tuple[str, list[int]] | None:
    """If this result only combines the elements of the one input: by which op, along which axes."""
    if len(op.operands) != len(op.results) + 1:
        return None
    arguments, total = body_of(op).arguments, yielded(op)[result]
    combining = next(filter(None, (emit.made_by(total, name) for name in names)), None)
    if combining is None or set(combining.operands) != {arguments[0], arguments[1 + result]}:
        return None
    every, kept = list(range(_loop_count(op))), loops_along(op, 1 + result)
    if loops_along(op, 0) != every or kept != [loop for loop in every if loop in kept]:
        return None
    return combining.name, [loop for loop in every if loop not in kept]


def _without_unused_results(op: ir.Operation) -> list[Result] | None:
    """Takes a maximum whose indices nothing reads, as torch-mlir writes it in a softmax."""
    used = [n for n, result in enumerate(op.results) if is_used(result)]
    found = _reduced_axes(op, used[0], _REDUCERS) if len(used) == 1 < len(op.results) else None
    if found is None:
        return None
    reducer = _REDUCERS[found[0]]
    x, results = Tensor.wrap(op.operands[0]), list(op.operands)[1:]
    if fill_of(results[used[0]]) != reducer.identity(x.dtype):
        return None
    results[used[0]] = reduce(x, found[1], reducer)
    return results


def _is_lowest(op: ir.Operation) -> bool:
    """Tells whether the generic ``op`` compares each element of its input with -inf."""
    test = emit.made_by(yielded(op)[0], "arith.cmpf")
    if test is None or test.attributes["predicate"].value != _ORDERED_EQUAL:
        return False
    element, limit = test.operands
    widening = emit.made_by(element, "arith.extf")
    element = element if widening is None else widening.operands[0]
    is_plain = len(op.operands) == 2 and loops_along(op, 0) == loops_along(op, 1)
    is_plain = is_plain and len(loops_along(op, 0)) == _loop_count(op)
    return is_plain and element == body_of(op).arguments[0] and number_of(limit) == -math.inf


def _fill_zeros(flags: ir.Value) -> None:
    """Finds the zeros that ``flags`` select, which torch-mlir stores as a whole tensor."""
    for user in [use.owner.operation for use in flags.uses]:
        if user.name in RESHAPES:
            _fill_zeros(user.result)
        for n, value in enumerate(list(user.operands)) if user.name == "linalg.generic" else ():
            if is_tensor(value) and emit.made_by(value, "arith.constant"):
                x = tensor_of(value)
                if x.is_constant and not x.array.tobytes().strip(b"\0"):
                    user.operands[n] = filled(x.shape, Scalar.of(0, x.dtype))


def _masked_rows(op: ir.Operation) -> list[Result] | None:
    """Turns ``all(x == -inf)`` into ``max(x) == -inf``, which attention has at hand."""
    test = emit.made_by(op.operands[0], "linalg.generic")
    if len(op.results) != 1 or test is None or op.result.type.element_type != emit.type_("i1"):
        return None
    found = _reduced_axes(op, 0, ["arith.andi"])
    if found is None or not fill_of(op.operands[1]) or not _is_lowest(test):
        return None
    _fill_zeros(op.result)
    peak = reduce(Tensor.wrap(test.operands[0]), found[1], MAX)
    return [elementwise(lambda top: top == -math.inf, peak)]


def _generic(op: ir.Operation) -> Sequence[Result] | ir.Operation | None:
    rules = (
        _partial_writes,
        _without_assertions,
        _without_unit_axes,
        _without_unused_results,
        _masked_rows,
    )
    return next((found for rule in rules if (found := rule(op)) is not None), None)


def _dim(op: ir.Operation) -> list[Result] | None:
    """Reads a size before the op whose body needs it, which leaves that body a vector form."""
    axis = number_of(op.operands[1])
    if op.parent.name != "linalg.generic" or axis is None or not len(op.parent.results):
        return None
    with ir.InsertionPoint(op.parent):
        return [emit.value("tensor.dim", op.result.type, op.operands[0], emit.index(int(axis)))]


def _generalized(op: ir.Operation) -> list[Result]:
    """Spells out a named elementwise op. Its body can then change, and any IREE can read it."""
    maps = get_indexing_maps(op)
    parallel = ir.Attribute.parse("#linalg.iterator_type<parallel>")
    new = emit.op(
        "linalg.generic",
        op.operands,
        [op.result.type],
        1,
        indexing_maps=maps,
        iterator_types=ir.ArrayAttr.get([parallel] * maps[0].value.n_dims),
        **emit.segments(len(op.operands) - 1, 1),
    )
    body_of(op).append_to(new.regions[0])
    return [new.result]


_ELEMENTWISE = (
    "abs", "add", "ceil", "div", "div_unsigned", "elementwise", "erf", "exp", "floor", "log", "max",
    "min", "mul", "negf", "powf", "reciprocal", "round", "rsqrt", "select", "sqrt", "square", "sub",
    "tanh",
)  # fmt: skip
RULES: dict[str, Rule] = {
    "linalg.generic": _generic,
    "tensor.dim": _dim,
    **{f"linalg.{name}": _generalized for name in _ELEMENTWISE},
}
