"""Reductions with the elementwise ops around them: softmax, layer norm and means in one kernel.

    for each row of this task:
        for each reduction of the expression, in order:  a pass over the row
        a last pass, which computes the expression from those totals

Vectors run along whichever axis is contiguous: a reduced one, or a kept one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from torchlin_ir.size import Dim, Size, bounds, ceil_div, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import identity
from torchlin_schedule.graph.expression import Expr, Load, loads, nodes, regrouped, row_axis, views
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import View, common_runs, estimate, refined
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.tasks import contiguous_tail, task_count
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Var
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector, full, where


def _neutral(node: Expr, width: int) -> Vector:
    number = identity(node.detail, node.element)
    assert number is not None
    return full(number, width, node.element)


def _steps(
    k: KernelBuilder, node: Expr, count: Size, terms: Size, totals: Sequence[Var[Vector]]
) -> Iterator[Size]:
    """Loops over ``count`` steps of ``terms`` terms a lane. A long f32 sum has partial sums."""
    is_rounded = (node.detail, node.element) == ("arith.addf", "f32")
    if not is_rounded or count == 1 or bounds(count * terms)[1] <= 2 * tuning.REDUCTION_BLOCK:
        return k.range(count)
    return k.summing(count, totals, max(tuning.REDUCTION_BLOCK // max(estimate(terms), 1), 1))


def _spread(totals: Mapping[Expr, Vector], lanes: Lanes) -> dict[Expr, Vector]:
    return {node: x.broadcast(lanes.width) for node, x in totals.items()}


@dataclass(frozen=True)
class _Reducing(Kernel):
    """The views have three axes."""

    expr: Expr
    out: Load
    #: Whether ``out`` is broadcast along the reduced axes.
    collapsed: bool

    @property
    def reductions(self) -> list[Expr]:
        return [node for node in nodes(self.expr) if node.op == "reduce"]


@dataclass(frozen=True)
class RowReduction(_Reducing):
    """The axes are: kept, outer reduced, contiguous reduced."""

    def task(self, k: KernelBuilder) -> None:
        rows, lines, size = self.out.view.shape
        width = k.machine.lanes if isinstance(size, Dim) else min(k.machine.lanes, size)
        for row in k.share(rows):
            totals: dict[Expr, Vector] = {}
            for node in self.reductions:
                totals[node] = self._reduce(k, node, row, width, totals)
            if self.collapsed:
                x = k.evaluate(self.expr, [row, 0], Lanes(0, 1), totals)
                k.memory(self.out.buffer).store(self.out.view.address([row, 0, 0]), x)
                continue
            for line in k.range(lines):
                for lanes in k.vectors(size, width):
                    x = k.evaluate(self.expr, [row, line], lanes, _spread(totals, lanes))
                    k.tensor(self.out)[row, line].store(lanes, x)

    def _reduce(
        self, k: KernelBuilder, node: Expr, row: Size, width: int, totals: Mapping[Expr, Vector]
    ) -> Vector:
        """Combines the terms of one row in a few independent chains, into a vector of one."""
        _, lines, size = self.out.view.shape
        count = tuning.ADDITION_CHAINS if estimate(size) >= tuning.ADDITION_CHAINS * width else 1
        chains = k.vars([_neutral(node, width)] * count)
        rounds = size // (count * width)
        if lines != 1:  # Empty lines must take no time, however many there are.
            lines *= minimum(size, 1)
        for line in _steps(k, node, lines, rounds + 1, chains):
            index = [row, line]
            for n in _steps(k, node, rounds, 1, chains):
                for i, chain in enumerate(chains):
                    self._add(k, node, index, Lanes((n * count + i) * width, width), totals, chain)
            for n in k.range(rounds * count, size // width):
                self._add(k, node, index, Lanes(n * width, width), totals, chains[0])
            for n in k.range(size // width, ceil_div(size, width)):
                lanes = Lanes(n * width, width, size - n * width)
                self._add(k, node, index, lanes, totals, chains[0])
        total, *others = (chain.value for chain in chains)
        for x in others:
            total = total.apply(node.detail, x)
        return total.reduce(node.detail)

    @staticmethod
    def _add(
        k: KernelBuilder,
        node: Expr,
        index: list[Size],
        lanes: Lanes,
        totals: Mapping[Expr, Vector],
        chain: Var[Vector],
    ) -> None:
        """Combines one vector of terms with a chain."""
        terms = k.evaluate(node.args[0], index, lanes, _spread(totals, lanes))
        if lanes.active is not None:
            terms = where(k.mask(lanes.width, lanes.active), terms, _neutral(node, lanes.width))
        chain.value = chain.value.apply(node.detail, terms)


@dataclass(frozen=True)
class ColumnReduction(_Reducing):
    """The axes are: outer kept, reduced, contiguous kept."""

    #: The vectors that are reduced side by side.
    vectors: int

    def task(self, k: KernelBuilder) -> None:
        rows, count, size = self.out.view.shape
        width = k.machine.lanes
        for row, part in k.share_grid([rows, ceil_div(size, width * self.vectors)]):
            starts = ((part * self.vectors + n) * width for n in range(self.vectors))
            columns = [Lanes.at(start, size, width) for start in starts]
            totals: list[dict[Expr, Vector]] = [{} for _ in columns]
            for node in self.reductions:
                chains = k.vars(_neutral(node, lanes.width) for lanes in columns)
                for step in _steps(k, node, count, 1, chains):
                    for chain, lanes, given in zip(chains, columns, totals, strict=True):
                        terms = k.evaluate(node.args[0], [row, step], lanes, given)
                        chain.value = chain.value.apply(node.detail, terms)
                for chain, given in zip(chains, totals, strict=True):
                    given[node] = chain.value
            for step in k.range(1 if self.collapsed else count):
                pairs = zip(columns, totals, strict=True)
                results = [k.evaluate(self.expr, [row, step], *pair) for pair in pairs]
                k.tensor(self.out)[row, step].store_all(columns, results)


def _axis_order(expr: Expr, written: View, collapsed: bool) -> list[int]:
    """Orders the axes as the largest tensor has them in memory, the contiguous one last."""
    row = row_axis(expr) if collapsed else None
    inputs = [leaf.view for leaf in loads(expr)] if collapsed and row is None else []
    lead = max(inputs, key=lambda v: sum(map(v.varies, range(len(v.axes)))), default=written)
    order = [n for n in lead.order() if lead.shape[n] != 1 and n != row]
    return order if row is None else [*order, row]


def reduction_step(
    machine: Machine, expr: Expr, axes: Sequence[int], out: Load, spread: View | None
) -> Step:
    """Makes the step that reduces ``axes``.

    ``out`` views the whole space, unless ``spread`` does so in its place, by broadcasting.
    """
    collapsed = spread is not None
    whole = spread or out.view
    runs = common_runs(whole.shape, [whole, *views(expr)])
    assert runs is not None
    is_reduced = [axis in axes for axis, sizes in enumerate(runs) for _ in sizes]
    fine = regrouped(expr, lambda view: refined(view, runs))
    written = refined(whole, runs)
    order = _axis_order(fine, written, collapsed)
    reduced = [n for n in order if is_reduced[n]]
    kept = [n for n in (written.order() if collapsed else order) if n in order and n not in reduced]
    by_rows = not order or is_reduced[order[-1]] or not kept
    inner = reduced if by_rows else kept
    cut = len(inner) - contiguous_tail([written, *views(fine)], inner)
    groups = [kept, reduced[:cut], reduced[cut:]] if by_rows else [kept[:cut], reduced, kept[cut:]]
    grouped = regrouped(fine, lambda view: view.grouped(groups))
    place = out.through(written.grouped(groups))

    kernel: Kernel = RowReduction(grouped, place, collapsed)
    if not by_rows:
        size = place.view.shape[2]
        is_light = isinstance(size, int) and len(nodes(expr)) <= tuning.LIGHT_EXPRESSION
        counts = range(tuning.ADDITION_CHAINS, 1, -1) if is_light else ()
        vectors = next((n for n in counts if size % (n * machine.lanes) == 0), 1)
        kernel = ColumnReduction(grouped, place, collapsed, vectors)
    elements = product(whole.shape)
    return Step("reduce", kernel, [out], task_count(elements), (), [expr], elements)
