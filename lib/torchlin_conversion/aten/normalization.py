"""Softmax and the normalizations."""

from torchlin_conversion.builders import normalization as build
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32
from torchlin_ir.errors import Refusal
from torchlin_ir.size import Size


@lowers("aten.softmax.int", "aten._softmax", safe=False)
@lowers("aten._safe_softmax", safe=True)
def softmax(x: Tensor, dim: int, _dtype: int | None, site: Site, *, safe: bool) -> Tensor:
    return build.softmax(x.to(site.dtype), dim, masked_rows_are_zero=safe)


@lowers("aten.log_softmax.int", "aten._log_softmax")
def log_softmax(x: Tensor, dim: int, _dtype: int | None, site: Site) -> Tensor:
    return build.log_softmax(x.to(site.dtype), dim)


def _declared(site: Site, *results: Tensor) -> tuple[Tensor, ...]:
    """``results`` in the element types that PyTorch gives them."""
    pairs = zip(results, site.results, strict=False)
    return tuple(x if kind is None else x.to(kind.dtype) for x, kind in pairs)


@lowers("aten.native_layer_norm", "aten.layer_norm")
def layer_norm(
    x: Tensor,
    shape: Sizes,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    site: Site,
    _cudnn: bool = False,
) -> tuple[Tensor, ...]:
    unit, centre, inverse = build.standardize(x, range(-len(shape), 0), eps)
    return _declared(site, build.scale_and_shift(unit, weight, bias, x.dtype), centre, inverse)


@lowers("aten.rms_norm", "aten._fused_rms_norm")
def rms_norm(
    x: Tensor, shape: Sizes, weight: Tensor | None, eps: float | None, site: Site
) -> tuple[Tensor, ...]:
    default = 2.0**-23 if x.dtype.accumulator is F32 else 2.0**-52
    unit, inverse = build.rms_normalize(x, range(-len(shape), 0), default if eps is None else eps)
    return _declared(site, build.scale_and_shift(unit, weight, None, site.dtype), inverse)


@lowers("aten.native_group_norm")
def native_group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    _samples: Size,
    _channels: Size,
    _area: Size,
    groups: int,
    eps: float,
    site: Site,
) -> tuple[Tensor, ...]:
    """The scale is applied within the groups, so that it needs no pass of its own."""
    grouped = build.in_groups(x, groups)
    unit, *statistics = build.standardize(grouped, range(2, grouped.rank), eps)
    by_channel = [*grouped.shape[1:3], *[1] * (x.rank - 2)]
    scale, shift = (None if t is None else reshape(t, by_channel) for t in (weight, bias))
    y = reshape(build.scale_and_shift(unit, scale, shift, x.dtype), x.shape)
    return _declared(site, y, *(reshape(t, grouped.shape[:2]) for t in statistics))


@lowers("aten.group_norm")
def group_norm(
    x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float, _cudnn: bool
) -> Tensor:
    return build.scale_channels(build.standardize_groups(x, groups, eps)[0], weight, bias, x.dtype)


@lowers("aten._native_batch_norm_legit_functional")
def batch_norm_functional(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    site: Site,
) -> tuple[Tensor, ...]:
    """The result, the batch's statistics (empty in inference), and the new running ones."""
    old = [v for v in (running_mean, running_var) if v is not None]
    if not training:
        if running_mean is None or running_var is None:
            raise Refusal("batch normalization in inference needs running statistics")
        result = build.batch_norm(x, running_mean, running_var, weight, bias, eps)
        return _declared(site, result, full([0], 0, x.dtype), full([0], 0, x.dtype), *old)
    centre, variance = build.batch_statistics(x)
    result = build.batch_norm(x, centre, variance, weight, bias, eps)
    unbiased = build.batch_statistics(x, correction=1)
    new = [build.moving_average(a, b, momentum) for a, b in zip(old, unbiased, strict=False)]
    return _declared(site, result, centre, build.inverse_deviation(variance, eps), *new)


@lowers("aten.batch_norm", "aten.native_batch_norm", "aten._native_batch_norm_legit")
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    site: Site,
    _cudnn: bool = False,
) -> tuple[Tensor, ...]:
    """The running statistics are values here. A front end makes their update explicit."""
    return batch_norm_functional(
        x, weight, bias, running_mean, running_var, training, momentum, eps, site
    )


@lowers("aten._native_batch_norm_legit_no_training")
def batch_norm_inference(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    momentum: float,
    eps: float,
    site: Site,
) -> tuple[Tensor, ...]:
    return batch_norm(x, weight, bias, running_mean, running_var, False, momentum, eps, site)


@lowers("aten._native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    site: Site,
) -> tuple[Tensor, ...]:
    return batch_norm(x, weight, bias, None, None, training, momentum, eps, site)


def _gradients(
    slope: Tensor,
    x: Tensor,
    centre: Tensor,
    inverse: Tensor,
    weight: Tensor | None,
    axes: list[int],
    shared: list[int],
) -> tuple[Tensor, Tensor, Tensor]:
    """For ``x``, standardized along ``axes``; then for weight and bias, summed over ``shared``."""
    wide = x.dtype.accumulator
    slope, x, centre, inverse = (t.to(wide) for t in (slope, x, centre, inverse))
    unit = elementwise(lambda a, b, factor: (a - b) * factor, x, centre, inverse)
    weighted = build.scale_and_shift(slope, weight, None, wide)
    return (
        build.standardize_gradient(weighted, unit, inverse, axes),
        reduce(build.scale_and_shift(slope, unit, None, wide), shared, SUM),
        reduce(slope, shared, SUM),
    )


@lowers("aten.native_layer_norm_backward")
def layer_norm_backward(
    slope: Tensor,
    x: Tensor,
    shape: Sizes,
    centre: Tensor,
    inverse: Tensor,
    weight: Tensor | None,
    _bias: Tensor | None,
    _wanted: list[bool],
    site: Site,
) -> tuple[Tensor, ...]:
    lead = x.rank - len(shape)
    centre, inverse = (reshape(t, [*x.shape[:lead], *[1] * len(shape)]) for t in (centre, inverse))
    axes, shared = list(range(lead, x.rank)), list(range(lead))
    return _declared(site, *_gradients(slope, x, centre, inverse, weight, axes, shared))


@lowers("aten.native_group_norm_backward")
def group_norm_backward(
    slope: Tensor,
    x: Tensor,
    centre: Tensor,
    inverse: Tensor,
    weight: Tensor | None,
    samples: Size,
    channels: Size,
    area: Size,
    groups: int,
    _wanted: list[bool],
    site: Site,
) -> tuple[Tensor, ...]:
    slope, grouped = (reshape(t, [samples, groups, channels // groups, area]) for t in (slope, x))
    centre, inverse = (reshape(t, [samples, groups, 1, 1]) for t in (centre, inverse))
    weight = None if weight is None else reshape(weight, [groups, channels // groups, 1])
    of_x, *others = _gradients(slope, grouped, centre, inverse, weight, [2, 3], [0, 3])
    return _declared(site, reshape(of_x, x.shape), *(reshape(t, [channels]) for t in others))
