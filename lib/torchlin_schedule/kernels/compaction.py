"""Kernels whose place in one tensor follows from the counts so far in another.

    count:           for each word of 64 bools of this task:  count += its set bits
    true_positions:  at = the counts of the tasks before
                     for each word, and each byte of it:
                         out[at:] = the byte's position + the numbers of its set bits, from a table
                         at += its set bits
    expand:          the same walk; each vector takes as many elements from source[at:] as it wants
    repeat:          for each count of this task:  out[its start : its end] = its number

A store may run past the elements that it is for, since the next one overwrites those. Near the end
of a task's part it is exact.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from torchlin_ir.size import Size, ceil_div, maximum, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, Load, constant, new_tensor
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Var
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector, splat, zeros

_WORD = 64
#: For each byte, the numbers of its set bits, and then of the others.
_SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.int8)


def _set_bits(word: Vector) -> Vector:
    return word.apply("math.ctpop")


@dataclass(frozen=True)
class _Masked(Kernel):
    """Walks its share of a contiguous vector of bools."""

    mask: Load

    def _words(self, k: KernelBuilder) -> Iterator[tuple[Lanes, Vector]]:
        """Loops over this task's bools, as the bits of an i64."""
        (size,) = self.mask.view.shape
        first, end = k.share_of(ceil_div(size, _WORD))
        for n in k.range(first, end):
            lanes = Lanes(n * _WORD, _WORD, size - n * _WORD)
            word = k.var(zeros(1, "i64"))
            with k.when(size % _WORD == 0 or k.less(_WORD - 1, size - lanes.start)):
                word.value = k.tensor(self.mask).load(Lanes(lanes.start, _WORD)).bitcast("i64")
            with k.otherwise():
                for bit in k.range(size - lanes.start):
                    flag = k.tensor(self.mask).load(Lanes(lanes.start + bit, 1))
                    word.value |= flag.cast("extui", "i64") << splat(k.index(bit), 1)
            yield lanes, word.value


@dataclass(frozen=True)
class _Count(_Masked):
    out: Load

    def task(self, k: KernelBuilder) -> None:
        count = k.var(zeros(1, "i64"))
        for _, word in self._words(k):
            count.value += _set_bits(word)
        k.tensor(self.out).store(Lanes(k.task, 1), count.value)


@dataclass(frozen=True)
class _Counted(_Masked):
    #: The true elements of each task. None if there is one task.
    counts: Load | None
    out: Load

    def _before(self, k: KernelBuilder, task: Size) -> Var[Vector]:
        """Counts the true elements of the tasks before ``task``."""
        total = k.var(zeros(1, "i64"))
        if self.counts is not None:
            for n in k.range(task):
                total.value += k.tensor(self.counts).load(Lanes(n, 1))
        return total


@dataclass(frozen=True)
class TruePositions(_Counted):
    table: Load

    def task(self, k: KernelBuilder) -> None:
        out = k.tensor(self.out)
        at = self._before(k, k.task)
        end = out.shape[0] if self.counts is None else k.as_index(self._before(k, k.task + 1).value)
        for lanes, word in self._words(k):
            with k.when(word.differs_from(0)):
                start = splat(k.index(lanes.start), 1)
                with k.when(k.less(k.as_index(at.value) + _WORD - 1, end)):
                    for shift in range(0, _WORD, 8):
                        byte = word.shift_right_unsigned(shift) & 255
                        bits = k.tensor(self.table)[k.as_index(byte)].load(Lanes(0, 8))
                        positions = bits.cast("extui", "i64") + (start.broadcast(8) + shift)
                        out.store(Lanes(k.as_index(at.value), 8), positions)
                        at.value += _set_bits(byte)
                with k.otherwise():
                    rest = k.var(word)
                    for _ in k.range(k.as_index(_set_bits(word))):
                        position = start + rest.value.apply("math.cttz")
                        out.store(Lanes(k.as_index(at.value), 1), position)
                        rest.value &= rest.value - 1
                        at.value += 1


@dataclass(frozen=True)
class Expand(_Counted):
    """``source`` is contiguous, and has an element for each true one. The others get ``old``."""

    old: Expr
    source: Load

    def task(self, k: KernelBuilder) -> None:
        width = k.machine.lanes
        out = k.tensor(self.out)
        source = k.tensor(self.source)
        at = self._before(k, k.task)
        for whole, word in self._words(k):
            assert whole.active is not None
            with k.when(word.equals(-1)):
                for n in range(0, _WORD, width):
                    x = source.load(Lanes(k.as_index(at.value) + n, width))
                    out.store(Lanes(whole.start + n, width), x)
                at.value += _WORD
            with k.otherwise():
                for vector in k.vectors(minimum(whole.active, _WORD), width):
                    lanes = vector.shifted(whole.start)
                    bits = word >> splat(k.index(vector.start), 1) & (1 << lanes.width) - 1
                    value = k.var(k.evaluate(self.old, [], lanes))
                    with k.when(word.differs_from(0)):
                        wanted = bits.bitcast("i1").shuffle(range(lanes.width))
                        first = source.view.offset + k.as_index(at.value)
                        value.value = source.memory.expand(first, wanted, value.value)
                    out.store(lanes, value.value)
                    at.value += _set_bits(bits)


def _counting(mask: Load, tasks: Size) -> tuple[list[Step], Load | None]:
    if tasks == 1:
        return [], None
    counts = new_tensor("i64", View.dense([tasks]))
    return [Step("count", _Count(mask, counts), [counts], tasks)], counts


def true_positions_steps(mask: Load, out: Load) -> list[Step]:
    tasks = task_count(mask.view.shape[0] // tuning.BOOLS_PER_ELEMENT)
    steps, counts = _counting(mask, tasks)
    kernel = TruePositions(mask, counts, out, constant(_SET_BITS))
    return [*steps, Step("true_positions", kernel, [out], tasks)]


def expand_steps(mask: Load, old: Expr, source: Load, out: Load) -> list[Step]:
    tasks = task_count(mask.view.shape[0])
    steps, counts = _counting(mask, tasks)
    return [*steps, Step("expand", Expand(mask, counts, out, old, source), [out], tasks, (), [old])]


@dataclass(frozen=True)
class Repeat(Kernel):
    """Writes ``n`` up to place ``ends[n]``, and after the last of those their number."""

    ends: Load
    out: Load

    def task(self, k: KernelBuilder) -> None:
        out = k.tensor(self.out)
        (total,) = out.shape
        (count,) = self.ends.view.shape
        width = k.machine.width_of("i64")
        # Most runs take the same number of stores, so that the branches are predicted.
        usual = minimum(2 * total // maximum(count, 1), tuning.REPEAT_MOST_USUAL)
        stores = k.pin(maximum(ceil_div(usual, width), 1))

        def start_of(n: Size) -> Vector:
            place = k.var(zeros(1, "i64"))
            with k.when(k.less(0, minimum(n, count))):
                place.value = self._end(k, minimum(n, count) - 1)
            return place.value

        def fill(start: Size, stop: Size, n: Size) -> None:
            for lanes in k.vectors(maximum(stop - start, 0), width):
                out.store(lanes.shifted(start), splat(k.index(n), lanes.width))

        first, end = k.share_of(count)
        at = k.var(start_of(first))
        limit = k.as_index(start_of(end))
        for n in k.range(first, end):
            start = k.as_index(at.value)
            at.value = self._end(k, n)
            stop = k.as_index(at.value)
            reach = start + stores * width
            with k.when(k.less(maximum(stop - reach, reach - limit), 1)):
                for step in k.range(stores):
                    out.store(Lanes(start + step * width, width), splat(k.index(n), width))
            with k.otherwise():
                fill(start, stop, n)
        with k.when(k.less(k.task, 1)):
            fill(k.as_index(start_of(count)), total, count)

    def _end(self, k: KernelBuilder, n: Size) -> Vector:
        total = splat(k.index(self.out.view.shape[0]), 1)
        return k.tensor(self.ends).load(Lanes(n, 1)).apply("arith.minui", total)


def repeat_step(ends: Load, out: Load) -> Step:
    return Step("repeat", Repeat(ends, out), [out], task_count(out.view.shape[0]))
