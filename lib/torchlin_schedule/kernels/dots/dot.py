"""What each way to multiply must tell and do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from torchlin_ir.constants import Array
from torchlin_ir.size import Size
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.layout import Run
from torchlin_schedule.kernels.dots.packing import Operand
from torchlin_schedule.kernels.dots.tile import Depth, Needs, Prefetch
from torchlin_schedule.machine import Machine


@dataclass(frozen=True)
class Pass:
    """The work of one register tile: some rows of ``left`` times one panel of ``right``."""

    kernel: Kernel
    left: Memory
    #: Offsets into ``left``, and for integers whether it is signed.
    rows: Sequence[Size]
    signed: bool
    right: Operand
    #: The panel's number among those of all batches, its columns, and where it starts in ``right``.
    panel: Size
    lanes: Sequence[Lanes]
    start: Size
    depth: Sequence[Depth]
    ahead: Prefetch | None


@dataclass(frozen=True)
class Dot(ABC):
    name: ClassVar[str]
    #: The element type of the left operand, and of the sums.
    takes: ClassVar[str]
    gives: ClassVar[str]
    #: Whether it reads bytes on the left as signed.
    reads_signed: ClassVar[bool] = False

    def shift(self, signed: bool) -> int:
        """What is added to each byte on the left, to bring it into the range that this reads."""
        return 128 * (signed - self.reads_signed)

    @abstractmethod
    def runs_on(self, machine: Machine) -> bool: ...

    @property
    @abstractmethod
    def needs(self) -> Needs:
        """The registers, from which the tile follows."""

    def tuned(self, machine: Machine, weights: Array, runs: Sequence[Run]) -> Dot:
        """The variant for these [..., depth, column] weights."""
        return self

    @abstractmethod
    def pack(self, machine: Machine, panels: Array, runs: Sequence[Run]) -> Operand:
        """``panels`` comes from ``packing.pack``; ``runs`` is the depth of the left operand."""

    @abstractmethod
    def accumulate(self, work: Pass, sums: list[Vector]) -> list[Vector]:
        """Adds the products to ``sums``, which are listed row by row."""

    def __str__(self) -> str:
        return self.name
