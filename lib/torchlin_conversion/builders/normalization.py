"""Softmax and the normalizations. All compute in the accumulator type."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reduce import MAX, SUM, mean, reduce
from torchlin_conversion.builders.reshape import along
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir import functions
from torchlin_ir.dtypes import DType
from torchlin_ir.scalar import Scalar, where


def softmax(x: Tensor, axis: int, masked_rows_are_zero: bool = False) -> Tensor:
    """A row that is all -inf gives NaN, or zeros if ``masked_rows_are_zero``."""
    wide = x.to(x.dtype.accumulator)
    peak = reduce(wide, [axis], MAX, keep=True)
    powers = elementwise(lambda a, top: functions.exp(a - top), wide, peak)
    total = reduce(powers, [axis], SUM, keep=True)
    if not masked_rows_are_zero:
        return elementwise(lambda a, b: a / b, powers, total, dtype=x.dtype)
    lowest = wide.dtype.lowest
    return elementwise(
        lambda a, b, top: where(top == lowest, 0, a / b), powers, total, peak, dtype=x.dtype
    )


def log_softmax(x: Tensor, axis: int) -> Tensor:
    wide = x.to(x.dtype.accumulator)
    shifted = elementwise(lambda a, top: a - top, wide, reduce(wide, [axis], MAX, keep=True))
    total = reduce(elementwise(functions.exp, shifted), [axis], SUM, keep=True)
    return elementwise(
        lambda a, b: a - b, shifted, elementwise(functions.log, total), dtype=x.dtype
    )


def standardize(x: Tensor, axes: Sequence[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """``x`` with mean 0 and variance 1 along ``axes``; then its mean and 1 / its deviation."""
    wide = x.to(x.dtype.accumulator)
    centre = mean(wide, axes, keep=True)
    centred = elementwise(lambda a, b: a - b, wide, centre)
    variance = mean(elementwise(lambda a: a * a, centred), axes, keep=True)
    inverse = elementwise(lambda v: 1 / functions.sqrt(v + epsilon), variance)
    return elementwise(lambda a, b: a * b, centred, inverse), centre, inverse


def scale_and_shift(x: Tensor, scale: Tensor | None, shift: Tensor | None, dtype: DType) -> Tensor:
    """``x * scale + shift`` in the type of ``x``, rounded to ``dtype``."""

    def element(a: Scalar, factor: Scalar | None, term: Scalar | None) -> Scalar:
        a = a if factor is None else a * factor.to(a.dtype)
        return a if term is None else a + term.to(a.dtype)

    if scale is None and shift is None:
        return x.to(dtype)
    return elementwise(element, x, scale, shift, dtype=dtype)


def batch_norm(
    x: Tensor,
    centre: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    shift: Tensor | None,
    epsilon: float,
) -> Tensor:
    """Normalizes axis 1 with given statistics."""
    wide = x.dtype.accumulator
    factor = elementwise(lambda v: 1 / functions.sqrt(v + epsilon), variance.to(wide))
    factor = along(scale_and_shift(factor, scale, None, wide), 1, x.rank)
    centred = elementwise(lambda a, b: a - b.to(wide), x, along(centre, 1, x.rank), dtype=wide)
    term = None if shift is None else along(shift, 1, x.rank)
    return scale_and_shift(centred, factor, term, x.dtype)
