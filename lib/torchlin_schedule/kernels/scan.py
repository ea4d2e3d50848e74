"""Running totals. Vectors run along the contiguous axis, whether or not that is the scanned one.

    along the scanned axis:                  across it:
    for each row of this task:               for each block of columns of this task:
        for each vector of the row:              for each band of rows, and each vector of it:
            scan its lanes, in log steps             take the vector's totals from scratch
            result = epilogue(carry + those)         for each of the rows:
            carry += the last of those                   result = epilogue(totals += terms)

f32 is combined in f64, so a long sum does not drift. One task takes a whole scanned axis.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_ir.size import Dim, Size, ceil_div, maximum, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import BYTES
from torchlin_schedule.graph.expression import Expr, regrouped, views
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.kernels.combiners import Combiner, Parts
from torchlin_schedule.kernels.tasks import contiguous_tail, task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Var
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector, where


@dataclass(frozen=True)
class Running:
    """What a scan computes."""

    combiner: Combiner
    #: Whether each total leaves its own element out, and whether they start from the axis's end.
    exclusive: bool
    reverse: bool


@dataclass(frozen=True)
class _ScanKernel(Fused):
    terms: tuple[Expr, ...]
    how: Running

    def _terms(self, k: KernelBuilder, index: Shape, lanes: Lanes) -> Parts:
        return self.how.combiner.unpack(*k.evaluate_all(self.terms, index, lanes, {}))


@dataclass(frozen=True)
class RowScan(_ScanKernel):
    """The views are of [row, position]."""

    def task(self, k: KernelBuilder) -> None:
        rows, size = self.epilogue.out.view.shape
        combiner = self.how.combiner
        width = min(k.machine.lanes, k.machine.width_of(f"i{8 * BYTES[combiner.lane]}"))
        if combiner.name == "product" and "f64" in combiner.element:
            width = 1  # With no wider type, a product in another order might overflow.
        width = width if isinstance(size, Dim) else min(width, size)
        for row in k.share(rows):
            carry = k.vars(combiner.neutral(width))
            for lanes in k.vectors(size, width):
                if self.how.reverse:
                    count = lanes.width if lanes.active is None else lanes.active
                    lanes = Lanes(size - lanes.start - count, lanes.width, lanes.active)
                self._vector(k, row, lanes, carry)

    def _vector(
        self, k: KernelBuilder, row: Size, lanes: Lanes, carry: Sequence[Var[Vector]]
    ) -> None:
        combiner = self.how.combiner
        width = lanes.width
        neutral = combiner.neutral(width)

        def shifted(parts: Parts, by: int) -> Parts:
            sources = (n + by if self.how.reverse else n - by for n in range(width))
            picks = [n if 0 <= n < width else width for n in sources]
            return [x.shuffle(picks, fill) for x, fill in zip(parts, neutral, strict=True)]

        totals = self._terms(k, [row], lanes)
        if self.how.reverse and lanes.active is not None:
            exists = k.mask(width, lanes.active)
            totals = [where(exists, *pair) for pair in zip(totals, neutral, strict=True)]
        for step in range((width - 1).bit_length()):
            totals = combiner(shifted(totals, 1 << step), totals)
        before = [x.value.shuffle(range(width)) for x in carry]
        result = combiner(before, shifted(totals, 1) if self.how.exclusive else totals)
        k.finish(self.epilogue, [row], lanes, combiner.pack(result))
        if width == carry[0].value.width:
            last = [x.shuffle([0 if self.how.reverse else width - 1] * width) for x in totals]
            for x, new in zip(carry, combiner(before, last), strict=True):
                x.value = new


@dataclass(frozen=True)
class ColumnScan(_ScanKernel):
    """The views are of [outer, position, column]."""

    def task(self, k: KernelBuilder) -> None:
        outer, size, columns = self.epilogue.out.view.shape
        combiner = self.how.combiner
        is_narrow = minimum(maximum(tuning.SCAN_NARROW - columns, 0), 1)
        rows = k.pin(1 + is_narrow * (tuning.SCAN_NARROW_ROWS - 1))
        kept = [k.scratch(x.element, tuning.SCAN_COLUMNS) for x in combiner.neutral(1)]
        for at, number in k.share_grid([outer, ceil_div(columns, tuning.SCAN_COLUMNS)]):
            block = k.block(number, tuning.SCAN_COLUMNS, columns)
            for lanes in k.wide_vectors(block.size, 1):
                for memory, x in zip(kept, combiner.neutral(lanes.width), strict=True):
                    memory.store(Lanes(lanes.start, lanes.width), x)
            for band in k.range(ceil_div(size, rows)):
                stop = band + 1 if rows == 1 else minimum((band + 1) * rows, size)
                for lanes in k.wide_vectors(block.size, 1):
                    place = Lanes(lanes.start, lanes.width)
                    totals = k.vars(memory.load(place) for memory in kept)
                    for step in k.range(band * rows, stop):
                        row = size - 1 - step if self.how.reverse else step
                        self._vector(k, [at, row], lanes.shifted(block.start), totals)
                    for memory, total in zip(kept, totals, strict=True):
                        memory.store(place, total.value)

    def _vector(
        self, k: KernelBuilder, index: Shape, lanes: Lanes, totals: Sequence[Var[Vector]]
    ) -> None:
        combiner = self.how.combiner
        before = [total.value for total in totals]
        after = combiner(before, self._terms(k, index, lanes))
        result = combiner.pack(before if self.how.exclusive else after)
        k.finish(self.epilogue, index, lanes, result)
        for total, x in zip(totals, after, strict=True):
            total.value = x


class Scan(Job):
    """The views of ``terms`` have one stride along the last axis in ``order``."""

    def __init__(
        self, shape: Shape, order: Sequence[int], axis: int, terms: Sequence[Expr], how: Running
    ) -> None:
        super().__init__(shape, order, terms[0].element)
        self.axis = axis
        self.terms = terms
        self.how = how

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        fused = [*self.terms, epilogue.expr]
        inner = self.order[self.order.index(self.axis) + 1 :]
        every = [epilogue.out.view, *(view for x in fused for view in views(x))]
        columns = inner[len(inner) - contiguous_tail(every, inner) :]
        outer = [n for n in self.order if n != self.axis and n not in columns]

        def grouped(view: View) -> View:
            return view.grouped([outer, [self.axis], columns] if columns else [outer, [self.axis]])

        terms = tuple(regrouped(x, grouped) for x in self.terms)
        stored = epilogue.viewed(grouped)
        parts = stored.out.view.shape[0]
        kernel: _ScanKernel = RowScan(terms, self.how, epilogue=stored)
        if columns:
            kernel = ColumnScan(terms, self.how, epilogue=stored)
            parts *= ceil_div(stored.out.view.shape[2], tuning.SCAN_COLUMNS)
        tasks = minimum(task_count(product(self.shape)), maximum(parts, 1))
        choices = [self.how.combiner.name, "by columns" if columns else "by rows"]
        return [Step("scan", kernel, [epilogue.out], tasks, choices, fused)]
