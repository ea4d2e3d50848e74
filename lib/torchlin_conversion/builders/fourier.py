"""Discrete Fourier transforms.

A signal's last axis holds its parts: one for a real signal, or the real and the imaginary one. A
static length is split into factors, each of them a matrix product. A dynamic or large prime length
becomes a convolution (Bluestein's algorithm) by radix-2 transforms, in f64.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.control import unless_empty, while_loop
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.reshape import (
    move_axis,
    reshape,
    reshape_by_shape,
    swap_axes,
    unsqueeze,
)
from torchlin_conversion.builders.slicing import narrow, pad
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import C128, F64, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Scalar, equal, make_complex, where
from torchlin_ir.size import Dim, Size, bounds, minimum, product, to_index

#: The longest transform that is one matrix product: if it has factors, and if it is prime.
_RADIX, _PRIME_RADIX = 64, 512
#: The roots of a longer transform would not fit a constant, and are computed at run time.
_MOST_TABULATED = 2**24


def parts_of(x: Tensor) -> Tensor:
    """A real or complex tensor as a signal."""
    if not x.dtype.is_complex:
        return unsqueeze(x, -1)
    part = DType.named(f"float{x.dtype.bits // 2}")
    return _signal(list(x.shape), part, lambda *at: x[at])


def complex_of(x: Tensor) -> Tensor:
    """A signal as a complex tensor."""
    dtype = DType.named(f"complex{x.dtype.bits * 2}")
    return generate(x.shape[:-1], dtype, lambda *at: _read(x, *at))


def _read(x: Tensor, *at: Size) -> Scalar:
    real = x[[*at, 0]]
    return make_complex(real, real.like(0) if x.shape[-1] == 1 else x[[*at, 1]])


def _signal(shape: list[Size], dtype: DType, element: Callable[..., Scalar]) -> Tensor:
    def part(*at: Size) -> Scalar:
        number = element(*at[:-1])
        return where(equal(at[-1], 0), number.real, number.imag)

    return generate([*shape, 2], dtype, part)


def _rotations(rows: int, columns: int, length: int, sign: int) -> Array:
    """``exp(sign * 2j * pi * row * column / length)`` as real 2 x 2 matrices."""
    turns = np.outer(np.arange(rows), np.arange(columns)) % length
    angles = sign * 2 * np.pi * turns / length
    cos, sin = (
        np.where(4 * turns % length, f(angles), f(angles).round()) for f in (np.cos, np.sin)
    )
    return np.stack([np.stack([cos, sin], -1), np.stack([-sin, cos], -1)])


def _by_matrix(x: Tensor, length: int, bins: int, sign: int) -> Tensor:
    rows, _, parts = x.shape
    matrix = _rotations(length, bins, length, sign)[: int(parts)].swapaxes(0, 1)
    weights = Tensor.constant(matrix.reshape(length * int(parts), bins * 2), x.dtype)
    return reshape(matmul(reshape(x, [rows, length * parts]), weights), [rows, bins, 2])


def _by_factors(x: Tensor, first: int, second: int, sign: int) -> Tensor:
    """Cooley and Tukey's step, for a length of ``first * second``."""
    rows, length, parts = x.shape
    x = swap_axes(reshape(x, [rows, first, second, parts]), 1, 2)
    x = _transform(reshape(x, [rows * second, first, parts]), first, sign)
    x = swap_axes(reshape(x, [rows, second, first, 2]), 1, 2)
    of_real, of_imag = (
        Tensor.constant(w, x.dtype) for w in _rotations(first, second, first * second, sign)
    )
    x = elementwise(
        lambda a, u, b, v: a * u + b * v, narrow(x, 3, 0, 1), of_real, narrow(x, 3, 1, 1), of_imag
    )
    x = _transform(reshape(x, [rows * first, second, 2]), second, sign)
    return reshape(swap_axes(reshape(x, [rows, first, second, 2]), 1, 2), [rows, length, 2])


def _phases(count: Size, turn: Callable[[Size], Scalar]) -> Tensor:
    def phase(k: Size) -> Scalar:
        angle = turn(k) * math.tau
        return make_complex(functions.cos(angle), functions.sin(angle))

    return _signal([count], F64, phase)


def _radix_2(x: Tensor, roots: Tensor) -> Tensor:
    """Stockham's forward transform, for a length that is a power of two."""
    rows, length, _ = x.shape

    def stage(done: Scalar, old: Tensor) -> list[Tensor | Scalar]:
        span = Dim.of(to_index(done.size), 1)

        def butterfly(row: Size, k: Size) -> Scalar:
            source = k // (2 * span) * span + k % span
            root = _read(roots, k % (2 * span) * (length // (2 * span)))
            return _read(old, row, source) + _read(old, row, source + length // 2) * root

        return [done * 2, _signal([rows, length], F64, butterfly)]

    return while_loop(lambda done, _: done < length, [1, x], stage)[1]


def _by_convolution(x: Tensor, bins: Size, sign: int) -> Tensor:
    rows, length, _ = x.shape
    if isinstance(length, int):
        size: Size = 1 << (2 * length - 1).bit_length()
    else:
        (power,) = while_loop(lambda n: n < 2 * length, [2], lambda n: [n * 2])
        size = Dim.of(to_index(power.size), 2)
    roots = _phases(size, lambda k: -Scalar.of(k, F64) / size)
    chirp = _phases(length, lambda k: Scalar.of(k * k % (2 * length), F64) * sign / (2 * length))

    def padded(row: Size, k: Size) -> Scalar:
        at = minimum(k, length - 1)
        return where(k < length, _read(x, row, at).to(C128) * _read(chirp, at), 0)

    def kernel(_: Size, k: Size) -> Scalar:
        distance = minimum(k, size - k)
        number = _read(chirp, minimum(distance, length - 1))
        return where(distance < length, make_complex(number.real, -number.imag), 0)

    a = _radix_2(_signal([rows, size], F64, padded), roots)
    b = _radix_2(_signal([1, size], F64, kernel), roots)
    both = _signal([rows, size], F64, lambda row, k: _read(a, row, k) * _read(b, 0, k))
    mirrored = _radix_2(both, roots)  # Read backward, the forward transform is the inverse.
    result = _signal(
        [rows, bins], F64, lambda row, k: _read(mirrored, row, (size - k) % size) * _read(chirp, k)
    )
    return elementwise(lambda part: part / size, result, dtype=x.dtype)


def _transform(x: Tensor, bins: Size, sign: int) -> Tensor:
    """The first ``bins`` frequencies of each row of [rows, length, parts]."""
    length = x.shape[1]
    if isinstance(length, Dim):
        if bounds(x.shape[0])[0] > 0:
            return _by_convolution(x, bins, sign)
        needed = unless_empty(length, x)  # The tables of roots are as long even without rows.
        result = _by_convolution(narrow(x, 1, 0, needed), minimum(bins, needed), sign)
        return reshape_by_shape(result, [x.shape[0], bins, 2])
    if length > _MOST_TABULATED:
        return _by_convolution(x, bins, sign)
    factor = max(n for n in range(1, min(math.isqrt(length), _PRIME_RADIX) + 1) if length % n == 0)
    if length <= (_RADIX if factor > 1 else _PRIME_RADIX):
        return _by_matrix(x, length, int(bins), sign)
    if factor == 1:
        return _by_convolution(x, bins, sign)
    return narrow(_by_factors(x, factor, length // factor, sign), 1, 0, bins)


def _resized(x: Tensor, length: Size) -> Tensor:
    """``x`` cut, or padded with zeros, along axis -2."""
    none: list[Size] = [0] * x.rank
    resized = pad(x, none, [*none[2:], length - x.shape[-2], 0])
    return resized.sized([*x.shape[:-2], length, x.shape[-1]])


def fourier(
    x: Tensor, axis: int, length: Size | None = None, inverse: bool = False, half: bool = False
) -> Tensor:
    """The transform along ``axis`` in the accumulator type, without normalization.

    With ``half``, a forward transform gives only the frequencies from 0 to ``length // 2``. An
    inverse one takes only those, and gives a real signal.
    """
    if x.rank < 2 or x.shape[-1] not in (1, 2) or x.axis(axis) == x.rank - 1:
        raise Refusal(f"{x} needs a last axis of static size 1 or 2, which is not transformed")
    length = x.shape[axis] if length is None else length
    require(Scalar.of(length) >= 1, "the length of a transform must be positive")
    if isinstance(length, Dim):
        length = length if length == x.shape[axis] else Dim.of(to_index(length), 1)
    lines = move_axis(x.to(x.dtype.accumulator), axis, -2)
    batch, bins = lines.shape[:-2], length // 2 + 1
    lines = reshape(lines, [product(batch), *lines.shape[-2:]])
    if half and inverse:
        lines = _resized(lines, bins)
        # The real part of each frequency's term is the same as that of its mirror image.
        times = generate([bins, 1], lines.dtype, lambda k, _: where(equal(2 * k % length, 0), 1, 2))
        lines = elementwise(lambda a, b: a * b, lines, times)
    wanted = bins if half and not inverse else length
    lines = _transform(_resized(lines, length), wanted, 1 if inverse else -1)
    lines = narrow(lines, 2, 0, 1) if half and inverse else lines
    return move_axis(reshape(lines, [*batch, *lines.shape[1:]]), -2, axis)


def cosine_window(length: Size, periodic: bool, weights: list[float], dtype: DType) -> Tensor:
    """The sum of ``weights[n] * cos(2 * pi * n * position)``, for positions from 0 to 1."""

    def element(k: Size) -> Scalar:
        angle = Scalar.of(k, F64) * math.tau / (length if periodic else length - 1)
        terms = (functions.cos(angle * n) * weight for n, weight in enumerate(weights[1:], 1))
        return sum(terms, Scalar.of(weights[0], F64))

    require(Scalar.of(length) >= 0, "the length of a window is negative")
    return generate([length], dtype, element)
