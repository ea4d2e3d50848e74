"""Prefetches that a microkernel issues between its multiply-adds, a few lines at a time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from torchlin_ir.size import Dim, Size, ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.memory import Memory


class Prefetcher(Protocol):
    def issue(self, step: Size, steps: int) -> None:
        """Asks for the lines that go with ``steps`` steps along K, from ``step``."""


def unrolling(steps: Size, wanted: int = tuning.UNROLL) -> int:
    """Chooses the steps in one round of a loop along K: if possible, a divisor of them all."""
    if isinstance(steps, Dim) or steps <= 0:
        return wanted
    divisors = (n for n in (4, 3, 2, 5, 7) if steps % n == 0 and n < 2 * wanted)
    return next(divisors, min(steps, wanted))


def line_starts(x: Load, length: int) -> range:
    """Lists the start of each cache line in ``length`` neighbouring elements of ``x``."""
    return range(0, length, per_line(x.element))


@dataclass(frozen=True)
class StreamPrefetcher:
    """Fetches ``rate`` elements from ``start`` on for each step: a part of the next block of B."""

    memory: Memory
    start: Size
    rate: Size

    def issue(self, step: Size, steps: int) -> None:
        line = per_line(self.memory.element)
        lines = 2 if isinstance(self.rate, Dim) else ceil_div(self.rate * steps, line)
        for n in range(lines):
            self.memory.prefetch(self.start + step * self.rate + n * line)


@dataclass(frozen=True)
class ListPrefetcher:
    """Fetches the lines at the next ``each`` addresses of a list in each round."""

    addresses: Memory
    each: int

    def issue(self, step: Size, steps: int) -> None:
        for n in range(self.each):
            self.addresses.prefetch_stored(step // steps * self.each + n)


@dataclass(frozen=True)
class PrefetchList:
    """Shares ``count`` scattered lines out among ``calls`` calls of a microkernel.

    Arithmetic on indices would take slots from the multiply-adds. So a kernel lists the addresses
    first, and the microkernel only reads the list.
    """

    count: int
    calls: int
    #: The steps along K in one call.
    steps: int

    @property
    def _per_call(self) -> int:
        return ceil_div(self.count, self.calls)

    @property
    def _rounds(self) -> int:
        return self.steps // unrolling(self.steps)

    @property
    def _per_round(self) -> int:
        """Rounds up, so a call may go past its share. The next then finds those lines cached."""
        return ceil_div(self._per_call, self._rounds)

    @property
    def size(self) -> int:
        """Counts the addresses that are read."""
        return (self.calls - 1) * self._per_call + self._rounds * self._per_round

    def allocate(self, k: KernelBuilder) -> Memory:
        """Makes the list. Its spare places point at itself, since a stray address is slow."""
        addresses = k.scratch("i64", self.size).memory
        for n in k.range(self.count, self.size):
            addresses.store_address(n, addresses, 0)
        return addresses

    def during(self, addresses: Memory, call: Size) -> list[Prefetcher]:
        """Gives the prefetchers for one call."""
        if not self.count:
            return []
        return [ListPrefetcher(addresses.after(call * self._per_call), self._per_round)]
