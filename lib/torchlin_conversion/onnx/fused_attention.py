"""ONNX Runtime's MultiHeadAttention, and its Attention ops that hold the projections too."""

from collections.abc import Sequence

from torchlin_conversion.builders.attention import LOWEST_SCORE, Scores, attend
from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.contraction import matmul, scaled_sum
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise, generate
from torchlin_conversion.builders.gather import checked_indices, look_up
from torchlin_conversion.builders.heads import fitted_bias, merge_heads, split_heads
from torchlin_conversion.builders.reshape import checked_size, reshape, unsqueeze
from torchlin_conversion.builders.slicing import concat, insert, narrow, select, split
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.onnx.qlinear import mat_mul_to_float
from torchlin_conversion.operands import Ints
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import BOOL, I64
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Scalar, equal, where
from torchlin_ir.size import Size, minimum

_FILTERED = -10000.0


def _within_lengths(ends: Tensor, batch: Size, keys: Size) -> Tensor:
    """``ends`` has each sequence's end; if it is twice as long, then also each one's start."""
    count = ends.shape[0]
    has_starts = equal(count, 2 * batch)
    fits = equal(count, batch) | has_starts | equal(count, 3 * batch + 2)
    require(fits, "the length of the mask does not fit the batch")

    def kept(b: Size, key: Size) -> Scalar:
        start = where(has_starts, ends[minimum(batch + b, count - 1)], 0)
        return (start.to(I64) <= key) & (ends[b].to(I64) > key)

    return generate([batch, keys], BOOL, kept)


def _padding(mask: Tensor, scores: Scores, filtered: float) -> Tensor:
    """What ``mask`` adds to the scores."""
    batch, _, queries, keys = scores.shape
    if mask.rank not in (1, 2, 3):
        raise Refusal(f"the mask must have rank 1, 2 or 3, but is {mask}")
    if mask.rank == 1:
        mask = _within_lengths(mask, batch, keys)
    terms = elementwise(lambda m: where(m.to(I64) > 0, 0.0, filtered), mask, dtype=scores.dtype)
    if mask.rank == 2 and mask.shape[1] == 1:
        return unsqueeze(broadcast_to(terms, [batch, 1]), 1, 2)
    shape = [batch, keys] if mask.rank == 2 else [batch, queries, keys]
    for given, wanted in zip(mask.shape, shape, strict=True):
        same_size(given, wanted, "the sizes of the mask and of the scores")
    return unsqueeze(terms.sized(shape), *range(1, 5 - mask.rank))


def _causal(scores: Scores, cached: Size, hidden: float) -> Scores:
    """Gives later keys the score ``hidden``. A single query sees every key, even without a past."""
    alone = equal(scores.shape[2], 1)
    return scores.by_position(
        lambda score, i, j: where(alone | (Scalar.of(j) <= i + cached), score, hidden)
    )


def _attend(
    heads: Sequence[Tensor],
    past: Sequence[Tensor],
    mask: Tensor | None,
    bias: Tensor | None,
    scale: float,
    filtered: float,
    causal: bool,
    cached: Size = 0,
) -> tuple[Tensor, ...]:
    """The result, all keys, all values, and the masked scores.

    Without a ``past``, the first ``cached`` keys of ``heads`` come before the queries.
    """
    q, k, v = heads
    if any(x.rank != 4 for x in past):
        raise Misfit("the past keys and values must have rank 4")
    cached = past[0].shape[-2] if past else cached
    if past:
        k, v = concat([past[0], k], 2), concat([past[1], v], 2)
    for x in k, v:
        same_size(x.shape[0], q.shape[0], "the batch sizes of the query, the key and the value")
        same_size(x.shape[1], q.shape[1], "the numbers of heads")
    k, v = (x.sized([*q.shape[:2], *x.shape[2:]]) for x in (k, v))
    scores = Scores.of(q, k, scale or None)
    if mask is not None:
        scores = scores.masked(_padding(mask, scores, filtered))
    may_hide_all = bias is not None or (mask is not None and filtered <= LOWEST_SCORE)
    if causal:
        # ONNX Runtime's later keys have a finite score, which shows if all earlier ones are hidden.
        # Elsewhere -inf gives the same values, and lets the kernel skip them.
        scores = _causal(scores, cached, LOWEST_SCORE if may_hide_all else scores.dtype.lowest)
    if bias is not None:
        scores = scores.masked(fitted_bias(bias, scores.shape))
    y = attend(scores, v, masked_rows_are_zero=may_hide_all).to(q.dtype)
    return merge_heads(y), k, v, scores.stored().to(q.dtype)


def _unpacked(x: Tensor, count: int) -> list[Tensor]:
    """The parts of [batch, length, heads, count, depth], each with its heads merged."""
    if x.rank != 5:
        raise Misfit(f"a key or a value is missing, and {x} does not hold them packed")
    batch, length, heads, parts, depth = x.shape
    same_size(parts, count, "the numbers of packed tensors")
    return [reshape(select(x, 3, n), [batch, length, heads * depth]) for n in range(count)]


def _written_at(buffer: Tensor, new: Tensor, start: Size) -> Tensor:
    """A past that has room for the whole sequence, with ``new`` from ``start`` on."""
    if buffer.rank != 4 or buffer.dtype is not new.dtype:
        raise Misfit(f"{new} cannot be written into the past {buffer}")
    for axis in 0, 1, 3:
        same_size(buffer.shape[axis], new.shape[axis], "the sizes of the past and of the new part")
    require(Scalar.of(start + new.shape[2]) <= buffer.shape[2], "the past has no room left")
    fitted = new.sized([*buffer.shape[:2], new.shape[2], buffer.shape[3]])
    return insert(buffer, fitted, [0, 0, start, 0])


def _from_beams(x: Tensor, origins: Tensor, cached: Size) -> Tensor:
    """``origins`` has, by batch, beam and position, the beam that holds each of the cached rows."""
    if origins.rank != 3:
        raise Misfit(f"cache_indirection must have rank 3, but is {origins}")
    (rows, _, length, _), (batch, beams, room) = x.shape, origins.shape
    same_size(batch * beams, rows, "the numbers of beams in cache_indirection and in the query")
    require(Scalar.of(length) <= room, "cache_indirection is too short")
    flat = reshape(origins, [rows, room])
    own = generate(
        [rows, length], I64, lambda b, n: where(n < Scalar.of(cached), flat[b, n], b % beams)
    )
    sources = [(checked_indices(own, beams, negative=False), [0, 2])]
    return look_up(
        x.shape, x.dtype, sources, lambda at, n: x[[n + at[0] // beams * beams, *at[1:]]]
    )


@lowers("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    key_padding_mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    mask_filter_value: float = _FILTERED,
    unidirectional: bool = False,
) -> tuple[Tensor, ...]:
    """A key and a value of rank 4 are already projected and split, so they take no bias."""
    if (past_sequence_length and not past_key) or (cache_indirection and not past_sequence_length):
        raise Refusal("cache_indirection needs past_sequence_length, and that needs a past")
    if (past_key is None) != (past_value is None):
        raise Refusal("past_key and past_value must be given together")
    if key is None:
        parts = _unpacked(query, 3)
    else:
        parts = [query, key, value] if value else [query, *_unpacked(key, 2)]
    if bias is not None and parts[0].rank:
        width = parts[0].shape[-1]
        terms = zip(parts, split(bias, 0, [width, width, bias.numel - 2 * width]), strict=True)
        parts = [x if x.rank == 4 else scaled_sum(x, 1, term, 1, x.dtype) for x, term in terms]
    heads = [x if n and x.rank == 4 else split_heads(x, num_heads) for n, x in enumerate(parts)]
    past = [x for x in (past_key, past_value) if x is not None]
    options = key_padding_mask, attention_bias, scale, mask_filter_value, unidirectional
    if past_sequence_length is None:
        return _attend(heads, past, *options)
    same_size(past_sequence_length.numel, 1, "the number of past sequence lengths and 1")
    cached = checked_size(past_sequence_length.item().size, "past_sequence_length")
    present = [_written_at(*pair, cached) for pair in zip(past, heads[1:], strict=True)]
    seen = [narrow(x, 2, 0, cached + heads[1].shape[2]) for x in present]
    if cache_indirection is not None:
        seen = [_from_beams(x, cache_indirection, cached) for x in seen]
    y, _, _, scores = _attend([heads[0], *seen], [], *options, cached)
    return y, *present, scores


def _self_attention(
    parts: Sequence[Tensor],
    heads: int,
    past: Tensor | None,
    mask: Tensor | None,
    bias: Tensor | None,
    scale: float,
    filtered: float,
    causal: bool,
) -> tuple[Tensor, ...]:
    """The past and the present hold the keys and the values along a first axis of 2."""
    pasts = [] if past is None else [select(past, 0, n) for n in (0, 1)]
    split_parts = [split_heads(x, heads) for x in parts]
    y, k, v, _ = _attend(split_parts, pasts, mask, bias, scale, filtered, causal)
    return (y, concat([unsqueeze(k, 0), unsqueeze(v, 0)], 0)) if k.shape == v.shape else (y,)


@lowers("com.microsoft.Attention")
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask_index: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Ints | None = None,
    scale: float = 0.0,
    mask_filter_value: float = _FILTERED,
    unidirectional: bool = False,
    do_rotary: bool = False,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: bool = False,
) -> tuple[Tensor, ...]:
    """``rotary_embedding_dim`` counts only with ``do_rotary``."""
    if do_rotary or past_present_share_buffer or past_sequence_length:
        raise Refusal("do_rotary and past_present_share_buffer are not supported")
    if weights.rank != 2 or len(qkv_hidden_sizes or "qkv") != 3:
        raise Misfit("it needs a matrix of weights, and three sizes in qkv_hidden_sizes")
    widths: Sequence[Size] = qkv_hidden_sizes or [weights.shape[1] // 3] * 3
    terms = [None] * 3 if bias is None else split(bias, 0, widths)
    parts = [
        scaled_sum(matmul(x, part, x.dtype.accumulator), 1, term, 1, x.dtype)
        for part, term in zip(split(weights, 1, widths), terms, strict=True)
    ]
    options = scale, mask_filter_value, unidirectional
    return _self_attention(parts, num_heads, past, mask_index, attention_bias, *options)


@lowers("com.microsoft.QAttention")
def quantized_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask_index: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    mask_filter_value: float = _FILTERED,
    unidirectional: bool = False,
    do_rotary: bool = False,
    past_present_share_buffer: bool = False,
) -> tuple[Tensor, ...]:
    if do_rotary or past_present_share_buffer:
        raise Refusal("do_rotary and past_present_share_buffer are not supported")
    whole = mat_mul_to_float(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    parts = split(whole, -1, [whole.shape[-1] // 3] * 3)
    options = scale, mask_filter_value, unidirectional
    return _self_attention(parts, num_heads, past, mask_index, None, *options)
