"""Scalar ops that the conversion never writes, in terms of those that it does."""

from __future__ import annotations

from collections.abc import Callable

from torch_mlir import ir

from torchlin_conversion.foreign.rewriting import Rule, number_of
from torchlin_ir import emit, floats
from torchlin_ir.dtypes import F32, F64, DType, stored_as
from torchlin_ir.maths import functions as f
from torchlin_ir.maths import integers
from torchlin_ir.scalar import Scalar, clamp, maximum, where

#: The values of ``arith``'s attribute ``roundingmode``.
_NEAREST_EVEN, _DOWNWARD, _UPWARD, _TOWARD_ZERO, _NEAREST_AWAY = range(5)
_UNORDERED_GREATER = 9


def _step(x: Scalar, by: Scalar) -> Scalar:
    """Moves ``x`` away from zero by this many units in the last place."""
    raw = floats.bits(x)
    return (raw + by.to(raw.dtype)).bitcast(x.dtype)


def _toward_zero(x: Scalar, nearest: Scalar) -> Scalar:
    return _step(nearest, where(abs(nearest.to(x.dtype)) > abs(x), Scalar.of(-1), 0))


def _nearest(x: Scalar, dtype: DType) -> Scalar:
    """Rounds once. From f64 to a half type, the f32 between is odd unless it is exact."""
    if x.dtype is not F64 or dtype is F32:
        return x.to(dtype)
    short = _toward_zero(x, x.to(F32))
    raw = floats.bits(short)
    return (raw | (abs(short.to(F64)) < abs(x)).to(raw.dtype)).bitcast(F32).to(dtype)


def _rounded(x: Scalar, dtype: DType, mode: int) -> Scalar:
    nearest = _nearest(x, dtype)
    if mode == _NEAREST_EVEN:
        return nearest
    inner = _toward_zero(x, nearest)
    if mode == _TOWARD_ZERO:
        return inner
    lost = abs(x) - abs(inner.to(x.dtype))
    outer = _step(inner, Scalar.of(1))
    if mode == _NEAREST_AWAY:
        return where((lost > 0) & (lost == abs(outer.to(x.dtype)) - abs(x)), outer, nearest)
    return where((lost > 0) & (x < 0 if mode == _DOWNWARD else x > 0), outer, inner)


def _truncf(op: ir.Operation) -> list[Scalar] | None:
    has_mode = "roundingmode" in op.attributes
    if not has_mode and (emit.name_of(op.operands[0].type), op.result.type.width) != ("f64", 16):
        return None
    x, dtype = Scalar.wrap(op.operands[0]), stored_as(emit.name_of(op.result.type))
    if x.dtype not in floats.LAYOUTS or dtype not in floats.LAYOUTS:
        return None
    return [_rounded(x, dtype, op.attributes["roundingmode"].value if has_mode else _NEAREST_EVEN)]


def _relu(op: ir.Operation) -> list[Scalar] | None:
    """Reads ``x > 0 or NaN ? x : 0`` as a maximum, which the kernels know."""
    condition, x, zero = op.operands
    test = emit.made_by(condition, "arith.cmpf")
    if test is None or test.attributes["predicate"].value != _UNORDERED_GREATER:
        return None
    is_relu = list(test.operands) == [x, zero] and number_of(zero) == 0
    return [maximum(Scalar.wrap(x), 0)] if is_relu else None


def _integer_power(x: Scalar, count: Scalar) -> Scalar:
    """The count keeps its parity, even where the float type cannot hold it."""
    wide = x.to(x.dtype.accumulator)
    if count.is_constant and abs(count.known) < 2**24:
        return f.power(wide, count.known).to(x.dtype)
    size = f.power(abs(wide), count.to(wide.dtype))
    return where((count & 1) != 0, f.copy_sign(size, wide), size).to(x.dtype)


def _is_normal(x: Scalar) -> Scalar:
    form, size = floats.layout(x), floats.magnitude_bits(x)
    return (size >= 1 << form.fraction_bits) & (size < form.infinity)


def _of(function: Callable[..., Scalar]) -> Rule:
    return lambda op: [function(*map(Scalar.wrap, op.operands))]


def _on_scalars(rule: Rule) -> Rule:
    return lambda op: None if isinstance(op.results[0].type, ir.ShapedType) else rule(op)


_COMPLEX = ("exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "sin", "cos", "tan", "tanh")
_FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    "math.fpowi": _integer_power,
    "math.ipowi": integers.power,
    "math.clampf": clamp,
    "math.isnan": f.is_nan,
    "math.isinf": f.is_infinite,
    "math.isfinite": f.is_finite,
    "math.isnormal": _is_normal,
    "complex.abs": Scalar.__abs__,
    "complex.angle": f.angle,
    "complex.sign": f.sign,
    "complex.pow": f.power,
    **{f"complex.{name}": getattr(f, name) for name in _COMPLEX},
}
_RULES: dict[str, Rule] = {
    **{name: _of(function) for name, function in _FUNCTIONS.items()},
    "arith.truncf": _truncf,
    "arith.select": _relu,
    "math.sincos": lambda op: [each(Scalar.wrap(op.operands[0])) for each in (f.sin, f.cos)],
}
RULES = {name: _on_scalars(rule) for name, rule in _RULES.items()}
