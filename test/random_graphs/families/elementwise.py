"""Arithmetic, comparisons and casts."""

from __future__ import annotations

import numpy as np

from random_graphs.graph import Graph
from random_graphs.values import (
    BF16,
    BOOL,
    EXACT,
    F16,
    F32,
    F64,
    INTEGERS,
    ROUNDS,
    code,
    kind_of,
    require,
)


def unary(g: Graph):
    x = g.pick(ranks=range(7))
    kind = g.one(
        [
            "Relu",
            "Relu",
            "Relu",
            "Sigmoid",
            "Tanh",
            "Erf",
            "Neg",
            "Abs",
            "Exp",
            "Softplus",
            "LeakyRelu",
            "Elu",
            "HardSigmoid",
            "HardSwish",
            "Gelu",
            "Sin",
            "Softsign",
            "Identity",
            "Clip",
            "Sqrt",
            "Log",
            "Pow",
        ]
    )
    if kind == "Clip":
        return g.op(kind, x, np.array(-0.5, x.dtype), np.array(1.5, x.dtype))
    if kind == "Pow":
        return g.op(kind, x, np.array(g.one([2, 3]), x.dtype), noise=ROUNDS)
    if kind in ("Sqrt", "Log"):
        x = g.op("Add", g.op("Abs", x), np.array(0.5, x.dtype), noise=ROUNDS)
    return g.op(kind, x, noise=EXACT if kind in ("Relu", "Neg", "Abs", "Identity") else ROUNDS)


def binary(g: Graph):
    x = g.pick(ranks=range(7))
    pair = [x, x if g.chance(0.05) else g.partner(x)][:: g.one([1, 1, -1])]
    kind = g.one(
        [
            "Add",
            "Add",
            "Add",
            "Sub",
            "Sub",
            "Mul",
            "Mul",
            "Mul",
            "Div",
            "Max",
            "Min",
            "Sum",
            "PRelu",
        ]
    )
    if kind == "Sum":
        pair.append(g.partner(x))
    y = g.op(kind, *pair, noise=EXACT if kind in ("Max", "Min") else ROUNDS)
    if kind == "PRelu":  # ONNX Runtime also broadcasts the data, which ONNX does not allow.
        require(all(y.runs[t][0].shape == pair[0].runs[t][0].shape for t in g.trials))
    return y


def integer(g: Graph):
    x = g.pick("iu", range(7))
    require(not any(map(x.slack, g.trials)))
    kind = g.one(
        [
            "Add",
            "Sub",
            "Mul",
            "Div",
            "Mod",
            "Max",
            "Min",
            "BitwiseAnd",
            "BitwiseXor",
            "BitwiseNot",
            "Neg",
            "Abs",
            "Sign",
        ]
    )
    if kind in ("BitwiseNot", "Neg", "Abs", "Sign"):
        return g.op(kind, x)
    if kind in ("Div", "Mod"):
        return g.op(
            kind, x, np.array(g.one([2, 3, 7, 16, -5 if x.dtype.kind == "i" else 5]), x.dtype)
        )
    y = g.partner(x)
    require(not any(map(y.slack, g.trials)))
    return g.op(kind, *[x, y][:: g.one([1, -1])])


def compare(g: Graph):
    x = g.pick("fiu", range(7))
    kind = g.one(["Greater", "Less", "GreaterOrEqual", "LessOrEqual", "Equal"])
    return g.op(kind, x, g.partner(x), jumps="never")


def logic(g: Graph):
    x = g.pick("b", range(7))
    return g.op("Not", x) if g.chance(0.3) else g.op(g.one(["And", "Or", "Xor"]), x, g.partner(x))


def where(g: Graph):
    x = g.pick("fiu", range(7))
    return g.op("Where", g.partner(x, BOOL), *[x, g.partner(x)][:: g.one([1, -1])])


def cast(g: Graph):
    x, to = (
        g.pick("fiub", range(7)),
        g.one([F32, F32, F32, F32, F16, F16, BF16, F64, BOOL, *INTEGERS]),
    )
    if x.is_float and to.kind in "iu":  # Out of range, the result is unspecified.
        x = g.op(
            "Clip", x, np.array(0 if to.kind == "u" else -99.5, x.dtype), np.array(99.5, x.dtype)
        )
    if kind_of(to) == "f":
        return g.op("Cast", x, to=code(to), noise=EXACT if to == F64 else ROUNDS)
    return g.op("Cast", x, to=code(to), jumps="never")


def rounding(g: Graph):
    return g.op(g.one(["Floor", "Ceil", "Round", "Sign"]), g.pick(), jumps="never")
