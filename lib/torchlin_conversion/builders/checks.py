"""Conditions that are checked at compile time where possible, and otherwise at run time."""

from __future__ import annotations

from collections.abc import Iterable

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.errors import Misfit
from torchlin_ir.scalar import Scalar, equal
from torchlin_ir.size import Dim, Size


def require(condition: Scalar | bool, message: str) -> None:
    """Refuses the op, or stops the running model, unless ``condition`` holds.

    Not for use inside the body of an ``elementwise`` or ``generate``.
    """
    condition = Scalar.of(condition)
    if not condition.is_constant:
        emit.op("cf.assert", [condition.value], msg=ir.StringAttr.get(message))
    elif not condition.known:
        raise Misfit(message)


def same_size(a: Size, b: Size, what: str) -> Size:
    """Requires two sizes to be equal, and gives the simpler of them."""
    static = isinstance(a, int) and isinstance(b, int)
    require(equal(a, b), f"{what} differ: {a} and {b}" if static else f"{what} differ")

    def complexity(size: Size) -> int:
        if not isinstance(size, Dim):
            return 0
        return 1 + sum(atom.kind != "value" for monomial in size.terms for atom in monomial)

    return min(a, b, key=complexity)


def require_sizes(sizes: Iterable[Size]) -> list[Size]:
    """Requires that no size is negative."""
    checked = list(sizes)
    for size in checked:
        require(size >= 0, "a size is negative")
    return checked
