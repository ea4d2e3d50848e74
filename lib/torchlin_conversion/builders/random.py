"""Random tensors, from a counter-based generator.

The module counts its draws in a global. An element is SplitMix64's output for a key, which is made
from that count, and for its own position. So each call draws anew, the result does not depend on
threads, and a module that is loaded again repeats its sequence. Seeding sets the count.

An op that has a seed of its own also has a count of its own.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch_mlir import ir

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.reduce import MAX, SUM, any_true, reduce
from torchlin_conversion.builders.scan import cumulative
from torchlin_conversion.builders.search import search_sorted
from torchlin_conversion.builders.sort import sort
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
_OWN_COUNTER = "torchlin.counter"
_GLOBAL = "ml_program.global"
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def _mix(z: Scalar) -> Scalar:
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


@dataclass(frozen=True)
class Stream:
    """The draws of one op that has its own seed. Two with equal seeds are alike."""

    seed: float
    #: A loop's body may be converted twice, and both forms must use one count.
    op: ir.Operation


def counters(module: ir.Operation) -> list[str]:
    """The globals in which ``module`` counts its draws."""
    found = [op for op in emit.operations(module.regions[0].blocks[0]) if op.name == _GLOBAL]
    names = [op.attributes["sym_name"].value for op in found]
    return [name for name in names if name.startswith(_COUNTER)]


def _store(counter: str, count: Scalar) -> None:
    name = {"global": ir.FlatSymbolRefAttr.get(counter)}
    emit.op("ml_program.global_store", [count.value], [], 0, **name)


def first_count(seed: Scalar) -> Scalar:
    """Gives the start of the counters for a uint64 ``seed``. A module starts as for 0."""
    return _mix(seed)


def restart(names: Sequence[str], seed: Scalar) -> None:
    start = first_count(seed)
    for name in names:
        _store(name, start)


def _counter(stream: Stream | None) -> str:
    module = ir.InsertionPoint.current.block.owner.operation
    while module.name != "builtin.module":
        module = module.parent
    known, name = counters(module), _COUNTER
    if stream is not None:
        if _OWN_COUNTER not in stream.op.attributes:
            stream.op.attributes[_OWN_COUNTER] = ir.StringAttr.get(f"{_COUNTER}_{len(known)}")
        name = stream.op.attributes[_OWN_COUNTER].value
    if name not in known:
        with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
            emit.op(
                _GLOBAL,
                sym_name=ir.StringAttr.get(name),
                sym_visibility=ir.StringAttr.get("private"),
                type=ir.TypeAttr.get(emit.type_("i64")),
                is_mutable=ir.UnitAttr.get(),
                value=emit.integer(0),
            )
    return name


def _next_key(stream: Stream | None) -> Scalar:
    counter = _counter(stream)
    name = {"global": ir.FlatSymbolRefAttr.get(counter)}
    count = Scalar(emit.value("ml_program.global_load", emit.type_("i64"), **name), U64) + 1
    _store(counter, count)
    # The bits are inverted so that a seed of 0.0 does not repeat the shared stream.
    start = 0 if stream is None else _mix(~Scalar.of(float(stream.seed)).bitcast(U64))
    return _mix(count * _GOLDEN_RATIO + start)


def draw(
    shape: Shape,
    dtype: DType,
    element: Callable[..., Number],
    *operands: Any,
    stream: Stream | None = None,
) -> Tensor:
    """Like ``elementwise``, but ``element`` first takes 64 random bits, as a uint64."""
    key = _next_key(stream)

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


def dropout(x: Tensor, ratio: Scalar, stream: Stream | None = None) -> tuple[Tensor, Tensor]:
    """The scaled survivors, and their mask."""
    require((ratio >= 0) & (ratio <= 1), "the dropout ratio must be between 0 and 1")
    mask = draw(x.shape, BOOL, lambda bits: ~happens(bits, ratio.to(F32)), stream=stream)
    scale = where(ratio == 1, 0, 1 / (1 - ratio))
    return elementwise(lambda e, kept: e * kept.to(e.dtype) * scale.to(e.dtype), x, mask), mask


def permutation(length: Size) -> Tensor:
    return sort(draw([length], I64, lambda bits: bits), 0)[1]


def categorical(
    weights: Tensor, count: Size, replace: bool, stream: Stream | None = None
) -> Tensor:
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
            stream=stream,
        )
        return sort(speeds, last, descending=True, keep=count)[1]
    # Integer sums are exact, so a category of weight zero is never drawn.
    shares = elementwise(lambda w, top: f.ceil(w / top * 2.0**36), weights, largest, dtype=I64)
    total = reduce(shares, [last], SUM, keep=True)
    points = draw([*weights.shape[:-1], count], I64, below, total, stream=stream)
    return search_sorted(cumulative(shares, last, SUM), points, right=True)
