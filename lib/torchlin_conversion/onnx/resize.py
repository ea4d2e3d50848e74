"""Resize, and Upsample before it. Sizes and coordinates are rounded as in ONNX Runtime: in f32."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.resample import (
    LINEAR,
    Sampling,
    cubic,
    interpolate,
    nearest,
    scaled_size,
    whole_size,
)
from torchlin_conversion.builders.reshape import along
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Ints, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir import size as symbolic
from torchlin_ir.dtypes import BOOL, F32
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.floats import upper_half
from torchlin_ir.maths.functions import ceil, floor
from torchlin_ir.scalar import Scalar, equal, maximum, minimum, where
from torchlin_ir.size import Size

_CROP = "tf_crop_and_resize"
_MAX_SCALE = 2**31
#: A coordinate this close to the middle between two cells counts as a tie.
_TIE = 1e-6


@dataclass(frozen=True)
class _Axis:
    number: int
    size: Size
    count: Size
    scale: Scalar
    #: The part of the axis that ``tf_crop_and_resize`` reads, in fractions of it.
    start: Scalar
    end: Scalar

    def half_pixel(self, x: Scalar) -> Scalar:
        return (x + 0.5) / self.scale - 0.5

    def symmetric(self, x: Scalar) -> Scalar:
        size = x.like(self.size)
        offset = size / 2 * (1 - x.like(self.count) / (self.scale * size))
        # ONNX Runtime rounds this one sum only once, in f64, which some GPUs lack.
        quotient = (x + 0.5) / self.scale
        a, b = upper_half(quotient), upper_half(self.scale)
        rest = x + 0.5 - a * b - a * (self.scale - b) - (quotient - a) * self.scale
        return quotient - 0.5 + (offset + rest / self.scale)

    def aligned(self, x: Scalar) -> Scalar:
        return x * (self.size - 1) / symbolic.maximum(self.count - 1, 1)

    def cropped(self, x: Scalar) -> Scalar:
        spread = self.start * (self.size - 1) + self.aligned(x * (self.end - self.start))
        return where(equal(self.count, 1), (self.start + self.end) / 2 * (self.size - 1), spread)

    def source(self, transformation: str, position: Size) -> Scalar:
        x = self.scale.like(position)
        moved = _TRANSFORMATIONS[transformation](self, x)
        return moved if transformation == _CROP else where(self.scale == 1, x, moved)

    @property
    def is_unchanged(self) -> bool:
        same = [self.scale == 1, self.start == 0, self.end == 1]
        return all(condition.is_constant and condition.known for condition in same)


_TRANSFORMATIONS: dict[str, Callable[[_Axis, Scalar], Scalar]] = {
    "half_pixel": _Axis.half_pixel,
    "half_pixel_symmetric": _Axis.symmetric,
    "pytorch_half_pixel": lambda axis, x: where(equal(axis.count, 1), 0, axis.half_pixel(x)),
    "tf_half_pixel_for_nn": lambda axis, x: (x + 0.5) / axis.scale,
    "asymmetric": lambda axis, x: x / axis.scale,
    "align_corners": _Axis.aligned,
    _CROP: _Axis.cropped,
}
_ROUNDINGS: dict[str, Callable[[Scalar], Scalar]] = {
    "round_prefer_floor": lambda x: where(x - floor(x) > 0.5 + _TIE, ceil(x), floor(x)),
    "round_prefer_ceil": lambda x: where(x - floor(x) >= 0.5 - _TIE, ceil(x), floor(x)),
    "floor": floor,
    "ceil": ceil,
}


def _targets(
    old: Sizes, scales: list[Scalar], sizes: Sizes, policy: str
) -> tuple[Sizes, list[Scalar]]:
    """The new sizes and the scales, from whichever of the two is given."""
    if sorted([len(scales), len(sizes)]) != [0, len(old)]:
        raise Misfit(f"either scales or sizes must be given, for {len(old)} axes")
    if scales := [scale.to(F32) for scale in scales]:
        for scale in scales:
            require((scale > 0) & (scale < _MAX_SCALE), "a scale is not positive, or too large")
        return list(map(scaled_size, old, scales)), scales
    for size in sizes:
        require(Scalar.of(size) >= 0, "a size is negative")
    ratios = [
        where(equal(a, b), 1, Scalar.of(b, F32) / symbolic.maximum(a, 1))
        for a, b in zip(old, sizes, strict=True)
    ]
    if policy == "stretch":
        return [symbolic.maximum(size, 0) for size in sizes], ratios
    if policy not in ("not_larger", "not_smaller"):
        raise Refusal(f"keep_aspect_ratio_policy is {policy!r}")
    common = functools.reduce(minimum if policy == "not_larger" else maximum, ratios)
    counts = [whole_size(common * size + 0.5) for size in old]
    return counts, [common] * len(old)


def _changed_axes(
    x: Tensor,
    numbers: Ints | None,
    scales: list[Scalar],
    sizes: Sizes,
    policy: str = "stretch",
    roi: list[Scalar] | None = None,
) -> list[_Axis]:
    numbers = [x.axis(n) for n in numbers] if numbers else list(range(x.rank))
    old, rank = [x.shape[n] for n in numbers], len(numbers)
    edges = [Scalar.of(edge, F32) for edge in roi or [0] * rank + [1] * rank]
    if len(set(numbers)) != rank or len(edges) != 2 * rank:
        raise Refusal("an axis is repeated, or roi does not hold a start and an end for each")
    counts, scales = _targets(old, scales, sizes, policy)
    axes = map(_Axis, numbers, old, counts, scales, edges[:rank], edges[rank:])
    return [axis for axis in axes if not axis.is_unchanged]


def _nearest(
    x: Tensor, axes: list[_Axis], transformation: str, rounding: Callable[[_Axis, Scalar], Scalar]
) -> Tensor:
    def sampling(a: _Axis) -> Sampling:
        return Sampling(a.number, a.count, lambda i: rounding(a, a.source(transformation, i)))

    return nearest(x, list(map(sampling, axes)))


def _samplings(axes: list[_Axis], transformation: str, antialias: bool = False) -> list[Sampling]:
    def sampling(a: _Axis) -> Sampling:
        source = functools.partial(a.source, transformation)
        return Sampling(
            a.number, a.count, source, lambda: 1 / a.scale if antialias else Scalar.of(1)
        )

    return list(map(sampling, axes))


def _extrapolated(y: Tensor, axis: _Axis, value: float) -> Tensor:
    def is_outside(position: Size) -> Scalar:
        source = axis.source(_CROP, position)
        return (source < 0) | (source > axis.size - 1)

    outside = along(generate([axis.count], BOOL, is_outside), axis.number, y.rank)
    filler = Scalar.of(value, y.dtype)
    return elementwise(lambda kept, out: where(out, filler, kept), y, outside, widen=False)


@lowers("onnx.Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: list[Scalar] | None = None,
    sizes: Sizes | None = None,
    *,
    antialias: bool = False,
    axes: Ints | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    how = coordinate_transformation_mode
    if how not in _TRANSFORMATIONS or nearest_mode not in _ROUNDINGS:
        raise Refusal(f"the transformation {how!r} or the rounding {nearest_mode!r} is not known")
    edges = roi.items() if roi is not None and how == _CROP else None
    changed = _changed_axes(x, axes, scales or [], sizes or [], keep_aspect_ratio_policy, edges)
    if mode == "nearest":
        y = _nearest(x, changed, how, lambda _, source: _ROUNDINGS[nearest_mode](source))
    elif mode in ("linear", "cubic"):
        kernel = LINEAR if mode == "linear" else cubic(cubic_coeff_a)
        y = interpolate(x, _samplings(changed, how, antialias), kernel, exclude_outside)
    else:
        raise Refusal(f"the mode {mode!r} is not known")
    for axis in changed if how == _CROP else ():
        y = _extrapolated(y, axis, extrapolation_value)
    return y


@lowers("onnx.Upsample", since=7)
@lowers("onnx.Resize", since=10)
def upsample(x: Tensor, scales: list[Scalar], *, mode: str = "nearest") -> Tensor:
    changed = _changed_axes(x, None, scales, [])
    if mode == "nearest":
        return _nearest(
            x, changed, "asymmetric", lambda a, c: where(a.scale < 1, ceil(c), floor(c))
        )
    if mode not in ("linear", "bilinear"):
        raise Refusal(f"the mode {mode!r} is not known")
    return interpolate(x, _samplings(changed, "asymmetric"), LINEAR)
