"""The tensors of a user's kernel. They name the mistakes that show at compile time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchlin_ir.errors import KernelError
from torchlin_ir.size import Size, bounds
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, held_as


@dataclass
class Role:
    """Whether a tensor is an operand or a result of its kernel, and what it is called."""

    title: str
    is_result: bool
    is_written: bool = False


@dataclass(frozen=True)
class CheckedTensor(Tensor):
    role: Role

    def _fault(self, text: str) -> KernelError:
        return KernelError(f"{self.role.title} {text}")

    def _check_index(self, axis: int, first: Size, count: int = 1) -> None:
        size = self.shape[axis]
        if bounds(first)[1] < 0 or bounds(first + count - size)[0] > 0:
            raise self._fault(f"is accessed outside an axis of size {size}")

    def _check_vector(self, first: Size, count: int) -> None:
        if len(self.shape) != 1:
            raise self._fault(
                f"has {len(self.shape)} axes here, and a vector needs one: index all but the last"
            )
        if count:
            self._check_index(0, first, count)

    def _check_lanes(self, lanes: Lanes) -> None:
        if not isinstance(lanes, Lanes):
            raise self._fault(f"is accessed with Lanes(start, width), and not with {lanes!r}")
        self._check_vector(lanes.start, lanes.width if lanes.active is None else 0)

    def __getitem__(self, index: Size | Sequence[Size]) -> Tensor:
        indices = index if isinstance(index, Sequence) else (index,)
        if len(indices) >= len(self.shape):
            raise self._fault("has no axis left for a vector: load an element with broadcast")
        for axis, i in enumerate(indices):
            self._check_index(axis, i)
        return replace(self, view=super().__getitem__(index).view)

    def transposed(self) -> Tensor:
        if len(self.shape) != 2:
            raise self._fault("is no matrix, and cannot be transposed")
        return replace(self, view=super().transposed().view)

    def load(self, lanes: Lanes) -> Vector:
        self._check_lanes(lanes)
        return super().load(lanes)

    def broadcast(self, index: Size, width: int) -> Vector:
        self._check_vector(index, 1)
        return super().broadcast(index, width)

    def store(self, lanes: Lanes, x: Vector) -> None:
        self._check_lanes(lanes)
        if not self.role.is_result:
            raise self._fault("is stored to, but a kernel never writes to an operand")
        if not isinstance(x, Vector) or (x.width, x.element) != (
            lanes.width,
            held_as(self.element),
        ):
            given = f"{x.width} lanes of {x.element}" if isinstance(x, Vector) else repr(x)
            raise self._fault(f"takes {lanes.width} lanes of {held_as(self.element)}, not {given}")
        if self.view.axes[0] and not self.view.is_unit(0):
            raise self._fault("is stored to along an axis that is not contiguous")
        self.role.is_written = True
        super().store(lanes, x)
