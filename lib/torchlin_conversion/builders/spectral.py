"""Singular values and what follows from them, and the exponential, of a stack of matrices."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.control import branch, for_loop, while_loop
from torchlin_conversion.builders.distance import squared_magnitude, vector_norm
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.factorization import householder, qr
from torchlin_conversion.builders.matrices import (
    adjoint,
    conjugate,
    identity,
    identity_like,
    solve_triangular,
    square,
    triangle,
)
from torchlin_conversion.builders.reduce import MAX, SUM, any_true, reduce
from torchlin_conversion.builders.reshape import reshape, squeeze, swap_axes, unsqueeze
from torchlin_conversion.builders.slicing import concat, flip, narrow
from torchlin_conversion.builders.sort import sort
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir import size
from torchlin_ir.dtypes import F64, I64, DType
from torchlin_ir.floats import layout
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Scalar, clamp, equal, where
from torchlin_ir.size import Size

#: Two rows count as orthogonal below this cosine, and a row as zero below this squared length.
_COSINE, _NEGLIGIBLE = 1e-14, 1e-34
#: Jacobi's method converges quadratically: about ten sweeps are usual.
_MOST_SWEEPS = 60
#: Up to this side, a matrix gains nothing from a QR that comes first.
_SMALL = 16
#: The Taylor series of a matrix of norm 1 reaches f64's precision with five groups of four terms.
_GROUPS, _GROUP = 5, 4


def _total(count: Size, dtype: DType, term: Callable[[Size], Scalar]) -> Scalar:
    return for_loop(count, [Scalar.of(0, dtype)], lambda k, sofar: [sofar + term(k)])[0]


def _tangents(w: Tensor, width: Size, partner: Callable[[Size], Size]) -> Tensor:
    """For each row, how much of its partner it must take to become orthogonal to it."""

    def tangent(n: Size, i: Size) -> Scalar:
        # Both rows of a pair do the same arithmetic, so that they agree to the last bit.
        p, q = size.minimum(i, partner(i)), size.maximum(i, partner(i))
        a = _total(width, F64, lambda k: squared_magnitude(w[n, p, k]))
        b = _total(width, F64, lambda k: squared_magnitude(w[n, q, k]))
        inner = _total(width, w.dtype, lambda k: w[n, p, k] * conjugate(w[n, q, k]))
        overlap, half = squared_magnitude(inner), (b - a) / 2
        root = functions.sqrt(half * half + overlap)
        t = inner * (1 / (half + where(half < 0, -root, root))).to(w.dtype)
        needed = (overlap > a * b * _COSINE**2) & (a > _NEGLIGIBLE) & (b > _NEGLIGIBLE)
        return where(needed & ~equal(p, q), where(equal(i, p), -t, conjugate(t)), 0)

    return generate(w.shape[:2], w.dtype, tangent)


def _swept(w: Tensor, width: Size) -> list[Tensor]:
    """Gives the rotated rows, and for each matrix a 1 if its last sweep still moved any."""
    rows = w.shape[1]

    def rotate(turn: Size, old: Tensor, moved: Tensor) -> list[Tensor]:
        def partner(i: Size) -> Size:
            return (turn + rows - i) % rows

        def element(n: Size, i: Size, k: Size) -> Scalar:
            t = tangents[n, i]
            cosine = 1 / functions.sqrt(squared_magnitude(t) + 1)
            return (old[n, i, k] + t * old[n, partner(i), k]) * cosine.to(w.dtype)

        tangents = _tangents(old, width, partner)
        moved = elementwise(lambda m, t: where(t == 0, m, 1), moved, tangents)
        return [generate(w.shape, w.dtype, element), moved]

    def sweep(done: Scalar, _: Scalar, old: Tensor, *_moved: Tensor) -> list[Tensor | Scalar]:
        new, moved = for_loop(rows, [old, still], rotate)
        return [done + 1, any_true(moved), new, moved]

    still = full(w.shape[:2], 0, I64)
    *_, w, moved = while_loop(
        lambda done, busy, *_: busy & (done < _MOST_SWEEPS), [0, True, w, still], sweep
    )
    return [w, elementwise(lambda m: m > 0, reduce(moved, [1], SUM, keep=True), dtype=I64)]


def _orthogonalized(w: Tensor, width: Size) -> Tensor:
    """Rotates pairs of rows until their first ``width`` columns are orthogonal."""
    if 0 in (*w.shape, width) or w.shape[1] == 1:
        return w
    w, unfinished = composite(
        "orthogonalize",
        _swept,
        w,
        width,
        cosine=_COSINE,
        negligible=_NEGLIGIBLE,
        sweeps=_MOST_SWEEPS,
    )
    require(~any_true(unfinished), "the singular values did not converge")
    return w


def _is_wide(a: Tensor) -> bool:
    return size.bounds(a.shape[2] - a.shape[1])[0] > 0


def _is_oblong(a: Tensor) -> bool:
    """Tells whether a QR first is likely to pay. One dynamic side is taken to be long."""
    short, long = sorted(size.bounds(side)[1] for side in a.shape[1:])
    return long > max(2 * short, _SMALL) and (_is_wide(a) or isinstance(a.shape[2], int))


def _unit_columns(a: Tensor) -> tuple[Tensor, Tensor]:
    """``a`` transposed and over its largest entry, so that no square overflows; and that entry."""
    peak = vector_norm(a, math.inf, [1, 2], keep=True)
    peak = elementwise(lambda top: where(top == 0, 1, top), peak)
    return elementwise(lambda x, top: x / top.to(x.dtype), swap_axes(a, 1, 2), peak), peak


def _singular_values(a: Tensor) -> Tensor:
    columns, peak = _unit_columns(adjoint(a) if _is_wide(a) else a)
    lengths = vector_norm(_orthogonalized(columns, columns.shape[2]), 2, [2], keep=True)
    values = squeeze(elementwise(lambda s, top: s * top, lengths, peak), 2)
    return narrow(sort(values, 1, descending=True)[0], 1, 0, size.minimum(*a.shape[1:]))


def _eigenvalues(a: Tensor) -> Tensor:
    """Shifted to be positive, they are the singular values."""
    shift = reduce(vector_norm(a, 1, [2]), [1], MAX)
    positive = generate(
        a.shape, a.dtype, lambda n, i, j: a[n, i, j] + where(equal(i, j), shift[n], 0).to(a.dtype)
    )
    values = flip(_singular_values(positive), [1])
    return elementwise(lambda s, c: s - c, values, unsqueeze(shift, 1))


def _digits(dtype: DType) -> int:
    return layout(Scalar.of(0, dtype).real).fraction_bits + 1


def singular_values(a: Tensor, dtype: DType) -> Tensor:
    """In descending order. ``dtype`` holds the elements, and the values need only its digits."""
    if _is_oblong(a):
        tall = adjoint(a) if _is_wide(a) else a
        side = size.minimum(*a.shape[1:])
        a = triangle(householder(tall, dtype)[0], side, tall.shape[2], upper=True)
    digits = _digits(dtype)
    return composite("singular_values", lambda x: [_singular_values(x)], a, digits=digits)[0]


def eigenvalues(a: Tensor, dtype: DType) -> Tensor:
    """Of a Hermitian matrix, ascending. They need only the digits of ``dtype``."""
    return composite("eigenvalues", lambda x: [_eigenvalues(x)], a, digits=_digits(dtype))[0]


def _significant(values: Tensor, absolute: Tensor, relative: Tensor) -> Tensor:
    """Tells which singular values are above both tolerances, of which each matrix has its own."""

    def counts(s: Scalar, most: Scalar, atol: Scalar, rtol: Scalar) -> Scalar:
        return ~((s <= atol) | (s <= most * rtol) | (s <= most * math.sqrt(_NEGLIGIBLE)))

    tolerances = (reshape(t, [values.shape[0], 1]) for t in (absolute, relative))
    return elementwise(counts, values, reduce(values, [1], MAX, keep=True), *tolerances)


def rank(a: Tensor, absolute: Tensor, relative: Tensor) -> Tensor:
    return reduce(_significant(singular_values(a, F64), absolute, relative), [1], SUM, dtype=I64)


def _by_rotations(a: Tensor, absolute: Tensor, relative: Tensor) -> Tensor:
    count, rows, columns = a.shape
    scaled, peak = _unit_columns(a)
    w = _orthogonalized(concat([scaled, identity(count, columns, columns, a.dtype)], 2), rows)
    left, right = narrow(w, 2, 0, rows), narrow(w, 2, rows, columns)
    lengths = vector_norm(left, 2, [2], keep=True)
    values = squeeze(elementwise(lambda s, top: s * top, lengths, peak), 2)

    def inverted(u: Scalar, s: Scalar, top: Scalar, keep: Scalar) -> Scalar:
        return where(keep & ~(s * s <= _NEGLIGIBLE), conjugate(u) / (s * s * top).to(u.dtype), 0)

    kept = unsqueeze(_significant(values, absolute, relative), 2)
    return matmul(swap_axes(right, 1, 2), elementwise(inverted, left, lengths, peak, kept))


def pseudo_inverse(a: Tensor, absolute: Tensor, relative: Tensor) -> Tensor:
    """Singular values within either tolerance count as 0. If there are none, R is just inverted."""
    if _is_wide(a):
        return adjoint(pseudo_inverse(adjoint(a), absolute, relative))
    if 0 in a.shape or size.bounds(size.maximum(*a.shape[1:]))[1] <= _SMALL:
        return _by_rotations(a, absolute, relative)
    count, rows, columns = a.shape
    side = size.minimum(rows, columns)
    q, r = qr(a, F64, side)
    kept = _significant(singular_values(r, F64), absolute, relative)
    is_deficient = any_true(elementwise(operator.invert, kept))

    def by_substitution() -> list[Tensor]:
        one = identity(count, side, side, a.dtype)
        inverse = solve_triangular(narrow(r, 2, 0, side), one, upper=True)
        return [inverse.sized([count, columns, side])]

    (inverse,) = branch(
        is_deficient | (Scalar.of(rows) < columns),
        lambda: [adjoint(_by_rotations(adjoint(r), absolute, relative))],
        by_substitution,
    )
    return matmul(inverse, adjoint(q))


def _taylor_series(a: Tensor) -> Tensor:
    """Sums by Horner's rule in a power of ``a``, whose coefficients are groups of terms."""
    powers = [identity_like(a), a]
    while len(powers) <= _GROUP:
        powers.append(matmul(powers[-1], a))

    def group(number: int, rest: Scalar | None, *xs: Scalar) -> Scalar:
        terms = (x * (1 / math.factorial(n)) for n, x in enumerate(xs, number * _GROUP))
        return sum(reversed(list(terms)), xs[0].like(0) if rest is None else rest)

    series = elementwise(group, _GROUPS - 1, None, *powers[:-1])
    for number in reversed(range(_GROUPS - 1)):
        series = elementwise(group, number, matmul(powers[-1], series), *powers[:-1])
    return series


def exponential(a: Tensor) -> Tensor:
    """Halves each matrix until its norm is below 1, sums the series, and squares it back."""
    a = square(a)
    norm = reduce(vector_norm(a, 1, [2], keep=True), [1], MAX, keep=True)

    def halvings(norm: Scalar) -> Scalar:
        return clamp((norm.bitcast(I64) >> 52) - 1022, 0, 1022)  # From the exponent's bits.

    def halved(x: Scalar, n: Scalar) -> Scalar:
        return x * ((1023 - n) << 52).bitcast(F64).to(x.dtype)

    counts = elementwise(halvings, norm)
    small = elementwise(halved, a, counts)

    def squared(done: Size, x: Tensor) -> list[Tensor]:
        return [elementwise(lambda n, p, q: where(n > done, p, q), counts, matmul(x, x), x)]

    if 0 in a.shape:
        return a
    most = size.maximum(reduce(counts, None, MAX).item().size, 0)
    return for_loop(most, [_taylor_series(small)], squared)[0]
