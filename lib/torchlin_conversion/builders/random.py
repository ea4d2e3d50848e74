"""Random tensors, from a counter-based generator.

The module counts its draws in one global. An element is SplitMix64's output for a key, which is
made from the seed and that count, and for its own position. So each call draws anew, the result
does not depend on threads, and a module that is loaded again repeats its sequence.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from torch_mlir import ir

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.reduce import MAX, SUM, any_true, reduce
from torchlin_conversion.builders.scan import cumulative
from torchlin_conversion.builders.sort import search_sorted, sort
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_ir import emit
from torchlin_ir.dtypes import BOOL, C64, F32, F64, I32, I64, U64, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.floats import LAYOUTS
from torchlin_ir.maths import functions as f
from torchlin_ir.maths.trigonometry import sin_cos_pi
from torchlin_ir.scalar import Number, Scalar, make_complex, where
from torchlin_ir.size import Size

_COUNTER = "torchlin_random_draws"
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def _mix(z: Scalar) -> Scalar:
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


def _count_draw() -> Scalar:
    module, kind = ir.InsertionPoint.current.block.owner.operation, emit.type_("i64")
    while module.name != "builtin.module":
        module = module.parent
    if _COUNTER not in ir.SymbolTable(module):
        with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
            emit.op(
                "ml_program.global",
                sym_name=ir.StringAttr.get(_COUNTER),
                sym_visibility=ir.StringAttr.get("private"),
                type=ir.TypeAttr.get(kind),
                is_mutable=ir.UnitAttr.get(),
                value=emit.integer(0),
            )
    counter = {"global": ir.FlatSymbolRefAttr.get(_COUNTER)}
    count = Scalar(emit.value("ml_program.global_load", kind, **counter), U64) + 1
    emit.op("ml_program.global_store", [count.value], [], 0, **counter)
    return count


def draw(
    shape: Shape, dtype: DType, element: Callable[..., Number], *operands: Any, seed: float = 0
) -> Tensor:
    """Like ``elementwise``, but ``element`` first takes 64 random bits, as a uint64."""
    key = _mix(_mix(Scalar.of(float(seed)).bitcast(U64)) + _count_draw() * _GOLDEN_RATIO)

    def bits(*at: Size) -> Scalar:
        position: Size = 0
        for i, size in zip(at, shape, strict=True):
            position = position * size + i
        return _mix(key + Scalar.of(position, U64) * _GOLDEN_RATIO)

    return elementwise(element, generate(shape, U64, bits), *operands, dtype=dtype)


def _both_parts(part: Callable[[Scalar, DType], Scalar], bits: Scalar, dtype: DType) -> Scalar:
    real = F32 if dtype is C64 else F64
    return make_complex(part(bits, real), part(_mix(bits), real))


def uniform(bits: Scalar, dtype: DType) -> Scalar:
    """A value in [0, 1) that ``dtype`` holds exactly, as its accumulator type."""
    if dtype.is_complex:
        return _both_parts(uniform, bits, dtype)
    if dtype not in LAYOUTS:
        raise Refusal(f"random values of type {dtype} are not supported")
    digits = LAYOUTS[dtype].fraction_bits + 1
    whole = (bits >> (64 - digits)).to(I64 if dtype is F64 else I32)
    return whole.to(dtype.accumulator) * 2.0**-digits


def open_uniform(bits: Scalar, dtype: DType) -> Scalar:
    """A value in (0, 1), as the accumulator type of ``dtype``."""
    wide = dtype.accumulator
    return uniform(bits | (1 << (63 - LAYOUTS[wide].fraction_bits)), wide)


def between(bits: Scalar, low: Number, high: Number, dtype: DType) -> Scalar:
    """A value in [low, high), also after it is rounded to ``dtype``."""
    if dtype.is_complex:
        return _both_parts(lambda b, part: between(b, low, high, part), bits, dtype)
    a, b = (Scalar.of(x, dtype).to(dtype.accumulator) for x in (low, high))
    value = (a + uniform(bits, dtype) * (b - a)).to(dtype).to(a.dtype)
    return where(value == b, a, value)


def normal(bits: Scalar, dtype: DType) -> Scalar:
    """A standard normal value, by Box and Muller's transform."""
    if dtype.is_complex:
        return _both_parts(lambda b, part: normal(b, part) * math.sqrt(0.5), bits, dtype)
    turn = uniform(_mix(~bits) if dtype is F64 else bits << 32, dtype.accumulator)
    return f.sqrt(-2 * f.log(open_uniform(bits, dtype))) * sin_cos_pi(2 * turn)[1]


def below(bits: Scalar, limit: Scalar) -> Scalar:
    """An integer in [0, limit). A limit of 0 stands for 2**64."""
    return where(limit == 0, bits, bits.trunc_rem(limit.to(U64))).to(I64)


def happens(bits: Scalar, probability: Scalar) -> Scalar:
    return uniform(bits, probability.dtype) < probability


def dropout(x: Tensor, ratio: Scalar, seed: float = 0) -> tuple[Tensor, Tensor]:
    """The scaled survivors, and their mask."""
    require((ratio >= 0) & (ratio <= 1), "the dropout ratio must be between 0 and 1")
    mask = draw(x.shape, BOOL, lambda bits: ~happens(bits, ratio.to(F32)), seed=seed)
    scale = where(ratio == 1, 0, 1 / (1 - ratio))
    return elementwise(lambda e, kept: e * kept.to(e.dtype) * scale.to(e.dtype), x, mask), mask


def permutation(length: Size) -> Tensor:
    return sort(draw([length], I64, lambda bits: bits), 0)[1]


def categorical(weights: Tensor, count: Size, replace: bool, seed: float = 0) -> Tensor:
    """``count`` indices into the last axis for each row, as likely as their weights."""
    last, weights = weights.rank - 1, weights.to(weights.dtype.accumulator)
    largest = reduce(weights, [last], MAX, keep=True)
    wrong = elementwise(lambda w, top: ~((w >= 0) & f.is_finite(w / top)), weights, largest)
    require(~any_true(wrong), "probabilities must be finite, not negative, and not all zero")
    if not replace:  # Each category waits an exponential time, and the earliest are taken.
        speeds = draw(
            weights.shape,
            weights.dtype,
            lambda bits, w, top: w / top / -f.log(open_uniform(bits, w.dtype)),
            weights,
            largest,
            seed=seed,
        )
        return sort(speeds, last, descending=True, keep=count)[1]
    # Integer sums are exact, so a category of weight zero is never drawn.
    shares = elementwise(lambda w, top: f.ceil(w / top * 2.0**36), weights, largest, dtype=I64)
    total = reduce(shares, [last], SUM, keep=True)
    points = draw([*weights.shape[:-1], count], I64, below, total, seed=seed)
    return search_sorted(cumulative(shares, last, SUM), points, right=True)
