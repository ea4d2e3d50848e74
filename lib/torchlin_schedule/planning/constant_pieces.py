"""Puts constants together at compile time, as a model does that stacks its unpacked weights."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from torch_mlir import ir

from torchlin_ir.constants import Array
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import assumed, picked
from torchlin_schedule.graph.expression import Expr, Load, compact, constant
from torchlin_schedule.graph.folding import folded
from torchlin_schedule.planning.scope import Scope
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.structured import Structured
from torchlin_schedule.reading.values import is_tensor


def _array(x: Lazy) -> Array:
    stored = x.expr if isinstance(x.expr, Load) else folded(x.expr, x.shape)
    array = stored.array()
    assert array is not None
    return array


def _stored_size(x: Lazy) -> int:
    """Counts the elements, less those that a broadcast repeats."""
    return math.prod(map(int, x.shape)) if x.is_quantized else compact(_array(x)).size


def _as_bytes_if_exact(array: Array) -> Expr:
    """Keeps floats that are small integers as bytes, so that they still count as quantized."""
    if array.dtype == np.float32:
        with np.errstate(invalid="ignore"):
            codes = array.astype(np.int8)
        is_exact = codes.astype(np.float32).view(np.int32) == array.view(np.int32)
        if assumed(is_exact, "small integers"):
            return Expr("arith.sitofp", "f32", (constant(codes),))
    return constant(array)


def _inserted(
    piece: Array, whole: Array, places: Sequence[tuple[int, int]], axis: int = 0
) -> Array:
    """Puts ``piece`` into ``whole``. ``places`` has its start and its step along each axis."""
    if axis == len(places):
        return piece
    start, step = places[axis]
    count = piece.shape[axis]
    lines = np.moveaxis(whole, axis, 0)
    old = np.moveaxis(lines[start::step][:count], 0, axis)
    new = np.moveaxis(_inserted(piece, old, places, axis + 1), axis, 0)
    numbers = np.arange(len(lines))
    numbers[start::step][:count] = len(lines) + np.arange(count)
    return np.moveaxis(picked(np.concatenate([lines, new]), numbers, 0), 0, axis)


def constant_pieces(scope: Scope, op: ir.Operation) -> Lazy | None:
    """Computes a concatenation or an insertion of constants, unless it mostly repeats them."""
    if op.name not in ("tensor.concat", "tensor.insert_slice"):
        return None
    if not all(is_tensor(x) and x.type.has_static_shape for x in [*op.operands, op.result]):
        return None
    parts = [scope.tensor(x) for x in op.operands]
    if not all(x.is_constant or x.is_quantized for x in parts):
        return None
    shape = tuple(op.result.type.shape)
    if math.prod(shape) > tuning.MOST_UNPACKING * sum(map(_stored_size, parts)):
        return None
    if op.name == "tensor.concat":
        result = np.concatenate(list(map(_array, parts)), op.attributes["dim"].value)
    else:
        names = ("offsets", "sizes", "strides")
        placement = list(zip(*(op.attributes[f"static_{x}"] for x in names), strict=True))
        if any(step < 1 for _, _, step in placement):
            return None
        piece = _array(parts[0]).reshape([size for _, size, _ in placement])
        result = _inserted(piece, _array(parts[1]), [(start, step) for start, _, step in placement])
    is_quantized = (
        any(x.is_quantized for x in parts) and result.size >= tuning.LEAST_QUANTIZED_BYTES
    )
    return Lazy(shape, _as_bytes_if_exact(result) if is_quantized else constant(result))


def constant_maximum(scope: Scope, op: Structured) -> Lazy | None:
    """Finds the largest of some constant integers, as the check of constant indices does."""
    is_plain = op.kind == "reduce" and op.body.op == "argument" and not op.has_start
    if not is_plain or op.combiner != "arith.maxsi" or op.output.type.rank:
        return None
    x = scope.tensor(op.inputs[0])
    return Lazy((), constant(_array(x).max()[...])) if x.is_quantized else None
