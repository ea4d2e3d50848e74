"""Attention. Its relatives, such as RotaryEmbedding, are expanded from their function bodies."""

from torchlin_conversion.builders.attention import Scores, attend, repeat_heads
from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.normalization import softmax
from torchlin_conversion.builders.reshape import reshape, swap_axes
from torchlin_conversion.builders.slicing import concat, pad
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import BOOL, F64, I64, DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Size


def _split_heads(x: Tensor, heads: int | None, past: Tensor | None = None) -> Tensor:
    """``x`` as [batch, heads, length, depth], after what is in the cache."""
    if x.rank == 3 and heads is not None and heads > 0:
        x = swap_axes(reshape(x, [*x.shape[:2], heads, x.shape[2] // heads]), 1, 2)
    if x.rank != 4:
        raise Misfit(f"{x} must have rank 4, or rank 3 and a number of heads")
    return x if past is None else concat([past, x], 2)


def _padded(mask: Tensor, keys: Size) -> Tensor:
    """A mask that is too short hides the remaining keys."""
    if not mask.rank or mask.shape[-1] == keys:
        return mask
    require(Scalar.of(mask.shape[-1]) <= keys, "the mask is longer than the keys")
    none: list[Size] = [0] * mask.rank
    hidden = False if mask.dtype is BOOL else mask.dtype.lowest
    return pad(mask, none, [*none[1:], keys - mask.shape[-1]], hidden)


def _band(scores: Scores, cached: Size, lengths: Tensor | None, left: int, right: int) -> Scores:
    """Hides all but the keys ``left`` and ``right`` of a query's position, where -1 is no limit."""
    batch, _, queries, _ = scores.shape
    terms = []
    if lengths is not None:
        same_size(lengths.numel, batch, "the numbers of key lengths and of sequences")
        terms.append(reshape(lengths.to(I64), [batch, 1, 1, 1]))

    def kept(score: Scalar, i: Size, j: Size, length: Scalar | None = None) -> Scalar:
        key, visible, offset = Scalar.of(j), Scalar.of(True), Scalar.of(cached)
        if length is not None:
            visible, offset = key < length, length - queries
        ahead = key - (offset + i)
        sees = visible & (left < 0 or ahead >= -left) & (right < 0 or ahead <= right)
        return where(sees, score, score.dtype.lowest)

    return scores.by_position(kept, *terms)


@lowers("onnx.Attention", since=23)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    nonpad_kv_seqlen: Tensor | None = None,
    *,
    is_causal: bool = False,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: DType | None = None,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> tuple[Tensor, ...]:
    if qk_matmul_output_mode not in range(4) or min(left_window_size, right_window_size) < -1:
        raise Refusal("qk_matmul_output_mode or a window size is out of range")
    if past_key is not None and nonpad_kv_seqlen is not None:
        raise Refusal("nonpad_kv_seqlen cannot be combined with past_key")
    query = _split_heads(q, q_num_heads)
    key, value = _split_heads(k, kv_num_heads, past_key), _split_heads(v, kv_num_heads, past_value)
    raw = Scores.of(query, repeat_heads(key, query.shape[1]), scale)
    capped = raw.capped(softcap)
    scores = capped if attn_mask is None else capped.masked(_padded(attn_mask, key.shape[2]))
    left, right = left_window_size, 0 if is_causal else right_window_size
    if nonpad_kv_seqlen is not None or max(left, right) >= 0:
        cached = 0 if past_key is None else past_key.shape[2]
        scores = _band(scores, cached, nonpad_kv_seqlen, left, right)
    exact = scores.widened(F64) if softmax_precision is F64 else scores
    is_masked = scores is not capped
    y = attend(exact, repeat_heads(value, query.shape[1]), is_masked).to(q.dtype)
    if q.rank == 3:
        y = reshape(swap_axes(y, 1, 2), [y.shape[0], y.shape[2], y.shape[1] * y.shape[3]])
    shown = (raw, capped, scores, exact)[qk_matmul_output_mode].stored()
    if qk_matmul_output_mode == 3:
        shown = softmax(shown, -1, is_masked)
    return y, key, value, shown.to(q.dtype)
