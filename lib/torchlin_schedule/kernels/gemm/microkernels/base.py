"""What a microkernel is: it adds MR rows of A times one panel of B to a tile of registers.

    for each step along K:
        b[n] = load vector n of B
        for each row:
            acc[row, n] += broadcast(A[row]) * b[n]

A is only ever broadcast, so it may have any strides, and seldom needs packing.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from torchlin_ir.size import Size, bounds
from torchlin_schedule import tuning
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.kernels.gemm.blocking import KLoop, KRange, KStep, merged_loops, terms_of
from torchlin_schedule.kernels.gemm.prefetch import Prefetcher, unrolling
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector


class Accumulators:
    """A register tile of variables: ``acc[row, n]`` is vector ``n`` of a row."""

    def __init__(self, k: KernelBuilder, initial: Sequence[Sequence[Vector]]) -> None:
        self._rows = [k.vars(row) for row in initial]
        self.variables = [var for row in self._rows for var in row]
        self.element = initial[0][0].element

    def __getitem__(self, place: tuple[int, int]) -> Vector:
        return self._rows[place[0]][place[1]].value

    def __setitem__(self, place: tuple[int, int], x: Vector) -> None:
        self._rows[place[0]][place[1]].value = x

    def row(self, number: int) -> list[Vector]:
        return [var.value for var in self._rows[number]]

    def add_to_row(self, number: int, vectors: Sequence[Vector]) -> None:
        for var, x in zip(self._rows[number], vectors, strict=True):
            var.value += x


@dataclass(frozen=True)
class ATile:
    """The rows of A that one call of a microkernel reads, as offsets into ``memory``."""

    memory: Memory
    rows: Sequence[Size]

    def broadcast(self, row: int, offset: Size, width: int) -> Vector:
        """Loads one element of a row into every lane."""
        return self.memory.broadcast(self.rows[row] + offset, width)


@dataclass(frozen=True)
class BPanel:
    """The columns of B that one call of a microkernel reads. They are ``stride`` apart."""

    memory: Memory
    start: Size
    lanes: Sequence[Lanes]
    stride: Size = 1
    #: Among the packed panels of all batches.
    number: Size = 0

    def columns(self, vectors: slice) -> BPanel:
        return replace(self, lanes=self.lanes[vectors])

    def load(self, offset: Size) -> list[Vector]:
        """Loads the vectors of one step along K. Floats of 16 bits are widened."""
        first = self.start + offset
        stored = (
            self.memory.load(first + x.start * self.stride, x.width, x.active, self.stride)
            for x in self.lanes
        )
        return [x.widened(self.memory.element) for x in stored]


class RegisterUse(NamedTuple):
    """What a microkernel needs beside its accumulators, from which the tile follows."""

    per_vector_of_b: int
    spare: int
    most_rows: int


@dataclass(frozen=True)
class Microkernel(ABC):
    """A way to multiply. ``str`` gives its name in a plan."""

    #: The element type of its accumulators.
    accumulator: str

    @property
    def slices_k(self) -> bool:
        """Tells whether it takes any stretch of K, and not just the blocks of its operands."""
        return False

    @property
    def result(self) -> str:
        """Gives the element type of what ``results`` gives."""
        return self.accumulator

    def span_of(
        self, sizes: Sequence[Size], a_strides: Sequence[Size], b_strides: Sequence[Size]
    ) -> KRange:
        """Gives its own loops over a block of K, from the strides of the sources."""
        return KRange(merged_loops(map(KLoop, sizes, a_strides, b_strides)))

    def results(self, acc: Accumulators, a: ATile, b: BPanel, span: KRange) -> list[list[Vector]]:
        """Gives the vectors of each row, once ``acc`` has all the products of a block."""
        return [acc.row(n) for n in range(len(a.rows))]

    def flips_a(self) -> bool | None:
        """Tells whether it flips the top bit of each byte of A; None if it has no such choice."""
        return None

    def for_flipped_a(self) -> Self:
        """Gives the variant for an A whose bytes have been flipped."""
        raise NotImplementedError

    @abstractmethod
    def accumulate(
        self,
        k: KernelBuilder,
        acc: Accumulators,
        a: ATile,
        b: BPanel,
        span: KRange,
        prefetchers: Sequence[Prefetcher] = (),
    ) -> None:
        """Adds the products along ``span`` to ``acc``."""


def _turns(k: KernelBuilder, acc: Accumulators, count: Size, terms: Size) -> Iterator[Size]:
    """Loops over ``count`` turns of ``terms`` terms. A long f32 sum is made of partial sums."""
    if acc.element != "f32" or bounds(count * terms)[1] <= tuning.LONG_SUM:
        return k.range(count)
    block = max(tuning.PARTIAL_SUM // max(estimate(terms), 1), 1)
    return k.summing(count, acc.variables, block)


def innermost_runs(k: KernelBuilder, acc: Accumulators, span: KRange) -> Iterator[KRange]:
    """Runs the outer loops of ``span``, and yields its innermost loop in each of their turns."""
    outer, *inner = span.loops
    if not inner:
        yield span
        return
    for n in _turns(k, acc, outer.size, terms_of(inner)):
        start = span.start.after(n, outer, terms_of(inner))
        yield from innermost_runs(k, acc, KRange(tuple(inner), start))


def unrolled_steps(
    k: KernelBuilder, acc: Accumulators, run: KRange, unroll: int, prefetchers: Sequence[Prefetcher]
) -> Iterator[KStep]:
    """Loops over a single loop in rounds of about ``unroll`` steps. Each round prefetches."""
    (loop,) = run.loops
    unroll = unrolling(loop.size, unroll)
    rounds = loop.size // unroll
    for n in _turns(k, acc, rounds, unroll):
        for prefetcher in prefetchers:
            prefetcher.issue(run.start.number + n * unroll, unroll)
        for i in range(unroll):
            yield run.start.after(n * unroll + i, loop)
    for n in k.range(rounds * unroll, loop.size):
        yield run.start.after(n, loop)
