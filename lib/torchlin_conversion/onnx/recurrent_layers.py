"""The layers of hybrid language models, which carry a state in place of a cache of keys.

They are LinearAttention, in ONNX's form and in ONNX Runtime's, and the latter's causal convolution.
"""

import math

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise
from torchlin_conversion.builders.linear_attention import Tokens, linear_attention
from torchlin_conversion.builders.reshape import reshape, shaped, swap_axes
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.onnx.convolution import causal_conv
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths.functions import exp
from torchlin_ir.size import product

#: For each ``update_rule``: whether it takes a decay, and whether it takes a beta.
_RULES = {
    "linear": (False, False),
    "gated": (True, False),
    "delta": (False, True),
    "gated_delta": (True, True),
}


def _quotient(whole: int, part: int, what: str) -> int:
    if min(whole, part) < 1 or whole % part:
        raise Misfit(f"{what} must be a multiple of {part}, and not {whole}")
    return whole // part


def _by_head(x: Tensor, like: Tensor, features: int, heads: int, name: str) -> Tensor:
    """Splits [batch, token, all features] among ``heads``. Neighbours share what is too few."""
    x = shaped(x, [*like.shape[:2], x.shape[-1]], name).to(F32)
    own = _quotient(int(x.shape[2]), features, f"the features of {name}")
    if own >= heads:
        rows = _quotient(own, heads, f"the heads of {name}")
        return reshape(x, [*x.shape[:2], heads, rows, features])
    copies = _quotient(heads, own, "the heads of the state")
    each = reshape(x, [*x.shape[:2], own, 1, features])
    shared = broadcast_to(each, [*x.shape[:2], own, copies, features])
    return reshape(shared, [*x.shape[:2], heads, 1, features])


def _attend(
    tokens: Tokens,
    past: Tensor | None,
    query_heads: int,
    heads: int,
    update_rule: str,
    scale: float,
    keeps_states: bool = False,
) -> list[Tensor]:
    """``tokens`` are [batch, token, all features], and the state has ``heads``."""
    query, key, value, decay, beta = tokens
    if _RULES.get(update_rule) != (decay is not None, beta is not None):
        raise Refusal(f"the update_rule {update_rule!r} is unknown, or takes other operands")
    if any(x.rank != 3 for x in tokens if x is not None):
        raise Misfit("its operands must have rank 3, apart from the state")
    depth = _quotient(int(query.shape[2]), query_heads, "the features of the query")
    width = _quotient(int(value.shape[2]), heads, "the features of the value")
    if decay is not None:
        per_head = 1 if decay.shape[2] == heads else depth
        same_size(decay.shape[2], heads * per_head, "the features of the decay and of the state")
        decay = _by_head(elementwise(exp, decay.to(F32)), query, per_head, heads, "the decay")
    split = Tokens(
        _by_head(query, query, depth, heads, "the query"),
        _by_head(key, query, depth, heads, "the key"),
        _by_head(value, query, width, heads, "the value"),
        decay,
        beta and _by_head(beta, query, 1, heads, "beta"),
    )
    if any(x.shape[3] != 1 for x in split[1:] if x is not None):
        raise Misfit(f"only the query may have more than the {heads} heads of the state")
    shape = [query.shape[0], heads, depth, width]
    state = full(shape, 0, F32) if past is None else shaped(past, shape, "the state").to(F32)
    out, *states = linear_attention(state, split, keeps_states)
    out = elementwise(lambda x: x * (scale or 1 / math.sqrt(depth)), out, dtype=query.dtype)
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
    heads = v_num_heads or kv_num_heads
    return tuple(_attend(tokens, past, q_num_heads, heads, update_rule, scale, site.asks_for(2)))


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
    return tuple(_attend(tokens, past, q_num_heads, kv_num_heads, update_rule, scale))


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
