"""The layers of hybrid language models, which carry a state in place of a cache of keys.

They are LinearAttention, in ONNX's form and in ONNX Runtime's, and the latter's causal convolution.
"""

from typing import NamedTuple

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise
from torchlin_conversion.builders.linear_attention import Tokens, linear_attention
from torchlin_conversion.builders.reshape import reshape, shaped, swap_axes
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.onnx.convolution import causal_conv
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths.functions import exp, sqrt
from torchlin_ir.scalar import Scalar, equal
from torchlin_ir.size import Size, product

#: For each ``update_rule``: whether it takes a decay, and whether it takes a beta.
_RULES = {
    "linear": (False, False),
    "gated": (True, False),
    "delta": (False, True),
    "gated_delta": (True, True),
}


class _Heads(NamedTuple):
    """The counts of heads. The state has those of the values."""

    query: int
    key: int
    value: int


def _share(whole: Size, parts: int, what: str) -> Size:
    require(parts > 0, "the numbers of heads must be positive")
    require(equal(whole % parts, 0), f"{what} must be a multiple of {parts}")
    return whole // parts


def _by_head(x: Tensor, like: Tensor, own: int, heads: int, name: str) -> Tensor:
    """Deals the ``own`` heads of [batch, token, features] out to ``heads``, which may share one."""
    x = shaped(x, [*like.shape[:2], x.shape[-1]], name).to(F32)
    features = _share(x.shape[2], own, f"the features of {name}")
    if own >= heads:
        rows = _share(own, heads, f"the heads of {name}")
        return reshape(x, [*x.shape[:2], heads, rows, features])
    copies = _share(heads, own, "the heads of the state")
    each = reshape(x, [*x.shape[:2], own, 1, features])
    shared = broadcast_to(each, [*x.shape[:2], own, copies, features])
    return reshape(shared, [*x.shape[:2], heads, 1, features])


def _in_heads(tokens: Tokens, heads: _Heads) -> Tokens:
    like, count = tokens.query, heads.value
    query = _by_head(like, like, heads.query, count, "the query")
    value = _by_head(tokens.value, like, count, count, "the value")
    shape = [*query.shape[:3], 1, query.shape[4]]
    key = shaped(_by_head(tokens.key, like, heads.key, count, "the key"), shape, "the key")
    decay, beta = tokens.decay, tokens.beta
    if decay is not None:
        factors = elementwise(exp, decay.to(F32))
        decay = broadcast_to(_by_head(factors, like, count, count, "the decay"), shape)
    if beta is not None:
        beta = _by_head(broadcast_to(beta, shape[:3]), like, count, count, "beta")
    return Tokens(query, key, value, decay, beta)


def _attend(
    tokens: Tokens,
    past: Tensor | None,
    heads: _Heads,
    update_rule: str,
    scale: float,
    keeps_states: bool = False,
) -> list[Tensor]:
    """``tokens`` are [batch, token, all features]."""
    if _RULES.get(update_rule) != (tokens.decay is not None, tokens.beta is not None):
        raise Refusal(f"the update_rule {update_rule!r} is unknown, or takes other operands")
    if any(x.rank != 3 for x in tokens if x is not None):
        raise Misfit("its operands must have rank 3, apart from the state")
    query, split = tokens.query, _in_heads(tokens, heads)
    depth = split.key.shape[4]
    shape = [query.shape[0], heads.value, depth, split.value.shape[4]]
    state = full(shape, 0, F32) if past is None else shaped(past, shape, "the state").to(F32)
    out, *states = linear_attention(state, split, keeps_states)
    factor = scale or 1 / sqrt(Scalar.of(depth).to(F32))
    out = elementwise(lambda x: x * factor, out, dtype=query.dtype)
    merged = reshape(out, [*out.shape[:2], product(out.shape[2:])])
    return [merged, *(x.to((past or query).dtype) for x in states)]


@lowers("onnx.LinearAttention")
def standard_linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
    site: Site,
) -> tuple[Tensor, ...]:
    """``chunk_size`` is only a hint."""
    tokens = Tokens(query, key, value, decay, beta)
    heads = _Heads(q_num_heads, kv_num_heads, v_num_heads or kv_num_heads)
    return tuple(_attend(tokens, past, heads, update_rule, scale, site.asks_for(2)))


def _require_no_window(state_window: int) -> None:
    if state_window:
        raise Refusal("state_window is not supported, as on ONNX Runtime's CPU")


@lowers("com.microsoft.LinearAttention")
def runtime_linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
    state_window: int = 0,
) -> tuple[Tensor, ...]:
    """The queries and the keys may have fewer heads than the values. Unused gates are ignored."""
    _require_no_window(state_window)
    decays, corrects = _RULES.get(update_rule, (True, True))
    tokens = Tokens(query, key, value, decay if decays else None, beta if corrects else None)
    sizes = [x.shape[2] if x.rank == 3 else None for x in (query, key)]
    key_heads = kv_num_heads
    if isinstance(sizes[0], int) and isinstance(sizes[1], int) and sizes[0]:
        key_heads = q_num_heads * sizes[1] // sizes[0]
    heads = _Heads(q_num_heads, key_heads, kv_num_heads)
    return tuple(_attend(tokens, past, heads, update_rule, scale))


def _channels_first(x: Tensor) -> Tensor:
    if x.rank < 3:
        raise Misfit(f"{x} must have a batch, a length and channels")
    return swap_axes(reshape(x, [*x.shape[:2], product(x.shape[2:])]), 1, 2)


@lowers("com.microsoft.CausalConvWithState")
def runtime_causal_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
    ndim: int = 1,
    channels_last: bool = False,
    state_window: int = 0,
    state_channels_last: int = -1,
    state_length: int = 0,
    state_update_capacity: int = 0,
    input_channel_offset: int = 0,
    input_channels: int = 0,
) -> tuple[Tensor, Tensor]:
    _require_no_window(state_window)
    if ndim != 1:
        raise Refusal("ndim must be 1, as on ONNX Runtime's CPU")
    sizes = state_length, state_update_capacity, input_channel_offset, input_channels
    if any(sizes) or state_channels_last not in (-1, channels_last):
        raise Refusal("the attributes that ONNX Runtime has only for CUDA are not supported")
    if not channels_last:
        return causal_conv(x, weight, bias, past, activation=activation, dilation=dilation)
    first, before = _channels_first(x), past and _channels_first(past)
    results = causal_conv(first, weight, bias, before, activation=activation, dilation=dilation)
    y, present = (
        reshape(swap_axes(each, 1, 2), [x.shape[0], each.shape[2], *x.shape[2:]])
        for each in results
    )
    return y, present
