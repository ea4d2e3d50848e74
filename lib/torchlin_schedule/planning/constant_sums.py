"""Computes sums and products of constants at compile time, such as a merged low-rank update."""

from __future__ import annotations

import math

import numpy as np

from torchlin_ir.constants import Array
from torchlin_schedule.graph.expression import Load, compact, constant
from torchlin_schedule.graph.folding import fold
from torchlin_schedule.planning.scope import Scope
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.structured import Structured

#: A result that is larger than its operands goes into the file only up to this many elements.
_MOST_ELEMENTS = 2**24


def constant_sum(scope: Scope, op: Structured) -> Lazy | None:
    """Computes the result of ``op``, if it adds up f32 constants or their products."""
    if op.kind not in ("reduce", "contract") or op.combiner != "arith.addf" or op.has_start:
        return None
    factors = op.body.args if op.body.op == "arith.mulf" else (op.body,)
    shape = scope.tensor(op.output).shape
    if op.body.element != "f32" or not all(isinstance(n, int) and n > 0 for n in shape):
        return None
    arrays: list[Array] = []
    labels: list[list[int]] = []
    for factor in factors:
        if factor.op != "argument":
            return None
        x = scope.tensor(op.inputs[factor.detail])
        access = op.accesses[factor.detail]
        array = x.expr.array() if isinstance(x.expr, Load) and x.is_constant else None
        if array is None or not array.size or compact(array).size < array.size:
            return None
        loops = [next(iter(sums)) for sums in access if list(sums.values()) == [1]]
        if len(set(loops)) < len(access):
            return None
        arrays.append(array)
        labels.append(loops)
    most = max(sum(x.size for x in arrays), _MOST_ELEMENTS)
    if math.prod(map(int, shape)) > most or {n for x in labels for n in x} != set(range(op.loops)):
        return None
    pairs = [item for x, n in zip(arrays, labels, strict=True) for item in (x.astype(float), n)]
    with np.errstate(all="ignore"):
        sums = np.einsum(*pairs, list(range(len(shape))), optimize=True).astype(np.float32)
    return Lazy(shape, constant(sums[...]))


def integer_sum(scope: Scope, op: Structured) -> Lazy | None:
    """Computes the result of ``op``, if it adds up constant integers, as a zero point needs."""
    if op.kind != "reduce" or op.combiner != "arith.addi" or op.has_start:
        return None
    x = scope.tensor(op.inputs[0])
    array = x.expr.array() if isinstance(x.expr, Load) and x.is_constant else None
    if array is None or not array.size or compact(array).size < array.size:
        return None
    shape = scope.tensor(op.output).shape
    loops = [next(iter(sums)) for sums in op.accesses[0]]
    if (terms := fold(op.body, {0: array}, array.shape)) is None or len(loops) != op.loops:
        return None
    summed = tuple(range(len(shape), len(loops)))
    return Lazy(shape, constant(terms.transpose(np.argsort(loops)).sum(summed, terms.dtype)[...]))
