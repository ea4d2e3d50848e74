"""Reductions with the elementwise ops around them: softmax, layer norm and means in one kernel.

    for each block of rows of this task:
        for each round of reductions that need none of each other:
            for each row:  a pass over it, and then what follows from its totals alone
        for each row:  a last pass, which computes the expression

A softmax keeps its powers in the result's memory, from the pass that adds them to the last one.

Vectors run along whichever axis is contiguous: a reduced one, or a kept one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple, Self

from torchlin_ir.size import Dim, Size, bounds, ceil_div, maximum, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import BYTES, per_line
from torchlin_schedule.graph.expression import (
    Expr,
    Leaf,
    Load,
    literal,
    loads,
    nodes,
    regrouped,
    replaced,
    row_axis,
    views,
)
from torchlin_schedule.graph.kernel import Kernel, Store
from torchlin_schedule.graph.layout import Shape, View, common_runs, estimate, refined
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.traits import ByRows, Storing
from torchlin_schedule.kernels.tasks import contiguous_tail, task_count
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.arithmetic import is_softmax_power, is_softmax_share
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Var
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector, combined, neutral, where

_Totals = Mapping[Expr, Vector]


def _steps(
    k: KernelBuilder, count: Size, terms: Size, chains: Mapping[Expr, Sequence[Var[Vector]]]
) -> Iterator[Size]:
    """Loops over ``count`` steps of ``terms`` terms a lane. A long f32 sum has partial sums."""
    sums = (node for node in chains if (node.detail, node.element) == ("arith.addf", "f32"))
    totals = [chain for node in sums for chain in chains[node]]
    if not totals or count == 1 or bounds(count * terms)[1] <= 2 * tuning.REDUCTION_BLOCK:
        return k.range(count)
    return k.summing(count, totals, max(tuning.REDUCTION_BLOCK // max(estimate(terms), 1), 1))


def _spread(totals: _Totals, lanes: Lanes) -> dict[Expr, Vector]:
    return {node: x.broadcast(lanes.width) for node, x in totals.items()}


class _Round(NamedTuple):
    """Reductions that need only those of earlier rounds."""

    reductions: list[Expr]
    #: Those, and what is then known for a whole row.
    results: list[Expr]

    def settled(self, k: KernelBuilder, width: int, totals: _Totals) -> dict[Expr, Vector]:
        values = k.evaluate_all(self.results, [], Lanes(0, width), totals)
        return dict(zip(self.results, values, strict=True))


@dataclass(frozen=True)
class _Reducing(Storing):
    """The views have three axes."""

    expr: Expr
    out: Load
    #: Whether ``out`` is broadcast along the reduced axes.
    collapsed: bool

    @cached_property
    def rounds(self) -> list[_Round]:
        depths: dict[Expr, int] = {}
        varying: set[Expr] = set()
        for node in nodes(self.expr):
            depths[node] = max((depths[x] for x in node.args), default=0) + (node.op == "reduce")
            if isinstance(node, Leaf) or (node.op != "reduce" and varying.intersection(node.args)):
                varying.add(node)
        users = (x for x in depths if x in varying or x.op == "reduce")
        wanted = {self.expr, *(arg for x in users for arg in x.args)} - varying
        rounds = []
        for depth in range(1, depths[self.expr] + 1):
            own = [x for x in depths if depths[x] == depth]
            results = [x for x in own if x in wanted or x.op == "reduce"]
            rounds.append(_Round([x for x in own if x.op == "reduce"], results))
        return rounds

    @property
    def kept(self) -> Expr | None:
        """Finds a softmax's powers, if the last pass needs them and ``out`` can hold them."""
        if self.collapsed or self.out.element != "f32" or not self.rounds:
            return None
        terms = {node.args[0] for node in self.rounds[-1].reductions}
        needed = nodes(self.expr, [node for each in self.rounds for node in each.results])
        return next((x for x in needed if x in terms and is_softmax_power(x)), None)

    def terms(
        self, k: KernelBuilder, some: Sequence[Expr], at: Shape, lanes: Lanes, totals: _Totals
    ) -> list[Vector]:
        """Computes a vector of the terms of each of ``some`` reductions."""
        roots = [node.args[0] for node in some]
        found = k.evaluate_all(roots, at, lanes, totals)
        if self.kept in roots:
            k.tensor(self.out)[at].store(lanes, found[roots.index(self.kept)])
        return found

    def result(self, k: KernelBuilder, at: Shape, lanes: Lanes, totals: _Totals) -> Vector:
        kept = self.kept
        given = {} if kept is None else {kept: k.tensor(self.out)[at].load(lanes)}
        return k.evaluate(self.expr, at, lanes, {**totals, **given})

    def stores(self) -> Sequence[Store]:
        return [Store(self.expr, self.out)]

    def with_stores(self, stores: Sequence[Store]) -> Self:
        (store,) = stores
        return replace(self, expr=store.expr, out=store.out)


@dataclass(frozen=True)
class RowReduction(_Reducing, ByRows):
    """The axes are: kept, outer reduced, contiguous reduced."""

    #: Nodes of the expression that are stored too, once for each row.
    statistics: tuple[Store, ...] = ()

    def task(self, k: KernelBuilder) -> None:
        self.compute_rows(k, *k.share_of(self.out.view.shape[0]))

    def rows_written(self) -> Load | None:
        return None if self.collapsed else self.out.through(self.out.view.grouped([[0], [1, 2]]))

    def compute_rows(self, k: KernelBuilder, start: Size, stop: Size) -> None:
        size = self.out.view.shape[2]
        width = k.machine.lanes
        if all(x.element == "i1" for x in nodes(self.expr)):
            width = k.machine.width_of("i8")
        width = width if isinstance(size, Dim) else min(width, size)
        block = self._block()
        known = [node for each in self.rounds for node in each.results]
        saved = {node: k.scratch(node.element, tuning.MOST_BLOCKED_ROWS) for node in known}
        for n in k.range(ceil_div(stop - start, block)):
            first = k.pin(start + n * block)
            count = 1 if block == 1 else k.pin(minimum(block, stop - first))
            ready: list[Expr] = []
            for each in self.rounds:
                for i in k.range(count):
                    totals = {node: saved[node].load(Lanes(i, 1)) for node in ready}
                    totals |= self._reduce(k, each.reductions, first + i, width, totals)
                    for node, x in each.settled(k, 1, totals).items():
                        saved[node].store(Lanes(i, 1), x)
                ready += each.results
            for i in k.range(count):
                self._finish(k, first + i, width, {x: saved[x].load(Lanes(i, 1)) for x in known})

    def _block(self) -> Size:
        """Counts the rows in a block. The passes over one short row would wait for each other."""
        length = product(self.out.view.shape[1:])
        if len(self.rounds) < 2 or estimate(length) > tuning.BLOCKED_ROWS_ELEMENTS // 4:
            return 1
        fitting = tuning.BLOCKED_ROWS_ELEMENTS // maximum(length, 1)
        return minimum(maximum(fitting, 1), tuning.MOST_BLOCKED_ROWS)

    def _finish(self, k: KernelBuilder, row: Size, width: int, totals: _Totals) -> None:
        _, lines, size = self.out.view.shape
        for each in [Store(self.expr, self.out)] if self.collapsed else self.statistics:
            x = k.evaluate(each.expr, [row, 0], Lanes(0, 1), totals)
            k.memory(each.out.buffer).store(each.out.view.address([row, 0, 0]), x)
        if self.collapsed:
            return
        for line in k.range(lines):
            for lanes in k.vectors(size, width):
                x = self.result(k, [row, line], lanes, _spread(totals, lanes))
                k.tensor(self.out)[row, line].store(lanes, x)

    def _reduce(
        self, k: KernelBuilder, some: Sequence[Expr], row: Size, width: int, totals: _Totals
    ) -> dict[Expr, Vector]:
        """Combines the terms of one row into vectors of one, several vectors side by side."""
        _, lines, size = self.out.view.shape
        count = tuning.ADDITION_CHAINS if estimate(size) >= tuning.ADDITION_CHAINS * width else 1
        widths = dict.fromkeys([count * width, width])
        chains = {x: {n: k.var(neutral(x.detail, n, x.element)) for n in widths} for x in some}
        # While it computes, a pass with exp fetches what the passes around it would wait for.
        ahead: list[tuple[Load, Size]] = []
        if any(is_softmax_power(x) for node in some for x in nodes(node.args[0], totals)):
            ahead += [(x, row + self._block()) for x in loads(self.expr) if x.view.varies(0)]
            ahead += [] if self.collapsed or self.kept else [(self.out, row)]

        def add(line: Size, lanes: Lanes) -> None:
            for x, later in ahead:
                for n in range(0, lanes.width, per_line(x.element)):
                    k.tensor(x)[later, line].prefetch(lanes.start + n)
            found = self.terms(k, some, [row, line], lanes, _spread(totals, lanes))
            for node, term in zip(some, found, strict=True):
                if lanes.active is not None:
                    nothing = neutral(node.detail, width, node.element)
                    term = where(k.mask(width, lanes.active), term, nothing)
                total = chains[node][lanes.width]
                total.value = combined(node.detail, total.value, term)

        steps = size // (count * width)
        every = {node: list(each.values()) for node, each in chains.items()}
        if lines != 1:  # Empty lines must take no time, however many there are.
            lines *= minimum(size, 1)
        for line in _steps(k, lines, steps + 1, every):
            for n in _steps(k, steps, 1, every):
                add(line, Lanes(n * count * width, count * width))
            for n in k.range(steps * count, size // width):
                add(line, Lanes(n * width, width))
            for n in k.range(size // width, ceil_div(size, width)):
                add(line, Lanes(n * width, width, size - n * width))
        joined = {}
        for node, each in every.items():
            starts = ((x.value, n) for x in each for n in range(0, x.value.width, width))
            parts = (x.shuffle(range(n, n + width)) for x, n in starts)
            joined[node] = reduce(partial(combined, node.detail), parts).reduce(node.detail)
        return joined


@dataclass(frozen=True)
class ColumnReduction(_Reducing):
    """The axes are: outer kept, reduced, contiguous kept."""

    #: The vectors that are reduced side by side, and their lanes.
    vectors: int
    width: int

    @property
    def kept(self) -> Expr | None:
        """A last vector that overlaps another would overwrite the results of that one."""
        size = self.out.view.shape[2]
        return super().kept if isinstance(size, Dim) or size % self.width == 0 else None

    def task(self, k: KernelBuilder) -> None:
        rows, count, size = self.out.view.shape
        width = self.width
        for row, part in k.share_grid([rows, ceil_div(size, width * self.vectors)]):
            starts = ((part * self.vectors + n) * width for n in range(self.vectors))
            columns = [Lanes.at(start, size, width) for start in starts]
            totals: list[dict[Expr, Vector]] = [{} for _ in columns]
            for each in self.rounds:
                some = each.reductions
                chains = {
                    x: k.vars(neutral(x.detail, lanes.width, x.element) for lanes in columns)
                    for x in some
                }
                for step in _steps(k, count, 1, chains):
                    for n, lanes in enumerate(columns):
                        found = self.terms(k, some, [row, step], lanes, totals[n])
                        for node, x in zip(some, found, strict=True):
                            chains[node][n].value = combined(node.detail, chains[node][n].value, x)
                for n, given in enumerate(totals):
                    given.update({node: chains[node][n].value for node in some})
                    given.update(each.settled(k, columns[n].width, given))
            for step in k.range(1 if self.collapsed else count):
                pairs = zip(columns, totals, strict=True)
                results = [self.result(k, [row, step], *pair) for pair in pairs]
                k.tensor(self.out)[row, step].store_all(columns, results)


def _axis_order(expr: Expr, written: View, collapsed: bool) -> list[int]:
    """Orders the axes as the largest tensor has them in memory, the contiguous one last."""
    row = row_axis(expr) if collapsed else None
    inputs = [leaf.view for leaf in loads(expr)] if collapsed and row is None else []
    lead = max(inputs, key=lambda v: sum(map(v.varies, range(len(v.axes)))), default=written)
    order = [n for n in lead.order() if lead.shape[n] != 1 and n != row]
    return order if row is None else [*order, row]


def _with_reciprocals(expr: Expr) -> Expr:
    """Lets a softmax multiply by the reciprocal of its sum, which is at least 1."""
    changes = {}
    for node in filter(is_softmax_share, nodes(expr)):
        power, total = node.args
        inverse = Expr("arith.divf", node.element, (literal(1.0, node.element), total))
        changes[node] = Expr("arith.mulf", node.element, (power, inverse))
    return replaced(expr, changes)


def reduction_step(
    machine: Machine,
    expr: Expr,
    axes: Sequence[int],
    out: Load,
    spread: View | None,
    statistics: Sequence[Store] = (),
) -> Step:
    """Makes the step that reduces ``axes``.

    ``out`` views the whole space, unless ``spread`` does so in its place, by broadcasting.
    ``statistics`` are nodes of ``expr`` to store too, which only a ``RowReduction`` does.
    """
    collapsed = spread is not None
    whole = spread or out.view
    runs = common_runs(whole.shape, [whole, *views(expr)])
    assert runs is not None
    is_reduced = [axis in axes for axis, sizes in enumerate(runs) for _ in sizes]
    roots = Expr("tuple", expr.element, (expr, *(x.expr for x in statistics)))
    fine = regrouped(_with_reciprocals(roots), lambda view: refined(view, runs))
    written = refined(whole, runs)
    order = _axis_order(fine, written, collapsed)
    reduced = [n for n in order if is_reduced[n]]
    kept = [n for n in (written.order() if collapsed else order) if n in order and n not in reduced]
    by_rows = not order or is_reduced[order[-1]] or not kept
    inner = reduced if by_rows else kept
    cut = len(inner) - contiguous_tail([written, *views(fine)], inner)
    groups = [kept, reduced[:cut], reduced[cut:]] if by_rows else [kept[:cut], reduced, kept[cut:]]
    grouped, *nodes_to_store = regrouped(fine, lambda view: view.grouped(groups)).args
    place = out.through(written.grouped(groups))

    places = (x.out.through(refined(x.out.view, runs).grouped(groups)) for x in statistics)
    extras = tuple(map(Store, nodes_to_store, places))
    kernel: Kernel = RowReduction(grouped, place, collapsed, extras)
    if not by_rows:
        size = place.view.shape[2]
        looped = [x for x in nodes(expr) if x.op == "reduce"] if collapsed else [expr]
        weight = len({x for root in looped for x in nodes(root)})
        is_light = isinstance(size, int) and weight <= tuning.LIGHT_EXPRESSION
        counts = range(tuning.ADDITION_CHAINS, 1, -1) if is_light else ()
        width = machine.lanes
        if is_light and all(BYTES[x.element] < 4 for x in loads(expr)) and size % (2 * width) == 0:
            width *= 2
        vectors = next((n for n in counts if size % (n * width) == 0), 1)
        kernel = ColumnReduction(grouped, place, collapsed, vectors, width)
    elements = product(whole.shape)
    writes = [out, *(x.out.through(View.dense([x.out.buffer.size])) for x in statistics)]
    return Step("reduce", kernel, writes, task_count(elements), (), [expr], elements)
