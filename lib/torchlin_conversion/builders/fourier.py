"""Discrete Fourier transforms.

The composite ``dft`` transforms many signals side by side, in a pass for each factor of their
length. Long signals, and a few alone, become two such transforms (Cooley and Tukey's step). A
length with a large prime factor becomes a convolution (Bluestein's algorithm). A dynamic length
has all three ways, and takes one when it runs.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.control import branch, for_loop, unless_empty, while_loop
from torchlin_conversion.builders.conversions import as_pairs, from_pairs, part_type
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.matrices import conjugate
from torchlin_conversion.builders.reshape import reshape, reshape_by_shape, swap_axes
from torchlin_conversion.builders.slicing import narrow, pad
from torchlin_conversion.builders.tensor import Shape, Tensor, full
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import BOOL, C64, C128, F32, F64, DType
from torchlin_ir.maths import functions
from torchlin_ir.maths.complex_functions import scaled
from torchlin_ir.maths.trigonometry import sin_cos_pi
from torchlin_ir.scalar import Scalar, equal, make_complex, where
from torchlin_ir.size import Dim, Size, bounds, product, to_index

#: The longest transform that is one matrix product, unless it is prime.
_MOST_BY_MATRIX = 64
#: The largest prime factor that is summed term by term.
_MOST_PRIME = 512
#: Signals go side by side up to the first length, and up to the second if there are enough.
_SHORT, _MEDIUM = 128, 2048
#: The second, where one side is real. Only side by side does that halve the work.
_MEDIUM_REAL = 2**14
_ENOUGH_SIGNALS = 6
#: More roots of unity than this are computed at run time, and not stored.
_MOST_TABULATED = 2**22

#: Transforms the middle axis of [outer, length, inner], to a complex tensor of that shape.
Transform: TypeAlias = Callable[[Tensor], Tensor]


def _complex_type(x: Tensor) -> DType:
    return C64 if x.dtype in (F32, C64) else C128


def _roots_array(turns: Array, length: int) -> Array:
    """The parts of ``exp(2j * pi * turns / length)``, on a last axis. Quarter turns are exact."""
    angles = 2 * np.pi * (turns % length) / length
    parts = np.stack([np.cos(angles), np.sin(angles)], -1)
    return np.where((4 * turns % length)[..., None], parts, parts.round())


def _roots(shape: Shape, turns: Callable[..., Any], length: Size, sign: int, x: Tensor) -> Tensor:
    """The parts of ``exp(sign * 2j * pi * turns(*index) / length)``, in the precision of ``x``."""
    dtype = part_type(_complex_type(x))
    count = product(shape)
    if isinstance(count, int) and isinstance(length, int) and count <= _MOST_TABULATED:
        indices = np.indices([int(size) for size in shape], np.int64)
        return Tensor.constant(_roots_array(sign * turns(*indices), length), dtype)

    def root(*index: Size) -> Scalar:
        sine, cosine = sin_cos_pi(Scalar.of(turns(*index), F64) * (2 * sign) / length)
        return make_complex(cosine, sine)

    return as_pairs(generate(shape, _complex_type(x), root))


def _resized(x: Tensor, length: Size) -> Tensor:
    """``x`` cut, or padded with zeros, along its middle axis."""
    outer, given, inner = x.shape
    return pad(x, [0, 0, 0], [0, length - given, 0]).sized([outer, length, inner])


def _as_rows(x: Tensor, transform: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies a function of [rows, length] along the middle axis."""
    outer, length, inner = x.shape
    rows = transform(reshape(swap_axes(x, 1, 2), [outer * inner, length]))
    return swap_axes(reshape(rows, [outer, inner, rows.shape[1]]), 1, 2)


def _in_two_steps(x: Tensor, first: Size, second: Size, sign: int, inner: Transform) -> Tensor:
    """Cooley and Tukey's step, for a length of ``first * second``."""

    def of_rows(rows: Tensor) -> Tensor:
        count, length = rows.shape
        regroup = reshape if first * second == length else reshape_by_shape
        columns = inner(regroup(rows, [count, first, second]))
        roots = from_pairs(_roots([first, second], operator.mul, length, sign, x))
        turned = elementwise(operator.mul, columns, roots)
        return regroup(inner(swap_axes(turned, 1, 2)), [count, length])

    return _as_rows(x, of_rows)


def _as_size(number: Scalar) -> Size:
    return Dim.of(to_index(number.size), 1)


def _even_factors(length: Size) -> tuple[Size, Size]:
    """Splits ``length`` into the two factors that are nearest to its root, the lesser first."""
    if isinstance(length, int):
        first = next(n for n in range(math.isqrt(length), 0, -1) if length % n == 0)
        return first, length // first
    whole = Scalar.of(length)
    root = functions.sqrt(whole.to(F64)).to(whole.dtype)
    (found,) = while_loop(lambda n: whole.trunc_rem(n) != 0, [root], lambda n: [n - 1])
    return _as_size(found), _as_size(whole.trunc_div(found))


def _has_small_factors(length: Size) -> Scalar | bool:
    if isinstance(length, int):
        for factor in range(2, _MOST_PRIME + 1):
            while length % factor == 0:
                length //= factor
        return length == 1

    def divide(factor: Scalar, rest: Scalar) -> list[Scalar]:
        fits = rest.trunc_rem(factor) == 0
        return [where(fits, factor, factor + 1), where(fits, rest.trunc_div(factor), rest)]

    def is_open(factor: Scalar, rest: Scalar) -> Scalar:
        return (factor <= _MOST_PRIME) & (rest > _MOST_PRIME)

    return while_loop(is_open, [2, length], divide)[1] <= _MOST_PRIME


# The portable body


def _by_matrices(x: Tensor, sign: int) -> Tensor:
    """Takes a static length apart, until each factor is one product of real matrices."""
    length = int(x.shape[1])
    first, second = _even_factors(length)
    if length > _MOST_BY_MATRIX and first != 1:
        return _in_two_steps(x, first, second, sign, partial(_by_matrices, sign=sign))
    roots = _roots_array(sign * np.outer(*[np.arange(length)] * 2), length)
    rotations = np.stack([roots, roots[..., ::-1] * [-1, 1]][: 1 + x.dtype.is_complex], 1)
    weights = Tensor.constant(rotations.reshape(-1, 2 * length), part_type(_complex_type(x)))

    def of_rows(rows: Tensor) -> Tensor:
        count = rows.shape[0]
        parts = reshape(as_pairs(rows), [count, 2 * length]) if x.dtype.is_complex else rows
        return from_pairs(reshape(matmul(parts, weights), [count, length, 2]))

    return _as_rows(x, of_rows)


def _by_passes(x: Tensor, roots: Tensor) -> Tensor:
    """Stockham's algorithm for a dynamic length, with a pass for each prime factor."""
    length = x.shape[1]

    def join(so_far: Scalar, old: Tensor) -> list[Tensor | Scalar]:
        done = _as_size(so_far)
        left = Scalar.of(length // done)
        radix = _as_size(while_loop(lambda n: left.trunc_rem(n) != 0, [2], lambda n: [n + 1])[0])
        rest = _as_size(left.trunc_div(radix))

        def element(row: Size, k: Size, column: Size) -> Scalar:
            def add(n: Size, real: Scalar, imag: Scalar) -> list[Scalar]:
                power = n * (k // rest) * rest % length
                root = make_complex(roots[power, 0], roots[power, 1])
                term = old[row, (k // rest % done * radix + n) * rest + k % rest, column] * root
                return [real + term.real, imag + term.imag]

            return make_complex(*for_loop(radix, [Scalar.of(0, roots.dtype)] * 2, add))

        return [so_far * radix, generate(old.shape, old.dtype, element)]

    return while_loop(lambda done, _: done < length, [1, x.to(_complex_type(x))], join)[1]


def _by_whole(x: Tensor, length: Size, inverse: bool, half: bool, whole: Transform) -> Tensor:
    """Computes a transform that may be of ``half`` the frequencies by one of them all."""
    if not half:
        return whole(x)
    bins = length // 2 + 1
    if not inverse:
        return narrow(whole(x), 1, 0, bins)

    # The real part of each frequency's term is the same as that of its mirror image.
    def weighted(z: Scalar, is_alone: Scalar) -> Scalar:
        return where(is_alone, z.real.to(z.dtype), scaled(z, 2))

    alone = generate([bins, 1], BOOL, lambda k, _: equal(k, 0) | equal(2 * k, length))
    return elementwise(lambda z: z.real, whole(_resized(elementwise(weighted, x, alone), length)))


def _side_by_side(x: Tensor, length: Size, inverse: bool, half: bool = False) -> Tensor:
    """Emits the composite. Its second operand has the powers of the root of unity, in parts."""
    sign = 1 if inverse else -1

    def body(x: Tensor, roots: Tensor) -> list[Tensor]:
        size = roots.shape[0]
        x = x.sized([x.shape[0], size // 2 + 1 if half and inverse else size, x.shape[2]])
        if isinstance(size, Dim):
            return [_by_whole(x, size, inverse, half, partial(_by_passes, roots=roots))]
        return [_by_whole(x, size, inverse, half, partial(_by_matrices, sign=sign))]

    roots = _roots([length], lambda k: k, length, sign, x)
    return composite("dft", body, x, roots, inverse=inverse, half=half)[0]


# Other lengths


def _split(x: Tensor, inverse: bool, factors: tuple[Size, Size] | None = None) -> Tensor:
    def inner(part: Tensor) -> Tensor:
        length = part.shape[1]
        if isinstance(length, int) and length > _MEDIUM:
            return _split(part, inverse)
        return _side_by_side(part, length, inverse)

    first, second = factors or _even_factors(x.shape[1])
    return _in_two_steps(x, first, second, 1 if inverse else -1, inner)


def _by_convolution(x: Tensor, inverse: bool) -> Tensor:
    """Bluestein's algorithm: ``n * k`` is half of ``n**2 + k**2 - (k - n)**2``."""
    length = x.shape[1]
    if isinstance(length, int):
        size: Size = min(odd << (2 * length // odd).bit_length() for odd in (1, 3, 5))
        forward = partial(_transform, length=size, inverse=False, half=False)
    else:
        powers = while_loop(lambda a, b: a * b < 2 * length, [1, 1], lambda a, b: [b, a * 2])
        first, second = map(_as_size, powers)
        size = first * second
        forward = partial(_split, inverse=False, factors=(first, second))

    def chirp(count: Size, sign: int) -> Tensor:
        """Has ``exp(sign * 1j * pi * d**2 / length)``, where ``d`` goes round ``size``."""

        def turns(_: Any, k: Any, __: Any) -> Any:
            distance = k - size * (2 * k // size)
            return distance * distance % (2 * length)

        return from_pairs(_roots([1, count, 1], turns, 2 * length, sign, x))

    sign = 1 if inverse else -1
    turn = chirp(length, sign)
    signal = forward(_resized(elementwise(operator.mul, x.to(turn.dtype), turn), size))
    both = elementwise(lambda a, b: conjugate(a * b), signal, forward(chirp(size, -sign)))
    share = 1 / Scalar.of(size, part_type(turn.dtype))
    sums = narrow(forward(both), 1, 0, length)
    return elementwise(lambda a, b: scaled(conjugate(a) * b, share), sums, turn)


def _transform(x: Tensor, length: Size, inverse: bool, half: bool) -> Tensor:
    def by_whole(whole: Callable[[Tensor, bool], Tensor]) -> Callable[[], list[Tensor]]:
        return lambda: [_by_whole(x, length, inverse, half, lambda y: whole(y, inverse))]

    signals = x.shape[0] * x.shape[2]
    most = where(Scalar.of(signals) >= _ENOUGH_SIGNALS, _MEDIUM_REAL if half else _MEDIUM, _SHORT)
    if isinstance(length, int) and isinstance(signals, Dim):
        most = Scalar.of(_MEDIUM_REAL if half else _MEDIUM)  # One way is less to compile.
    is_short = Scalar.of(length) <= most
    if isinstance(length, int) and length <= _MOST_PRIME and _even_factors(length)[0] == 1:
        is_short = Scalar.of(True)

    def by_factors() -> list[Tensor]:
        return branch(is_short, lambda: [_side_by_side(x, length, inverse, half)], by_whole(_split))

    is_smooth = bounds(length)[1] <= _MOST_PRIME or _has_small_factors(length)
    return branch(is_smooth, by_factors, by_whole(_by_convolution))[0]


def fourier(
    x: Tensor, axis: int, length: Size | None = None, inverse: bool = False, half: bool = False
) -> Tensor:
    """The transform of a real or complex tensor along ``axis``, without normalization.

    With ``half``, a forward transform gives only the frequencies from 0 to ``length // 2``. An
    inverse one takes only those, and gives a real signal. Half types become f32.
    """
    axis = x.axis(axis)
    length = x.shape[axis] if length is None else length
    require(Scalar.of(length) >= 1, "the length of a transform must be positive")
    if isinstance(length, Dim) and length != x.shape[axis]:
        length = Dim.of(to_index(length), max(bounds(length)[0], 1), bounds(length)[1])
    x = x.to(x.dtype.accumulator)
    if half and not inverse and x.dtype.is_complex:
        return narrow(fourier(x, axis, length), axis, 0, length // 2 + 1)
    x = x.to(_complex_type(x)) if inverse else x
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    shape = [*before, length // 2 + 1 if half and not inverse else length, *after]
    if 0 in shape:
        return full(shape, 0, part_type(x.dtype) if half and inverse else _complex_type(x))
    lines = reshape(x, [product(before), x.shape[axis], product(after)])
    needed = length
    if isinstance(length, Dim) and bounds(product([*before, *after]))[0] == 0:
        needed = unless_empty(length, _resized(lines, 1))  # The roots are as many without signals.
    lines = _resized(lines, needed // 2 + 1 if half and inverse else needed)
    result = _transform(lines, needed, inverse, half)
    return reshape(result, shape) if needed == length else reshape_by_shape(result, shape)


def divided(x: Tensor, divisor: Scalar) -> Tensor:
    """Divides each part of ``x`` by a real number."""
    if not x.dtype.is_complex:
        return elementwise(lambda a: a / divisor, x)
    return elementwise(lambda z: make_complex(z.real / divisor, z.imag / divisor), x)


def cosine_window(length: Size, periodic: bool, weights: list[float], dtype: DType) -> Tensor:
    """The sum of ``weights[n] * cos(2 * pi * n * position)``, for positions from 0 to 1."""

    def element(k: Size) -> Scalar:
        angle = Scalar.of(k, F64) * math.tau / (length if periodic else length - 1)
        terms = (functions.cos(angle * n) * weight for n, weight in enumerate(weights[1:], 1))
        return sum(terms, Scalar.of(weights[0], F64))

    require(Scalar.of(length) >= 0, "the length of a window is negative")
    return generate([length], dtype, element)
