"""PyTorch's primitives in terms of aten ops. Many of its decompositions end in primitives."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

aten, prims = torch.ops.aten, torch.ops.prims

_SAME_NAME = """abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or
bitwise_xor ceil conj_physical cos cosh digamma eq erf erfc exp exp2 expm1 floor fmax fmin fmod
frexp gcd ge gt hypot igamma igammac le lgamma log log10 log1p log2 lt maximum minimum mul ne
neg nextafter reciprocal remainder round rsqrt sign signbit sin sinh sqrt sub tan tanh trunc"""
_RENAMED = {
    "bessel_i0": "i0",
    "bessel_i0e": "special_i0e",
    "bessel_i1": "special_i1",
    "bessel_i1e": "special_i1e",
    "bessel_j0": "special_bessel_j0",
    "bessel_j1": "special_bessel_j1",
    "erf_inv": "erfinv",
    "erfcx": "special_erfcx",
    "ndtri": "special_ndtri",
    "pow": "pow.Tensor_Tensor",
    "shift_left": "bitwise_left_shift",
    "shift_right_arithmetic": "bitwise_right_shift",
    "spherical_bessel_j0": "special_spherical_bessel_j0",
    "zeta": "special_zeta",
}


def _overload(name: str) -> Any:
    name, _, overload = name.partition(".")
    packet = getattr(aten, name)
    return getattr(packet, overload or ("Tensor" if "Tensor" in packet.overloads() else "default"))


#: The aten op that each elementwise primitive is. Decomposing one of those would lead back to it.
ELEMENTWISE = {
    getattr(prims, prim).default: _overload(name)
    for prim, name in ({name: name for name in _SAME_NAME.split()} | _RENAMED).items()
}


def _tensors(*operands: Any) -> list[Any]:
    """A primitive takes a number for any operand, and gives it the dtype of the others."""
    like = next(x for x in operands if isinstance(x, torch.Tensor))
    return [x if isinstance(x, torch.Tensor) else like.new_full((), x) for x in operands]


def _elementwise(op: Any, *operands: Any) -> Any:
    return op(*_tensors(*operands))


def _divide(a: Any, b: Any) -> Any:
    a, b = _tensors(a, b)
    exact = a.is_floating_point() or a.is_complex()
    return torch.div(a, b, rounding_mode=None if exact else "trunc")


def _broadcast_in_dim(a: Any, shape: Sequence[Any], kept: Sequence[int]) -> Any:
    for axis in range(len(shape)):
        a = a if axis in kept else a.unsqueeze(axis)
    return a.expand(shape)


def _merged(a: Any, start: int, end: int) -> list[Any]:
    return [*a.shape[:start], math.prod(a.shape[start : end + 1]), *a.shape[end + 1 :]]


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def over(a: Any, axes: Sequence[int] | None, *, output_dtype: Any = None) -> Any:
        axes = list(range(a.ndim) if axes is None else axes)
        return (reduce(a, axes) if axes else a.clone()).to(output_dtype or a.dtype)

    return over


def _product(a: Any, axes: Sequence[int]) -> Any:
    return functools.reduce(torch.prod, sorted(axes, reverse=True), a)


def _iota(length: Any, *, start: Any, step: Any, dtype: Any, **_placement: Any) -> Any:
    return torch.arange(length, dtype=dtype) * step + start


def _normal(
    shape: Sequence[Any], *, mean: Any, std: Any, dtype: Any, generator: Any = None, **_: Any
) -> Any:
    return torch.randn(shape, dtype=dtype) * std + mean if generator is None else NotImplemented


def _uniform(
    shape: Sequence[Any], *, low: Any, high: Any, dtype: Any, generator: Any = None, **_: Any
) -> Any:
    return (
        torch.rand(shape, dtype=dtype) * (high - low) + low if generator is None else NotImplemented
    )


_OTHERS: dict[str, Callable[..., Any]] = {
    "amax": _reduction(torch.amax),
    "amin": _reduction(torch.amin),
    "as_strided": aten.as_strided.default,
    "as_strided_scatter": aten.as_strided_scatter.default,
    "broadcast_in_dim": _broadcast_in_dim,
    "cat": aten.cat.default,
    "clone": aten.clone.default,
    "collapse": lambda a, start, end: a.clone().reshape(_merged(a, start, end)),
    "collapse_view": lambda a, start, end: a.view(_merged(a, start, end)),
    "conj": torch.conj,
    "convert_element_type": lambda a, dtype: a.to(dtype, copy=True),
    "copy_strided": lambda a, strides: aten.copy(a.new_empty_strided(a.shape, strides), a),
    "device_put": lambda a, *_: a.clone(),
    "div": _divide,
    "empty": lambda shape, *, dtype, **_: torch.empty(shape, dtype=dtype),
    "empty_permuted": lambda shape, order, *, dtype, **_: torch.empty_permuted(
        shape, order, dtype=dtype
    ),
    "empty_strided": lambda shape, strides, *, dtype, **_: torch.empty_strided(
        shape, strides, dtype=dtype
    ),
    "fill": torch.full_like,
    "full": lambda shape, value, *, dtype, **_: torch.full(shape, value, dtype=dtype),
    "full_like": lambda a, value, *, dtype, **_: torch.full_like(a, value, dtype=dtype),
    "imag": torch.imag,
    "iota": _iota,
    "isfinite": torch.isfinite,
    "item": aten._local_scalar_dense.default,
    "normal": _normal,
    "prod": _reduction(_product),
    "real": torch.real,
    "reshape": lambda a, shape: a.clone(memory_format=torch.contiguous_format).view(shape),
    "rev": aten.flip.default,
    "scalar_tensor": lambda value, *, dtype=None, **_: torch.scalar_tensor(value, dtype=dtype),
    "split_dim": lambda a, axis, outer: a.unflatten(axis, (outer, a.shape[axis] // outer)),
    "squeeze": aten.squeeze.dims,
    "sum": _reduction(torch.sum),
    "transpose": aten.permute.default,
    "uniform": _uniform,
    "var": lambda a, axes, correction=1, **_: torch.var(a, axes, correction=correction),
    "view_of": aten.alias.default,
    "view_of_dtype": aten.view.dtype,
    "where": lambda condition, a, b: torch.where(condition, a, b),
}

DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    **{prim: functools.partial(_elementwise, op) for prim, op in ELEMENTWISE.items()},
    **{getattr(prims, name).default: function for name, function in _OTHERS.items()},
}
