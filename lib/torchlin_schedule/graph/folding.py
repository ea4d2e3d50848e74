"""Evaluates expressions over constants at compile time, such as a batch norm's factors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.dtypes import stored_as
from torchlin_schedule.graph.expression import Expr, compact, nodes


def _signed(x: Array) -> Array:
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


# Each gives a value that is then converted to the op's result type.
_OPS: dict[str, Callable[..., Any]] = {
    "arith.addf": np.add, "arith.subf": np.subtract, "arith.mulf": np.multiply,
    "arith.divf": np.divide, "arith.negf": np.negative, "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum, "math.sqrt": np.sqrt, "math.absf": np.abs,
    "arith.andi": np.bitwise_and, "arith.ori": np.bitwise_or, "arith.xori": np.bitwise_xor,
    "arith.select": np.where, "arith.extsi": _signed, "arith.sitofp": _signed,
    "arith.extui": _unsigned, "arith.uitofp": _unsigned, "arith.extf": np.asarray,
    "arith.addi": lambda a, b: _signed(a) + _signed(b),
    "arith.subi": lambda a, b: _signed(a) - _signed(b),
    "arith.muli": lambda a, b: _signed(a) * _signed(b),
}  # fmt: skip


def fold(body: Expr, arguments: Mapping[int, Array], shape: Sequence[int]) -> Array | None:
    """The values of ``body``; None if it has an op that is left to run time."""
    steps = nodes(body)
    if any(step.op not in _OPS and step.op not in ("argument", "literal") for step in steps):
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
            if step.element == "i1" and value.dtype != np.bool_:
                value = value & 1
            values[step] = np.asarray(value).astype(stored_as(step.element).numpy, copy=False)
    return np.broadcast_to(values[body], shape)
