"""Softmax and the normalizations. All compute in the accumulator type."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from torchlin_conversion.builders.archived import is_fixed
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.consumer import is_for_schedule
from torchlin_conversion.builders.distance import squared_magnitude
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise
from torchlin_conversion.builders.reduce import MAX, SUM, mean, reduce, reduced_axes
from torchlin_conversion.builders.reshape import along, flatten, reshape, squeeze
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir import emit
from torchlin_ir.dtypes import I32, I64, DType
from torchlin_ir.errors import Misfit
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Number, Scalar, equal, maximum, where
from torchlin_ir.size import bounds, product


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
    """The maxima are summed apart, so that the log of a probability near 1 keeps its digits."""
    wide = x.to(x.dtype.accumulator)
    shifted = elementwise(lambda a, top: a - top, wide, reduce(wide, [axis], MAX, keep=True))
    powers = elementwise(lambda a: where(a == 0, 0, functions.exp(a)), shifted)
    rest = reduce(powers, [axis], SUM, keep=True)
    counter = I32 if x.rank and bounds(x.shape[axis])[1] <= I32.highest else I64
    ties = reduce(elementwise(lambda a: a == 0, shifted), [axis], SUM, True, counter)
    total = elementwise(lambda a, n: functions.log1p(a + (n - 1).to(a.dtype)), rest, ties)
    return elementwise(lambda a, b: a - b, shifted, total, dtype=x.dtype)


def log_sum_exp(x: Tensor, axes: Iterable[int] | None, keep: bool = False) -> Tensor:
    """``log(sum(exp(x)))`` without overflow, for floats."""
    gone, wide = reduced_axes(x, axes), x.to(x.dtype.accumulator)
    peak = reduce(wide, gone, MAX, keep=True)
    shift = elementwise(lambda top: where(abs(top) == top.dtype.highest, 0, top), peak)
    powers = elementwise(lambda a, top: functions.exp(a - top), wide, shift)
    total = reduce(powers, gone, SUM, keep=True)
    result = elementwise(lambda a, top: functions.log(a) + top, total, shift, dtype=x.dtype)
    return result if keep else squeeze(result, *gone)


def _spread(statistic: Tensor, x: Tensor) -> Tensor:
    """Broadcasts by an op of its own. IREE would else move a transpose through the norm.

    That one then joins the next convolution, which makes a ConvNeXt take twice as long.
    """
    is_transposed = x.known is None and emit.made_by(x.value, "linalg.transpose") is not None
    return (
        broadcast_to(statistic, x.shape) if is_transposed and not is_for_schedule() else statistic
    )


def standardize(x: Tensor, axes: Sequence[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """``x`` with mean 0 and variance 1 along ``axes``; then its mean and 1 / its deviation."""
    wide = x.to(x.dtype.accumulator)
    centre = mean(wide, axes, keep=True)
    centred = elementwise(lambda a, b: a - b, wide, _spread(centre, wide))
    variance = mean(elementwise(lambda a: a * a, centred), axes, keep=True)
    inverse = inverse_deviation(variance, epsilon)
    return elementwise(lambda a, b: a * b, centred, _spread(inverse, wide)), centre, inverse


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
    factor = inverse_deviation(variance.to(wide), epsilon)
    factor = along(scale_and_shift(factor, scale, None, wide), 1, x.rank)
    if is_fixed(centre):  # One scale and one bias, as in PyTorch and ONNX Runtime.
        moved = elementwise(lambda f, c: -f * c.to(wide), factor, along(centre, 1, x.rank))
        bias = scale_and_shift(
            moved, None, None if shift is None else along(shift, 1, x.rank), wide
        )
        return scale_and_shift(x.to(wide), factor, bias, x.dtype)
    centred = elementwise(lambda a, b: a - b.to(wide), x, along(centre, 1, x.rank), dtype=wide)
    term = None if shift is None else along(shift, 1, x.rank)
    return scale_and_shift(centred, factor, term, x.dtype)


def moments(x: Tensor, axes: Iterable[int] | None, correction: Number = 0) -> tuple[Tensor, Tensor]:
    """The mean and the variance along ``axes``, which are kept, in the accumulator type.

    The sum of squares is divided by the count less ``correction``, or by 0 if that is negative.
    """
    gone, wide = reduced_axes(x, axes), x.to(x.dtype.accumulator)
    centre = mean(wide, gone, keep=True)

    squares = elementwise(lambda a, b: squared_magnitude(a - b), wide, centre)
    total = reduce(squares, gone, SUM, keep=True)
    count = Scalar.of(product(x.shape[axis] for axis in gone), total.dtype)
    freedom = maximum(count - Scalar.of(correction, total.dtype), 0)
    return centre, elementwise(lambda a: a / freedom, total)


def batch_statistics(x: Tensor, correction: int = 0) -> tuple[Tensor, Tensor]:
    """The mean and the variance of each channel, as vectors."""
    centre, variance = moments(x, [axis for axis in range(x.rank) if axis != 1], correction)
    return flatten(centre), flatten(variance)


def moving_average(old: Tensor, new: Tensor, weight: float) -> Tensor:
    """Running statistics: ``old`` moved toward ``new`` by ``weight``."""
    return elementwise(
        lambda a, b: a * (1 - weight) + b.to(a.dtype) * weight, old, new, dtype=old.dtype
    )


def inverse_deviation(variance: Tensor, epsilon: float) -> Tensor:
    return elementwise(lambda v: 1 / functions.sqrt(v + epsilon), variance)


def rms_normalize(x: Tensor, axes: Sequence[int], epsilon: float) -> tuple[Tensor, Tensor]:
    """``x`` over its root mean square along ``axes``; then 1 / that root."""
    wide = x.to(x.dtype.accumulator)
    squares = mean(elementwise(lambda a: a * a, wide), axes, keep=True)
    inverse = inverse_deviation(squares, epsilon)
    return elementwise(lambda a, b: a * b, wide, inverse), inverse


def in_groups(x: Tensor, groups: int) -> Tensor:
    """``x`` with its channels split into two axes: the group, and the channel within it."""
    if x.rank < 2 or groups < 1:
        raise Misfit(f"{x} cannot be split into {groups} groups of channels")
    size = x.shape[1] // groups
    require(equal(size * groups, x.shape[1]), "the number of groups must divide the channels")
    return reshape(x, [x.shape[0], groups, size, *x.shape[2:]])


def standardize_groups(x: Tensor, groups: int, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """``standardize`` for each sample and group of channels. The statistics have rank 2."""
    grouped = in_groups(x, groups)
    unit, centre, inverse = standardize(grouped, range(2, grouped.rank), epsilon)
    kept = grouped.shape[:2]
    return reshape(unit, x.shape), reshape(centre, kept), reshape(inverse, kept)


def scale_channels(x: Tensor, scale: Tensor | None, shift: Tensor | None, dtype: DType) -> Tensor:
    """``scale_and_shift`` with vectors that run along axis 1."""
    factor, term = (None if v is None else along(v, 1, x.rank) for v in (scale, shift))
    return scale_and_shift(x, factor, term, dtype)


def standardize_gradient(
    slope: Tensor, unit: Tensor, inverse: Tensor, axes: Sequence[int]
) -> Tensor:
    """The gradient for the input of ``standardize``. ``slope`` is that for its result ``unit``."""
    drift = mean(slope, axes, keep=True)
    stretch = mean(elementwise(lambda g, u: g * u, slope, unit), axes, keep=True)
    return elementwise(
        lambda g, u, a, b, factor: (g - a - u * b) * factor, slope, unit, drift, stretch, inverse
    )
