"""Seeded inputs, at several sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.dtypes import DType

#: The sizes to try, in order, for the first axis of an input and for the others. Where the last
#: number is not 0 each symbol gets another size, since equal sizes hide mixed-up axes.
_SIZES = ((2, 5, 2), (1, 1, 0), (3, 17, 3), (4, 8, 0), (1, 32, 0), (2, 64, 0), (1, 224, 0))
_MOST_ELEMENTS = 1 << 26

#: Ways to draw values, each accepted by more models than the one before.
STYLES = ("random", "positive", "ones", "zeros")


@dataclass(frozen=True)
class Symbol:
    """A dynamic size."""

    is_batch: bool
    low: int = 1
    high: float = math.inf


@dataclass(frozen=True)
class InputSpec:
    name: str
    dtype: DType
    #: Each size is a number, or a function of the symbols' sizes.
    shape: Sequence[int | Callable[[Mapping[str, int]], int]]
    #: For an input that holds indices: the size of the axis that they select from.
    bound: int | None = None
    is_positive: bool = False

    def sizes(self, symbols: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(size if isinstance(size, int) else size(symbols) for size in self.shape)


def size_choices(
    specs: Sequence[InputSpec], symbols: Mapping[str, Symbol]
) -> Iterator[dict[str, int]]:
    """Sizes for the symbols, within their ranges. A static model has one choice."""
    seen: list[dict[str, int]] = []
    for batch, other, stride in _SIZES:
        sizes, offset = {}, 0
        for name, symbol in symbols.items():
            wanted = batch if symbol.is_batch else other + offset
            offset += 0 if symbol.is_batch else stride
            wanted += symbol.low - 1 if symbol.low > 2 else 0
            sizes[name] = int(min(max(wanted, symbol.low), symbol.high))
        small = sum(math.prod(spec.sizes(sizes)) for spec in specs) <= _MOST_ELEMENTS
        if sizes not in seen and (small or not seen):
            seen.append(sizes)
            yield sizes


def _integers(spec: InputSpec, shape: tuple[int, ...], style: str, rng: Any) -> Any:
    if style == "positive" and spec.bound is None:
        return rng.integers(1, 4, shape)
    if spec.bound is not None:
        return rng.integers(0, max(spec.bound, 1), shape)
    if spec.dtype.is_integer and spec.dtype.bits <= 8:
        return rng.integers(spec.dtype.lowest, spec.dtype.highest, shape, endpoint=True)
    return rng.integers(0, 2, shape)


def draw(
    spec: InputSpec, sizes: Mapping[str, int], style: str, seed: int, example: Array | None = None
) -> Array:
    """Values for one input. Those of an ``example`` are known to be valid, so they are reused."""
    rng, shape = np.random.default_rng(seed), spec.sizes(sizes)
    if example is not None and example.shape == shape:
        return example
    if style in ("ones", "zeros"):
        values = np.full(shape, style == "ones")
    elif example is not None and example.size:
        values = rng.choice(example.reshape(-1), shape)
    elif spec.dtype.kind in ("float", "complex"):
        signed = style == "random" and not spec.is_positive
        values = rng.standard_normal(shape) if signed else rng.uniform(0.1, 1, shape)
        values = values + 1j * rng.standard_normal(shape) if spec.dtype.is_complex else values
    else:
        values = _integers(spec, shape, style, rng)
    return np.asarray(values).astype(spec.dtype.numpy)
