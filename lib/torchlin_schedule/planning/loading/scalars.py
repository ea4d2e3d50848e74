"""NumPy's conversions and elementwise functions, as the ops that kernels have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from torchlin_ir.dtypes import BOOL, F32, I32, DType
from torchlin_schedule.graph.expression import Expr, literal

#: The op for floats, for signed integers, and for unsigned ones and bools.
_OPS: dict[Any, tuple[str, str, str]] = {
    np.add: ("arith.addf", "arith.addi", "arith.addi"),
    np.subtract: ("arith.subf", "arith.subi", "arith.subi"),
    np.multiply: ("arith.mulf", "arith.muli", "arith.muli"),
    np.true_divide: ("arith.divf", "", ""),
    np.maximum: ("arith.maximumf", "arith.maxsi", "arith.maxui"),
    np.minimum: ("arith.minimumf", "arith.minsi", "arith.minui"),
    np.absolute: ("math.absf", "math.absi", ""),
    np.negative: ("arith.negf", "", ""),
    np.sqrt: ("math.sqrt", "", ""),
    np.rint: ("math.roundeven", "", ""),
    np.left_shift: ("", "arith.shli", "arith.shli"),
    np.right_shift: ("", "arith.shrsi", "arith.shrui"),
    np.bitwise_and: ("", "arith.andi", "arith.andi"),
    np.bitwise_or: ("", "arith.ori", "arith.ori"),
}
#: The same for the predicates of ``arith.cmpf`` and ``arith.cmpi``.
_PREDICATES: dict[Any, tuple[int, int, int]] = {
    np.equal: (1, 0, 0),
    np.not_equal: (13, 1, 1),
    np.less: (4, 2, 6),
    np.less_equal: (5, 3, 7),
    np.greater: (2, 4, 8),
    np.greater_equal: (3, 5, 9),
}


def _kind(dtype: DType) -> int:
    return {"float": 0, "int": 1}.get(dtype.kind, 2)


def op_for(function: np.ufunc, dtype: DType) -> str:
    name = _OPS[function][_kind(dtype)]
    assert name, f"no {function.__name__} of {dtype}"
    return name


def applied(function: np.ufunc, dtype: DType, args: Sequence[Expr]) -> Expr:
    """Applies ``function`` to ``args``, which are all of ``dtype``."""
    if function in _PREDICATES:
        name = "arith.cmpf" if dtype.is_float else "arith.cmpi"
        return Expr(name, "i1", tuple(args), _PREDICATES[function][_kind(dtype)])
    return Expr(op_for(function, dtype), dtype.storage, tuple(args))


def converted(x: Expr, old: DType, new: DType) -> Expr:
    """Converts as ``astype`` does."""
    if old.storage == new.storage:
        return x
    if old.accumulator is not old:
        return converted(Expr("arith.extf", "f32", (x,)), F32, new)
    if new.accumulator is not new:
        return Expr("arith.truncf", new.storage, (converted(x, old, F32),))
    if new is BOOL:
        return applied(np.not_equal, old, [x, literal(0, old.storage)])
    if old.is_float and not new.is_float:
        wide = I32 if new.bits < 32 else new
        return converted(Expr("arith.fptosi", wide.storage, (x,)), wide, new)
    if old.is_float:
        name = "extf" if new.bits > old.bits else "truncf"
    elif new.is_float:
        name = "sitofp" if old.kind == "int" else "uitofp"
    elif new.bits > old.bits:
        name = "extsi" if old.kind == "int" else "extui"
    else:
        name = "trunci"
    return Expr(f"arith.{name}", new.storage, (x,))
