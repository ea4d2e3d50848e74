"""NumPy's functions for deferred arrays, in terms of their methods."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from torchlin_schedule.graph.deferred import is_deferred


def _deferred(arrays: Iterable[Any]) -> Any:
    return next(filter(is_deferred, arrays))


def _moveaxis(x: Any, source: Any, destination: Any) -> Any:
    numbers = np.empty(range(x.ndim))  # The size of each axis is its number.
    return x.transpose(np.moveaxis(numbers, source, destination).shape)


def _concatenate(parts: Sequence[Any], axis: int = 0) -> Any:
    return _deferred(parts).concatenated(parts, axis)


def _stack(parts: Sequence[Any], axis: int = 0) -> Any:
    axis %= parts[0].ndim + 1
    return _concatenate([x[(slice(None),) * axis + (np.newaxis,)] for x in parts], axis)


def _pad(x: Any, widths: Sequence[tuple[int, int]]) -> Any:
    for axis, pair in enumerate(widths):
        shapes = ((*x.shape[:axis], width, *x.shape[axis + 1 :]) for width in pair)
        before, after = (np.broadcast_to(np.zeros((), x.dtype), shape) for shape in shapes)
        x = _concatenate([before, x, after], axis)
    return x


def _einsum(*given: Any, optimize: bool = False) -> Any:
    """Takes each operand and the numbers of its axes, and then those of the result."""
    *pairs, kept = given
    summed = sorted({n for labels in pairs[1::2] for n in labels} - set(kept))
    space = [*kept[:-1], *summed, *kept[-1:]]  # So vectors run along the result.
    factors = (
        x.transpose(np.argsort([space.index(n) for n in labels]).tolist())[
            tuple(slice(None) if n in labels else np.newaxis for n in space)
        ]
        for x, labels in zip(pairs[::2], pairs[1::2], strict=True)
    )
    return functools.reduce(np.multiply, factors).sum([space.index(n) for n in summed])


def _matmul(matrix: Any, stack: Any) -> Any:
    rows, terms, columns, *batch = range(stack.ndim + 1)
    return _einsum(matrix, [rows, terms], stack, [*batch, terms, columns], [*batch, rows, columns])


def _take(x: Any, numbers: Any, axis: int) -> Any:
    indices = list(np.indices(x.shape, sparse=True))
    indices[axis] = numbers.reshape(-1, *[1] * (x.ndim - axis - 1))
    return x.gathered(x, indices, lambda table, *_: table.take(numbers, axis))


def _cumsum(x: Any) -> Any:
    """Doubles the reach of each total in turn."""
    for step in (2**n for n in range((len(x) - 1).bit_length())):
        x = x + _pad(x[:-step], [(step, 0)])
    return x


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.broadcast_to: lambda x, shape: x.broadcast_to(np.broadcast_shapes(shape)),
    np.compress: lambda mask, rows, axis: _deferred([mask, rows]).compressed(mask, rows),
    np.concatenate: _concatenate,
    np.cumsum: _cumsum,
    np.einsum: _einsum,
    np.isfinite: lambda x: np.abs(x) < np.inf if x.dtype.kind not in "biu" else np.True_,
    np.matmul: _matmul,
    np.moveaxis: _moveaxis,
    np.pad: _pad,
    np.stack: _stack,
    np.take: _take,
    np.where: lambda *operands: _deferred(operands).select(*operands),
}
