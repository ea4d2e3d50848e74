"""The ``_foreach`` ops of optimizers, as one op for each tensor of their lists."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

aten = torch.ops.aten

_SAME_NAME = """abs acos add asin atan ceil clamp_max clamp_min clone cos cosh div erf erfc exp
expm1 floor frac lerp lgamma log log10 log1p log2 max mm mul neg pow reciprocal round rsqrt sigmoid
sign sin sinh sqrt sub tan tanh trunc"""


def _scaled(function: Callable[..., Any], combine: Callable[..., Any]) -> Callable[..., Any]:
    def each(x: Any, a: Any, b: Any, value: Any = 1) -> Any:
        if isinstance(value, torch.Tensor):
            return x + combine(a * value, b)
        return function(x, a, b, value=value)

    return each


_EACH: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "addcdiv": _scaled(torch.addcdiv, torch.div),
    "addcmul": _scaled(torch.addcmul, torch.mul),
    "copy": aten.copy.default,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "powsum": lambda x, ord=2, dtype=None: x.to(dtype or x.dtype).abs().pow(ord).sum(),
    "zero": torch.zeros_like,
}


def _for_each(function: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
    """A list or a vector has an item for each call. Any other argument serves them all."""
    count = next(len(x) for x in args if isinstance(x, (list, tuple)))
    columns = [
        x if isinstance(x, (list, tuple)) or getattr(x, "shape", ()) == (count,) else [x] * count
        for x in args
    ]
    return [function(*row, **kwargs) for row in zip(*columns, strict=True)]


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    getattr(packet, overload): functools.partial(_for_each, function)
    for name, function in _EACH.items()
    if (packet := getattr(aten, f"_foreach_{name}", None)) is not None
    for overload in packet.overloads()
    if not overload.endswith("out")
}
