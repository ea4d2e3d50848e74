"""Scaled dot-product attention."""

from torchlin_conversion.builders.attention import causal_mask, masked, repeat_heads, scaled_scores
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.normalization import log_sum_exp, softmax
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import reshape, swap_axes, unsqueeze
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Refusal
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Number, Scalar, where
from torchlin_ir.size import maximum


def _scores(
    query: Tensor,
    key: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: Number | None,
) -> Tensor:
    if dropout_p:
        raise Refusal("attention with dropout is not supported", "call model.eval() first")
    scores = scaled_scores(query, key, scale)
    if is_causal:
        scores = masked(scores, causal_mask(*scores.shape[-2:]))
    return scores if mask is None else masked(scores, mask)


@lowers("aten.scaled_dot_product_attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: Number | None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        key, value = (repeat_heads(x, query.shape[-3]) for x in (key, value))
    scores = _scores(query, key, attn_mask, dropout_p, is_causal, scale)
    weights = softmax(scores, -1, masked_rows_are_zero=attn_mask is not None)
    return matmul(weights, value, query.dtype)


@lowers("aten._scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Tensor | None,
    scale: Number | None,
) -> tuple[Tensor, Tensor]:
    key, value = (repeat_heads(x, query.shape[-3]) for x in (key, value))
    scores = _scores(query, key, attn_mask, dropout_p, is_causal, scale)
    weights = softmax(scores, -1, masked_rows_are_zero=attn_mask is not None)
    totals = elementwise(lambda a: where(a == a.dtype.lowest, 0, a), log_sum_exp(scores, [-1]))
    return matmul(weights, value, query.dtype), totals


def _over_groups(gradient: Tensor, x: Tensor) -> Tensor:
    """The gradient of ``x``, from that of its repeated heads."""
    *batch, own, length, depth = x.shape
    if gradient.shape[-3] != own:
        groups = reshape(gradient, [*batch, own, gradient.shape[-3] // own, length, depth])
        gradient = reduce(groups, [-3], SUM)
    return gradient.to(x.dtype)


@lowers("aten._scaled_dot_product_flash_attention_for_cpu_backward")
def flash_attention_backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    result: Tensor,
    totals: Tensor,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Tensor | None,
    scale: Number | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The weights are computed again, from the scores and the logarithms of their totals."""
    wide = query.dtype.accumulator
    g, q = gradient.to(wide), query.to(wide)
    k, v = (repeat_heads(x.to(wide), query.shape[-3]) for x in (key, value))
    scores = _scores(q, k, attn_mask, dropout_p, is_causal, scale)
    weights = elementwise(lambda a, total: functions.exp(a - total), scores, unsqueeze(totals, -1))
    means = reduce(elementwise(lambda a, b: a * b, g, result.to(wide)), [-1], SUM, keep=True)
    if scale is None:
        scale = 1 / functions.sqrt(Scalar.of(maximum(query.shape[-1], 1), wide))
    factor, for_weights = Scalar.of(scale, wide), matmul(g, swap_axes(v, -1, -2))
    slopes = elementwise(lambda w, a, mean: w * (a - mean) * factor, weights, for_weights, means)
    for_key, for_value = matmul(swap_axes(slopes, -1, -2), q), matmul(swap_axes(weights, -1, -2), g)
    return (
        matmul(slopes, k, query.dtype),
        _over_groups(for_key, key),
        _over_groups(for_value, value),
    )
