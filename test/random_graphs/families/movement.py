"""Ops that only move elements, and arithmetic on sizes."""

from __future__ import annotations

import math

import numpy as np

from onnx import numpy_helper
from random_graphs.graph import Graph
from random_graphs.values import (
    ROUNDS,
    Value,
    code,
    i64,
    require,
)


def transpose(g: Graph):
    x = g.anything(range(2, 7))
    return g.op("Transpose", x, perm=[int(n) for n in g.rng.permutation(x.rank)], special=True)


def reshape(g: Graph):
    x = g.anything()
    first = g.between(0, x.rank - 1)
    last = min(first + g.one([1, 2, 2, 3]), x.rank)
    fixed = [x.shape[n] for n in range(first, last) if x.is_static(n)]
    moving = [n for n in range(first, last) if not x.is_static(n)]
    total, new = math.prod(fixed), []
    require(total)
    for _ in range(g.one([0, 1, 1, 2])):
        new.append(g.one([n for n in range(1, min(total, 200) + 1) if total % n == 0]))
        total //= new[-1]
    at = g.between(0, len(new))
    if all(map(x.is_static, range(last, x.rank))) and g.chance(0.6):
        new.insert(at, -1 if moving or g.chance(0.3) else total)
        return g.op("Reshape", x, i64(*[0] * first, *new, *x.shape[last:]), special=True)
    rest = g.constant(i64(total))
    for axis in moving:
        rest = g.op("Mul", rest, g.dims(x, axis))
    parts = [g.op("Shape", x, end=first)] if first else []
    parts += [*map(i64, new[:at]), rest, *map(i64, new[at:])]
    parts += [g.op("Shape", x, start=last)] if last < x.rank else []
    return g.op("Reshape", x, g.op("Concat", *parts, axis=0), allowzero=1, special=True)


def squeeze(g: Graph):
    x = g.anything(range(6))
    ones = [n for n in range(x.rank) if x.is_static(n) and x.shape[n] == 1]
    if ones and g.chance(0.6):
        return g.op("Squeeze", x, i64(g.one(ones)), special=True)
    if g.chance(0.3):
        return g.op("Flatten", x, axis=g.between(0, x.rank), special=True)
    return g.op("Unsqueeze", x, i64(g.between(0, x.rank)), special=True)


def slice_(g: Graph):
    x, rows = g.anything(), []
    for axis in g.axes(x):
        size, step = x.shape[axis], g.one([1, 1, 1, 2, 3, -1, -1, -2])
        start = g.one([0, 0, g.between(0, size // 2), -g.between(1, size + 2)])
        stop = g.one([2**62, -1, g.between(size // 2, size + 2)])
        rows.append(
            (start, stop, axis, step) if step > 0 else (stop, g.one([start, -(2**62)]), axis, step)
        )
    return g.op("Slice", x, *(i64(*column) for column in zip(*rows, strict=True)), special=True)


def concat(g: Graph):
    x = g.anything()
    axis = g.axis(x) % x.rank

    def rest(y: Value) -> list:
        return [np.delete(y.runs[t][0].shape, axis).tolist() for t in g.trials]

    others = [y for y in g.pool if (y.dtype, y.rank) == (x.dtype, x.rank) and rest(y) == rest(x)]
    parts = [x]
    for _ in range(g.one([1, 1, 2, 3])):
        shape = [
            g.one([1, 2, 5, 16, *g.symbols]) if n == axis else g.size(x, n) for n in range(x.rank)
        ]
        parts.insert(
            g.between(0, len(parts)), g.one(others) if g.chance(0.7) else g.input(x.dtype, shape)
        )
    return g.op("Concat", *parts, axis=axis, special=True)


def split(g: Graph):
    x = g.anything()
    axis = g.axis(x)
    if g.chance(0.5):
        require(all(x.runs[t][0].shape[axis] >= 2 for t in g.trials))
        return g.op("Split", x, axis=axis, num_outputs=2, results=2, special=True)
    cut = g.between(1, x.shape[axis] - 1)
    return g.op("Split", x, i64(cut, x.shape[axis] - cut), axis=axis, results=2, special=True)


def pad(g: Graph):
    x, mode = g.anything(), g.one(["constant"] * 5 + ["reflect", "edge", "wrap"])
    axes = list(range(2, x.rank)) if x.rank > 2 and g.chance(0.5) else g.axes(x)
    least = min(x.runs[t][0].shape[n] for t in g.trials for n in axes)
    low, high = (
        (-1 if least > 2 and g.chance(0.3) else 0, 3)
        if mode == "constant"
        else (0, min(least - 1, 3))
    )
    pads = i64(*(g.between(low, high) for _ in axes * 2))
    fill = np.array(g.one([0, 0, 0, 1, 3]), x.dtype) if mode == "constant" else None
    return g.op("Pad", x, pads, fill, i64(*axes), mode=mode, special=True)


def indices(g: Graph, x: Value, axis: int, shape) -> Value:
    least = min(x.runs[t][0].shape[axis] for t in g.trials)
    require(least)
    dtype = g.one([np.int64, np.int32])
    if g.chance(0.5):
        return g.constant(g.rng.integers(-least, least, shape), dtype)
    return g.input_of(
        {t: np.asarray(g.rng.integers(-least, least, shape), dtype) for t in g.trials}, shape
    )


def gather(g: Graph):
    x = g.anything()
    axis = g.axis(x)
    if g.chance(0.25):
        shape = [min(x.runs[t][0].shape[n] for t in g.trials) for n in range(x.rank)]
        shape[axis] = g.one([1, 3, 17])
        return g.op("GatherElements", x, indices(g, x, axis, shape), axis=axis, special=True)
    shape = g.one([[], [], [1], [3], [17], [2, 3]])
    return g.op("Gather", x, indices(g, x, axis, shape), axis=axis, special=True)


def scatter(g: Graph):
    x = g.pick("fi")
    least = min(x.runs[t][0].shape[0] for t in g.trials)
    rows = g.rng.permutation(least)[: g.between(1, min(least, 4))]
    updates = g.op("Neg", g.op("Gather", x, rows[::-1].copy()))
    return g.op(
        "ScatterND", x, rows.reshape(-1, 1), updates, noise=ROUNDS, reduction=g.one(["none", "add"])
    )


def expand(g: Graph):
    x = g.anything(range(6))
    if x.rank and g.chance(0.35):
        return g.op("Tile", x, i64(*(g.one([1, 1, 2, 3]) for _ in x.shape)), special=True)
    if g.chance(0.3):
        return g.op("Expand", x, g.op("Shape", g.anything()), special=True)
    shape = [g.one([2, 3, 17]) if x.is_static(n) and x.shape[n] == 1 else 1 for n in range(x.rank)]
    return g.op("Expand", x, i64(*[2] * (g.chance(0.4) or not x.rank), *shape), special=True)


def rearrange(g: Graph):
    kind = g.one(["DepthToSpace", "SpaceToDepth", "Trilu"])
    if kind == "Trilu":
        return g.op(
            kind,
            g.anything(range(2, 6)),
            np.array(g.between(-2, 2)),
            upper=g.between(0, 1),
            special=True,
        )
    attributes = {"mode": g.one(["DCR", "CRD"])} if kind == "DepthToSpace" else {}
    return g.op(kind, g.pick(ranks=(4,)), blocksize=2, **attributes)


def from_sizes(g: Graph):
    """A tensor that depends only on a size: positions, or a constant."""
    x = g.pick()
    if g.chance(0.4):
        one = numpy_helper.from_array(np.array([g.one([0, 1, 0.5])], x.dtype))
        return g.op("ConstantOfShape", g.op("Shape", x), value=one)
    steps = g.op("Range", np.array(0), g.op("Gather", g.op("Shape", x), np.array(-1)), np.array(1))
    steps = g.op("Cast", steps, to=code(x.dtype))
    return g.op(g.one(["Add", "Mul"]), x, steps, noise=ROUNDS)


def size_arithmetic(g: Graph):
    """Slices, pads or repeats by amounts that are computed from sizes."""
    x = g.anything()

    def amount() -> Value:
        y = g.anything()
        n = g.dims(y, g.axis(y))
        for _ in range(g.between(1, 3)):
            kind = g.one(["Add", "Sub", "Sub", "Mul", "Div", "Div", "Mod", "Min", "Max"])
            is_size = kind not in ("Div", "Mod") and g.chance(0.3)
            n = g.op(
                kind, n, g.dims(x, g.axis(x)) if is_size else i64(g.one([1, 2, 2, 3, 4, 7, -2]))
            )
        require(all(abs(n.runs[t][0][0]) < 100 for t in g.trials))
        return n

    kind, axis, n = g.one(["Slice", "Slice", "Pad", "Tile"]), g.axis(x) % x.rank, amount()
    if kind == "Slice":
        return [
            n,
            g.op(kind, x, n, amount(), i64(axis), i64(g.one([1, 1, 2, -1, -3])), special=True),
        ]
    few = g.op("Mod", n, i64(4))
    if kind == "Pad":
        return [
            n,
            g.op(kind, x, g.op("Concat", few, i64(1), axis=0), None, i64(axis), special=True),
        ]
    counts = g.op("Concat", i64(*[1] * axis), few, i64(*[1] * (x.rank - axis - 1)), axis=0)
    return [n, g.op(kind, x, counts, special=True)]
