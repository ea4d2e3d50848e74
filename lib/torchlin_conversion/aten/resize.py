"""The ops behind ``interpolate``. Coordinates are rounded as in PyTorch's CPU kernels."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.pooling import adaptive_mean
from torchlin_conversion.builders.resample import (
    LINEAR,
    Filter,
    Sampling,
    cubic,
    interpolate,
    interpolate_bytes,
    lanczos,
    nearest,
    scaled_size,
)
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.builders.window import per_axis
from torchlin_conversion.operands import Floats, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, F64, U8, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.maths.functions import floor
from torchlin_ir.scalar import Scalar, clamp, equal, where
from torchlin_ir.size import Size, maximum

_RANKS = ("1d", "2d", "3d")
_NEAREST = [f"aten.upsample_nearest{rank}" for rank in _RANKS]
_NEAREST_EXACT = [f"aten._upsample_nearest_exact{rank}" for rank in _RANKS]
_LINEAR = ["aten.upsample_linear1d", "aten.upsample_bilinear2d", "aten.upsample_trilinear3d"]


def _with_vec(*names: str) -> list[str]:
    """The ops, and their overloads that take a list of scales and may lack the output size."""
    return [*names, *(f"{name}.vec" for name in names)]


def _targets(
    sizes: Sequence[Size], output_size: Sizes | None, given: Sequence[Floats | None]
) -> tuple[Sizes, Floats]:
    """The new size of each spatial axis, and its scale, which is 0 where none is given."""
    scales = per_axis([s for some in given for s in some or [0.0]], len(sizes), "the scale")
    if output_size:
        counts = per_axis(output_size, len(sizes), "output_size")
    else:
        counts = [scaled_size(n, Scalar.of(s)) for n, s in zip(sizes, scales, strict=True)]
    for count in counts:
        require(Scalar.of(count) >= 1, "the output size is not positive")
    return counts, scales


def _step(size: Size, count: Size, scale: float, real: DType) -> Scalar:
    """How far apart neighbours in the result lie in the input."""
    return Scalar.of(1 / scale, real) if scale > 0 else Scalar.of(size, real) / count


def nearest_samplings(
    sizes: Sequence[Size], counts: Sizes, scales: Floats, dtype: DType, exact: bool, small: Scalar
) -> list[Sampling]:
    """``small`` selects the kernel that works in f32, and ignores a scale that gives 1x or 2x."""

    def sampling(axis: int, size: Size, count: Size, scale: float) -> Sampling:
        def product(position: Size, real: DType) -> Scalar:
            centre = Scalar.of(position, real) + (0.5 if exact else 0)
            return (centre * _step(size, count, scale, real)).to(F32)

        def source(position: Size) -> Scalar:
            plain = product(position, F32)
            if scale > 0 and not exact:
                whole = equal(count, size) | equal(count, 2 * size)
                plain = where(
                    small & whole, plain.like(position) * _step(size, count, 0, F32), plain
                )
            return floor(where(small, plain, product(position, F64)) if dtype is F64 else plain)

        return Sampling(axis, count, source)

    return list(map(sampling, range(2, 2 + len(sizes)), sizes, counts, scales))


@lowers(*_with_vec(*_NEAREST), exact=False)
@lowers(*_with_vec(*_NEAREST_EXACT), exact=True)
@lowers("channels_last.upsample_nearest", exact=False, channels_last=True)
@lowers("channels_last.upsample_nearest_exact", exact=True, channels_last=True)
def upsample_nearest(
    x: Tensor,
    output_size: Sizes | None,
    *scales: Floats | None,
    exact: bool,
    channels_last: bool = False,
) -> Tensor:
    """The PyTorch front end picks the ``channels_last`` names by the layout that it traced."""
    counts, factors = _targets(x.shape[2:], output_size, scales)
    small = Scalar.of(sum(counts)) <= 128 if x.rank == 4 else Scalar.of(False)
    if channels_last:
        small |= Scalar.of(x.shape[1]) > 3
    return nearest(x, nearest_samplings(x.shape[2:], counts, factors, x.dtype, exact, small))


def filter_samplings(
    sizes: Sequence[Size],
    output_size: Sizes | None,
    scales: Sequence[Floats | None],
    dtype: DType,
    align_corners: bool,
    kernel: Filter,
    antialias: bool,
) -> list[Sampling]:
    """For each spatial axis that is filtered."""
    counts, factors = _targets(sizes, output_size, scales)
    real = F64 if dtype in (F64, U8) else F32
    # Most kernels leave an axis alone that keeps its size, whatever its scale.
    copies = kernel is LINEAR or antialias or dtype is U8

    def sampling(axis: int, size: Size, count: Size, scale: float) -> Sampling:
        def step() -> Scalar:
            given = _step(size, count, scale, real)
            if align_corners:
                given = where(equal(count, 1), 0, given.like(size - 1) / maximum(count - 1, 1))
            return where(equal(size, count) & copies, 1, given)

        def source(position: Size) -> Scalar:
            at = Scalar.of(position, real)
            at = at * step() if align_corners and not antialias else (at + 0.5) * step() - 0.5
            return clamp(at, 0, size - 1) if kernel is LINEAR and not antialias else at

        return Sampling(axis, count, source, step) if antialias else Sampling(axis, count, source)

    axes = zip(range(2, 2 + len(sizes)), sizes, counts, factors, strict=True)
    return [sampling(*a) for a in axes if a[1] != a[2] or not (copies or a[3] in (0, 1))]


@lowers(*_with_vec(*_LINEAR), kernel=LINEAR, antialias=False)
@lowers(*_with_vec("aten.upsample_bicubic2d"), kernel=cubic(-0.75), antialias=False)
@lowers(*_with_vec("aten._upsample_bilinear2d_aa"), kernel=LINEAR, antialias=True)
@lowers(*_with_vec("aten._upsample_bicubic2d_aa"), kernel=cubic(-0.5), antialias=True)
@lowers(*_with_vec("aten._upsample_lanczos2d_aa"), kernel=lanczos(3), antialias=True)
def upsample(
    x: Tensor,
    output_size: Sizes | None,
    align_corners: bool,
    *scales: Floats | None,
    kernel: Filter,
    antialias: bool,
) -> Tensor:
    changed = filter_samplings(
        x.shape[2:], output_size, scales, x.dtype, align_corners, kernel, antialias
    )
    return (interpolate_bytes if x.dtype is U8 else interpolate)(x, changed, kernel, antialias)


@lowers("aten.__interpolate.size_list_scale_list")
def scripted_interpolate(
    x: Tensor,
    size: Sizes | None,
    scales: Floats | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
) -> Tensor:
    counts, factors = _targets(x.shape[2:], size, [scales])
    kept = None if recompute_scale_factor else factors
    if mode == "area":
        return adaptive_mean(x, counts)
    if mode in ("nearest", "nearest-exact"):
        return upsample_nearest(x, counts, kept, exact=mode != "nearest")
    if mode not in ("linear", "bilinear", "trilinear", "bicubic"):
        raise Refusal(f"the mode {mode!r} is not known")
    kernel = cubic(-0.5 if antialias else -0.75) if mode == "bicubic" else LINEAR
    return upsample(x, counts, bool(align_corners), kept, kernel=kernel, antialias=antialias)
