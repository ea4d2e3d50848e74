"""Reductions with the elementwise ops around them: softmax, layer norm and means in one kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_ir.size import Dim, Size, bounds, ceil_div, product
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Fold, Kernel, Lanes
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.elements import identity
from torchlin_schedule.graph.expression import Expr, Load, loads, nodes, regrouped, row_axis, views
from torchlin_schedule.graph.layout import View, common_runs, estimate, refined
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.tasks import along, contiguous_tail, share, task_count
from torchlin_schedule.machine import Machine

#: Independent partial results, which hide the latency of an addition.
_CHAINS = 4
#: A lane adds up this many f32 terms, and then starts a new partial sum.
_BLOCK = 256


def _neutral(node: Expr, width: int) -> Vector:
    number = identity(node.detail, node.element)
    assert number is not None
    return vector.splat(number, width, node.element)


def _combine(
    kernel: Kernel, node: Expr, count: Size, each: Size, totals: Sequence[Vector], step: Fold
) -> list[Vector]:
    """``count`` steps, with ``each`` terms for every lane."""
    is_rounded = (node.detail, node.element) == ("arith.addf", "f32")
    if not is_rounded or count == 1 or bounds(count * each)[1] <= 2 * _BLOCK:
        return kernel.fold(0, count, totals, step)
    return kernel.sum(count, totals, step, max(_BLOCK // max(estimate(each), 1), 1))


@dataclass(frozen=True)
class _Reduction:
    """The views have three axes."""

    expr: Expr
    out: Load
    #: Whether ``out`` is broadcast along the reduced axes.
    collapsed: bool
    tasks: Size

    @property
    def reductions(self) -> list[Expr]:
        return [node for node in nodes(self.expr) if node.op == "reduce"]


@dataclass(frozen=True)
class _AlongReduction(_Reduction):
    """The axes are: kept, outer reduced, contiguous reduced."""

    def task(self, kernel: Kernel) -> None:
        rows = share(kernel, self.out.view.shape[0], self.tasks)
        kernel.loop(*rows, lambda row: self._row(kernel, row))

    def _row(self, kernel: Kernel, row: Size) -> None:
        _, outer, size = self.out.view.shape
        width = kernel.machine.lanes if isinstance(size, Dim) else min(kernel.machine.lanes, size)
        totals: dict[Expr, Vector] = {}

        def evaluate(root: Expr, at: Size, lanes: Lanes) -> Vector:
            given = {node: vector.shuffle(x, [0] * lanes.width) for node, x in totals.items()}
            return kernel.evaluate(root, [row, at], lanes, given)

        def reduce(node: Expr) -> Vector:
            chains = _CHAINS if estimate(size) >= _CHAINS * width else 1
            blocks, whole = size // (chains * width), size // width

            def take(total: Vector, at: Size, n: Size, masked: bool = False) -> Vector:
                lanes = Lanes(n * width, width, size - n * width if masked else None)
                term = evaluate(node.args[0], at, lanes)
                if lanes.active is not None:
                    mask = kernel.mask(width, lanes.active)
                    term = vector.select(mask, term, _neutral(node, width))
                return vector.apply(node.detail, total, term)

            def line(at: Size, parts: list[Vector]) -> list[Vector]:
                def block(n: Size, parts: list[Vector]) -> list[Vector]:
                    return [take(part, at, n * chains + c) for c, part in enumerate(parts)]

                first, *rest = _combine(kernel, node, blocks, 1, parts, block)
                ends = blocks * chains, whole, ceil_div(size, width)
                some = kernel.fold(*ends[:2], [first], lambda n, t: [take(t[0], at, n)])
                return kernel.fold(*ends[1:], some, lambda n, t: [take(t[0], at, n, True)]) + rest

            start = [_neutral(node, width)] * chains
            total, *rest = _combine(kernel, node, outer, blocks + 1, start, line)
            for part in rest:
                total = vector.apply(node.detail, total, part)
            return vector.across(node.detail, total)

        for node in self.reductions:
            totals[node] = reduce(node)
        if self.collapsed:
            address = self.out.view.address([row, 0, 0])
            kernel.memory(self.out.buffer).store(address, evaluate(self.expr, 0, Lanes(0, 1)))
            return

        def write(at: Size, lanes: Lanes) -> None:
            kernel.write(self.out, [row, at], lanes, evaluate(self.expr, at, lanes))

        kernel.loop(0, outer, lambda at: along(kernel, size, width, lambda x: write(at, x)))


@dataclass(frozen=True)
class _AlongKept(_Reduction):
    """The axes are: outer kept, reduced, contiguous kept."""

    #: The vectors that are reduced side by side.
    vectors: int

    def task(self, kernel: Kernel) -> None:
        rows, _, size = self.out.view.shape
        width = kernel.machine.lanes
        counts = [rows, ceil_div(size, width * self.vectors)]

        def step(number: Size) -> None:
            row, column = kernel.coordinates(number, counts)
            starts = ((column * self.vectors + n) * width for n in range(self.vectors))
            self._columns(kernel, row, [Lanes.at(start, size, width) for start in starts])

        kernel.loop(*share(kernel, product(counts), self.tasks), step)

    def _columns(self, kernel: Kernel, row: Size, lanes: Sequence[Lanes]) -> None:
        depth = self.out.view.shape[1]
        totals: list[dict[Expr, Vector]] = [{} for _ in lanes]

        def evaluate(root: Expr, at: Size) -> list[Vector]:
            pairs = zip(lanes, totals, strict=True)
            return [kernel.evaluate(root, [row, at], x, given) for x, given in pairs]

        def reduce(node: Expr) -> list[Vector]:
            def take(at: Size, parts: list[Vector]) -> list[Vector]:
                pairs = zip(parts, evaluate(node.args[0], at), strict=True)
                return [vector.apply(node.detail, *pair) for pair in pairs]

            return _combine(kernel, node, depth, 1, [_neutral(node, x.width) for x in lanes], take)

        for node in self.reductions:
            for given, total in zip(totals, reduce(node), strict=True):
                given[node] = total

        def write(at: Size) -> None:
            for x, value in zip(lanes, evaluate(self.expr, at), strict=True):
                kernel.write(self.out, [row, at], x, value)

        kernel.loop(0, 1 if self.collapsed else depth, write)


def reduction_step(
    machine: Machine, expr: Expr, axes: Sequence[int], out: Load, spread: View | None
) -> Step:
    """``out`` views the whole space, unless ``spread`` does so in its place, by broadcasting."""
    collapsed, whole = spread is not None, spread or out.view
    runs = common_runs(whole.shape, [whole, *views(expr)])
    assert runs is not None
    is_reduced = [axis in axes for axis, sizes in enumerate(runs) for _ in sizes]
    fine, written = regrouped(expr, lambda view: refined(view, runs)), refined(whole, runs)
    inputs = [leaf.view for leaf in loads(fine)] if collapsed and row_axis(fine) is None else []
    lead = max(inputs, key=lambda v: sum(map(v.varies, range(len(v.axes)))), default=written)
    order = [n for n in lead.order() if lead.shape[n] != 1]
    if (row := row_axis(fine)) is not None and collapsed:
        order = [*(n for n in order if n != row), row]
    reduced, kept = ([n for n in order if is_reduced[n] == wanted] for wanted in (True, False))
    if collapsed:
        kept = [n for n in written.order() if n in kept]
    across = not order or is_reduced[order[-1]] or not kept
    inner = reduced if across else kept
    cut = len(inner) - contiguous_tail([written, *views(fine)], inner)
    groups = [kept, reduced[:cut], reduced[cut:]] if across else [kept[:cut], reduced, kept[cut:]]
    grouped = regrouped(fine, lambda view: view.grouped(groups))
    place, tasks = out.through(written.grouped(groups)), task_count(product(whole.shape))
    if across:
        return Step(
            "reduce",
            _AlongReduction(grouped, place, collapsed, tasks),
            [out],
            tasks,
            (),
            [expr],
            product(whole.shape),
        )
    size = place.view.shape[2]
    is_light = isinstance(size, int) and len(nodes(expr)) <= 16
    vectors = next((n for n in (4, 3, 2) if is_light and size % (n * machine.lanes) == 0), 1)
    body = _AlongKept(grouped, place, collapsed, tasks, vectors)
    return Step("reduce", body, [out], tasks, (), [expr], product(whole.shape))
