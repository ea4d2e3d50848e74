"""Scaled dot-product attention."""

from torchlin_conversion.builders.attention import causal_mask, masked, repeat_heads, scaled_scores
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.normalization import log_sum_exp, softmax
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Number, where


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
