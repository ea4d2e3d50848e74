"""Running totals, sorting, and results whose size depends on the data."""

from torchlin_conversion.builders.control import branch
from torchlin_conversion.builders.gather import take
from torchlin_conversion.builders.reduce import PRODUCT, SUM, Reducer
from torchlin_conversion.builders.reshape import flatten, swap_axes
from torchlin_conversion.builders.scan import cumulative
from torchlin_conversion.builders.selection import coordinate_table, true_positions
from torchlin_conversion.builders.slicing import axis_flags
from torchlin_conversion.builders.sort import sort
from torchlin_conversion.builders.suppression import suppress
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.builders.unique import groups
from torchlin_conversion.operands import Int64
from torchlin_conversion.registry import lowers
from torchlin_ir.scalar import Number
from torchlin_ir.size import Size


@lowers("onnx.CumSum", reducer=SUM)
@lowers("onnx.CumProd", reducer=PRODUCT)
def running_total(
    x: Tensor, axis: Size, *, exclusive: bool = False, reverse: bool = False, reducer: Reducer
) -> Tensor:
    chosen = axis_flags([axis], max(x.rank, 1))

    def from_axis(n: int) -> list[Tensor]:
        def here() -> list[Tensor]:
            return [cumulative(x, n, reducer, None, exclusive, reverse)]

        return here() if n == len(chosen) - 1 else branch(chosen[n], here, lambda: from_axis(n + 1))

    return from_axis(0)[0]


@lowers("onnx.TopK")
def top_k(
    x: Tensor, k: Size, *, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, ...]:
    """Without ``sorted`` any order will do, and so the sorted one does."""
    return tuple(sort(x, axis, largest, k))


@lowers("onnx.NonZero")
def non_zero(x: Tensor) -> Tensor:
    return swap_axes(coordinate_table(true_positions(x), x.shape), 0, 1)


@lowers("onnx.Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    return take(flatten(x) if axis is None else x, true_positions(condition), axis or 0)


@lowers("onnx.Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: bool = True) -> tuple[Tensor, ...]:
    x = flatten(x) if axis is None or not x.rank else x
    found = groups(x, axis or 0, equal_nan=True)
    found = found if sorted else found.in_order_of_appearance()
    return found.values, found.first, found.inverse, found.counts


@lowers("onnx.NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Int64 = 0,
    overlap: Number = 0.0,
    least_score: Number | None = None,
    *,
    center_point_box: bool = False,
) -> Tensor:
    return suppress(boxes, scores, most, overlap, least_score, center_point_box)
