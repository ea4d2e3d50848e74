"""Finds the integers again in torch-mlir's Linalg of a QDQ model, which computes in floats.

A generic that dequantizes or quantizes becomes a call of the builder for that, and so do the ops
between the two. The builders then take the same shortcuts as for the model's own ONNX file.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

import numpy as np
from torch_mlir import ir

from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.convolution import correlate
from torchlin_conversion.builders.derived import is_derived
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.quantization.convert import dequantize, quantize
from torchlin_conversion.builders.reduce import MAX, SUM
from torchlin_conversion.builders.reshape import permute, reshape, unsqueeze
from torchlin_conversion.builders.slicing import concat, extract
from torchlin_conversion.builders.tensor import Shape, Tensor, shape_of
from torchlin_conversion.builders.window import window_reduce
from torchlin_conversion.foreign.generics import loops_along
from torchlin_conversion.foreign.layouts import Layouts, window_of
from torchlin_conversion.foreign.rewriting import (
    RESHAPES,
    applied,
    body_of,
    fill_of,
    is_tensor,
    number_of,
    tensor_of,
    value_like,
    yielded,
)
from torchlin_conversion.foreign.tensors import pad_amounts
from torchlin_ir import emit
from torchlin_ir.dtypes import F32, I8, I32, U8, DType
from torchlin_ir.scalar import Scalar

_TO_BYTES = {"arith.fptosi": I8, "arith.fptoui": U8}
_POOLS = {
    f"linalg.pooling_{layout}_{reducer.name}": reducer
    for layout in ("ncw", "nchw")
    for reducer in (MAX, SUM)
}


def is_quantizing(op: ir.Operation) -> bool:
    """Tells whether ``op`` converts a float to a byte. The conversion goes through an i32."""
    return op.name in _TO_BYTES and emit.name_of(op.result.type) == "i8"


def _operands(value: ir.Value, *names: str) -> list[ir.Value]:
    """Gives the operands of the op that makes ``value``, if it has one of these names."""
    op = next(filter(None, (emit.made_by(value, name) for name in names)), None)
    return [] if op is None else list(op.operands)


def _retyped(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype is dtype:
        return x
    if x.is_constant:
        return Tensor.constant(x.array.view(dtype.numpy))
    return Tensor(x.value, x.shape, dtype)


class _Fuser:
    """Rewrites ops in their order, and remembers what the builders know of each new value."""

    def __init__(self) -> None:
        self._known: dict[ir.Value, Tensor] = {}

    def _tensor(self, value: ir.Value) -> Tensor:
        return self._known[value] if value in self._known else tensor_of(value)

    def _is_derived(self, *values: ir.Value) -> bool:
        return any(is_derived(self._known.get(x)) for x in values)

    def rule(self, op: ir.Operation) -> list[ir.Value] | None:
        if (result := self._rewritten(op)) is None:
            return None
        value = value_like(result, op.result)
        self._known[value] = result
        return [value]

    def _rewritten(self, op: ir.Operation) -> Tensor | None:
        if op.name == "linalg.generic":
            return self._generic(op) if self._is_elementwise(op) else None
        if op.name in _POOLS:
            return self._pooling(op)
        if (layouts := Layouts.of(op)) is not None:
            return self._convolution(op, layouts)
        if not self._is_derived(*op.operands):
            return None
        if op.name in ("linalg.matmul", "linalg.batch_matmul"):
            return self._matmul(op)
        if op.name == "linalg.transpose":
            return permute(self._tensor(op.operands[0]), op.attributes["permutation"])
        if op.name == "tensor.concat":
            return concat(list(map(self._tensor, op.operands)), op.attributes["dim"].value)
        if op.name in RESHAPES and op.result.type.has_static_shape:
            return reshape(self._tensor(op.operands[0]), op.result.type.shape)
        return None

    # Elementwise ops

    @staticmethod
    def _is_elementwise(op: ir.Operation) -> bool:
        """Tells whether the operands of a generic only broadcast, and its body reads only them."""
        every = list(range(len(op.attributes["iterator_types"])))
        inputs = list(op.operands)[:-1]
        if loops_along(op, len(inputs)) != every or not inputs or not all(map(is_tensor, inputs)):
            return False
        for n, x in enumerate(inputs):
            pairs = zip(loops_along(op, n), x.type.shape, strict=True)
            loops = [loop for loop, size in pairs if loop is not None or size != 1]
            if loops != [loop for loop in every if loop in loops]:
                return False
        reads_output = any(True for _ in body_of(op).arguments[len(inputs)].uses)
        return not reads_output and all(x.name != "linalg.index" for x in emit.walk(op))

    def _broadcast(self, op: ir.Operation, value: ir.Value) -> Tensor | None:
        """Gives an argument of the body as a tensor that broadcasts, and a constant as rank 0."""
        arguments = list(body_of(op).arguments)
        if value not in arguments:
            scalar = None if number_of(value) is None else Scalar.wrap(value)
            return None if scalar is None else Tensor.of([scalar], scalar.dtype, ())
        n = arguments.index(value)
        x = self._tensor(op.operands[n])
        sizes = dict(zip(loops_along(op, n), x.shape, strict=True))
        return reshape(x, [sizes.get(loop, 1) for loop in range(op.result.type.rank)])

    def _integers(self, op: ir.Operation, value: ir.Value, unsigned: bool = False) -> Tensor | None:
        """Reads an integer of the body, through the op that extends it."""
        if source := _operands(value, "arith.extsi", "arith.extui"):
            unsigned, value = value.owner.operation.name == "arith.extui", source[0]
        x = self._broadcast(op, value)
        if x is None or x.dtype.bits != 8:
            return None if unsigned else x
        return _retyped(x, U8 if unsigned else I8)

    def _dequantized(self, op: ir.Operation) -> Tensor | None:
        """Reads ``float(ints - zero) * scale``."""
        real, factor = _operands(yielded(op)[0], "arith.mulf") or [None, None]
        steps = real and _operands(real, "arith.sitofp", "arith.uitofp")
        if not steps or str(real.type) != "f32" or (scale := self._broadcast(op, factor)) is None:
            return None
        zero = None
        is_unsigned = real.owner.operation.name == "arith.uitofp"
        if difference := _operands(steps[0], "arith.subi"):
            ints, zero = (self._integers(op, x) for x in difference)
            if (
                is_unsigned
                or ints is None
                or zero is None
                or steps[0].type.width <= ints.dtype.bits
            ):
                return None
            is_small = zero.is_constant and np.abs(zero.array.astype(float)).max(initial=0) < 2**14
            if not is_small and zero.dtype.bits > 8:
                return None
        elif is_unsigned and _operands(steps[0], "arith.extsi"):
            return None
        else:
            ints = self._integers(op, steps[0], is_unsigned)
        if ints is None or ints.dtype not in (I8, U8, I32):
            return None
        return dequantize(ints, scale, zero)

    def _quantized(self, op: ir.Operation) -> Tensor | None:
        """Reads ``byte(min(max(round(x / scale) + zero, low), high))``."""
        (result,) = yielded(op)
        found = _operands(result, *_TO_BYTES)
        others = []
        for name in "arith.minimumf", "arith.maximumf", "arith.addf":
            found = found and _operands(found[0], name)
            others += [number_of(x) for x in found[1:]]
        found = found and _operands(found[0], "math.roundeven")
        found = found and _operands(found[0], "arith.divf")
        numbers = [int(n) for n in others if n is not None and abs(n) < 2**14 and n == int(n)]
        if not found or len(numbers) != 3 or not is_quantizing(result.owner.operation):
            return None
        x, scale = (self._broadcast(op, value) for value in found)
        if x is None or scale is None or x.dtype is not F32:
            return None
        high, low, zero = numbers
        dtype = _TO_BYTES[result.owner.operation.name]
        return quantize(x, scale, Tensor.of([zero], I32, ()), dtype, limits=(low, high))

    def _generic(self, op: ir.Operation) -> Tensor | None:
        *inputs, out = op.operands
        result = self._dequantized(op) or self._quantized(op)
        is_f32 = all(str(x.type.element_type) == "f32" for x in op.operands)
        if result is None and is_f32 and self._is_derived(*inputs):
            arguments = list(body_of(op).arguments)[:-1]

            def element(*elements: Scalar) -> Scalar:
                values = [x.value for x in elements]
                return Scalar(emit.inlined(body_of(op), [*values, values[0]])[0], F32)

            result = elementwise(element, *(self._broadcast(op, x) for x in arguments))
        if result is None:
            return None
        pairs = zip(result.shape, out.type.shape, strict=False)
        is_whole = result.rank == out.type.rank and all(size != 1 or n == 1 for size, n in pairs)
        return result if is_whole else None

    # Products and windows

    def _plus_start(self, sums: Tensor, start: ir.Value) -> Tensor:
        if fill_of(start) == 0:
            return sums
        if (spread := emit.made_by(start, "linalg.broadcast")) is not None:
            term = unsqueeze(self._tensor(spread.operands[0]), *spread.attributes["dimensions"])
            return elementwise(operator.add, sums, term)
        return elementwise(operator.add, sums, self._tensor(start).sized(sums.shape))

    def _matmul(self, op: ir.Operation) -> Tensor | None:
        a, b, start = op.operands
        rank = start.type.rank
        plain = [[*range(rank - 2), rank - 2 + i, rank - 2 + j] for i, j in ((0, 2), (2, 1))]
        has_maps = "indexing_maps" in op.attributes and len(op.attributes["indexing_maps"])
        if has_maps and [loops_along(op, n) for n in (0, 1)] != plain:
            return None
        if (
            not (self._is_derived(a) and self._is_derived(b))
            or str(start.type.element_type) != "f32"
        ):
            return None
        return self._plus_start(matmul(self._tensor(a), self._tensor(b)), start)

    def _unpadded(self, value: ir.Value, fill: float, lead: int) -> tuple[ir.Value, Shape, Shape]:
        """Looks through a pad of the trailing axes with ``fill``, and gives its amounts."""
        op = emit.made_by(value, "tensor.pad")
        if op is not None and number_of(yielded(op)[0]) == fill:
            low, high = pad_amounts(op)
            if set(low[:lead]) == set(high[:lead]) == {0}:
                return op.operands[0], low[lead:], high[lead:]
        return value, (), ()

    def _convolution(self, op: ir.Operation, layouts: Layouts) -> Tensor | None:
        if len(op.operands) != 3 or not layouts.image.endswith("w"):
            return None
        image, filters, start = op.operands
        image, before, after = self._unpadded(image, 0, len(layouts.image) - len(layouts.spatial))
        is_f32 = str(start.type.element_type) == "f32"
        if not (is_f32 and self._is_derived(image) and self._is_derived(filters)):
            return None
        x, given = layouts.image_of(self._tensor(image)), self._tensor(filters)
        weight = layouts.weight_of(given)
        window = window_of(op, weight.shape[2:], before, after)
        sums = correlate(x, weight, window, layouts.groups(given), F32)
        return self._plus_start(layouts.result_of(sums, start), start)

    def _pooling(self, op: ir.Operation) -> Tensor | None:
        image, taps, start = op.operands
        reducer = _POOLS[op.name]
        neutral = -math.inf if reducer is MAX else 0
        image, before, after = self._unpadded(image, neutral, 2)
        is_f32 = str(start.type.element_type) == "f32"
        if not (is_f32 and self._is_derived(image)) or fill_of(start) != neutral:
            return None
        window = window_of(op, shape_of(taps), before, after)
        result = window_reduce(self._tensor(image), window, reducer)
        return extract(result, [0] * result.rank, shape_of(start))


def fuse_quantized(ops: Sequence[ir.Operation]) -> None:
    """Rewrites ``ops``, which are in the order of ``inner_first``."""
    fuser = _Fuser()
    for op in ops:
        if len(op.results) == 1 and is_tensor(op.result):
            applied(fuser.rule, op)
