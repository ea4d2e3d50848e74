"""Elementwise work that has no producer to fuse into, and copies, padding and concatenation.

    for each store, each row of it, and each vector of the row:  out = expr

If the one input is contiguous along another axis than the output, it goes by transposed squares.
Rows of a few elements are computed a column at a time, with vectors across them, and interleaved.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from torchlin_ir.size import Dim, bounds, ceil_div, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import BYTES
from torchlin_schedule.graph.expression import loads, nodes, regrouped, views
from torchlin_schedule.graph.kernel import Store
from torchlin_schedule.graph.layout import View, common_runs, estimate, refined
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.traits import Pointwise
from torchlin_schedule.kernels.tasks import contiguous_tail, task_count
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.arithmetic import row_width
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import concat, transpose

_Nest = Callable[[KernelBuilder, Store], None]


def _transposing_groups(
    both: Sequence[View], inner: Sequence[int], side: int
) -> list[Sequence[int]] | None:
    """Groups the axes for ``_by_squares``, if the one input is strided along ``inner``."""
    if len(both) != 2 or not inner or both[1].stride(inner[-1]) in (0, 1):
        return None
    out, source = both
    outer = [n for n in out.order() if n not in inner]
    # A short row, such as the taps of a filter, goes on into the axes before it.
    while (
        estimate(product(out.shape[n] for n in inner)) < side
        and outer
        and source.stride(outer[-1]) != 1
        and out.grouped([[outer[-1], *inner]]).is_unit(0)
    ):
        inner = [outer.pop(), *inner]
    rest = [n for n in source.order() if n not in inner]
    along_source = rest[len(rest) - contiguous_tail(both, rest) :]
    groups = [[n for n in out.order() if n in rest and n not in along_source], inner, along_source]
    grouped = source.grouped(groups)
    fills_a_square = all(isinstance(size, Dim) or size >= side for size in grouped.shape[1:])
    return groups if fills_a_square and grouped.stride(2) == 1 else None


def _side(machine: Machine, store: Store) -> int:
    """Counts the lanes along a side of a square that is transposed."""
    return machine.lanes // 2 if BYTES[store.out.element] == 8 else machine.lanes


def _interleaving_groups(
    every: Sequence[View], outer: Sequence[int], inner: Sequence[int], lanes: int
) -> list[Sequence[int]] | None:
    """Groups the axes for ``_by_interleaving``, if ``inner`` is short."""
    out = every[0]
    if product(out.shape[n] for n in inner) not in range(2, 1 + tuning.MOST_INTERLEAVED):
        return None
    cut = len(outer) - contiguous_tail(every, outer)
    is_long = estimate(product(out.shape[n] for n in outer[cut:])) >= lanes
    is_dense = out.grouped([[*outer[cut:], *inner]]).is_unit(0)
    return [outer[:cut], inner, outer[cut:]] if is_long and is_dense else None


def _arranged(store: Store, machine: Machine) -> tuple[_Nest, Store]:
    """Chooses the loop nest of a store, and views the store in that nest's axes."""
    every = [store.out.view, *views(store.expr)]
    runs = common_runs(store.out.view.shape, every)
    assert runs is not None
    every = [refined(view, runs) for view in every]
    order = every[0].order()
    inner = contiguous_tail(every, order)
    if inner and not every[0].grouped([order[:-inner], order[-inner:]]).is_unit(-1):
        inner = 0  # A slab that is one element thick.
    groups: list[Sequence[int]] = [order[: len(order) - inner], order[len(order) - inner :]]
    nest = _by_rows
    is_plain = all(
        x.element != "i1" and BYTES[x.element] <= 8 for x in [store.out, *loads(store.expr)]
    )
    is_light = is_plain and len(nodes(store.expr)) <= tuning.MOST_TRANSPOSED_NODES
    if is_light and (found := _transposing_groups(every, groups[1], _side(machine, store))):
        nest, groups = _by_squares, found
    elif is_plain and (found := _interleaving_groups(every, groups[0], groups[1], machine.lanes)):
        nest, groups = _by_interleaving, found
    expr = regrouped(store.expr, lambda view: refined(view, runs).grouped(groups))
    return nest, Store(expr, store.out.through(every[0].grouped(groups)))


def _by_interleaving(k: KernelBuilder, store: Store) -> None:
    """Emits a store over [outer, column, row], whose short rows follow each other in memory."""
    view = store.out.view
    outer, columns, rows = view.shape
    count = int(columns)
    for at, block in k.share_grid([outer, ceil_div(rows, k.machine.lanes)]):
        down = Lanes.at(block * k.machine.lanes, rows, k.machine.lanes)
        parts = [k.evaluate(store.expr, [at, column], down) for column in range(count)]
        whole = concat([*parts, *parts[: -count % 2]])
        places = (n % count * down.width + n // count for n in range(count * down.width))
        active = None if down.active is None else down.active * count
        first = view.address([at, 0, down.start])
        k.memory(store.out.buffer).store(first, whole.shuffle(places), active)


def _by_squares(k: KernelBuilder, store: Store) -> None:
    """Emits a store whose axes are: outer, contiguous in the output, contiguous in the input."""
    outer, columns, rows = store.out.view.shape
    side = _side(k.machine, store)
    for at, row, column in k.share_grid([outer, ceil_div(rows, side), ceil_div(columns, side)]):
        down = Lanes.at(row * side, rows, side)
        across = Lanes.at(column * side, columns, side)
        sources = (minimum(across.start + n, columns - 1) for n in range(side))
        lines = [k.evaluate(store.expr, [at, source], down) for source in sources]
        for n, line in enumerate(transpose(lines)):
            with k.when(down.active is None or k.less(n, down.active)):
                k.tensor(store.out)[at].transposed()[down.start + n].store(across, line)


def _by_rows(k: KernelBuilder, store: Store) -> None:
    """Emits a store over [row, column]. The tasks share the rows, or each row if those are few."""
    expr = store.expr
    out = k.tensor(store.out)
    rows, columns = out.shape
    width = row_width(k.machine, expr, columns)

    if estimate(rows) >= estimate(k.tasks):
        for row in k.share(rows):
            for lanes in k.vectors(columns, width):
                out[row].store(lanes, k.evaluate(expr, [row], lanes))
        return
    for row in k.range(rows):
        for n in k.share(columns // width):
            lanes = Lanes(n * width, width)
            out[row].store(lanes, k.evaluate(expr, [row], lanes))
        with k.when(k.less(k.task, 1)):
            for lanes in k.last_vector(columns, width):
                out[row].store(lanes, k.evaluate(expr, [row], lanes))


@dataclass(frozen=True)
class Elementwise(Pointwise):
    parts: tuple[Store, ...]

    def task(self, k: KernelBuilder) -> None:
        for part in self.parts:
            count = product(part.out.view.shape)
            if bounds(count)[1] > 0:
                nest, store = _arranged(part, k.machine)
                with k.when(k.less(0, count)):
                    nest(k, store)

    def stores(self) -> Sequence[Store]:
        return self.parts

    def with_stores(self, stores: Sequence[Store]) -> Self:
        return type(self)(tuple(stores))


def elementwise_step(kind: str, parts: Sequence[Store]) -> Step:
    """Makes one step that writes ``parts`` of one buffer."""
    outs = [part.out for part in parts]
    tasks = task_count(sum(product(out.view.shape) for out in outs))
    return Step(kind, Elementwise(tuple(parts)), outs, tasks, (), [part.expr for part in parts])
