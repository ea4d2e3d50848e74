"""NumPy's advanced indexing: one index tensor for each of several axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_conversion.builders.elementwise import broadcast_access, broadcast_shapes
from torchlin_conversion.builders.gather import checked_indices, look_up, take
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Size


@dataclass(frozen=True)
class Selection:
    """What ``x[indices]`` selects. An entry of None in ``indices`` keeps its whole axis."""

    #: The index tensor of each indexed axis. They broadcast to ``points``.
    indices: dict[int, Tensor]
    points: list[Size]
    #: The axes that are not indexed, and how many of them precede ``points`` in the result.
    kept: list[int]
    lead: int
    shape: list[Size]

    @staticmethod
    def of(x: Tensor, indices: Sequence[Tensor | None]) -> Selection:
        if len(indices) > x.rank:
            raise Refusal(f"{len(indices)} indices are too many for {x}")
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        points = broadcast_shapes(*(index.shape for index in given.values()))
        kept = [axis for axis in range(x.rank) if axis not in given]
        adjacent = given and max(given) - min(given) == len(given) - 1
        lead, sizes = min(given) if adjacent else 0, [x.shape[axis] for axis in kept]
        return Selection(given, points, kept, lead, [*sizes[:lead], *points, *sizes[lead:]])


def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """``x[indices]``, for integer indices."""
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
