"""Honours a subnormal constant that keeps a value from being 0, as in ``x / (total + 1e-40)``.

IREE's CPU runtime flushes subnormals to zero in arithmetic. In f64 those of f32 are normal numbers.
So an op on such a constant, and each op on its result, is done in f64 and converted by the bits.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_conversion.iree_faults.reading import behind_views, producer
from torchlin_ir import emit
from torchlin_ir.dtypes import F32, F64, I32
from torchlin_ir.floats import bits, copy_sign, magnitude_bits, sign_bit
from torchlin_ir.scalar import Scalar, where

_LEAST_NORMAL, _LEAST = 2.0**-126, 2.0**-149
#: For these, rounding to f64 and then to f32 is the same as rounding once.
_ARITHMETIC = {"math.sqrt", *(f"arith.{name}f" for name in ("add", "sub", "mul", "div"))}
_ARITHMETIC |= {f"arith.{name}f" for name in ("maximum", "minimum", "maxnum", "minnum")}


def _widened(x: Scalar) -> Scalar:
    raw = magnitude_bits(x)
    small = raw.to(F64) * _LEAST
    return where(raw < 1 << 23, where(sign_bit(x), -small, small), x.to(F64))


def _narrowed(x: Scalar) -> Scalar:
    steps = bits(abs(x) * (1 / _LEAST) + 2.0**52).to(I32)  # The sum's last bits count them.
    return where(abs(x) < _LEAST_NORMAL, copy_sign(steps.bitcast(F32), x.to(F32)), x.to(F32))


def _is_subnormal(value: ir.Value) -> bool:
    if str(value.type) != "f32" or producer(value) != "arith.constant":
        return False
    return bool(0 < abs(value.owner.attributes["value"].value) < _LEAST_NORMAL)


def _in_f64(op: ir.Operation) -> ir.Value:
    with ir.InsertionPoint(op), op.location:
        first, *others = (_widened(Scalar(x, F32)) for x in op.operands)
        result = _narrowed(first.apply(op.name, *others)).value
    op.result.replace_all_uses_with(result)
    op.erase()
    return result


def guard_subnormals(root: ir.Operation) -> None:
    ops = emit.walk(root)
    constants = {op.result for op in ops if op.name == "arith.constant"}
    if not (constants := set(filter(_is_subnormal, constants))):
        return
    #: The elements that come straight from such a constant, and the tensors of them.
    small: set[ir.Value] = set()
    for kernel in [op for op in ops if op.name == "linalg.generic"]:
        block = kernel.regions[0].blocks[0]
        pairs = zip(block.arguments, kernel.operands, strict=True)
        small.update(argument for argument, x in pairs if behind_views(x) in small)
        *body, end = emit.operations(block)
        for op in body:
            is_first, is_second = (not kind.isdisjoint(op.operands) for kind in (constants, small))
            if op.name == "arith.select" and (is_first or is_second):
                small.add(op.result)
            elif op.name in _ARITHMETIC and (is_first or is_second):
                result = _in_f64(op)
                small.update([result] if is_first else [])
        small.update(y for x, y in zip(end.operands, kernel.results, strict=False) if x in small)
