"""Vector arithmetic inside a kernel."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.dtypes import stored_as
from torchlin_schedule.graph.elements import BYTES, COMPLEX, HALVES

Vector: TypeAlias = ir.Value

_FLOAT_PREDICATES = {"oeq": 1, "ogt": 2, "olt": 4, "ole": 5, "ule": 12, "une": 13}


def held_as(element: str) -> str:
    return f"i{8 * BYTES[element]}" if element in (*HALVES, *COMPLEX) else element


def vector_type(width: int, element: str = "f32") -> ir.Type:
    return ir.VectorType.get([width], emit.type_(held_as(element)))


def width_of(x: Vector) -> int:
    return int(x.type.shape[0])


def splat(number: float, width: int, element: str = "f32") -> Vector:
    if element in COMPLEX:
        assert number == 0
        element = held_as(element)
    if element in HALVES:
        number, element = int(np.array(number, stored_as(element).numpy).view(np.int16)), "i16"
    kind = emit.type_(element)
    if element in ("f32", "f64"):
        one = ir.FloatAttr.get(kind, number)
    else:
        one = ir.BoolAttr.get(bool(number)) if element == "i1" else ir.IntegerAttr.get(kind, number)
    attribute = ir.DenseElementsAttr.get_splat(vector_type(width, element), one)
    return emit.value("arith.constant", attribute.type, value=attribute)


def like(x: Vector, number: float) -> Vector:
    return splat(number, width_of(x), emit.name_of(x.type.element_type))


def broadcast(scalar: ir.Value, width: int) -> Vector:
    return emit.value("vector.broadcast", ir.VectorType.get([width], scalar.type), scalar)


def lane(x: Vector) -> ir.Value:
    """The first lane."""
    return emit.value("vector.extract", x.type.element_type, x, static_position=emit.i64s([0]))


def iota(width: int, dtype: type = np.int64) -> Vector:
    attribute = ir.DenseElementsAttr.get(
        np.arange(width, dtype=dtype), type=vector_type(width, f"i{8 * dtype().itemsize}")
    )
    return emit.value("arith.constant", attribute.type, value=attribute)


def first_lanes(count: ir.Value, width: int) -> Vector:
    """A mask of the first ``count`` lanes, which is any i64."""
    for name, limit in ("arith.minsi", width), ("arith.maxsi", 0):
        bound = emit.value("arith.constant", count.type, value=emit.integer(limit))
        count = emit.value(name, count.type, count, bound)
    limits = broadcast(emit.value("arith.trunci", emit.type_("i32"), count), width)
    lanes, signed_less = iota(width, np.int32), emit.integer(2)
    return emit.value("arith.cmpi", vector_type(width, "i1"), lanes, limits, predicate=signed_less)


def shuffle(x: Vector, lanes: Iterable[int]) -> Vector:
    mask = list(lanes)
    kind = ir.VectorType.get([len(mask)], x.type.element_type)
    return emit.value("vector.shuffle", kind, x, x, mask=emit.i64s(mask))


def joined(parts: Sequence[Vector]) -> Vector:
    """A power of two of equal vectors, as one."""
    if len(parts) == 1:
        return parts[0]
    a, b = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
    kind = ir.VectorType.get([2 * width_of(a)], a.type.element_type)
    return emit.value("vector.shuffle", kind, a, b, mask=emit.i64s(range(2 * width_of(a))))


def across(combiner: str, x: Vector) -> Vector:
    """Combines the lanes in a tree, into a vector of one."""
    while (width := width_of(x)) > 1 and width % 2 == 0:
        x = apply(combiner, shuffle(x, range(width // 2)), shuffle(x, range(width // 2, width)))
    total = shuffle(x, [0])
    for n in range(1, width):
        total = apply(combiner, total, shuffle(x, [n]))
    return total


def apply(name: str, x: Vector, *others: Vector | float) -> Vector:
    """An op whose operands and result all have the type of ``x``."""
    operands = (like(x, other) if isinstance(other, (int, float)) else other for other in others)
    return emit.value(name, x.type, x, *operands)


def add(a: Vector, b: Vector | float) -> Vector:
    return apply("arith.addf", a, b)


def subtract(a: Vector, b: Vector | float) -> Vector:
    return apply("arith.subf", a, b)


def multiply(a: Vector, b: Vector | float) -> Vector:
    return apply("arith.mulf", a, b)


def fma(a: Vector, b: Vector | float, c: Vector | float) -> Vector:
    """``a * b + c``. LLVM fuses the two where the CPU can, and never calls a library."""
    return apply("vector.fma", a, b, c)


def compare(predicate: str, a: Vector, b: Vector) -> Vector:
    code = emit.integer(_FLOAT_PREDICATES[predicate])
    return emit.value("arith.cmpf", vector_type(width_of(a), "i1"), a, b, predicate=code)


def select(condition: Vector, a: Vector, b: Vector) -> Vector:
    return emit.value("arith.select", a.type, condition, a, b)


def at_least(x: Vector, low: Vector) -> Vector:
    """A maximum in one instruction. NaN in ``x`` stays, and NaN in ``low`` is ignored."""
    return select(compare("ogt", low, x), low, x)


def at_most(x: Vector, high: Vector) -> Vector:
    return select(compare("olt", high, x), high, x)


def bitcast(x: Vector, element: str) -> Vector:
    """The same bits as another element type, and so perhaps another width."""
    bits = width_of(x) * x.type.element_type.width
    return emit.value("vector.bitcast", vector_type(bits // int(element[1:]), element), x)


def _f16(width: int) -> ir.Type:
    return ir.VectorType.get([width], emit.type_("f16"))


def narrow_to_f16(x: Vector) -> Vector:
    rounded = emit.value("arith.truncf", _f16(width_of(x)), x)
    return emit.value("arith.bitcast", vector_type(width_of(x), "i16"), rounded)


def widen(x: Vector, element: str) -> Vector:
    """The bits of f16 or bf16 as f32. Any other ``element`` stays as it is."""
    width = width_of(x)
    if element == "f16":
        return emit.value(
            "arith.extf", vector_type(width), emit.value("arith.bitcast", _f16(width), x)
        )
    if element == "bf16":
        bits = emit.value("arith.extui", vector_type(width, "i32"), x)
        return bitcast(apply("arith.shli", bits, 16), "f32")
    return x


def transposed(rows: Sequence[Vector]) -> list[Vector]:
    """Transposes a square block whose side is a power of two, by repeated interleaving."""
    side, half = len(rows), len(rows) // 2
    masks = [emit.i64s(start + n // 2 + side * (n % 2) for n in range(side)) for start in (0, half)]
    for _ in range(side.bit_length() - 1):
        rows = [
            emit.value("vector.shuffle", rows[0].type, rows[n], rows[n + half], mask=mask)
            for n in range(half)
            for mask in masks
        ]
    return list(rows)
