"""The ops that stand for a whole layer in inference, in terms of plain ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

aten = torch.ops.aten

_KEY_PADDING = 1


def _attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    weight: Any,
    bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    """Whatever its dtype, the mask hides the keys where it is not zero."""
    q, k, v = (
        functional.linear(*operands).unflatten(-1, (heads, width // heads)).transpose(1, 2)
        for operands in zip((query, key, value), weight.chunk(3), bias.chunk(3), strict=True)
    )
    scores = q @ k.transpose(-1, -2) * (width // heads) ** -0.5
    if mask is not None:
        by_item = mask.ndim == 2 and mask_type == _KEY_PADDING
        scores = scores.masked_fill((mask[:, None, None] if by_item else mask) != 0, -math.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return result, (weights.mean(1) if average else weights) if need_weights else None


def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    projections, (use_gelu, norm_first, eps) = rest[:4], rest[4:7]
    norms, up, down = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15]
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(y: Any) -> Any:
        weight, bias, out_weight, out_bias = projections
        operands = (y, y, y, width, heads, weight, bias, out_weight, out_bias)
        return _attention(*operands, mask, need_weights=False, mask_type=mask_type)[0]

    def feed(y: Any) -> Any:
        activation = functional.gelu if use_gelu else functional.relu
        return functional.linear(activation(functional.linear(y, *up)), *down)

    for block, (scale, shift) in zip((attend, feed), norms, strict=True):
        if norm_first:
            x = x + block(functional.layer_norm(x, [width], scale, shift, eps))
        else:
            x = functional.layer_norm(x + block(x), [width], scale, shift, eps)
    return x.contiguous()


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten._native_multi_head_attention.default: _attention,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
