"""ONNX Runtime's mixtures of experts, MoE and QMoE. Quantized weights stay packed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.experts import Routing
from torchlin_conversion.builders.gather import read_along
from torchlin_conversion.builders.normalization import softmax
from torchlin_conversion.builders.quantization.blocks import (
    dequantize_blocks,
    fields_per_byte,
    unpack,
)
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import reshape, shaped, swap_axes
from torchlin_conversion.builders.slicing import flip, narrow
from torchlin_conversion.builders.sort import sort
from torchlin_conversion.builders.tensor import Shape, Tensor, full
from torchlin_conversion.onnx.narrow_weights import INT8_ACCURACY
from torchlin_conversion.operands import Attributes
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, U8
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths.activations import clip, gelu, relu, sigmoid, silu
from torchlin_ir.scalar import Scalar, minimum, where
from torchlin_ir.size import ceil_div, product

_PLAIN: dict[str, Callable[[Scalar], Scalar]] = {
    "relu": relu,
    "relu2": lambda x: relu(x) * relu(x),
    "gelu": lambda x: gelu(x, "tanh"),
    "silu": silu,
    "identity": lambda x: x,
}
_GATED = ("swiglu", "geglu")
#: The values of ``swiglu_fusion``: where the gate and the linear part lie.
_APART, _INTERLEAVED, _HALVES = range(3)


class _Layer(NamedTuple):
    #: As [expert, N, K] and [expert, N].
    weights: Tensor
    bias: Tensor | None
    #: Whether its input may be rounded to bytes.
    may_round: bool = False


@dataclass(frozen=True)
class _Experts(Attributes):
    """How experts are chosen, and their activation."""

    k: int = 1
    normalize_routing_weights: bool = False
    use_sparse_mixer: bool = False
    activation_type: str = "relu"
    activation_alpha: float = 1.0
    activation_beta: float = 0.0
    swiglu_fusion: int = 0
    swiglu_limit: float = math.inf
    swiglu_limit_after_activation: bool = False

    def best(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The highest scores and their experts. Of equal ones, ONNX Runtime takes the later."""
        if self.use_sparse_mixer:
            raise Refusal(
                "use_sparse_mixer is not supported: ONNX Runtime's back ends disagree on it"
            )
        count = scores.shape[1]
        is_possible = (Scalar.of(count) >= self.k) & (self.k > 0)
        require(is_possible, "k must be from 1 to the number of experts")
        values, places = sort(flip(scores, [1]), 1, True, self.k)
        return values, elementwise(lambda place: -place + (count - 1), places)

    def normalized(self, shares: Tensor) -> Tensor:
        if not self.normalize_routing_weights:
            return shares
        totals = reduce(shares, [1], SUM, True)
        return elementwise(lambda x, total: where(total == 0, 0, x / total), shares, totals)

    def check_activation(self, has_third: bool) -> None:
        kind, fusion = self.activation_type, self.swiglu_fusion
        is_gated = kind in _GATED
        if not is_gated and kind not in _PLAIN:
            raise Refusal(f"the activation {kind!r} is not supported")
        if fusion not in (_APART, _INTERLEAVED, _HALVES) or (
            is_gated and has_third != (fusion == _APART)
        ):
            raise Refusal(f"{kind} needs either a swiglu_fusion of 1 or 2, or FC3")
        if self.swiglu_limit_after_activation and kind != "swiglu":
            raise Refusal("swiglu_limit_after_activation needs the activation 'swiglu'")

    def activated(self, first: Tensor, third: Tensor | None) -> Tensor:
        """FC3 multiplies the activated FC1, unless FC1 holds both."""
        if third is not None:
            return elementwise(self._gated, first, third)
        if self.activation_type in _PLAIN:
            return elementwise(_PLAIN[self.activation_type], first)
        half = first.shape[1] // 2
        same_size(first.shape[1], 2 * half, "the features of FC1, and twice those of its gate")
        second, step = (1, 2) if self.swiglu_fusion == _INTERLEAVED else (half, 1)
        return elementwise(self._gated, *(narrow(first, 1, n, half, step) for n in (0, second)))

    def _gated(self, gate: Scalar, linear: Scalar) -> Scalar:
        if (kind := self.activation_type) != "swiglu":
            return _PLAIN["gelu" if kind == "geglu" else kind](gate) * linear
        limit, limits_after = self.swiglu_limit, self.swiglu_limit_after_activation
        if math.isfinite(limit):
            linear = clip(linear, -limit, limit)
            gate = gate if limits_after else minimum(gate, limit)
        gate = gate * sigmoid(gate * self.activation_alpha)
        return (minimum(gate, limit) if limits_after else gate) * (linear + self.activation_beta)


def _scores(x: Tensor, scores: Tensor, first: Tensor) -> Tensor:
    if x.rank not in (2, 3) or first.rank != 3:
        raise Misfit(f"it needs tokens of rank 2 or 3 and weights of rank 3, not {x} and {first}")
    return shaped(scores, [product(x.shape[:-1]), first.shape[0]], "the router's scores").to(F32)


def _mixture(
    x: Tensor,
    chosen: Tensor,
    shares: Tensor,
    layers: tuple[_Layer, _Layer, _Layer | None],
    experts: _Experts,
) -> Tensor:
    """Takes each token through FC1, FC3 and FC2 of its ``chosen`` experts, and mixes them."""
    first, second, third = layers
    experts.check_activation(third is not None)
    count, _, features = first.weights.shape
    features = same_size(x.shape[-1], features, "the features of the tokens and of FC1's weights")
    x = x.sized([*x.shape[:-1], features])
    routing = Routing.of(chosen, count)

    def linear(rows: Tensor, layer: _Layer, name: str, width: Shape = ()) -> Tensor:
        (columns,) = width or layer.weights.shape[1:2]
        weights = shaped(layer.weights, [count, columns, rows.shape[1]], f"{name}'s weights")
        bias = layer.bias and shaped(layer.bias, [count, columns], f"{name}'s bias")
        weights = swap_axes(weights, 1, 2)
        return routing.linear(rows.to(weights.dtype), weights, bias, layer.may_round)

    rows = routing.dispatch(reshape(x, [chosen.shape[0], features]))
    gate = linear(rows, first, "FC1")
    factor = None if third is None else linear(rows, third, "FC3", gate.shape[1:])
    hidden = experts.activated(gate, factor)
    results = linear(hidden, second, "FC2", [features])
    return reshape(routing.combine(results, shares.to(results.dtype)), x.shape).to(x.dtype)


@lowers("com.microsoft.MoE")
def moe(
    x: Tensor,
    router: Tensor,
    weights1: Tensor,
    bias1: Tensor | None,
    weights2: Tensor,
    bias2: Tensor | None = None,
    weights3: Tensor | None = None,
    bias3: Tensor | None = None,
    *,
    experts: _Experts,
) -> Tensor:
    shares, chosen = experts.best(softmax(_scores(x, router, weights1), 1))
    third = None if weights3 is None else _Layer(weights3, bias3)
    layers = _Layer(weights1, bias1), _Layer(weights2, bias2), third
    shares = experts.normalized(shares)
    return _mixture(x, chosen, shares, layers, experts)


def _dequantized(
    packed: Tensor, scales: Tensor | None, zero_points: Tensor | None, bits: int, block_size: int
) -> Tensor:
    """Gives [expert, N, K] weights. Scales of rank 2 make one block of all of K."""
    each = fields_per_byte(bits)
    if packed.dtype is not U8 or packed.rank != 3 or not packed.is_static or scales is None:
        raise Refusal("the weights must be bytes of rank 3 with static sizes, and have scales")
    count, columns, length = map(int, packed.shape)
    blocks = int(scales.shape[2]) if scales.rank == 3 else 1
    fits = blocks > 0 and length % blocks == 0
    if not fits or (scales.rank == 3 and block_size not in (0, length * each // blocks)):
        raise Misfit(f"the scales {scales} do not fit the weights {packed} and block_size")
    shape = [count, columns, blocks][: max(scales.rank, 2)]
    scales = shaped(scales, shape, "the scales")
    zero = full(shape, 2 ** (bits - 1), U8)
    if zero_points is not None:
        in_bytes = [*shape[:-1], ceil_div(shape[-1], each)]
        zero = unpack(shaped(zero_points, in_bytes, "the zero points"), bits, shape[-1])
    scales, zero = (reshape(x, [count, columns, blocks]) for x in (scales, zero))
    in_blocks = reshape(packed, [count, columns, blocks, length // blocks])
    return dequantize_blocks(in_blocks, bits, scales, zero)


@lowers("com.microsoft.QMoE")
def quantized_moe(
    x: Tensor,
    router: Tensor,
    weights1: Tensor,
    scales1: Tensor | None,
    bias1: Tensor | None,
    weights2: Tensor,
    scales2: Tensor | None = None,
    bias2: Tensor | None = None,
    weights3: Tensor | None = None,
    scales3: Tensor | None = None,
    bias3: Tensor | None = None,
    zero_points1: Tensor | None = None,
    zero_points2: Tensor | None = None,
    zero_points3: Tensor | None = None,
    router_weights: Tensor | None = None,
    *float_scales: Tensor | None,
    experts: _Experts,
    quant_type: str = "int",
    expert_weight_bits: int = 4,
    fc1_expert_weight_bits: int = 0,
    fc2_expert_weight_bits: int = 0,
    fc3_expert_weight_bits: int = 0,
    block_size: int = 0,
    weights_prepacked: int = -1,
    accuracy_level: int = 0,
) -> Tensor:
    """As on ONNX Runtime's CPU, the shares sum to 1 unless ``router_weights`` gives them."""
    if quant_type != "int" or any(float_scales):
        raise Refusal("only the quant_type 'int' is supported, with no global or activation scales")
    if weights_prepacked not in (-1, 0):
        raise Refusal("the weights must not be prepacked for a GPU")
    scores = _scores(x, router, weights1)
    best, chosen = experts.best(scores)
    if router_weights is None:
        shares = softmax(best, 1)
    else:
        shares = read_along(_scores(x, router_weights, weights1), chosen, 1)
        shares = experts.normalized(shares)

    def layer(
        packed: Tensor, scales: Tensor | None, zero: Tensor | None, bias: Tensor | None, bits: int
    ) -> _Layer:
        """The schema gives blocks of eight bits a rounded input at every ``accuracy_level``."""
        bits = bits or expert_weight_bits
        may_round = accuracy_level == INT8_ACCURACY or (bits == 8 and block_size > 0)
        return _Layer(_dequantized(packed, scales, zero, bits, block_size), bias, may_round)

    first = layer(weights1, scales1, zero_points1, bias1, fc1_expert_weight_bits)
    second = layer(weights2, scales2, zero_points2, bias2, fc2_expert_weight_bits)
    third = None
    if weights3 is not None:
        third = layer(weights3, scales3, zero_points3, bias3, fc3_expert_weight_bits)
    layers = first, second, third
    return _mixture(x, chosen, shares, layers, experts)
