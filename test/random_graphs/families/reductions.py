"""Reductions, norms and orderings."""

from __future__ import annotations

import numpy as np

from random_graphs.graph import Graph
from random_graphs.values import (
    EXACT,
    ROUNDS,
    SUMS,
    i64,
    require,
)


def reduce(g: Graph):
    x = g.pick("ffi" if g.chance(0.3) else "f")
    kinds = ["Sum", "Sum", "Max", "Min"] + [
        "Mean",
        "Mean",
        "L1",
        "L2",
        "SumSquare",
        "LogSumExp",
    ] * x.is_float
    kind, axes = g.one(kinds), g.axes(x)
    require(kind == "Sum" or all(x.runs[t][0].shape[n] for t in g.trials for n in axes))
    y = g.op(
        f"Reduce{kind}",
        x,
        i64(*axes),
        keepdims=g.between(0, 1),
        noise=EXACT if kind in ("Max", "Min") else SUMS,
    )
    if g.chance(0.4):  # Without keepdims, this lines up other axes, if it fits at all.
        return [y, g.op(g.one(["Sub", "Mul", "Add"]), *[x, y][:: g.one([1, -1])], noise=ROUNDS)]
    return y


def softmax(g: Graph):
    x = g.pick()
    return g.op(g.one(["Softmax", "Softmax", "LogSoftmax"]), x, axis=g.axis(x), noise=SUMS)


def norm(g: Graph):
    x, kind = (
        g.pick(ranks=range(2, 6)),
        g.one(["Layer", "Layer", "Batch", "Batch", "Instance", "Group", "RMS"]),
    )
    if kind == "RMS":
        axes = g.axes(x)
        require(all(x.runs[t][0].shape[n] for t in g.trials for n in axes))
        mean = g.op("ReduceMean", g.op("Mul", x, x, noise=ROUNDS), i64(*axes), noise=SUMS)
        root = g.op("Sqrt", g.op("Add", mean, x.dtype.type(0.1), noise=ROUNDS), noise=ROUNDS)
        return g.op("Div", x, root, noise=ROUNDS)
    if kind == "Layer":
        axis = g.one([-1, -1, g.axis(x)])
        require(all(map(x.is_static, range(axis % x.rank, x.rank))))
        affine = [g.weights(x.dtype, x.shape[axis:]) for _ in range(g.between(1, 2))]
        return g.op("LayerNormalization", x, *affine, axis=axis, epsilon=0.01, noise=SUMS)
    require(x.is_static(1) and x.shape[1])
    affine = [g.weights(x.dtype, x.shape[1:2]) for _ in range(2)]
    if kind == "Batch":
        affine += [
            g.data(x.dtype, x.shape[1]),
            np.abs(g.data(x.dtype, x.shape[1])) + x.dtype.type(0.5),
        ]
    groups = g.one([n for n in range(1, x.shape[1] + 1) if x.shape[1] % n == 0])
    attributes = {"num_groups": groups} if kind == "Group" else {}
    return g.op(f"{kind}Normalization", x, *affine, epsilon=0.01, noise=SUMS, **attributes)


def order(g: Graph):
    x = g.pick("fi")
    kind, axis = g.one(["ArgMax", "ArgMin", "CumSum", "CumSum", "TopK"]), g.axis(x)
    if kind == "CumSum":
        return g.op(
            kind, x, np.array(axis), exclusive=g.between(0, 1), reverse=g.between(0, 1), noise=SUMS
        )
    require(all(x.runs[t][0].shape[axis] for t in g.trials))
    if kind == "TopK":
        return g.op(kind, x, i64(g.between(1, min(x.shape[axis], 4))), axis=axis, results=2)[0]
    require(x.array.size < 3000)
    return g.op(kind, x, axis=axis, keepdims=g.between(0, 1), jumps="never")
