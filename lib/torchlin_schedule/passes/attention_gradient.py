"""Joins the five GEMMs of attention's gradient, so that no matrix of scores is stored.

One GEMM gives the probabilities P, and another their gradient dS. Nothing else reads those two,
but for the GEMMs of dS, of its transpose and of P's transpose.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from torchlin_ir.size import Size, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import (
    Expr,
    Load,
    loads,
    new_tensor,
    nodes,
    replaced,
)
from torchlin_schedule.graph.job import FusedJob
from torchlin_schedule.graph.kernel import Epilogue, Store
from torchlin_schedule.graph.layout import View, estimate
from torchlin_schedule.graph.plan import Alias, Body, Item, Step, at, slots_in
from torchlin_schedule.graph.template import buffers_in
from torchlin_schedule.kernels.attention.backward import (
    AttentionBackward,
    Gradient,
    Scores,
    backward_tile,
)
from torchlin_schedule.kernels.attention.operands import MOST_FEATURES
from torchlin_schedule.kernels.elementwise import elementwise_step
from torchlin_schedule.machine import Machine


class _Batched(NamedTuple):
    """A GEMM of [head, M, K] and [head, K, N], with its epilogue over [head, M, N]."""

    step: Item
    run: FusedJob
    a: Load
    b: Load
    epilogue: Epilogue


class _BackwardGemms(NamedTuple):
    p: _Batched
    ds: _Batched
    dq: _Batched
    dk: _Batched
    dv: _Batched


def _by_heads(view: View) -> View:
    rank = len(view.axes)
    return view.grouped([range(rank - 2), [rank - 2], [rank - 1]])


def _transposed(x: Load) -> Load:
    return x.through(x.view.permuted([0, 2, 1]))


def _batched(step: Item, run: FusedJob) -> _Batched | None:
    factors = run.job.batched_factors()
    return factors and _Batched(step, run, *factors, run.epilogue.viewed(_by_heads))


def _same(a: Load, b: Load) -> bool:
    return a.buffer is b.buffer and a.view == b.view


def _find_gemms(
    p: _Batched, readers_of: Callable[[_Batched], list[_Batched | None]]
) -> _BackwardGemms | None:
    """Finds the other four GEMMs, if ``p`` gives the probabilities."""
    readers = readers_of(p)
    if len(readers) != 2:
        return None
    for ds, dv in readers, readers[::-1]:
        if not ds or not dv or not _same(dv.a, _transposed(p.epilogue.out)):
            continue
        rest = [x for x in readers_of(ds) if x is not None]
        if len(rest) != 2 or len(readers_of(ds)) != 2:
            continue
        for dq, dk in rest, rest[::-1]:
            if _same(dq.a, ds.epilogue.out) and _same(_transposed(dk.a), dq.a):
                return _BackwardGemms(p, ds, dq, dk, dv)
    return None


def _features(gemms: _BackwardGemms) -> list[Size]:
    return [x.a.view.shape[2] for x in gemms[:2]] + [x.b.view.shape[2] for x in gemms[2:]]


def _fits(machine: Machine, gemms: _BackwardGemms) -> bool:
    """Tells whether the kernel takes these sizes and layouts."""
    p = gemms.p.epilogue.out
    ds = gemms.ds.epilogue.out
    whole_vectors = range(machine.lanes, MOST_FEATURES + 1, machine.lanes)
    return (
        all(isinstance(n, int) and n in whole_vectors for n in _features(gemms))
        and all(x.b.view.is_unit(1) for x in gemms[:2])
        and all(x.b.view.is_unit(2) for x in gemms[2:])
        and estimate(p.view.shape[0]) >= tuning.BACKWARD_LEAST_HEADS
        and (ds.view.shape, p.element, ds.element) == (p.view.shape, "f32", "f32")
        # Idle lanes would read at any index.
        and not any(node.op == "extract" for x in gemms[:2] for node in nodes(x.epilogue.expr))
    )


def _fused(machine: Machine, gemms: _BackwardGemms) -> tuple[Step, dict[Item, list[Item]]] | None:
    """Makes the step, and what stays in each GEMM's place: a step for its epilogue, if any."""
    p = gemms.p.epilogue.out
    probability = Expr("argument", "f32")
    own: dict[Expr, Expr] = {x: probability for x in loads(gemms.ds.epilogue.expr) if _same(x, p)}
    exprs = [gemms.p.epilogue.expr, replaced(gemms.ds.epilogue.expr, own)]
    for_p, for_ds = (
        Scores(x.a, _transposed(x.b), expr, x.epilogue.result)
        for x, expr in zip(gemms, exprs, strict=False)
    )
    instead = {x.step: list[Item]() for x in gemms}
    outs = []
    for x in gemms[2:]:
        epilogue = x.run.epilogue
        out = epilogue.out
        if epilogue.expr is not epilogue.result:
            out = new_tensor("f32", x.run.job.view)
            with at(x.run.job.place):
                store = Store(replaced(epilogue.expr, {epilogue.result: out}), epilogue.out)
                instead[x.step].append(elementwise_step("elementwise", [store]))
        outs.append(out)
    pairs = zip(gemms[2:], outs, strict=True)
    gradients = [Gradient(x.b, out.through(_by_heads(out.view))) for x, out in pairs]
    tile = backward_tile(machine, list(map(int, _features(gemms)[2:])))
    kernel = AttentionBackward(tile, for_p, for_ds, probability, *gradients)
    read = buffers_in((kernel, [x.epilogue.expr for x in gemms[2:]]))
    if read & {p.buffer, gemms.ds.epilogue.out.buffer}:
        return None
    flops = 2 * product(p.view.shape) * sum(_features(gemms))
    heads = p.view.shape[0]
    with at(gemms.p.run.job.place):
        step = Step("attention_gradient", kernel, outs, heads, [f"fma {tile}"], exprs, flops)
    return step, instead


def fuse_attention_gradients(
    machine: Machine,
    body: Body,
    runs: Mapping[Item, FusedJob],
    users: Mapping[object, Sequence[Item]],
) -> None:
    """Replaces each such group of GEMMs in ``body`` with one step.

    ``runs`` has the steps that are a whole job, and ``users`` all that touch a buffer.
    """
    candidates = {x: _batched(x, runs[x]) for x in body.items if x in runs}
    products = {x: found for x, found in candidates.items() if found is not None}
    if len(products) < 5 or any(isinstance(item, Alias) for item in body.walk()):
        return

    def readers(x: _Batched) -> list[_Batched | None]:
        return [products.get(item) for item in users[x.epilogue.out.buffer] if item is not x.step]

    for first in products.values():
        gemms = _find_gemms(first, readers)
        if gemms is None or not all(x.step in body.items for x in gemms):
            continue
        fused = _fused(machine, gemms) if _fits(machine, gemms) else None
        if fused is None:
            continue
        step, instead = fused
        start = min(body.items.index(x.step) for x in gemms[2:])
        later = {slot for item in body.items[start:] for slot in item.defines()}
        if later.isdisjoint({*slots_in(*step.uses())} - {*step.defines()}):
            instead[body.items[start]].insert(0, step)
            body.items = [x for item in body.items for x in instead.get(item, [item])]
