"""Sizes and indices: an ``int``, or a ``Dim`` that is only known at run time.

Here is all that builders and kernels need of them. ``polynomial`` has the algebra.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import overload

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.polynomial import (
    MAX_SIZE,
    Atom,
    bounds,
    exact_quotient,
    is_data,
    leaves,
    maximum,
    minimum,
    terms,
    to_index,
)
from torchlin_ir.scalar import Dim, Size

__all__ = [
    "MAX_SIZE",
    "Atom",
    "Dim",
    "Size",
    "bounds",
    "ceil_div",
    "dynamic_part",
    "exact_quotient",
    "is_data",
    "leaves",
    "maximum",
    "minimum",
    "product",
    "static_part",
    "terms",
    "to_index",
]


@overload
def ceil_div(a: int, b: int) -> int: ...
@overload
def ceil_div(a: Size, b: Size) -> Size: ...
def ceil_div(a: Size, b: Size) -> Size:
    return (a + b - 1) // b


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def static_part(sizes: Iterable[Size]) -> list[int]:
    """``sizes`` as an MLIR shape or a static attribute."""
    return [emit.DYNAMIC if isinstance(size, Dim) else int(size) for size in sizes]


def dynamic_part(sizes: Iterable[Size]) -> list[ir.Value]:
    """The operands that go with ``static_part(sizes)``."""
    return [to_index(size) for size in sizes if isinstance(size, Dim)]
