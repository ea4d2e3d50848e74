"""Joins the five products of attention's gradient, so that no matrix of scores is stored.

One product gives the weights, and another their slopes. Nothing else reads those two, but for the
products of the slopes, the transposed slopes and the transposed weights.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from torchlin_ir.size import product
from torchlin_schedule.graph.expression import (
    Buffer,
    Expr,
    Load,
    loads,
    new_tensor,
    nodes,
    replaced,
)
from torchlin_schedule.graph.job import Epilogue, Run
from torchlin_schedule.graph.layout import View, estimate
from torchlin_schedule.graph.plan import Alias, Body, Item, Step, at, slots_in
from torchlin_schedule.graph.template import Template
from torchlin_schedule.kernels.changing.attention_gradient import (
    MOST_FEATURES,
    AttentionGradient,
    Scores,
    Sum,
    tile_for,
)
from torchlin_schedule.kernels.changing.job import ChangingProduct
from torchlin_schedule.kernels.elementwise import Part, parts_step
from torchlin_schedule.machine import Machine

#: A task takes a whole head, so fewer would leave threads idle.
_LEAST_HEADS = 4


class _Batched(NamedTuple):
    """A product of [head, row, depth] and [head, depth, column], over [head, row, column]."""

    step: Item
    run: Run
    left: Load
    right: Load
    epilogue: Epilogue


def _flat(view: View) -> View:
    rank = len(view.axes)
    return view.grouped([range(rank - 2), [rank - 2], [rank - 1]])


def _turned(x: Load) -> Load:
    return x.through(x.view.permuted([0, 2, 1]))


def _batched(step: Item, run: Run) -> _Batched | None:
    if not isinstance(job := run.job, ChangingProduct):
        return None
    rank, left, right = len(job.shape), job.left.view, job.right.view
    if rank < 3 or len(left.axes) != rank + 1 or job.column != rank - 1 or right.varies(rank - 2):
        return None
    heads = range(rank - 2)
    left, right = (
        left.grouped([heads, [rank - 2], [rank]]),
        right.grouped([heads, [rank], [rank - 1]]),
    )
    if any(len(axis) > 1 for view in (left, right) for axis in view.axes[1:]):
        return None
    return _Batched(
        step, run, job.left.through(left), job.right.through(right), run.epilogue.viewed(_flat)
    )


def _same(a: Load, b: Load) -> bool:
    return a.buffer is b.buffer and a.view == b.view


def _buffers(description: object) -> set[Buffer]:
    return {x for x in Template(description).arguments if isinstance(x, Buffer)}


def _five(
    first: _Batched, readers_of: Callable[[_Batched], list[_Batched | None]]
) -> list[_Batched] | None:
    """The weights, the slopes, and the gradients of the queries, the keys and the values."""
    weights = first.epilogue.out
    if len(readers := readers_of(first)) != 2:
        return None
    for slopes, values in readers, readers[::-1]:
        if not slopes or not values or not _same(values.left, _turned(weights)):
            continue
        rest = [x for x in readers_of(slopes) if x is not None]
        if len(rest) != 2 or len(readers_of(slopes)) != 2:
            continue
        for queries, keys in rest, rest[::-1]:
            if _same(queries.left, slopes.epilogue.out) and _same(_turned(keys.left), queries.left):
                return [first, slopes, queries, keys, values]
    return None


def _fused(machine: Machine, five: list[_Batched]) -> tuple[Step, dict[Item, list[Item]]] | None:
    """The kernel, and what stays in each product's place: a step for its epilogue, if any."""
    (first, second, *last), weight = five, Expr("argument", "f32")
    weights, slopes, sizes = first.epilogue.out, second.epilogue.out, first.epilogue.out.view.shape
    features = [x.left.view.shape[2] for x in five[:2]] + [x.right.view.shape[2] for x in last]
    if not all(
        isinstance(n, int) and 0 < n <= MOST_FEATURES and n % machine.lanes == 0 for n in features
    ):
        return None
    if not all(x.view.is_unit(1) for x in (first.right, second.right)):
        return None
    if not all(x.right.view.is_unit(2) for x in last) or estimate(sizes[0]) < _LEAST_HEADS:
        return None
    if slopes.view.shape != sizes or {weights.element, slopes.element} != {"f32"}:
        return None
    own: dict[Expr, Expr] = {x: weight for x in loads(second.epilogue.expr) if _same(x, weights)}
    exprs = [first.epilogue.expr, replaced(second.epilogue.expr, own)]
    scores = [
        Scores(x.left, _turned(x.right), expr, x.epilogue.result)
        for x, expr in zip(five, exprs, strict=False)
    ]
    sums, after = [], {x.step: list[Item]() for x in five}
    for x in last:
        epilogue, out = x.run.epilogue, x.run.epilogue.out
        if epilogue.expr is not epilogue.result:
            out = new_tensor("f32", x.run.job.view)
            with at(x.run.job.place):
                part = Part(replaced(epilogue.expr, {epilogue.result: out}), epilogue.out)
                after[x.step].append(parts_step("elementwise", [part]))
        sums.append((Sum(x.right, out.through(_flat(out.view))), out))
    tile = tile_for(machine, list(map(int, features[2:])))
    body = AttentionGradient(tile, scores[0], scores[1], weight, sums[0][0], sums[1][0], sums[2][0])
    if _buffers((body, [x.epilogue.expr for x in last])) & {weights.buffer, slopes.buffer}:
        return None
    if any(node.op == "extract" for expr in exprs for node in nodes(expr)):
        return None  # Idle lanes would read at any index.
    flops, outs = 2 * product(sizes) * sum(features), [out for _, out in sums]
    with at(first.run.job.place):
        return Step(
            "attention_gradient", body, outs, sizes[0], [f"fma {tile}"], exprs, flops
        ), after


def fuse_attention_gradients(
    machine: Machine, body: Body, runs: Mapping[Item, Run], users: Mapping[object, Sequence[Item]]
) -> None:
    """``runs`` has the steps that are a whole job, and ``users`` all that touch a buffer."""
    products = {x: found for x in body.items if x in runs and (found := _batched(x, runs[x]))}
    if len(products) < 5 or any(isinstance(item, Alias) for item in body.walk()):
        return

    def readers(x: _Batched) -> list[_Batched | None]:
        return [products.get(item) for item in users[x.epilogue.out.buffer] if item is not x.step]

    for first in products.values():
        five = _five(first, readers)
        if five is None or not all(x.step in body.items for x in five):
            continue
        if (fused := _fused(machine, five)) is None:
            continue
        step, instead = fused
        start = min(body.items.index(x.step) for x in five[2:])
        later = {slot for item in body.items[start:] for slot in item.defines()}
        if later.isdisjoint({*slots_in(*step.uses())} - {*step.defines()}):
            instead[body.items[start]].insert(0, step)
            body.items = [x for item in body.items for x in instead.get(item, [item])]
