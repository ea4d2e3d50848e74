"""Writes at indices that are data.

Linalg writes each element once, at a place that is known beforehand. So every element of the result
looks for the updates that are meant for it: through all of them if they are few, and otherwise by a
binary search in the sorted indices. Updates apply in their order, so results are reproducible.

Notes on these ops tell the CPU schedule what they stand for, and it writes in place instead.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch_mlir import ir

from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise, generate
from torchlin_conversion.builders.gather import (
    checked_indices,
    lane,
    look_up,
    require_within,
)
from torchlin_conversion.builders.reshape import flatten, reshape
from torchlin_conversion.builders.slicing import by_axis, extract, insert, narrow
from torchlin_conversion.builders.sort import count_leading, sorting_order
from torchlin_conversion.builders.state import is_state, written
from torchlin_conversion.builders.tensor import Shape, Tensor, full
from torchlin_ir import emit, scalar
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Refusal
from torchlin_ir.names import SCATTER, SCATTER_PART
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Size, bounds, minimum, product

#: Up to this many updates along the axis, trying each is cheaper than sorting them.
_FEW = 16
_COMBINE: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "replace": lambda _, new: new,
    "sum": operator.add,
    "mean": operator.add,
    "product": operator.mul,
    "max": scalar.maximum,
    "min": scalar.minimum,
}
#: The same in ``arith``: for floats, signed and unsigned integers.
_OPS = {
    "sum": "addf addi addi",
    "product": "mulf muli muli",
    "max": "maximumf maxsi maxui",
    "min": "minimumf minsi minui",
}


@dataclass(frozen=True)
class Update:
    """How the updates of one element combine. Without ``include_old``, the first replaces it."""

    kind: str = "replace"
    include_old: bool = True

    def __post_init__(self) -> None:
        if self.kind not in _COMBINE:
            raise Refusal(f"the reduction '{self.kind}' is not supported")

    def widen(self, element: Scalar) -> Scalar:
        return element if self.kind == "replace" else element.to(element.dtype.accumulator)

    def step(self, total: Scalar, count: Scalar, new: Scalar) -> list[Scalar]:
        combined = _COMBINE[self.kind](total, self.widen(new))
        return [where((count > 0) | self.include_old, combined, self.widen(new)), count + 1]

    def finish(self, total: Scalar, count: Scalar) -> Scalar:
        if self.kind != "mean":
            return total
        divisor = scalar.maximum(count + int(self.include_old), 1)
        if total.dtype.is_float or total.dtype.is_complex:
            return total / divisor.to(total.dtype)
        return total.to(I64) // divisor


REPLACE = Update()


def _noted(element: Scalar, part: str) -> Scalar:
    """``element``, which has just been read from a tensor."""
    element.value.owner.attributes[SCATTER_PART] = ir.StringAttr.get(part)
    return element


def _note(result: Tensor, axis: int, updates: Tensor, how: Update) -> None:
    """Unless the updates combine in a wider type, or need a count."""
    dtype, combiner = result.dtype, ""
    if how.kind != "replace":
        kinds = _OPS.get(how.kind, "").split()
        if not kinds or dtype.is_narrow or dtype.accumulator is not dtype:
            return
        if not dtype.is_float and not dtype.is_integer:
            return
        combiner = f"arith.{kinds[0 if dtype.is_float else 1 if dtype.kind == 'int' else 2]}"
    note = {
        "axis": emit.integer(axis),
        "combiner": ir.StringAttr.get(combiner),
        "include_old": ir.BoolAttr.get(how.include_old),
    }
    if (number := _only_number(updates)) is not None:
        note["update"] = number
    if not dtype.is_complex:
        result.value.owner.attributes[SCATTER] = ir.DictAttr.get(note)


def _unknown(x: Tensor) -> Tensor:
    """``x`` as a tensor whose reads stay as they are written, and so keep their notes."""
    value = x.value
    while (cast := emit.made_by(value, "tensor.cast")) is not None:
        if any(a == 1 != b for a, b in zip(x.shape, cast.operands[0].type.shape, strict=True)):
            break  # Only the type says that this axis broadcasts.
        value = cast.operands[0]
    return Tensor(value, x.shape, x.dtype)


def _only_number(x: Tensor) -> ir.Attribute | None:
    """The constant that fills ``x``. No read of such a tensor stays."""
    fill, splat = emit.made_by(x.value, "linalg.fill"), x.splat
    value = splat.value if splat is not None else fill and fill.operands[0]
    number = value and emit.made_by(value, "arith.constant")
    return number and number.attributes["value"]


def _segments(indices: Tensor, axis: int, size: Size) -> tuple[Tensor, Tensor]:
    """The order that sorts ``indices``, and where in it each value up to ``size`` itself starts."""
    order, keys = sorting_order(indices, axis), _unknown(indices)

    def element(*at: Size) -> Scalar:
        key, index = lane(keys, at, axis), lane(order, at, axis)
        return count_leading(
            0, keys.shape[axis], lambda i: _noted(key(index(i)), "keys") < at[axis]
        )

    return order, generate(by_axis([axis], [size + 1], indices.shape), I64, element)


def scatter(x: Tensor, axis: int, indices: Tensor, updates: Tensor, how: Update) -> Tensor:
    """``x`` with ``updates`` applied at the i64 ``indices`` along ``axis``.

    On other axes, the two have the size of ``x`` or 1. An index that is out of range is ignored.
    """
    if updates.dtype is not x.dtype:
        raise Refusal(f"{x} cannot be updated with {updates}")
    if 0 in (*indices.shape, *x.shape, *updates.shape):
        return x
    number = indices.shape[axis]
    few = bounds(number)[1] <= _FEW
    if few:
        keys = _unknown(indices)
    else:
        order, starts = _segments(indices, axis, x.shape[axis])
    values = _unknown(updates)

    def element(at: list[Size], old: Scalar) -> Scalar:
        state = [how.widen(old), Scalar.of(0)]

        def new(n: Size | Scalar) -> Scalar:
            return _noted(lane(values, at, axis)(n), "updates")

        def if_meant(n: Size, total: Scalar, count: Scalar) -> list[Scalar]:
            meant = _noted(lane(keys, at, axis)(n), "keys") == at[axis]
            stepped = how.step(total, count, new(n))
            return [where(meant, a, b) for a, b in zip(stepped, (total, count), strict=True)]

        if few:
            return how.finish(*for_loop(number, state, if_meant))
        first, end = (_noted(lane(starts, at, axis)(at[axis] + n), "starts") for n in (0, 1))
        first = scalar.maximum(first, end - 1) if how.kind == "replace" else first

        def in_turn(n: Size, total: Scalar, count: Scalar) -> list[Scalar]:
            return how.step(total, count, new(lane(order, at, axis)(first + n)))

        return how.finish(*for_loop((end - first).size, state, in_turn))

    result = look_up(x.shape, x.dtype, [(x, range(x.rank))], element)
    _note(result, axis, updates, how)
    return result


def put_along(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int, how: Update, negative: bool = True
) -> Tensor:
    """The inverse of ``take_along``. ``updates`` may be larger than ``indices``."""
    axis = x.axis(axis)
    require_within(x, indices, axis)
    require_within(updates, indices, None)
    indices = checked_indices(indices, x.shape[axis], negative)
    origin = [0] * x.rank
    if how == REPLACE and is_state(x):
        points = indices.shape
        columns = [generate(points, I64, lambda *at, n=n: at[n]) for n in range(x.rank)]
        columns[axis] = indices
        return put_points(x, 0, columns, points, extract(updates, origin, points), how)
    sizes = [minimum(a, b) for a, b in zip(x.shape, indices.shape, strict=True)]
    part = extract(x, origin, by_axis([axis], [x.shape[axis]], sizes))
    changed = scatter(part, axis, indices, updates, how)
    return changed if part is x else insert(x, changed, origin)


def flat_indices(columns: Sequence[Tensor], sizes: Shape) -> Tensor:
    """The row-major position of each point whose coordinates the ``columns`` hold."""

    def position(*at: Any) -> Any:
        total = at[0]
        for i, length in zip(at[1:], sizes[1:], strict=False):
            total = total * length + i
        return total

    if len(columns) < 2:
        return columns[0] if columns else full([], 0, I64)
    if all(x.is_constant for x in columns) and all(isinstance(n, int) for n in sizes):
        return Tensor.constant(position(*(x.array for x in columns)), I64)
    return elementwise(position, *columns)


def _put_in_turn(
    x: Tensor, first: int, columns: Sequence[Tensor], points: Shape, updates: Tensor
) -> Tensor:
    if updates.dtype is not x.dtype:
        raise Refusal(f"{x} cannot be updated with {updates}")
    before, after, number = x.shape[:first], x.shape[first + len(columns) :], product(points)
    lists = [flatten(broadcast_to(column, points)) for column in columns]
    new = reshape(updates, [*before, number, *after])

    def piece(n: Size) -> tuple[Tensor, Shape]:
        part = reshape(narrow(new, first, n, 1), [*before, *[1] * len(columns), *after])
        return part, [*[0] * first, *(each[n].size for each in lists), *[0] * len(after)]

    return written(x, number, piece)


def put_points(
    x: Tensor, first: int, columns: Sequence[Tensor], points: Shape, updates: Tensor, how: Update
) -> Tensor:
    """Updates ``x`` where the checked ``columns`` index consecutive axes, from axis ``first`` on.

    They broadcast to ``points``. ``updates`` has the shape of ``x`` with ``points`` for those axes.
    """
    if how == REPLACE and is_state(x) and 0 not in x.shape:
        return _put_in_turn(x, first, columns, points, updates)
    end = first + len(columns)
    outer, inner, number = product(x.shape[:first]), product(x.shape[end:]), product(points)
    indices = flatten(broadcast_to(flat_indices(columns, x.shape[first:end]), points))
    rows = reshape(x, [outer, product(x.shape[first:end]), inner])
    new = reshape(updates, [outer, number, inner])
    return reshape(scatter(rows, 1, reshape(indices, [1, number, 1]), new, how), x.shape)


def histogram(bins: Tensor, size: Size) -> Tensor:
    """How often the i64 vector ``bins`` holds each value below ``size``."""
    _, starts = _segments(bins, 0, size)
    return elementwise(operator.sub, extract(starts, [1], [size]), extract(starts, [0], [size]))
