"""Keeps PyTorch from spelling out ``scaled_dot_product_attention``, which would store the scores.

It keeps the op whole only for operands of rank 4 with equal sizes, so others are brought to that.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.nn.functional import pad, scaled_dot_product_attention

from torchlin.frontends.torch import private
from torchlin.frontends.torch.strides import transposition


def _with_one_batch(x: Any, batch: Any) -> Any:
    """Gives ``x`` as [batch, heads, rows, columns]. What is 1 along all of ``batch`` stays so."""
    x = x[(None,) * (len(batch) + 3 - x.ndim)]
    if not all(private.statically_known_true(size == 1) for size in x.shape[:-3]):
        x = x.expand(*batch, *x.shape[-3:])
    return x.flatten(0, -4)


def _as_one_op(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    def attend(q: Any, k: Any, v: Any, mask: Any, scale: float | None) -> Any:
        settings: dict[str, Any] = {"scale": scale, "enable_gqa": enable_gqa}
        return scaled_dot_product_attention(q, k, v, mask, dropout_p, is_causal, **settings)

    operands = query, key, value
    needs_weights = dropout_p or (attn_mask is not None and attn_mask.requires_grad)
    if needs_weights or any(x.is_nested for x in operands):
        return attend(*operands, attn_mask, scale)
    of_keys = ([*x.shape[:-3], 1] if enable_gqa else x.shape[:-2] for x in (key, value))
    of_mask = () if attn_mask is None else attn_mask.shape[:-2]
    lead = torch.broadcast_shapes(query.shape[:-2], *of_keys, of_mask)
    *batch, heads = [1] * (2 - len(lead)) + list(lead)
    depth, features = query.shape[-1], value.shape[-1]
    widest = depth if depth >= features else features
    if scale is None and 0 < depth < widest:
        scale = 1 / math.sqrt(depth)

    def fitted(x: Any) -> Any:
        x = x if x.shape[-1] == widest else pad(x, (0, widest - x.shape[-1]))
        x = x if x.stride(-1) == 1 else x.clone(memory_format=torch.contiguous_format)
        return x.expand(*batch, -1 if enable_gqa else heads, -1, -1).flatten(0, -4)

    mask = attn_mask if attn_mask is None else _with_one_batch(attn_mask, batch)
    result = attend(fitted(query), fitted(key), fitted(value), mask, scale)
    result = result if features == widest else result[..., :features]
    return result if len(lead) == 2 else result.reshape(*lead, query.shape[-2], features)


def _as_contiguous_op(*args: Any, **kwargs: Any) -> Any:
    return _as_one_op(*args, **kwargs).contiguous()


def keep_attention_whole(module: Any) -> None:
    """Changes one of Dynamo's graphs."""
    calls = module.graph.find_nodes(op="call_function", target=scaled_dot_product_attention)
    for node in calls:
        is_contiguous = transposition(node.meta["example_value"]) is None  # As later views expect.
        node.target = _as_contiguous_op if is_contiguous else _as_one_op
    if calls:
        module.recompile()
