"""Vector arithmetic inside a kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.dtypes import stored_as
from torchlin_schedule.graph.expression import HALVES, Expr, nodes

Vector: TypeAlias = ir.Value

_FLOAT_PREDICATES = {"oeq": 1, "ogt": 2, "olt": 4, "ule": 12}
# Minimax fits: of exp(x) for |x| <= ln(2) / 2, and of erf(x) / x as a ratio in x squared.
_EXP = (0.00829031319, 0.0418979396, 0.166676363, 0.499991495, 0.999999707, 1.0)
_ERF_ABOVE = (
    2.053473461e-6,
    2.870040966e-4,
    3.817868176e-3,
    5.290845858e-2,
    0.191501307,
    1.128379047,
)
_ERF_BELOW = (3.823891397e-5, 1.177070744e-3, 1.507127566e-2, 0.1145760932, 0.5030455361, 1.0)


def held_as(element: str) -> str:
    return "i16" if element in HALVES else element


def vector_type(width: int, element: str = "f32") -> ir.Type:
    return ir.VectorType.get([width], emit.type_(held_as(element)))


def width_of(x: Vector) -> int:
    return int(x.type.shape[0])


def splat(number: float, width: int, element: str = "f32") -> Vector:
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
    return splat(number, width_of(x), str(x.type.element_type))


def broadcast(scalar: ir.Value, width: int) -> Vector:
    return emit.value("vector.broadcast", ir.VectorType.get([width], scalar.type), scalar)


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


def intrinsic(name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    return emit.value(
        "llvm.call_intrinsic",
        result,
        *operands,
        intrin=ir.StringAttr.get(name),
        op_bundle_sizes=ir.DenseI32ArrayAttr.get([]),
        **emit.segments(len(operands), 0),
    )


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


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """The highest power's coefficient comes first."""
    total = like(x, coefficients[0])
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total


def bounded_exp(x: Vector) -> Vector:
    """``exp(x)`` for x <= 88.8, to 3e-7 of its value. Results under 2e-38 become 0."""
    x = at_least(x, like(x, -87.5))
    # Adding 1.5 * 2**23 rounds to an integer, and leaves it, plus the bias, in the low bits. The
    # bias is one short and the series doubled, so that the largest results have an exponent too.
    rounder = 1.5 * 2**23 + 126
    shifted = fma(x, 1.4426950408889634, rounder)
    power = subtract(shifted, rounder)
    rest = fma(power, -1.428606765330187e-06, fma(power, -0.693145751953125, x))
    series = _polynomial(rest, [2 * coefficient for coefficient in _EXP])
    return multiply(series, bitcast(apply("arith.shli", bitcast(shifted, "i32"), 23), "f32"))


def _erf(x: Vector) -> Vector:
    """A rational fit, to 4e-7. It is exactly 1 from 4 on, which the tail of GELU needs."""
    x = at_most(at_least(x, like(x, -4.0)), like(x, 4.0))
    square = multiply(x, x)
    above = _polynomial(square, _ERF_ABOVE)
    below = _polynomial(square, _ERF_BELOW)
    ratio = apply("arith.divf", multiply(above, x), below)
    return at_most(at_least(ratio, like(x, -1.0)), like(x, 1.0))


def _is_softmax_power(node: Expr) -> bool:
    """Whether an ``exp`` is of ``x - max(x)``."""
    if node.args[0].op != "arith.subf":
        return False
    x, peak = node.args[0].args
    return peak.op == "reduce" and peak.detail == "arith.maximumf" and peak.args[0] is x


def _emit_node(node: Expr, args: list[Vector], width: int) -> Vector:
    if node.op == "literal":
        return splat(node.detail, width, node.element)
    if node.op == "arith.extf" and node.args[0].element in HALVES:
        return widen(args[0], node.args[0].element)
    if node.op == "arith.truncf" and node.element == "f16":
        rounded = emit.value(node.op, _f16(width), args[0])
        return emit.value("arith.bitcast", vector_type(width, "i16"), rounded)
    if node.op == "math.erf":
        return _erf(args[0])
    if node.op == "math.exp":
        x = args[0]
        return bounded_exp(x if _is_softmax_power(node) else at_most(x, like(x, 88.8)))
    if node.op in ("arith.maximumf", "arith.minimumf"):
        for n, arg in enumerate(node.args):
            if arg.op == "literal" and arg.detail == arg.detail:
                return (at_least if "max" in node.op else at_most)(args[1 - n], args[n])
    predicate = {} if node.detail is None else {"predicate": emit.integer(node.detail)}
    return emit.value(node.op, vector_type(width, node.element), *args, **predicate)


def evaluate(
    root: Expr, width: int, fetch: Callable[[Expr], Vector], given: Mapping[Expr, Vector]
) -> Vector:
    """Emits ``root`` for ``width`` elements. ``fetch`` supplies loads and sizes."""
    values = dict(given)
    for node in nodes(root, given):
        if node not in values:
            if node.op in ("load", "size"):
                values[node] = fetch(node)
            else:
                values[node] = _emit_node(node, [values[arg] for arg in node.args], width)
    return values[root]
