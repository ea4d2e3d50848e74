"""Compositions that an optimizing compiler gets wrong, and that chance seldom builds."""

from __future__ import annotations

import contextlib
import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from random_graphs.families.elementwise import binary, cast, unary
from random_graphs.families.movement import concat, pad, reshape, slice_, transpose
from random_graphs.families.products import matmul
from random_graphs.families.reductions import norm, reduce, softmax
from random_graphs.families.windows import conv, pool
from random_graphs.graph import CHANNELS, SIZES, Graph
from random_graphs.values import (
    BF16,
    BOOL,
    EXACT,
    F32,
    I64,
    ROUNDS,
    SUMS,
    Reject,
    Value,
    code,
    i64,
    magnitudes,
    peak,
    require,
    rounding_noise,
)


def _unless_huge(_trial: int, clean: np.ndarray) -> np.ndarray:
    """A huge mask swallows its score, so masked scores are equal however they were rounded."""
    return np.where(magnitudes(clean) > 1e7, 0, rounding_noise(clean, ROUNDS))


def masked_softmax(g: Graph):
    """Masks and scales in any order. Some rows may be hidden as a whole."""
    scores = g.one([matmul, lambda g: g.pick()])(g)
    require(scores.is_float and scores.rank)
    require(all(peak(scores.runs[t][0]) < 16 for t in g.trials))
    lows = [-1e9, -1e9, np.finfo(F32).min, -1e4] if scores.dtype == F32 else []
    low, zero = scores.dtype.type(g.one([*lows, -np.inf, -30])), scores.dtype.type(0)
    y, rounds = scores, {"noise": _unless_huge, "special": True}
    for step in g.rng.permutation(["mask", *["scale"] * g.one([0, 1, 1, 2])]):
        if step == "scale":
            kind, by = g.one([("Mul", 32**-0.5), ("Mul", 0.37), ("Div", 24**0.5), ("Div", 8)])
            y = g.op(kind, y, scores.dtype.type(by), **rounds)
            continue
        keys = g.input(BOOL, [g.size(scores, -1)])
        seen = g.op("And", keys, g.partner(scores, BOOL)) if g.chance(0.7) else keys
        if g.chance(0.3):
            y = g.op("Where", seen, y, low, special=True)
        else:
            y = g.op("Add", y, g.op("Where", seen, zero, low, special=True), **rounds)
    y = g.op("Softmax", y, axis=-1, noise=ROUNDS, special=True)
    return [g.op("Identity", scores), y] if g.chance(0.5) else y


def outliers(g: Graph):
    """A 3x3 convolution, wide enough for Winograd's, of an image with a few wild pixels."""
    channels, count = g.one([32, 33, 48, 64]), g.one([32, 48, 64])
    height, width = g.between(12, 24), g.between(12, 24)
    top, left = g.between(0, height - 1), g.between(0, width - 1)
    wild = np.zeros((height, width), bool)
    wild[top : top + g.one([1, 1, 3, 9]), left : left + g.one([1, 1, 4, 9])] = True
    where = g.one([slice(None), g.between(0, channels - 1)])
    value, batch = g.one([np.inf, -np.inf, np.nan, -9999, -9999, 1e12]), g.one([1, 1, 2])
    images = {t: g.data(F32, (batch, channels, height, width)) for t in g.trials}
    for image in images.values():
        image[:, where][..., wild] = value
    x, border = g.input_of(images, images[0].shape), g.one([1, 1, 0])
    touched = sliding_window_view(np.pad(wild, border), (3, 3)).any((-2, -1))

    def noise(_trial: int, clean: np.ndarray) -> np.ndarray:
        return SUMS * np.where(touched, peak(clean), peak(clean[..., ~touched]))

    w = g.data(F32, (count, channels, 3, 3)) / F32.type(3 * channels**0.5)
    bias = [g.data(F32, count)] * g.chance(0.5)
    y = g.op("Conv", x, w, *bias, pads=[border] * 4, noise=noise, special=True)
    rest = g.op("Where", touched, F32.type(0), y)
    return [g.op("Identity", y, special=True), rest] if g.chance(0.5) else rest


def _uniform(g: Graph, x: Value) -> Value:
    """A tensor whose elements are all the same, whatever ``x`` holds."""

    def number(n) -> np.ndarray:
        return np.array(n, x.dtype)

    if x.dtype == BOOL:
        other = g.op("Not", x) if g.chance(0.7) else x
        if other is x:
            return g.op(g.one(["Xor", "Equal"]), x, x)
        return g.op(g.one(["Or", "Or", "Xor", "And"]), x, other)
    ways = [
        lambda: g.op("Clip", x, number(2), number(2)),
        lambda: g.op("Min", g.op("Max", x, number(3)), number(1)),
        lambda: g.op("Add", g.op("Sub", x, x), number(1)),
        lambda: g.op("Add", g.op("Mul", x, number(0)), number(3)),
        lambda: g.op("Where", g.input(BOOL, g.sizes(x)), number(2), number(2)),
        lambda: g.op(g.one(["Equal", "LessOrEqual"]), x, x),
    ]
    if x.is_float:
        return g.one([*ways, lambda: g.op("Pow", x, number(0))])()
    ways += [
        lambda: g.op("BitwiseOr", x, g.op("BitwiseNot", x)),
        lambda: g.op("BitwiseAnd", g.op("BitwiseOr", x, number(1)), number(1)),
        lambda: g.op("GreaterOrEqual", x, number(np.iinfo(x.dtype).min)),
    ]
    return g.one(ways)()


def folded(g: Graph):
    """A sum whose terms fold to a constant."""
    x = g.pick("fiub")
    if g.chance(0.6):
        x = g.input(g.one([BOOL, BOOL, I64, np.dtype("int32"), np.dtype("uint8")]), g.sizes(x))
    terms = _uniform(g, x)
    if terms.dtype.itemsize == 1 or g.chance(0.3):
        terms = g.op("Cast", terms, to=code(g.one([I64, I64, np.dtype("int32"), F32])))
    kind = g.one(["ReduceSum"] * 4 + ["CumSum", "MatMul"])
    if kind == "CumSum":
        return g.op(kind, terms, np.array(g.axis(terms)), noise=SUMS)
    if kind == "MatMul":
        require(terms.is_static(-1) and terms.shape[-1] < 3000)
        return g.op(kind, terms, np.ones((terms.shape[-1], g.one(SIZES)), terms.dtype), noise=SUMS)
    return g.op(kind, terms, i64(*g.axes(terms)), keepdims=g.between(0, 1), noise=SUMS)


def many_operands(g: Graph):
    """More tensors than one of IREE's dispatches can bind."""
    x, count = g.pick(), g.between(32, 40)
    require(x.dtype != BF16 and len(g.inputs) < 32)
    require(all(x.runs[t][0].size < 3000 for t in g.trials))
    kind, sizes = g.one(["Sum", "Sum", "Max", "Mean", "Concat", "Add", "Split"]), g.sizes(x)
    if kind == "Split":
        rows = g.op("Tile", x, i64(count, *[1] * (x.rank - 1)))
        require(all(x.runs[t][0].shape[0] for t in g.trials))
        rows = g.op("Mul", rows, g.input(x.dtype, g.sizes(rows)), noise=ROUNDS)
        return g.op(kind, rows, num_outputs=count, results=count)
    operands = [x, *(g.input(x.dtype, sizes) for _ in range(count))]
    if kind == "Concat":
        return g.op(kind, *operands, axis=g.axis(x))
    if kind == "Add":
        return functools.reduce(lambda a, b: g.op(kind, a, b, noise=ROUNDS), operands)
    return g.op(kind, *operands, noise=EXACT if kind == "Max" else SUMS)


def several_uses(g: Graph):
    """One value for ops of different kinds, each of which would like to fuse with it."""
    users = [unary, binary, cast, transpose, reshape, slice_, concat, pad, matmul, conv, pool]
    users += [reduce, reduce, softmax, norm]
    x = g.one([binary, unary, matmul, conv, lambda g: g.pick()])(g)
    g.pool.append(x)
    made, g.favourite = [], x
    for _ in range(g.between(3, 5)):
        with contextlib.suppress(Reject):
            result = g.one(users)(g)
            made += result if isinstance(result, list) else [result]
    g.favourite = None
    return [*made, g.op("Identity", x)] if g.chance(0.4) else made


def equals_its_maximum(g: Graph):
    """True in every row, provided that a value has the same bits wherever it is used."""
    x = g.pick()
    y, axes = g.op("Mul", x, g.partner(x), noise=ROUNDS), i64(-1)
    require(all(y.runs[t][0].shape[-1] for t in g.trials))
    below = g.op("Sub", y, g.op("ReduceMax", y, axes))
    return g.op("Equal", g.op("ReduceMax", below, axes), x.dtype.type(0))


def exact_roundings(g: Graph):
    """Arithmetic that has one right answer, since each op rounds as it is written."""
    sizes = [g.one([*SIZES, *g.symbols]), g.one(CHANNELS)]
    x = g.input(F32, sizes)
    if g.chance(0.5):
        twin = g.input_of({t: x.runs[t][0].copy() for t in g.trials}, sizes)
        return g.op("Sqrt", g.op("Sub", g.op("Mul", x, x), g.op("Mul", twin, twin)))
    # Sums of products of quarters and eighths are exact in any order.
    x = g.input_of({t: np.round(x.runs[t][0] * 4) / 4 for t in g.trials}, sizes)
    w = np.round(g.data(F32, (sizes[1], g.one(CHANNELS))) * 8) / 8
    large = F32.type(1.5 * 2 ** g.one([23, 22]))
    return g.op("Sub", g.op("Add", g.op("MatMul", x, w), large, special=True), large)
