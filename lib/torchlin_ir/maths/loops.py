"""A loop over scalars, for elements whose number of steps depends on the data."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchlin_ir import emit
from torchlin_ir.scalar import Scalar


def iterate(
    condition: Callable[..., Scalar], step: Callable[..., Sequence[Scalar]], *state: Scalar
) -> list[Scalar]:
    """Replaces ``state`` by ``step(*state)`` while ``condition(*state)`` holds."""
    types = [x.type for x in state]

    def typed(values: Sequence[object]) -> list[Scalar]:
        return [Scalar(value, x.dtype) for value, x in zip(values, state, strict=True)]

    loop = emit.op("scf.while", [x.value for x in state], types, 2)
    with emit.body(loop, types) as arguments:
        emit.op("scf.condition", [condition(*typed(arguments)).value, *arguments])
    with emit.body(loop, types, 1) as arguments:
        emit.op("scf.yield", [x.value for x in step(*typed(arguments))])
    return typed(list(loop.results))


def amended(x: Scalar, condition: Scalar, change: Callable[[Scalar], Scalar]) -> Scalar:
    """Gives ``change(x)`` if ``condition`` holds, and else ``x`` without the cost of that.

    It is a loop of one step or none, which a vector skips if none of its lanes needs it.
    """
    done = Scalar.of(False)
    return iterate(lambda _, is_due: is_due, lambda x, _: (change(x), done), x, condition)[0]
