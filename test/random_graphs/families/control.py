"""Branches and loops, nested up to two deep."""

from __future__ import annotations

import numpy as np

import onnx
from onnx import helper
from random_graphs.families.elementwise import binary, unary, where
from random_graphs.families.movement import concat, pad, reshape, slice_, transpose
from random_graphs.families.products import matmul
from random_graphs.families.reductions import norm, reduce, softmax
from random_graphs.families.windows import conv
from random_graphs.graph import Graph
from random_graphs.protos import info, needed
from random_graphs.values import (
    BOOL,
    SUMS,
    Value,
    code,
    i64,
    require,
)


def _ports(values: list[Value]) -> list[onnx.ValueInfoProto]:
    return [info(x.name, x.dtype, [None] * x.rank) for x in values]


def _alike(g: Graph, x: Value) -> Value:
    """One of the latest values with the type and sizes of ``x``."""

    def fits(y: Value) -> bool:
        return all(y.runs[t][0].shape == x.runs[t][0].shape for t in g.trials)

    return g.one([y for y in g.pool if y.dtype == x.dtype and y.is_finite and fits(y)][-2:])


def body_ops(g: Graph) -> list:
    return [
        unary,
        binary,
        binary,
        matmul,
        conv,
        softmax,
        norm,
        reduce,
        transpose,
        slice_,
        concat,
        pad,
        reshape,
        where,
        *[branch, loop] * (g.depth < 2),
    ]


def branch(g: Graph):
    x, branches = g.pick(), []
    if g.symbols and g.chance(0.4):
        condition = g.op("Greater", g.dims(x, g.axis(x)), i64(g.between(1, 8)))
    else:
        condition = g.input(BOOL, [])
    for _ in range(2):
        with g.subgraph() as nodes:
            g.pool.append(x)
            g.grow(body_ops(g), g.between(0, 3))
            y = [y for y in g.pool if (y.dtype, y.rank) == (x.dtype, x.rank) and y.is_finite][-1]
            y = g.op("Identity", y)
        branches.append(helper.make_graph(needed(nodes, [y.name]), "branch", [], _ports([y])))
    return g.op("If", condition, then_branch=branches[0], else_branch=branches[1], noise=4 * SUMS)


def loop(g: Graph):
    x = g.pick(ranks=range(1, 5))
    starts = [x, *(g.pick(ranks=range(5)) for _ in range(g.one([0, 0, 1, 2])))]
    with g.subgraph() as nodes:
        step = g.define("i", {t: [np.array(0)] * 3 for t in g.trials})
        going = g.define("i", {t: [np.array(True)] * 3 for t in g.trials})
        carried = [g.define("i", dict(start.runs)) for start in starts]
        g.pool += carried[::-1]
        g.grow(body_ops(g), g.between(1, 4))
        stops = g.chance(0.25)
        ends = [g.op("Less", step, np.array(g.between(0, 2))) if stops else g.op("Identity", going)]
        for old in carried:
            y = _alike(g, old)
            if old.rank and g.chance(0.2):
                y = g.op("Concat", old, y, axis=g.axis(old))
            elif g.chance(0.4):
                y = g.op("Add", y, g.op("Cast", step, to=code(y.dtype)))
            ends.append(g.op(g.one(["Tanh", "Identity"]), y))
        ends += [g.op("Identity", g.pick(ranks=range(5))) for _ in range(g.one([0, 0, 1]))]
    ports = _ports([step, going, *carried]), _ports(ends)
    body = helper.make_graph(needed(nodes, [y.name for y in ends]), "body", *ports)
    least = int(len(ends) > len(carried) + 1)  # ONNX does not say what shape an empty stack has.
    trips = (
        g.input_of({t: np.array(g.between(least, 3)) for t in g.trials}, [])
        if g.chance(0.6)
        else np.array(3)
    )
    return g.op(
        "Loop", trips, np.array(True), *starts, body=body, results=len(ends) - 1, noise=4 * SUMS
    )


def scan(g: Graph):
    """A recurrent cell over one axis."""
    x = g.pick(ranks=range(2, 5))
    axis = g.between(0, x.rank - 1)
    require(all(x.runs[t][0].size for t in g.trials))
    start = g.op("Gather", x, np.array(0), axis=axis)
    with g.subgraph() as nodes:
        state, row = (g.define("i", dict(start.runs)) for _ in range(2))
        g.pool += [row, state]
        g.grow(body_ops(g), g.between(1, 3))
        # Halving the state keeps the rounding errors of many steps from growing.
        half = g.op("Mul", _alike(g, state), x.dtype.type(0.5))
        ends = [g.op("Tanh", g.op("Add", half, row)), g.op("Identity", g.pick(ranks=range(5)))]
    ports = _ports([state, row]), _ports(ends)
    return g.op(
        "Scan",
        start,
        x,
        body=helper.make_graph(needed(nodes, [y.name for y in ends]), "body", *ports),
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_input_directions=[g.between(0, 1)],
        results=2,
        noise=4 * SUMS,
    )
