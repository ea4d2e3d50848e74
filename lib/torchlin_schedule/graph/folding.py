"""Evaluates expressions over constants at compile time, such as a batch norm's factors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.dtypes import stored_as
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import Deferred
from torchlin_schedule.graph.expression import (
    Expr,
    Leaf,
    Load,
    compact,
    constant,
    nodes,
    replaced,
    views,
)
from torchlin_schedule.graph.layout import Shape, View, common_runs, refined

#: Of ``arith.cmpf``, the predicates "at least" and "unordered or not equal".
_FLOAT_COMPARISONS = {3: np.greater_equal, 13: np.not_equal}
#: The predicates of ``arith.cmpi``, by their numbers. The last four are unsigned.
_COMPARISONS = (np.equal, np.not_equal, *[np.less, np.less_equal, np.greater, np.greater_equal] * 2)
_FIRST_UNSIGNED = 6
#: The types that may hold codes.
INTEGERS = ("i8", "i16", "i32", "i64")


def _signed(x: Array) -> Array:
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _on_unsigned(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *operands: function(*map(_unsigned, operands))


def _truncated(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b


# Each gives a value that is then converted to the op's result type.
_OPS: dict[str, Callable[..., Any]] = {
    "arith.addf": np.add, "arith.subf": np.subtract, "arith.mulf": np.multiply,
    "arith.divf": np.divide, "arith.negf": np.negative, "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum, "math.sqrt": np.sqrt, "math.absf": np.abs,
    "math.copysign": np.copysign, "math.roundeven": np.rint, "arith.fptosi": np.asarray,
    "arith.maxnumf": np.fmax, "arith.minnumf": np.fmin,
    "arith.andi": np.bitwise_and, "arith.ori": np.bitwise_or, "arith.xori": np.bitwise_xor,
    "arith.select": np.where, "arith.extsi": _signed, "arith.sitofp": _signed,
    "arith.extui": _unsigned, "arith.uitofp": _unsigned, "arith.extf": np.asarray,
    "arith.addi": lambda a, b: _signed(a) + _signed(b),
    "arith.subi": lambda a, b: _signed(a) - _signed(b),
    "arith.muli": lambda a, b: _signed(a) * _signed(b),
    "arith.shrsi": lambda a, b: _signed(a) >> b,
    "arith.shrui": lambda a, b: _unsigned(a) >> _unsigned(b),
    "arith.shli": np.left_shift, "arith.divsi": _truncated, "arith.remsi": np.fmod,
    "arith.divui": _on_unsigned(np.floor_divide), "arith.remui": _on_unsigned(np.remainder),
    "arith.minui": _on_unsigned(np.minimum), "arith.maxui": _on_unsigned(np.maximum),
    "arith.minsi": lambda a, b: np.minimum(_signed(a), _signed(b)),
    "arith.maxsi": lambda a, b: np.maximum(_signed(a), _signed(b)),
    "arith.floordivsi": np.floor_divide,
    "arith.trunci": np.asarray, "arith.truncf": np.asarray, "arith.bitcast": np.asarray,
}  # fmt: skip


def _can_fold(node: Expr) -> bool:
    if node.op == "arith.cmpf":
        return node.detail in _FLOAT_COMPARISONS
    if node.op == "arith.fptosi":
        return node.element != "i1"
    if node.op == "extract":
        return node.detail.buffer.array is not None and _is_static(node.detail)
    return node.op in _OPS or node.op in ("literal", "arith.cmpi")


def _computed(node: Expr, *args: Array) -> Array:
    """Applies the op of ``node``. An "extract" has its table first."""
    value: Any
    if node.op == "literal":
        value = node.detail
    elif node.op == "extract":  # An index may be out of range where a select ignores the element.
        table, *indices = args
        value = table[tuple(x.clip(0, n - 1) for x, n in zip(indices, table.shape, strict=True))]
    elif node.op == "arith.cmpf":
        value = _FLOAT_COMPARISONS[node.detail](*args)
    elif node.op == "arith.cmpi":
        as_number = _signed if node.detail < _FIRST_UNSIGNED else _unsigned
        value = _COMPARISONS[node.detail](*map(as_number, args))
    else:
        value = _OPS[node.op](*args)
    return _as_result(node, np.asarray(value))


def _as_result(node: Expr, value: Array) -> Array:
    if node.op == "arith.bitcast":
        value = value.view(stored_as(node.element).numpy)
    if node.element == "i1" and value.dtype != np.bool_:
        value = np.asarray(value & 1)
    return value.astype(stored_as(node.element).numpy, copy=False)


def _evaluated(node: Expr, args: Sequence[Array]) -> Array:
    """Computes a node now, or else when the model loads."""
    operands = [node.detail.array(), *args] if node.op == "extract" else args
    in_numpy = functools.partial(_computed, node)
    deferred = next((x for x in operands if isinstance(x, Deferred)), None)
    return in_numpy(*operands) if deferred is None else deferred.computed(node, operands, in_numpy)


def fold(body: Expr, arguments: Mapping[int, Array], shape: Sequence[int]) -> Array | None:
    """Evaluates ``body``. Gives None if it has an op that is left to run time."""
    steps = nodes(body)
    if not all(_can_fold(step) or step.op == "argument" for step in steps):
        return None
    values: dict[Expr, Array] = {}
    last_users = {arg: step for step in steps for arg in step.args}
    with np.errstate(all="ignore"):
        for step in steps:
            if step.op == "argument":
                values[step] = _as_result(step, compact(arguments[step.detail]))
            else:
                values[step] = _evaluated(step, [values[arg] for arg in step.args])
            for spent in {arg for arg in step.args if last_users[arg] is step}:
                del values[spent]
    return np.broadcast_to(values[body], shape)


def _is_static(leaf: Leaf) -> bool:
    numbers = (n for axis in leaf.view.axes for run in axis for n in run)
    return all(isinstance(n, int) for n in (leaf.view.offset, *numbers))


def source_of(node: Expr) -> Load | None:
    """Gives the tensor that ``node`` loads or gathers from, if it does."""
    source = node.detail if node.op == "extract" else node
    return source if isinstance(source, Load) else None


def _stored_elements(view: View) -> int:
    return math.prod(int(run.size) for axis in view.axes for run in axis if run.stride != 0)


def is_foldable(expr: Expr) -> bool:
    """Tells whether ``expr`` is computed from constants and positions, by ops that NumPy has."""
    steps = nodes(expr)
    for node in steps:
        if isinstance(node, Load) and node.buffer.array is None:
            return False
        if not (_is_static(node) if isinstance(node, Leaf) else _can_fold(node)):
            return False
    return any(isinstance(node, Leaf) for node in steps)


def holds_codes(expr: Expr) -> bool:
    """Tells whether a foldable ``expr`` reads a matrix of bytes, or of words that it unpacks."""
    size = math.prod(map(int, views(expr)[0].shape))
    for source in filter(None, map(source_of, nodes(expr))):
        view = source.view
        count = _stored_elements(view)
        if source.element not in INTEGERS or count < tuning.LEAST_QUANTIZED_BYTES:
            continue
        rank = len(view.axes)
        is_matrix = sum(map(view.varies, range(rank))) > 1 and size <= tuning.MOST_UNPACKING * count
        if is_matrix or (source.element == "i8" and rank > 1):
            return True
    return False


def _gathers_lines(expr: Expr) -> bool:
    """Tells whether ``expr`` picks whole rows or columns, such as the scales of each group."""
    indices = [views(x) for node in nodes(expr) if node.op == "extract" for x in node.args]
    axes = ({n for x in each for n in range(len(x.axes)) if x.varies(n)} for each in indices)
    return bool(indices) and all(len(each) <= 1 for each in axes)


def widens_bytes(expr: Expr) -> bool:
    """Tells whether ``expr`` computes constants from far fewer bytes, as quantized weights are.

    Such an expression is not folded until something needs it in memory.
    """
    return bool(expr.args) and is_foldable(expr) and (holds_codes(expr) or _gathers_lines(expr))


def _addresses(view: View) -> Array:
    """Lists the address of each element of a static view with one stride along each axis."""
    shape = list(map(int, view.shape))
    steps = (
        x * int(view.stride(n))
        for n, x in enumerate(np.indices(shape, sparse=True))
        if view.varies(n)
    )
    return np.broadcast_to(sum(steps, start=np.int64(int(view.offset))), shape)


def folded(expr: Expr, shape: Shape) -> Load:
    """Evaluates an expression that ``is_foldable``, and gives it as a constant."""
    runs = common_runs(shape, views(expr))
    assert runs is not None
    arrays: dict[int, Array] = {}
    changes: dict[Expr, Expr] = {}
    for n, leaf in enumerate(x for x in nodes(expr) if isinstance(x, Leaf)):
        view = refined(leaf.view, runs)
        array = leaf.through(view).array() if isinstance(leaf, Load) else _addresses(view)
        assert array is not None
        arrays[n] = array
        changes[leaf] = Expr("argument", leaf.element, (), n)
    values = fold(replaced(expr, changes), arrays, arrays[0].shape)
    assert values is not None
    return constant(values.reshape([int(size) for size in shape]))
