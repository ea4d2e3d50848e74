"""Fetches scattered lines while a kernel multiplies.

A core waits if it is asked for many lines at once, and arithmetic on indices takes slots from the
multiplications. So a kernel lists the addresses first, and its inner loop only reads the list.
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size
from torchlin_schedule.emitting.kernel import Kernel
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.kernels.dots.tile import unrolling

#: The elements of scratch memory that hold an address.
_SLOT = 2


def lines_in(x: Load, length: int) -> range:
    """The start of each line in ``length`` neighbouring elements of ``x``."""
    return range(0, length, per_line(x.element))


@dataclass(frozen=True)
class Wishes:
    """``count`` lines, which are shared out among ``turns`` loops of ``length`` steps."""

    count: int
    turns: int
    length: int

    @property
    def _share(self) -> int:
        return -(-self.count // self.turns)

    @property
    def _rounds(self) -> int:
        return self.length // unrolling(self.length)

    @property
    def _each(self) -> int:
        """A turn may thus go past its share. The next one then finds those lines in the cache."""
        return -(-self._share // self._rounds)

    @property
    def room(self) -> int:
        """The size of the list."""
        return _SLOT * ((self.turns - 1) * self._share + self._rounds * self._each)

    def begin(self, kernel: Kernel, listed: Memory) -> None:
        """A stray address costs a walk of the page tables, so the spare places get the list's."""
        kernel.loop(self.count, self.room // _SLOT, lambda n: self.note(listed, n, listed, 0))

    @staticmethod
    def note(listed: Memory, number: Size, memory: Memory, offset: Size) -> None:
        listed.store_address(number * _SLOT, memory, offset)

    def during(self, listed: Memory, turn: Size) -> _Turn:
        return _Turn(listed.after(turn * self._share * _SLOT), self._each)


@dataclass(frozen=True)
class _Turn:
    listed: Memory
    each: int

    def issue(self, step: Size, steps: int) -> None:
        for n in range(self.each):
            self.listed.prefetch_stored((step // steps * self.each + n) * _SLOT)
