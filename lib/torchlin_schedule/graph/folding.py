"""Evaluates expressions over constants at compile time, such as a batch norm's factors."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.dtypes import stored_as
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import (
    Buffer,
    Expr,
    Leaf,
    Load,
    compact,
    constant,
    load,
    nodes,
    replaced,
    views,
)
from torchlin_schedule.graph.layout import Shape, common_runs, refined

#: The one predicate of each comparison that is folded: "unordered or not equal", "signed less".
_PREDICATES = {"arith.cmpf": 13, "arith.cmpi": 2}


def _signed(x: Array) -> Array:
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


# Each gives a value that is then converted to the op's result type.
_OPS: dict[str, Callable[..., Any]] = {
    "arith.addf": np.add, "arith.subf": np.subtract, "arith.mulf": np.multiply,
    "arith.divf": np.divide, "arith.negf": np.negative, "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum, "math.sqrt": np.sqrt, "math.absf": np.abs,
    "math.copysign": np.copysign,
    "arith.andi": np.bitwise_and, "arith.ori": np.bitwise_or, "arith.xori": np.bitwise_xor,
    "arith.select": np.where, "arith.extsi": _signed, "arith.sitofp": _signed,
    "arith.extui": _unsigned, "arith.uitofp": _unsigned, "arith.extf": np.asarray,
    "arith.addi": lambda a, b: _signed(a) + _signed(b),
    "arith.subi": lambda a, b: _signed(a) - _signed(b),
    "arith.muli": lambda a, b: _signed(a) * _signed(b),
    "arith.shrsi": lambda a, b: _signed(a) >> b, "arith.cmpf": np.not_equal,
    "arith.shrui": lambda a, b: _unsigned(a) >> _unsigned(b),
    "arith.cmpi": lambda a, b: _signed(a) < _signed(b),
    "arith.trunci": np.asarray, "arith.truncf": np.asarray, "arith.bitcast": np.asarray,
}  # fmt: skip


def _can_fold(node: Expr) -> bool:
    if node.op in _PREDICATES:
        return bool(node.detail == _PREDICATES[node.op])
    return node.op in _OPS or node.op == "literal"


def fold(body: Expr, arguments: Mapping[int, Array], shape: Sequence[int]) -> Array | None:
    """Evaluates ``body``. Gives None if it has an op that is left to run time."""
    steps = nodes(body)
    if not all(_can_fold(step) or step.op == "argument" for step in steps):
        return None
    values: dict[Expr, Array] = {}
    with np.errstate(all="ignore"):
        for step in steps:
            if step.op == "argument":
                value = compact(arguments[step.detail])
            elif step.op == "literal":
                value = step.detail
            else:
                value = _OPS[step.op](*(values[arg] for arg in step.args))
            value = np.asarray(value)
            if step.op == "arith.bitcast":
                value = value.view(stored_as(step.element).numpy)
            if step.element == "i1" and value.dtype != np.bool_:
                value = value & 1
            values[step] = np.asarray(value).astype(stored_as(step.element).numpy, copy=False)
    return np.broadcast_to(values[body], shape)


def _is_static(leaf: Leaf) -> bool:
    numbers = (n for axis in leaf.view.axes for run in axis for n in run)
    return all(isinstance(n, int) for n in (leaf.view.offset, *numbers))


def _is_matrix_of_bytes(node: Expr) -> bool:
    if not isinstance(node, Load) or node.element != "i8":
        return False
    sizes = [int(run.size) for axis in node.view.axes for run in axis if run.stride != 0]
    return len(node.view.axes) > 1 and math.prod(sizes) >= tuning.LEAST_QUANTIZED_BYTES


def widens_bytes(expr: Expr) -> bool:
    """Tells whether ``expr`` computes constants from many bytes, as quantized weights are computed.

    Such an expression is not folded until something needs it in memory.
    """
    steps = nodes(expr)
    for node in steps:
        if isinstance(node, Load) and node.buffer.array is None:
            return False
        if not (_is_static(node) if isinstance(node, Leaf) else _can_fold(node)):
            return False
    return len(steps) > 1 and any(map(_is_matrix_of_bytes, steps))


def folded(expr: Expr, shape: Shape) -> Load:
    """Evaluates an expression that ``widens_bytes``, and gives it as a constant."""
    runs = common_runs(shape, views(expr))
    assert runs is not None
    arrays: dict[int, Array] = {}
    changes: dict[Expr, Expr] = {}
    for n, leaf in enumerate(x for x in nodes(expr) if isinstance(x, Leaf)):
        view = refined(leaf.view, runs)
        if isinstance(leaf, Load):
            array = leaf.through(view).array()
        else:
            last = int(view.address([size - 1 for size in view.shape]))
            array = load(Buffer.constant(np.arange(last + 1)), view).array()
        assert array is not None
        arrays[n] = array
        changes[leaf] = Expr("argument", leaf.element, (), n)
    values = fold(replaced(expr, changes), arrays, arrays[0].shape)
    assert values is not None
    return constant(values.reshape([int(size) for size in shape]))
