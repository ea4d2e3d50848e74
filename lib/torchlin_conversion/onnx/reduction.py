"""Reductions."""

from collections.abc import Callable
from typing import TypeAlias

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.distance import power_sum, vector_norm
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.normalization import log_sum_exp
from torchlin_conversion.builders.reduce import (
    MAX,
    MIN,
    PRODUCT,
    SUM,
    Reducer,
    any_true,
    extreme_with_index,
    mean,
    reduce,
    reduce_flagged,
)
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Ints
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F64, I64
from torchlin_ir.errors import NotConstant
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Scalar, equal

Reduction: TypeAlias = Callable[[Tensor, list[int], bool], Tensor]


def _with(reducer: Reducer) -> Reduction:
    return lambda x, axes, keep: reduce(x, axes, reducer, keep)


def _real(x: Tensor) -> Tensor:
    return x.to(x.dtype.accumulator if x.dtype.is_float else F64)


def _l1(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    return reduce(elementwise(abs, x), axes, SUM, keep)


def _log_sum(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    return elementwise(functions.log, reduce(_real(x), axes, SUM, keep))


def _flags(x: Tensor, axes: Tensor, none_means_all: bool) -> list[Scalar]:
    """For each axis of ``x``, whether the run-time list ``axes`` names it."""

    def holds(test: Callable[[Scalar], Scalar]) -> Scalar:
        if not axes.is_static:
            return any_true(elementwise(test, axes.to(I64)))
        return sum((test(axis.to(I64)) for axis in axes.items()), Scalar.of(False))

    require(~holds(lambda a: (a < -x.rank) | (a >= x.rank)), "an axis to reduce is out of range")
    every = equal(axes.numel, 0) & none_means_all

    def flag(n: int) -> Scalar:
        return every | holds(lambda a: (a == n) | (a == n - x.rank))

    return [flag(n) for n in range(x.rank)]


@lowers("onnx.ReduceSum", reduction=_with(SUM))
@lowers("onnx.ReduceProd", reduction=_with(PRODUCT))
@lowers("onnx.ReduceMax", reduction=_with(MAX))
@lowers("onnx.ReduceMin", reduction=_with(MIN))
@lowers("onnx.ReduceMean", reduction=mean)
@lowers("onnx.ReduceL1", reduction=_l1)
@lowers("onnx.ReduceL2", reduction=lambda x, axes, keep: vector_norm(_real(x), 2, axes, keep))
@lowers("onnx.ReduceSumSquare", reduction=lambda x, axes, keep: power_sum(x, 2, axes, keep))
@lowers("onnx.ReduceLogSum", reduction=_log_sum)
@lowers("onnx.ReduceLogSumExp", reduction=lambda x, axes, keep: log_sum_exp(_real(x), axes, keep))
def reduce_along(
    x: Tensor,
    axes: Tensor | Ints | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
    reduction: Reduction,
) -> Tensor:
    if isinstance(axes, Tensor) and (axes.is_constant or axes.numel == 0):
        axes = [int(item.known) for item in axes.items()]
    if not isinstance(axes, Tensor):
        chosen = axes or ([] if noop_with_empty_axes else list(range(x.rank)))
        return reduction(x, chosen, keepdims).to(x.dtype)
    if not keepdims and not axes.is_static:
        raise NotConstant("the number of axes, and so the rank, is only known at run time")
    rank = x.rank if keepdims else max(x.rank - int(axes.numel), 0)
    return reduce_flagged(x, _flags(x, axes, not noop_with_empty_axes), rank, reduction).to(x.dtype)


@lowers("onnx.ArgMax", reducer=MAX)
@lowers("onnx.ArgMin", reducer=MIN)
def index_of_extreme(
    x: Tensor,
    *,
    axis: int = 0,
    keepdims: bool = True,
    select_last_index: bool = False,
    reducer: Reducer,
) -> Tensor:
    return extreme_with_index(x, axis, reducer, keepdims, select_last_index)[1]
