"""Memory with a shape: a kernel's operands and its scratch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_ir.size import Dim, Size, minimum
from torchlin_schedule.graph.layout import Run, View, offset_along
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.vector import Vector


@dataclass(frozen=True)
class Lanes:
    """The elements that one vector covers: ``width`` of them from ``start`` along some axis.

    If ``active`` is given, only that many exist; it may be 0 or negative.
    """

    start: Size
    width: int
    active: Size | None = None

    @staticmethod
    def at(start: Size, size: Size, width: int) -> Lanes:
        """Places a vector at ``start`` of an axis of ``size``, and keeps it inside the axis.

        Along a static axis the last vector steps back to overlap, so it needs no mask.
        """
        if isinstance(size, Dim):
            return Lanes(start, width, size - start)
        width = min(width, size)
        return Lanes(minimum(start, size - width), width)

    @staticmethod
    def covering(size: int, width: int) -> list[Lanes]:
        """Lists the vectors that cover a static axis. The last one may overlap."""
        return [Lanes.at(start, size, width) for start in range(0, size, width)]

    def shifted(self, by: Size) -> Lanes:
        return Lanes(self.start + by, self.width, self.active)


@dataclass(frozen=True)
class Tensor:
    """A view of memory. ``x[i, j]`` fixes its leading axes; vectors run along the last one."""

    memory: Memory
    view: View

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.view.shape

    @property
    def element(self) -> str:
        return self.memory.element

    def __getitem__(self, index: Size | Sequence[Size]) -> Tensor:
        indices = index if isinstance(index, Sequence) else (index,)
        axes = self.view.axes
        offset = self.view.offset
        for axis, i in zip(axes[: len(indices)], indices, strict=True):
            offset += offset_along(axis, i)
        return Tensor(self.memory, View(axes[len(indices) :], offset))

    def part(self, start: Size, size: Size) -> Tensor:
        """Takes ``size`` indices from ``start`` along the first axis, which has one stride."""
        first, *others = self.view.axes
        assert len(first) <= 1
        stride = self.view.stride(0)
        axes = ((Run(size, stride),), *others)
        return Tensor(self.memory, View(axes, self.view.offset + start * stride))

    def transposed(self) -> Tensor:
        """Swaps the two axes of a matrix."""
        return Tensor(self.memory, self.view.permuted([1, 0]))

    def as_type(self, element: str) -> Tensor:
        """Views the same memory as another type of the same size."""
        return Tensor(self.memory.as_type(element), self.view)

    def in_register(self) -> Tensor:
        """Computes the address of the first element here, and keeps it in a register."""
        return Tensor(self.memory.after(self.view.offset), View(self.view.axes))

    def _offset(self, index: Size) -> Size:
        (axis,) = self.view.axes
        assert len(axis) <= 1
        return self.view.offset + index * self.view.stride(0)

    def load(self, lanes: Lanes) -> Vector:
        offset = self._offset(lanes.start)
        return self.memory.load(offset, lanes.width, lanes.active, self.view.stride(0))

    def load_widened(self, lanes: Lanes) -> Vector:
        """Loads a vector, and converts f16 or bf16 to f32."""
        return self.load(lanes).widened(self.element)

    def load_all(self, each: Sequence[Lanes]) -> list[Vector]:
        return [self.load(lanes) for lanes in each]

    def broadcast(self, index: Size, width: int) -> Vector:
        """Loads one element into every lane."""
        return self.memory.broadcast(self._offset(index), width)

    def store(self, lanes: Lanes, x: Vector) -> None:
        """Stores a vector. The axis must be contiguous."""
        (axis,) = self.view.axes
        assert not axis or self.view.is_unit(0)
        self.memory.store(self.view.offset + lanes.start, x, lanes.active)

    def store_all(self, each: Sequence[Lanes], vectors: Sequence[Vector]) -> None:
        for lanes, x in zip(each, vectors, strict=True):
            self.store(lanes, x)

    def fill(self, each: Sequence[Lanes], x: Vector) -> None:
        self.store_all(each, [x] * len(each))

    def prefetch(self, index: Size) -> None:
        """Fetches the line of an element into L2. ``index`` may be out of bounds."""
        self.memory.prefetch(self._offset(index))
