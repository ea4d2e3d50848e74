"""Writes to a tensor that is kept from call to call, such as a cache of keys and values.

Elsewhere a scatter is one parallel op that makes every element anew. Here it is a row of
``tensor.insert_slice``, which the schedule runs in the memory of the state itself.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.slicing import insert
from torchlin_conversion.builders.tensor import Origin, Shape, Tensor
from torchlin_ir.size import Size


@dataclass(frozen=True)
class _State(Origin):
    plain: Tensor

    def sized(self, shape: Shape) -> Tensor:
        return as_state(self.plain.sized(shape))


def as_state(x: Tensor) -> Tensor:
    return x.with_origin(_State(x))


def is_state(x: Tensor) -> bool:
    return x.origin_as(_State) is not None


def written(x: Tensor, count: Size, piece: Callable[[Size], tuple[Tensor, Shape]]) -> Tensor:
    """``x`` after ``count`` writes in turn. ``piece`` gives a part that fits, and its start."""
    if count == 1:
        return as_state(insert(x, *piece(0)))
    return as_state(for_loop(count, [x], lambda n, old: [insert(old, *piece(n))])[0])
