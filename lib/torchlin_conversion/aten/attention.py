"""Scaled dot-product attention, and ``flex_attention``."""

import math

from torchlin_conversion.builders.attention import (
    Attended,
    Scores,
    attend,
    attend_with_statistics,
    attention_by,
    attention_gradients,
    attention_operands,
    repeat_heads,
    scale_or_default,
)
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Ints, Site
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Number, Scalar, equal, where
from torchlin_ir.size import Size

#: In a block mask's table. It has 0 for a hidden block, and 1 where the mask function decides.
_FULL_BLOCK = 2


def _scores(
    query: Tensor,
    key: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: Number | None,
) -> Scores:
    if dropout_p:
        raise Refusal("attention with dropout is not supported", "call model.eval() first")
    scores = Scores.of(query, key, scale)
    if is_causal:
        scores = scores.causal()
    return scores if mask is None else scores.masked(mask)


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
    return attend(scores, value, masked_rows_are_zero=attn_mask is not None).to(query.dtype)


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
    attended = attend_with_statistics(scores, value, masked_rows_are_zero=attn_mask is not None)
    return attended.result.to(query.dtype), attended.log_totals(if_hidden=0)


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
    keys, values = (repeat_heads(x, query.shape[-3]) for x in (key, value))
    scores = _scores(query, keys, attn_mask, dropout_p, is_causal, scale)
    factor = scale_or_default(query, scale)
    for_q, for_k, for_v = attention_gradients(scores, values, factor, result, gradient, totals)
    return for_q.to(query.dtype), _over_groups(for_k, key), _over_groups(for_v, value)


def _check_table(table: Tensor, block_size: Ints, scores: Scores) -> None:
    if table.rank != 4 or len(block_size) != 2 or min(block_size) < 1:
        raise Misfit(f"{table} is no table of blocks of {list(block_size)}")
    for count, size in zip(table.shape[:2], scores.shape, strict=False):
        require(count == 1 or equal(count, size), "the block mask does not fit the batch or heads")
    for count, step, size in zip(table.shape[2:], block_size, scores.shape[2:], strict=True):
        require(Scalar.of(count * step) >= size, "the block mask does not cover all the scores")


@lowers("higher_order.flex_attention")
def flex_attention(
    site: Site, query: Tensor, key: Tensor, value: Tensor, table: Tensor | None, block_size: Ints
) -> tuple[Tensor, Tensor, Tensor]:
    """Its graph takes the products, and gives the scores and the mask function's verdict.

    The statistics are logarithms to the base 2.
    """
    key, value = (repeat_heads(x, query.shape[-3]) for x in (key, value))
    plain = Scores.of(query, key, 1)
    operands = attention_operands(plain, value)
    if table is not None:
        _check_table(table, block_size, plain)
        operands.append(table)

    def scores_of(dots: Tensor, table: Tensor | None = None) -> Tensor:
        scores, is_kept = site.graphs[0](dots)
        if table is None:
            return elementwise(lambda a, keep: where(keep, a, a.dtype.lowest), scores, is_kept)

        def kind_at(*at: Size) -> Scalar:
            lead = [0 if count == 1 else n for count, n in zip(table.shape[:2], at, strict=False)]
            return table[[*lead, at[2] // block_size[0], at[3] // block_size[1]]]

        def element(score: Scalar, keep: Scalar, kind: Scalar) -> Scalar:
            return where(kind + keep.to(kind.dtype) >= _FULL_BLOCK, score, score.dtype.lowest)

        return elementwise(element, scores, is_kept, generate(dots.shape, table.dtype, kind_at))

    blocks = None if table is None else list(block_size)
    attended = Attended(*attention_by(scores_of, operands, True, True, blocks))
    statistics = attended.log_totals(if_hidden=-math.inf), attended.peaks
    in_bits = (elementwise(lambda a: a / math.log(2), x) for x in statistics)
    return attended.result.to(query.dtype), next(in_bits), next(in_bits)
