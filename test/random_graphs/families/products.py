"""Matrix products and attention."""

from __future__ import annotations

import math

import numpy as np

from random_graphs.graph import CHANNELS, MOST_ELEMENTS, Graph
from random_graphs.values import (
    BOOL,
    ROUNDS,
    SUMS,
    Value,
    i64,
    require,
)


def matmul(g: Graph):
    x = g.pick("fi" if g.chance(0.1) else "f", range(1, 6))
    require(x.is_float or not any(map(x.slack, g.trials)))
    form, terms = g.one(["right", "right", "right", "left", "self", "other", "other"]), x.shape[-1]
    batch = [g.size(x, n) if g.chance(0.6) else 1 for n in range(g.between(0, x.rank), x.rank - 2)]
    if form == "self":
        require(x.rank >= 2)
        turned = g.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
        return g.op("MatMul", *[x, turned][:: g.one([1, -1])], noise=SUMS)
    if form == "other":
        others = [
            y
            for y in g.pool
            if y.dtype == x.dtype
            and y.is_finite
            and y.rank
            and y.shape[max(y.rank - 2, 0)] == terms
        ]
        fresh = not others or g.chance(0.3)
        y = g.input(x.dtype, [*batch, g.size(x, -1), g.one(CHANNELS)]) if fresh else g.one(others)
        return g.op("MatMul", x, y, noise=SUMS)
    axis = -1 if form == "right" else max(x.rank - 2, 0)
    require(x.is_static(axis) and x.is_float and x.shape[axis] < 3000)
    shape = [x.shape[axis], g.one(CHANNELS)][:: 1 if form == "right" else -1]
    shape = [n if isinstance(n, int) else 1 for n in batch] + shape
    w = g.weights(x.dtype, [x.shape[axis]] if g.chance(0.08) else shape, x.shape[axis])
    return g.op("MatMul", *[x, w][:: 1 if form == "right" else -1], noise=SUMS)


def gemm(g: Graph):
    x, flip_a, flip_b, count = g.pick(ranks=(2,)), g.between(0, 1), g.between(0, 1), g.one(CHANNELS)
    require(x.is_static(1 - flip_a) and x.shape[1 - flip_a] < 3000)
    w = g.weights(x.dtype, [x.shape[1 - flip_a], count][:: 1 - 2 * flip_b], x.shape[1 - flip_a])
    return g.op(
        "Gemm",
        x,
        w,
        g.weights(x.dtype, g.one([[count], [1], [1, count]])),
        noise=SUMS,
        transA=flip_a,
        transB=flip_b,
        alpha=g.one([1.0, 0.5]),
        beta=g.one([1.0, 2.0]),
    )


def einsum(g: Graph):
    x = g.pick(ranks=(2, 3, 4))
    left = "abcd"[: x.rank]
    right = [str(n) for n in g.rng.permutation([*(left[n] for n in g.axes(x)), "z"])]
    kept = [str(n) for n in g.rng.permutation([*left, "z"]) if n not in right or g.chance(0.5)]
    shape = [g.one(CHANNELS) if n == "z" else g.size(x, left.index(n)) for n in right]
    require(math.prod(n if isinstance(n, int) else 70 for n in shape) < MOST_ELEMENTS)
    require(all(0 not in x.runs[t][0].shape for t in g.trials))
    is_static = all(isinstance(n, int) for n in shape)
    y = g.weights(x.dtype, shape, 8) if is_static and g.chance(0.6) else g.input(x.dtype, shape)
    return g.op("Einsum", x, y, equation=f"{left},{''.join(right)}->{''.join(kept)}", noise=SUMS)


def attention(g: Graph):
    x = g.pick(ranks=(2, 3, 4))
    require(x.is_static(-1) and x.shape[-1] < 300)
    heads, size = g.one([1, 2, 3]), g.one([4, 8, 16, 16, 17, 24, 32])

    def project(source: Value, count: int, width: int) -> Value:
        w = g.weights(x.dtype, [source.shape[-1], count * width], source.shape[-1])
        y = g.op("MatMul", source, w, noise=SUMS)
        if x.rank != 3:
            return y
        return g.op("Transpose", g.op("Reshape", y, i64(0, 0, count, width)), perm=[0, 2, 1, 3])

    def like(length, width) -> Value:
        return g.input(x.dtype, [*(g.size(x, n) for n in range(x.rank - 2)), length, width])

    length = g.one([1, 5, 16, 61, 70, 130, *g.symbols])
    memory, shared = x if g.chance(0.5) else like(length, x.shape[-1]), g.one([heads, heads, 1])
    if x.rank != 3 and g.chance(0.6):
        q, k, v = x, memory, memory
    else:
        q, k = project(x, heads, size), project(memory, heads if x.rank != 3 else shared, size)
        v = project(memory, shared, g.one([size, size, 19]))
    k = g.op("Transpose", k, perm=[*range(k.rank - 2), k.rank - 1, k.rank - 2])
    scores = g.op("MatMul", q, k, noise=SUMS)
    if g.chance(0.8):
        scores = g.op(
            *g.one(
                [("Mul", scores, np.array(0.25, x.dtype)), ("Div", scores, np.array(4, x.dtype))]
            ),
            noise=ROUNDS,
        )
    how, low = g.one(["none", "add", "where", "where", "bias"]), g.one([-np.inf, -np.inf, -100])
    if how == "bias":
        scores = g.op("Add", scores, g.partner(scores), noise=ROUNDS)
    elif how != "none":  # A mask that is broadcast along the keys hides whole rows.
        mask, low = g.partner(scores, BOOL), np.array(low, x.dtype)
        hidden = g.op(
            "Where", mask, scores if how == "where" else low.dtype.type(0), low, special=True
        )
        scores = hidden if how == "where" else g.op("Add", scores, hidden, special=True)
    weights = g.op("Softmax", scores, axis=-1, noise=ROUNDS, special=True)
    if not weights.is_finite and g.chance(0.7):
        weights = g.op("Where", g.op("IsNaN", weights), x.dtype.type(0), weights)
    y = g.op("MatMul", weights, v, noise=SUMS, special=True)
    if x.rank == 3 and g.chance(0.7):
        y = g.op("Transpose", y, perm=[0, 2, 1, 3], special=True)
        y = g.op("Reshape", y, i64(0, 0, y.shape[2] * y.shape[3]), special=True)
    return [g.one([weights, q, v]), y] if g.chance(0.2) else y
