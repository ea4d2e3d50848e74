"""ONNX Runtime's GroupQueryAttention and RotaryEmbedding, as language models have them."""

from dataclasses import dataclass

from torchlin_conversion.builders.attention import (
    LOWEST_SCORE,
    Scores,
    attend,
    attend_with_statistics,
    repeat_heads,
)
from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise, generate
from torchlin_conversion.builders.gather import look_up, require_all
from torchlin_conversion.builders.heads import fitted_bias, merge_heads, split_heads
from torchlin_conversion.builders.normalization import rms_normalize, scale_and_shift, softmax
from torchlin_conversion.builders.reshape import checked_size, flatten, reshape, unsqueeze
from torchlin_conversion.builders.rotary import angles_at, rotate
from torchlin_conversion.builders.slicing import concat, cut, narrow, split
from torchlin_conversion.builders.state import is_state, written
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.registry import lowers
from torchlin_ir import size
from torchlin_ir.dtypes import I32, I64
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths.functions import exp
from torchlin_ir.scalar import Scalar, clamp, equal, minimum, where
from torchlin_ir.size import Size

#: The op counts its keys in int32.
_LONGEST = 2**31 - 1


def _counting(first: Scalar, length: Size) -> Tensor:
    return generate([1, length], I64, lambda _, n: first.to(I64) + n)


@lowers("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: bool = False,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: bool = False,
    scale: float = 1.0,
) -> Tensor:
    """``position_ids`` holds every position, or only the first."""
    if is_packed_batching or scale != 1:
        raise Refusal("is_packed_batching, and a scale other than 1, are not supported")
    if x.rank not in (3, 4) or cos.rank != 2 or not position_ids.dtype.is_integer:
        raise Misfit("it needs an input of rank 3 or 4, whole positions, and tables of rank 2")
    if rotary_embedding_dim and not num_heads:
        raise Refusal("rotary_embedding_dim needs num_heads")
    require(cos.shape[1] > 0, "the tables are empty")
    heads = x if x.rank == 4 else split_heads(x, num_heads or x.shape[2] // (2 * cos.shape[1]))
    batch, _, length, depth = heads.shape
    if position_ids.rank < 2:
        same_size(position_ids.numel, 1, "the number of first positions and 1")
        positions = _counting(position_ids.item(), length)
    else:
        positions = _with_shape(position_ids, [batch, length], "position_ids")
    pairs = (rotary_embedding_dim or depth) // 2
    cos, sin = (cut(table, -1, 0, pairs) for table in angles_at(cos, sin, positions))
    turned = rotate(heads, cos, sin, interleaved)
    return turned if x.rank == 4 else merge_heads(turned)


@lowers("onnx.rotary_embedding")
def converted_rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: bool,
    is_packed_batching: bool,
    num_heads: int,
    rotary_embedding_dim: int,
    scale: float,
) -> Tensor:
    """The Torch op that torch-mlir's ONNX conversion makes of the one above."""
    return rotary_embedding(
        x,
        position_ids,
        cos,
        sin,
        interleaved=interleaved,
        num_heads=num_heads,
        rotary_embedding_dim=rotary_embedding_dim,
        is_packed_batching=is_packed_batching,
        scale=scale,
    )


def _with_shape(x: Tensor, shape: list[Size], name: str) -> Tensor:
    if x.rank != len(shape):
        raise Misfit(f"{name} must have rank {len(shape)}, but is {x}")
    for given, wanted in zip(x.shape, shape, strict=True):
        same_size(given, wanted, f"the sizes of {name} and of the other inputs")
    return x.sized(shape)


@dataclass(frozen=True)
class _Step:
    """Where the new tokens of each sequence go. In a prompt they start at 0, padding included."""

    batch: Size
    tokens: Size
    #: The length of the longest sequence, with the new tokens.
    total: Size
    #: For each sequence: how many tokens were cached before, and how many count now.
    starts: Tensor
    ends: Tensor

    @staticmethod
    def of(query: Tensor, last: Tensor, longest: Tensor, cached: Size) -> "_Step":
        batch, _, tokens, _ = query.shape
        same_size(longest.numel, 1, "the number of total sequence lengths and 1")
        total = checked_size(longest.item().size, "total_sequence_length")
        last = _with_shape(flatten(last), [batch], "seqlens_k")
        ends = elementwise(lambda n: n.to(I64) + 1, last)
        starts = elementwise(lambda end: where(equal(total, tokens), 0, end - tokens), ends)

        def fits(start: Scalar, end: Scalar) -> Scalar:
            return (start >= 0) & (start <= cached) & (end > 0) & (end <= total)

        message = "seqlens_k does not fit the past, the new tokens and total_sequence_length"
        require_all(fits, starts, ends, message=message)
        require(total >= tokens, message)
        latest = size.minimum(cached, total - tokens)  # No access depends on the assertion.
        return _Step(batch, tokens, total, elementwise(lambda n: clamp(n, 0, latest), starts), ends)

    @property
    def is_prompt(self) -> Scalar:
        return equal(self.total, self.tokens)

    def positions(self, given: Tensor | None) -> Tensor:
        """Of a prompt's ``given`` positions, only the very first is used."""
        shape = [self.batch, self.tokens]
        if given is None:
            return generate(shape, I64, lambda b, n: self.starts[b] + n)
        same_size(given.shape[0], self.batch, "the batch sizes of position_ids and of the query")
        require(self.is_prompt | (given.shape[-1] >= self.tokens), "position_ids is too short")
        require(given.rank == 2 and given.shape[1] > 0, "position_ids must be a matrix")
        last = given.shape[1] - 1
        return generate(
            shape,
            I64,
            lambda b, n: where(self.is_prompt, given[0, 0] + n, given[b, size.minimum(n, last)]),
        )

    def appended(self, past: Tensor | None, new: Tensor) -> Tensor:
        """The cache with ``new``, and then zeros. It grows only if ``past`` lacks the room."""
        batch, heads, tokens, depth = new.shape
        if past is None:
            past = full([batch, heads, 0, depth], 0, new.dtype)
        cached = past.shape[2]
        past = _with_shape(past, [batch, heads, cached, depth], "the past")
        length = size.maximum(cached, self.total)

        def ending(b: Size) -> tuple[list[Tensor], Size]:
            start = checked_size(self.starts[b].size)
            rest = full([1, heads, checked_size(length - start - tokens), depth], 0, new.dtype)
            return [narrow(new, 0, b, 1), rest], start

        def piece(b: Size) -> tuple[Tensor, list[Size]]:
            parts, start = ending(b)
            return concat(parts, 2), [b, 0, start, 0]

        if is_state(past):
            more = full([batch, heads, length - cached, depth], 0, new.dtype)
            return written(concat([past, more], 2), batch, piece)
        if batch == 1:
            parts, start = ending(0)
            return concat([narrow(past, 2, 0, start), *parts], 2).sized([1, heads, length, depth])
        rows = concat([past, new, full([batch, heads, 1, depth], 0, new.dtype)], 2)

        def source(b: Size, n: Size) -> Scalar:
            ahead = n - self.starts[b]
            return where(ahead < 0, n, minimum(ahead, tokens) + cached)

        sources = [(generate([batch, length], I64, source), [0, 2])]
        shape = [batch, heads, length, depth]
        return look_up(shape, new.dtype, sources, lambda at, n: rows[at[0], at[1], n, at[3]])

    def masked(self, scores: Scores, causal: bool, window: int, hidden: float) -> Scores:
        """``scores``, with ``hidden`` for the keys that a query does not see."""

        def end_of(b: Size, _: Size, query: Size, __: Size) -> Scalar:
            return minimum(self.starts[b] + query + 1, self.ends[b]) if causal else self.ends[b]

        def kept(score: Scalar, key: Scalar, end: Scalar) -> Scalar:
            return where(
                (end > key) & (window < 0 or end - min(window, _LONGEST) <= key), score, hidden
            )

        ends = generate([self.batch, 1, self.tokens, 1], I32, end_of)
        return scores.by_position(lambda a, _, j, end: kept(a, Scalar.of(j, I32), end), ends)


def _projections(
    query: Tensor, key: Tensor | None, value: Tensor | None, heads: int, groups: int
) -> list[Tensor]:
    if key is None and value is None:
        return split(split_heads(query, heads + 2 * groups), 1, [heads, groups, groups])
    if key is None or value is None:
        raise Refusal("key and value must be given together")
    q = split_heads(query, heads)
    shape = [q.shape[0], groups, *q.shape[2:]]
    return [q, *(_with_shape(split_heads(x, groups), shape, "key or value") for x in (key, value))]


def _normalized(x: Tensor, weight: Tensor | None, epsilon: float) -> Tensor:
    if weight is None:
        return x
    return scale_and_shift(rms_normalize(x, [3], epsilon)[0], weight, None, x.dtype)


def _weights(scores: Tensor, sinks: Tensor | None, may_hide_all: bool) -> Tensor:
    """A sink is one more score for each head, which takes its share but has no value."""
    if sinks is None:
        return softmax(scores, -1, masked_rows_are_zero=may_hide_all)
    column = broadcast_to(reshape(sinks.to(scores.dtype), [-1, 1, 1]), [*scores.shape[:3], 1])
    return narrow(_weights(concat([scores, column], 3), None, may_hide_all), 3, 0, scores.shape[3])


def _attend(scores: Scores, values: Tensor, sinks: Tensor | None, may_hide_all: bool) -> Tensor:
    """Gives the result for ``_weights``: the sinks only scale each row of it."""
    if sinks is None:
        return attend(scores, values, may_hide_all)
    y, peaks, totals = attend_with_statistics(scores, values, masked_rows_are_zero=True)

    def share(peak: Scalar, total: Scalar, sink: Scalar) -> Scalar:
        return where(peak == peak.dtype.lowest, 0, total / (total + exp(sink - peak)))

    shares = elementwise(share, peaks, totals, reshape(sinks.to(scores.dtype), [-1, 1]))
    return elementwise(lambda a, factor: a * factor, y, unsqueeze(shares, -1))


def _named_inputs(inputs: tuple[Tensor | None, ...]) -> list[Tensor | None]:
    """torch-mlir's importer leaves out the empty key and value of a packed query."""
    shifted = bool(inputs) and inputs[0] is not None and inputs[0].rank == 4
    padded = [*[None] * (2 * shifted), *inputs, *[None] * 15]
    if padded[11] or padded[12] or any(padded[15:]):
        raise Refusal("k_scale, v_scale and query_seqlens are not supported")
    return [*padded[:11], *padded[13:15]]


@lowers("com.microsoft.GroupQueryAttention")
def group_query_attention(
    query: Tensor,
    *inputs: Tensor | None,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    causal: bool = True,
    local_window_size: int = -1,
    softcap: float = 0.0,
    smooth_softmax: int = -1,
    do_rotary: bool = False,
    rotary_interleaved: bool = False,
    qk_output: int = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float | None = None,
    k_norm_epsilon: float | None = None,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    sliding_window_cache: bool = False,
) -> tuple[Tensor, ...]:
    key, value, past_k, past_v, last, total, cos, sin, ids, bias, sinks, q_norm, k_norm = (
        _named_inputs(inputs)
    )
    if {k_quant_type, v_quant_type} != {"NONE"} or kv_cache_bit_width or sliding_window_cache:
        raise Refusal("a quantized or sliding cache is not supported")
    if last is None or total is None or (past_k is None) != (past_v is None):
        raise Refusal("it needs seqlens_k, total_sequence_length, and both pasts or neither")
    if qk_output not in range(3) or not local_window_size or (local_window_size > 0 and not causal):
        raise Refusal("qk_output or local_window_size is invalid")
    if past_k is not None and past_v is not None:
        if {past_k.rank, past_v.rank} != {4}:
            raise Misfit("the past keys and values must have rank 4")
        same_size(past_k.shape[-2], past_v.shape[-2], "the lengths of the past keys and values")
    q, k, v = _projections(query, key, value, num_heads, kv_num_heads)
    q = _normalized(q, q_norm, q_norm_epsilon or qk_norm_epsilon)
    k = _normalized(k, k_norm, k_norm_epsilon or qk_norm_epsilon)
    step = _Step.of(q, last, total, 0 if past_k is None else past_k.shape[-2])
    if do_rotary:
        if cos is None or sin is None:
            raise Refusal("do_rotary needs cos_cache and sin_cache")
        angles = angles_at(cos, sin, step.positions(ids))
        q, k = (rotate(x, *angles, rotary_interleaved) for x in (q, k))
    present = step.appended(past_k, k), step.appended(past_v, v)
    keys, values = (repeat_heads(narrow(x, 2, 0, step.total), num_heads) for x in present)
    scores = Scores.of(q, keys, scale or None).capped(softcap)
    if bias is not None:
        scores = scores.masked(fitted_bias(cut(bias, -1, 0, step.total), scores.shape))
        if softcap <= 0 and not qk_output:  # ONNX Runtime's flash kernel, which lacks these two.
            scores = scores.mapped(lambda a: where(a <= LOWEST_SCORE, a.dtype.lowest, a))
    if sinks is None and smooth_softmax == 1:
        sinks = full([1], 0, q.dtype)
    visible = step.masked(scores, causal, local_window_size, scores.dtype.lowest)
    y = merge_heads(_attend(visible, values, sinks, may_hide_all=bias is not None).to(q.dtype))
    if not qk_output:
        return y, *present
    if qk_output == 1:
        return y, *present, step.masked(scores, causal, local_window_size, 0).stored().to(q.dtype)
    return y, *present, _weights(visible.stored(), sinks, bias is not None).to(q.dtype)
