"""The ops of torch-mlir's dialect ``tm_tensor``, by the builders that serve the same aten ops."""

from __future__ import annotations

from torch_mlir import ir

from torchlin_conversion.builders.attention import Scores, attend
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.gather import checked_indices, read_along
from torchlin_conversion.builders.reduce import MAX, MIN, PRODUCT, SUM, Reducer
from torchlin_conversion.builders.reshape import reshape, unsqueeze
from torchlin_conversion.builders.scan import cumulative
from torchlin_conversion.builders.scatter import Update, put_points
from torchlin_conversion.builders.slicing import by_axis, concat, insert, narrow, select
from torchlin_conversion.builders.sort import sort
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.foreign.rewriting import Result, Rule, body_of, yielded
from torchlin_ir import emit
from torchlin_ir.dtypes import I64, DType
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Size, maximum

_REDUCERS = {
    **dict.fromkeys(("arith.addf", "arith.addi"), SUM),
    **dict.fromkeys(("arith.mulf", "arith.muli"), PRODUCT),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi"), MAX),
    **dict.fromkeys(("arith.minimumf", "arith.minsi"), MIN),
}
#: By the op and its predicate: whether it holds for the greater operand, and is unsigned.
_ORDERS = {
    **{("arith.cmpf", n): (n in (2, 3, 9, 10), False) for n in (2, 3, 4, 5, 9, 10, 11, 12)},
    **{("arith.cmpi", n): (n in (4, 5, 8, 9), n >= 6) for n in range(2, 10)},
}


def _only_op(op: ir.Operation) -> ir.Operation | None:
    """Finds the op of the region, if it is just one, on the first two arguments."""
    *ops, end = emit.operations(body_of(op))
    is_alone = len(ops) == 1 and list(ops[0].results) == list(end.operands)
    pair = set(list(body_of(op).arguments)[:2])
    return ops[0] if is_alone and set(ops[0].operands) == pair else None


def _reducer(op: ir.Operation) -> Reducer | None:
    combining = _only_op(op)
    is_bool = emit.name_of(body_of(op).arguments[0].type) == "i1"
    return None if combining is None or is_bool else _REDUCERS.get(combining.name)


def _scan_in_turn(op: ir.Operation, x: Tensor, axis: int) -> Tensor:
    """Scans with any region, which need not be associative."""

    def combine(total: Scalar, element: Scalar) -> Scalar:
        return Scalar(emit.inlined(body_of(op), [total.value, element.value])[0], x.dtype)

    def step(n: Size, totals: Tensor) -> list[Tensor]:
        pair = narrow(totals, axis, n, 1), narrow(x, axis, n + 1, 1)
        new = elementwise(combine, *pair, dtype=x.dtype, widen=False)
        return [insert(totals, new, by_axis([axis], [n + 1], [0] * x.rank))]

    return for_loop(maximum(x.shape[axis] - 1, 0), [x], step)[0]


def _scan(op: ir.Operation) -> list[Result]:
    x, _, start = map(Tensor.wrap, op.operands)
    axis, reducer = op.attributes["dimension"].value, _reducer(op)
    length = x.shape[axis]
    start = unsqueeze(start, axis).sized(by_axis([axis], [1], x.shape))
    if not op.attributes["inclusive"].value:
        x = narrow(concat([start, x], axis), axis, 0, length)
    totals = _scan_in_turn(op, x, axis) if reducer is None else cumulative(x, axis, reducer)
    return [totals, select(concat([start, totals], axis), axis, length)]


def _order(op: ir.Operation, keys: Tensor, keep: Size | None = None) -> Tensor | None:
    """Sorts stably by the op's comparison, if that is a plain one. NaN is the largest."""
    test = _only_op(op)
    if test is None or "predicate" not in test.attributes:
        return None
    if (found := _ORDERS.get((test.name, test.attributes["predicate"].value))) is None:
        return None
    is_greater, is_unsigned = found
    if is_unsigned and keys.dtype.kind == "int":
        keys = Tensor(keys.value, keys.shape, DType.named(f"u{keys.dtype.name}"))
    descending = is_greater == (test.operands[0] == body_of(op).arguments[0])
    return sort(keys, op.attributes["dimension"].value, descending, keep)[1]


def _sort(op: ir.Operation) -> list[Result] | None:
    tensors = list(map(Tensor.wrap, op.operands))
    order, axis = _order(op, tensors[0]), op.attributes["dimension"].value
    return None if order is None else [read_along(x, order, axis) for x in tensors]


def _top_k(op: ir.Operation) -> list[Result] | None:
    """The outputs' first contents compete too. Of equal values, the lower index wins."""
    x, *given, best, places = map(Tensor.wrap, op.operands)
    axis = op.attributes["dimension"].value
    indices = given[0] if given else generate(x.shape, places.dtype, lambda *at: at[axis])
    values, indices = concat([x, best], axis), concat([indices, places], axis)
    if given:
        indices, by_index = sort(indices, axis)
        values = read_along(values, by_index, axis)
    order = _order(op, values, best.shape[axis])
    return None if order is None else [read_along(each, order, axis) for each in (values, indices)]


def _update(op: ir.Operation) -> Update | None:
    if yielded(op) == [body_of(op).arguments[0]]:
        return Update()
    reducer = _reducer(op)
    return None if reducer is None else Update(reducer.name)


def _scatter(op: ir.Operation) -> list[Result] | None:
    """Each update is a box in the last axes, whose corner the indices move along some axes."""
    if (how := _update(op)) is None:
        return None
    updates, indices, x = map(Tensor.wrap, op.operands)
    moved = list(op.attributes["dimension_map"])
    count, *box = updates.shape
    box = [*[1] * (x.rank - len(box)), *box]
    partial = [axis for axis in range(x.rank) if axis in moved or box[axis] != x.shape[axis]]
    lead = max(partial) + 1
    points = [count, *box[:lead]]

    def column(axis: int) -> Tensor:
        def place(n: Size, *at: Size) -> Scalar:
            corner = indices[n, moved.index(axis)].to(I64) if axis in moved else Scalar.of(0)
            return corner + at[axis]

        return checked_indices(generate(points, I64, place), x.shape[axis], negative=False)

    columns = list(map(column, range(lead)))
    return [put_points(x, 0, columns, points, reshape(updates, [count, *box]), how)]


def _attention(op: ir.Operation) -> list[Result]:
    query, key, value, *masks, out = map(Tensor.wrap, op.operands)
    scale = op.attributes["scale"].value if "scale" in op.attributes else None
    scores = Scores.of(query, key, scale)
    for mask in masks:
        scores = scores.masked(mask)
    return [attend(scores, value, masked_rows_are_zero=True).to(out.dtype)]


RULES: dict[str, Rule] = {
    "tm_tensor.scan": _scan,
    "tm_tensor.sort": _sort,
    "tm_tensor.topk": _top_k,
    "tm_tensor.scatter": _scatter,
    "tm_tensor.attention": _attention,
}
