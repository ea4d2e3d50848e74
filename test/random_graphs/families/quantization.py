"""Float ops between QuantizeLinear and DequantizeLinear."""

from __future__ import annotations

import math

import numpy as np

from random_graphs.families.elementwise import binary, unary
from random_graphs.families.movement import concat, pad, transpose
from random_graphs.families.windows import filters, pool
from random_graphs.graph import CHANNELS, Graph
from random_graphs.values import (
    F32,
    ROUNDS,
    SUMS,
    Value,
    i64,
    peak,
    require,
)


def requantized(g: Graph, x: Value) -> Value:
    require(x.dtype == F32)
    dtype = g.one([np.uint8, np.uint8, np.int8])
    middle = (128 if dtype is np.uint8 else 0) + g.one([0, 0, -128, g.between(-40, 40)])
    grid = (
        F32.type(max(peak(x.array), 0.1) / g.rng.uniform(100, 180)),
        dtype(max(middle, np.iinfo(dtype).min)),
    )
    return g.op(
        "DequantizeLinear", g.op("QuantizeLinear", x, *grid, jumps="maybe"), *grid, noise=ROUNDS
    )


def quantized_weights(g: Graph, shape: list[int], axis: int) -> Value:
    spread, terms = g.one([20, 50, 200]), math.prod(shape) // shape[axis]
    w = np.clip(np.round(g.rng.standard_normal(shape) * spread), -128, 127)
    count = [shape[axis]] if g.chance(0.5) else []
    scale = np.asarray(g.rng.uniform(0.5, 1.5, count) / spread / math.sqrt(terms), F32)
    zero = g.rng.integers(-5, 5, count) * g.chance(0.2)
    w, zero = (
        np.asarray(a + 128, np.uint8) if spread == 50 else np.asarray(a, np.int8) for a in (w, zero)
    )
    return g.op("DequantizeLinear", w, scale, zero, axis=axis, noise=ROUNDS)


def _relu(g: Graph):
    return g.op("Relu", g.pool[-1])


def quantized(g: Graph):
    x = g.pick(ranks=range(2, 6))
    if not any(n.op_type == "DequantizeLinear" and x.name in n.output for n in g.nodes):
        x = requantized(g, x)
    kind = g.one(
        ["conv", "conv", "conv", "matmul", "matmul", "pool", "add", "mean", "move", "pair"]
    )
    if kind == "conv":
        require(x.rank > 2 and x.is_static(1) and 0 < x.shape[1] <= 160)
        shape, attributes = filters(g, x)
        bias = [g.data(F32, shape[:1])] * g.chance(0.6)
        y = g.op("Conv", x, quantized_weights(g, shape, 0), *bias, noise=SUMS, **attributes)
    elif kind == "matmul":
        require(x.is_static(-1) and 0 < x.shape[-1] < 3000)
        y = g.op("MatMul", x, quantized_weights(g, [x.shape[-1], g.one(CHANNELS)], 1), noise=SUMS)
    elif kind == "pool":
        require(x.rank > 2)
        y = pool(g, x)
    elif kind == "add":
        y = g.op(g.one(["Add", "Sub", "Mul"]), x, requantized(g, g.partner(x)), noise=SUMS)
    elif kind == "mean":
        axes = g.axes(x)
        require(all(x.runs[t][0].shape[n] for t in g.trials for n in axes))
        y = g.op(g.one(["ReduceMean", "ReduceSum"]), x, i64(*axes), noise=SUMS)
    else:
        return x
    for _ in range(g.one([0, 1, 1, 2])):
        g.pool.append(y)
        y = g.one([unary, binary, binary, transpose, concat, pad, _relu])(g)
    return requantized(g, y) if y.is_finite and g.chance(0.8) else y
