"""Softmax and the normalizations."""

from collections.abc import Callable

from torchlin_conversion.builders import normalization as build
from torchlin_conversion.builders.distance import vector_norm
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise, generate
from torchlin_conversion.builders.reduce import MAX, SUM, extreme_with_index
from torchlin_conversion.builders.reshape import flatten, reshape, unsqueeze
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.builders.window import Window, window_reduce
from torchlin_conversion.operands import Ints, Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, F64, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.maths import functions
from torchlin_ir.scalar import where
from torchlin_ir.size import product


def _hardmax(x: Tensor, axis: int) -> Tensor:
    if 0 in x.shape:
        return x
    axis = x.axis(axis)
    _, first = extreme_with_index(x, axis, MAX)
    return generate(x.shape, x.dtype, lambda *at: first[at[:axis] + at[axis + 1 :]] == at[axis])


@lowers("onnx.Softmax", since=13, function=build.softmax)
@lowers("onnx.LogSoftmax", since=13, function=build.log_softmax)
@lowers("onnx.Hardmax", since=13, function=_hardmax)
def along_axis(x: Tensor, *, axis: int = -1, function: Callable[[Tensor, int], Tensor]) -> Tensor:
    return function(x, axis)


@lowers("onnx.Softmax", function=build.softmax)
@lowers("onnx.LogSoftmax", function=build.log_softmax)
@lowers("onnx.Hardmax", function=_hardmax)
def from_axis_on(x: Tensor, *, axis: int = 1, function: Callable[[Tensor, int], Tensor]) -> Tensor:
    """Before opset 13, ``axis`` and all later axes form one row."""
    axis = x.axis(axis)
    rows = reshape(x, [*x.shape[:axis], product(x.shape[axis:])])
    return reshape(function(rows, -1), x.shape)


def _stashed(x: Tensor, stash_type: DType) -> Tensor:
    """``x`` for computing statistics, which is never done in less than its accumulator type."""
    return x.to(F64) if stash_type is F64 else x


@lowers("onnx.LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: DType = F32,
) -> tuple[Tensor, Tensor, Tensor]:
    axes = range(x.rank if axis == x.rank else x.axis(axis), x.rank)
    unit, centre, inverse = build.standardize(_stashed(x, stash_type), axes, epsilon)
    result = build.scale_and_shift(unit, scale, bias, x.dtype)
    return result, centre.to(stash_type), inverse.to(stash_type)


@lowers("onnx.RMSNormalization")
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: DType = F32
) -> Tensor:
    unit, _ = build.rms_normalize(_stashed(x, stash_type), range(x.axis(axis), x.rank), epsilon)
    return build.scale_and_shift(unit, scale, None, scale.dtype)


@lowers("onnx.InstanceNormalization")
def instance_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    unit, _, _ = build.standardize(x, range(2, x.rank), epsilon)
    return build.scale_channels(unit, scale, bias, x.dtype)


@lowers("onnx.GroupNormalization", since=21)
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: DType = F32,
) -> Tensor:
    unit, _, _ = build.standardize_groups(_stashed(x, stash_type), num_groups, epsilon)
    return build.scale_channels(unit, scale, bias, x.dtype)


@lowers("onnx.GroupNormalization")
def group_normalization_18(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5
) -> Tensor:
    """Before opset 21, scale and bias hold a value for each group."""
    channels = build.in_groups(x, num_groups).shape[1:3]
    scale, bias = (flatten(broadcast_to(unsqueeze(v, 1), channels)) for v in (scale, bias))
    return group_normalization(x, scale, bias, num_groups=num_groups, epsilon=epsilon)


@lowers("onnx.BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    centre: Tensor,
    variance: Tensor,
    site: Site,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: bool = False,
    spatial: bool = True,
) -> tuple[Tensor, ...]:
    """Before opset 14, a node is in training mode if it names an optional output."""
    rows = x if spatial and x.rank > 1 else reshape(x, [*x.shape[:1], product(x.shape[1:])])
    old, used = [centre, variance], (centre, variance)
    if training_mode or ((site.opset or 0) < 14 and any(map(site.asks_for, range(1, 5)))):
        used = build.batch_statistics(rows)
        pairs = zip(old, used, strict=True)
        old = [build.moving_average(a, reshape(b, a.shape), 1 - momentum) for a, b in pairs]
    centre, variance, scale, bias = map(flatten, (*used, scale, bias))
    result = build.batch_norm(rows, centre, variance, scale, bias, epsilon)
    return reshape(result, x.shape), *old


@lowers("onnx.LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    """Rows are first divided by their largest element, so that no square overflows."""
    if p not in (1, 2):
        raise Refusal(f"p must be 1 or 2, not {p}")
    peak = vector_norm(x, float("inf"), [axis], keep=True)
    scaled = elementwise(
        lambda a, top: a / where((top == 0) | (top == top.dtype.highest), 1, top),
        x.to(peak.dtype),
        peak,
    )
    norm = vector_norm(scaled, p, [axis], keep=True)
    return elementwise(lambda a, b: where(b == 0, 0, a / b), scaled, norm, dtype=x.dtype)


@lowers("onnx.MeanVarianceNormalization")
def mean_variance_normalization(
    x: Tensor,
    *,
    axes: Ints | None = None,
    epsilon: float = 1e-9,
    across_channels: bool = False,
    normalize_variance: bool = True,
) -> Tensor:
    """The last two attributes are those of the experimental op, before opset 9."""
    usual = [0, 1, 2, 3] if across_channels else [0, 2, 3]
    centre, variance = build.moments(x, usual if axes is None else axes or None)
    if not normalize_variance:
        return elementwise(lambda a, b: a - b, x, centre, dtype=x.dtype)
    deviation = elementwise(lambda v: functions.sqrt(v) + epsilon, variance)
    return elementwise(lambda a, b, c: (a - b) / c, x, centre, deviation, dtype=x.dtype)


@lowers("onnx.LRN")
def local_response_normalization(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    squares = elementwise(lambda a: a * a, x, dtype=x.dtype.accumulator)
    planes = reshape(squares, [x.shape[0], 1, x.shape[1], product(x.shape[2:])])
    window = Window([size, 1], [1, 1], [1, 1], [(size - 1) // 2, 0], [size // 2, 0])
    sums = reshape(window_reduce(planes, window, SUM), x.shape)
    return elementwise(
        lambda a, b: a / functions.power(b * (alpha / size) + bias, beta), x, sums, dtype=x.dtype
    )
