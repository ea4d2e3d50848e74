"""NumPy's advanced indexing: one index tensor for each of several axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.elementwise import (
    broadcast_access,
    broadcast_shapes,
    broadcast_to,
    elementwise,
)
from torchlin_conversion.builders.gather import checked_indices, look_up, take
from torchlin_conversion.builders.reshape import permute, reshape, squeeze
from torchlin_conversion.builders.scatter import Update, put_points
from torchlin_conversion.builders.selection import true_positions, unravel
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.dtypes import BOOL, U8
from torchlin_ir.errors import Misfit
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Size


def _is_mask(index: Tensor) -> bool:
    return index.dtype in (BOOL, U8)


def _fit_mask(x: Tensor, mask: Tensor, axis: int) -> None:
    if not 0 < mask.rank <= x.rank - axis:
        raise Misfit(f"the mask {mask} does not fit {x} at axis {axis}")
    for a, b in zip(mask.shape, x.shape[axis:], strict=False):
        same_size(a, b, "the sizes of a mask and of what it indexes")


@dataclass(frozen=True)
class Selection:
    """What ``x[indices]`` selects. None keeps its axis, and a mask takes as many as it has."""

    #: The index tensor of each indexed axis. They broadcast to ``points``.
    indices: dict[int, Tensor]
    points: list[Size]
    #: The axes that are not indexed, and how many of them precede ``points`` in the result.
    kept: list[int]
    lead: int
    shape: list[Size]

    @staticmethod
    def of(x: Tensor, indices: Sequence[Tensor | None]) -> Selection:
        given: dict[int, Tensor] = {}
        axis = 0
        for index in indices:
            columns = [index]
            if index is not None and _is_mask(index):
                _fit_mask(x, index, axis)
                columns = [*unravel(true_positions(index), index.shape)]
            given |= {n: column for n, column in enumerate(columns, axis) if column is not None}
            axis += len(columns)
        if axis > x.rank:
            raise Misfit(f"{axis} indices are too many for {x}")
        points = broadcast_shapes(*(index.shape for index in given.values()))
        kept = [axis for axis in range(x.rank) if axis not in given]
        adjacent = given and max(given) - min(given) == len(given) - 1
        lead, sizes = min(given) if adjacent else 0, [x.shape[axis] for axis in kept]
        return Selection(given, points, kept, lead, [*sizes[:lead], *points, *sizes[lead:]])


def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """``x[indices]``."""
    chosen = Selection.of(x, indices)
    if len(chosen.indices) == 1:
        ((axis, only),) = chosen.indices.items()
        return take(x, only, axis)
    end = chosen.lead + len(chosen.points)
    inputs = [
        broadcast_access(checked_indices(index, x.shape[axis]), chosen.shape[:end])
        for axis, index in chosen.indices.items()
    ]

    def element(at: list[Size], *given: Scalar) -> Scalar:
        place: dict[int, Size | Scalar] = dict(zip(chosen.indices, given, strict=True))
        place.update(zip(chosen.kept, [*at[: chosen.lead], *at[end:]], strict=True))
        return x[[place[axis] for axis in range(x.rank)]]

    return look_up(chosen.shape, x.dtype, inputs, element)


def _put_by_mask(x: Tensor, axis: int, mask: Tensor, values: Tensor, add: bool) -> Tensor | None:
    """Needs no positions, provided that every selected place gets the same ``values``."""
    _fit_mask(x, mask, axis)
    inner = x.rank - axis - mask.rank
    points = values.rank - inner - 1
    if points >= 0:
        if values.shape[points] != 1:
            return None
        values = reshape(
            values, [*values.shape[:points], *[1] * mask.rank, *values.shape[points + 1 :]]
        )
    return elementwise(
        lambda old, chosen, new: where(chosen.to(BOOL), old + new if add else new, old),
        x,
        reshape(mask, [*mask.shape, *[1] * inner]),
        broadcast_to(values, x.shape),
        widen=add,
    )


def index_put(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, add: bool) -> Tensor:
    """``x`` after ``x[indices] = values``, or with ``add`` after adding each of them in turn."""
    while values.rank and values.shape[0] == 1:
        values = squeeze(values, 0)
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and _is_mask(given[0][1]):
        result = _put_by_mask(x, *given[0], values, add)
        if result is not None:
            return result
    chosen = Selection.of(x, indices)
    columns = [checked_indices(index, x.shape[axis]) for axis, index in chosen.indices.items()]
    order = [*chosen.kept[: chosen.lead], *chosen.indices, *chosen.kept[chosen.lead :]]
    updates, how = broadcast_to(values, chosen.shape), Update("sum" if add else "replace")
    result = put_points(permute(x, order), chosen.lead, columns, chosen.points, updates, how)
    return permute(result, [order.index(axis) for axis in range(x.rank)])
