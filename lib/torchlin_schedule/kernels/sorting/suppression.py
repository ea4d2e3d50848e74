"""Greedy non-maximum suppression.

for each image and class of this task:
    list the boxes whose scores pass, and sort those
    for each of them, until enough are kept:
        keep it, unless it overlaps one of the kept boxes, which it meets a vector at a time
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_ir.dtypes import BOOL
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Size, minimum, product
from torchlin_schedule.graph.expression import Expr, Load, new_tensor
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.sorting.entries import Encoding
from torchlin_schedule.kernels.sorting.table import Table, Tables
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, at_least, at_most, full, rounded

#: A box is its lower edges along two axes, its upper edges, and its area.
_FIELDS = 5


def _area(edges: Sequence[Vector]) -> Vector:
    return rounded(at_least(edges[2] - edges[0], 0) * at_least(edges[3] - edges[1], 0))


def _overlap(a: Sequence[Vector], b: Sequence[Vector]) -> Vector:
    """Computes the intersection over the union. An edge that is NaN reaches it through its area."""
    shared = _area([(at_least if n < 2 else at_most)(a[n], b[n]) for n in range(4)])
    return shared / (a[4] + b[4] - shared)


@dataclass(frozen=True)
class Suppression(Kernel):
    """``boxes`` is [image, box, 4], and ``scores`` [image, class, box].

    ``out`` is [image, class, rank]: the kept boxes, and then -1.
    """

    boxes: Load
    scores: Load
    most_overlap: Expr
    least_score: Expr | None
    centered: bool
    out: Load
    tables: Tables
    #: [task, field, rank].
    kept: Load

    def task(self, k: KernelBuilder) -> None:
        images, classes, most = self.out.view.shape
        for image, label in k.share_grid([images, classes]):
            table = Table(k, self.tables, k.tensor(self.scores)[image, label])
            position, candidates, tried, count = k.vars([k.scalar(0)] * 4)
            table.collect(lambda scores: self._passes(k, scores), position, candidates)
            table.sort(k.symbol(candidates.value.value))

            out = k.tensor(self.out)[image, label]
            for lanes in k.vectors(most, k.machine.width_of("i64")):
                out.store(lanes, full(-1, lanes.width, "i64"))
            kept = k.tensor(self.kept)[k.task]
            for _ in k.while_(
                lambda: (tried.value < candidates.value) & (count.value < k.scalar(most))  # noqa: B023
            ):
                number = self.tables.encoding.index_of(table.read(k.symbol(tried.value.value), 1))
                box = self._box(k.tensor(self.boxes)[image, k.as_index(number)])
                rank = k.symbol(count.value.value)
                with k.when(self._is_free(k, box, kept, rank)):
                    for n, field in enumerate(box):
                        kept[n].store(Lanes(rank, 1), field)
                    out.store(Lanes(rank, 1), number)
                    count.value += 1
                tried.value += 1

    def _passes(self, k: KernelBuilder, scores: Vector) -> Vector:
        if self.least_score is None:
            return scores.equals(scores)
        return scores > k.evaluate(self.least_score, [], Lanes(0, scores.width))

    def _box(self, given: Tensor) -> list[Vector]:
        numbers = [given.load(Lanes(n, 1)) for n in range(4)]
        pairs = [(numbers[n], numbers[n + 2]) for n in (0, 1)]
        if self.centered:
            edges = [
                middle + rounded(side * half) for half in (-0.5, 0.5) for middle, side in pairs
            ]
        else:
            edges = [
                a.apply(op, b) for op in ("arith.minimumf", "arith.maximumf") for a, b in pairs
            ]
        return [*edges, _area(edges)]

    def _is_free(self, k: KernelBuilder, box: list[Vector], kept: Tensor, count: Size) -> Scalar:
        """Tells whether ``box`` overlaps none of the first ``count`` kept boxes too much."""
        width = k.machine.width_of(self.boxes.element)
        limit = k.evaluate(self.most_overlap, [], Lanes(0, width))
        box = [field.broadcast(width) for field in box]
        done = k.var(k.scalar(0))
        is_free = k.var(Scalar.of(True))
        for _ in k.while_(lambda: is_free.value & (done.value < k.scalar(count))):
            first = k.symbol(done.value.value)
            others = [kept[n].load(Lanes(first, width)) for n in range(_FIELDS)]
            clashes = (_overlap(others, box) > limit) & k.mask(width, count - first)
            is_free.value = ~Scalar(clashes.any().scalar(), BOOL)
            done.value += width
        return is_free.value


def suppression_step(
    machine: Machine,
    boxes: Load,
    scores: Load,
    thresholds: tuple[Expr, Expr | None],
    centered: bool,
    out: Load,
) -> Step:
    images, classes, most = out.view.shape
    tasks = minimum(task_count(product(scores.view.shape)), images * classes)
    busy = tasks * minimum(most, 1)
    tables = Tables.sized(machine, Encoding(scores.element, True), scores.view.shape[2], busy)
    kept = new_tensor(boxes.element, View.dense([busy, _FIELDS, most + machine.lanes]))
    kernel = Suppression(boxes, scores, *thresholds, centered, out, tables, kept)
    return Step("suppression", kernel, [out, tables.memory, kept], tasks)
