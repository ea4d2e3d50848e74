"""LU, Cholesky and QR factors of a stack of matrices, with LAPACK's pivots, signs and layouts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.distance import squared_magnitude
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.matrices import (
    adjoint,
    conjugate,
    identity,
    solve_triangular,
    square,
    triangle,
)
from torchlin_conversion.builders.reduce import MAX, MIN, PRODUCT, SUM, extreme_with_index, reduce
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir.dtypes import BOOL, C128, F64, I32, I64, DType
from torchlin_ir.floats import power_of_two
from torchlin_ir.maths import functions
from torchlin_ir.maths.complex_functions import scaled
from torchlin_ir.scalar import Scalar, clamp, equal, maximum, where
from torchlin_ir.size import Size, minimum


def _with_column(table: Tensor, k: Size, column: Callable[[Size], Scalar]) -> Tensor:
    return generate(
        table.shape, table.dtype, lambda n, j: where(equal(j, k), column(n), table[n, j])
    )


def _pivot_rows(a: Tensor, k: Size) -> Tensor:
    """The first row from ``k`` on that is largest in column ``k``."""

    def size(n: Size, i: Size) -> Scalar:
        return where(Scalar.of(i) < k, -1, abs(a[n, i, k].real) + abs(a[n, i, k].imag))

    return extreme_with_index(generate(a.shape[:2], F64, size), 1, MAX)[1]


def _eliminated(a: Tensor) -> list[Tensor]:
    count, rows, columns = a.shape

    def step(k: Size, old: Tensor, pivots: Tensor) -> list[Tensor]:
        chosen = _pivot_rows(old, k)

        def element(n: Size, i: Size, j: Size) -> Scalar:
            p = chosen[n]
            row = where(equal(i, k), p, where(p == i, Scalar.of(k), i))
            own, lead, pivot = old[n, row, j], old[n, row, k], old[n, p, k]
            ratio = where(pivot == 0, lead, lead / pivot)
            changed = where(equal(j, k), ratio, own - ratio * old[n, p, j])
            return where((Scalar.of(i) > k) & (Scalar.of(j) >= k), changed, own)

        return [
            generate(old.shape, old.dtype, element),
            _with_column(pivots, k, lambda n: chosen[n]),
        ]

    steps = minimum(rows, columns)
    return for_loop(steps, [a, full([count, steps], 0, I64)], step)


def lu_factor(a: Tensor) -> tuple[Tensor, Tensor]:
    """L and U in one matrix, and for each step the row, from 0, that was swapped in."""
    factors, pivots = composite("lu", _eliminated, a)
    return factors, pivots


def first_failure(factors: Tensor, fails: Callable[[Scalar], Scalar]) -> Tensor:
    """LAPACK's ``info``: the place, from 1, of the first diagonal entry that fails, or else 0."""

    count, side = factors.shape[0], minimum(*factors.shape[1:])
    places = generate(
        [count, side], I32, lambda n, k: where(fails(factors[n, k, k]), Scalar.of(k), side)
    )
    return elementwise(lambda k: where(k < side, k + 1, 0), reduce(places, [1], MIN))


def _gathered_rows(b: Tensor, pivots: Tensor, undo: bool) -> list[Tensor]:
    steps = pivots.shape[1]

    def source(n: Size, i: Size) -> Scalar:
        def step(done: Size, row: Scalar) -> list[Scalar]:
            k = done if undo else steps - 1 - done
            other = pivots[n, k]
            return [where(row == k, other, where(row == other, k, row))]

        return for_loop(steps, [i], step)[0]

    sources = generate(b.shape[:2], I64, source)
    return [generate(b.shape, b.dtype, lambda n, i, j: b[n, sources[n, i], j])]


def swapped_rows(pivots: Tensor, b: Tensor, undo: bool = False) -> Tensor:
    """``b`` after the row swaps of ``lu_factor``, or with them undone. Pivots must be in range."""
    body = partial(_gathered_rows, undo=undo)
    return composite("swap_rows", body, b, pivots.to(I64), undo=undo)[0]


def lu_solve(factors: Tensor, pivots: Tensor, b: Tensor, by_adjoint: bool = False) -> Tensor:
    """The ``x`` with ``a @ x == b``, where ``a`` is the factored matrix or its adjoint."""
    side = same_size(
        factors.shape[1], b.shape[1], "the sizes of the matrix and of the right-hand side"
    )
    same_size(side, pivots.shape[1], "the numbers of rows and of pivots")
    if by_adjoint:
        flipped = adjoint(factors)
        x = solve_triangular(flipped, solve_triangular(flipped, b, False), True, unit=True)
        return swapped_rows(pivots, x, undo=True)
    x = solve_triangular(factors, swapped_rows(pivots, b), False, unit=True)
    return solve_triangular(factors, x, True)


def signed_diagonal(factors: Tensor, pivots: Tensor) -> Tensor:
    """The numbers whose product is the determinant."""
    factors = square(factors)
    return generate(
        pivots.shape,
        factors.dtype,
        lambda n, k: where(pivots[n, k] == k, factors[n, k, k], -factors[n, k, k]),
    )


def determinant(factors: Tensor, pivots: Tensor) -> Tensor:
    """Adding 0 turns the -0 of a singular matrix into 0."""
    return elementwise(lambda a: a + 0, reduce(signed_diagonal(factors, pivots), [1], PRODUCT))


def _lower_factor(a: Tensor) -> list[Tensor]:
    def step(k: Size, old: Tensor) -> list[Tensor]:
        def element(n: Size, i: Size, j: Size) -> Scalar:
            own, lead, pivot = old[n, i, j], old[n, i, k], old[n, k, k].real
            root = functions.sqrt(pivot).to(a.dtype)
            column = where(equal(i, k), root, lead / root)
            rest = own - lead * conjugate(old[n, j, k]) / pivot.to(a.dtype)
            return where(equal(j, k), column, where(Scalar.of(j) > k, rest, own))

        return [generate(a.shape, a.dtype, element)]

    side = a.shape[1]
    return [triangle(for_loop(side, [a], step)[0], side, side, upper=False)]


def cholesky(a: Tensor) -> tuple[Tensor, Tensor]:
    """The lower factor, from the lower triangle of ``a``; then LAPACK's ``info``."""
    (lower,) = composite("cholesky", _lower_factor, square(a))
    return lower, first_failure(lower, lambda d: ~(d.real > 0))


def _reflected(c: Tensor, reflectors: Tensor, k: Size, tau: Callable[[Size], Scalar]) -> Tensor:
    """``(1 - tau v v*) @ c``, where ``v`` is 1 in row ``k`` and below it as in ``reflectors``."""
    v = generate(
        [*c.shape[:2], 1],
        c.dtype,
        lambda n, i, _: where(Scalar.of(i) > k, reflectors[n, i, k], equal(i, k).to(c.dtype)),
    )
    shares = reduce(elementwise(lambda a, b: conjugate(a) * b, v, c), [1], SUM)
    return generate(
        c.shape, c.dtype, lambda n, i, j: c[n, i, j] - v[n, i, 0] * tau(n) * shares[n, j]
    )


def _triangularized(a: Tensor) -> list[Tensor]:
    count, rows, columns = a.shape

    def step(k: Size, old: Tensor, taus: Tensor) -> list[Tensor]:
        def below(n: Size, i: Size) -> Scalar:
            return where(Scalar.of(i) > k, squared_magnitude(old[n, i, k]), 0)

        def new_diagonal(n: Size) -> Scalar:
            lead, tail = old[n, k, k], tails[n]
            norm = functions.sqrt(squared_magnitude(lead) + tail)
            flipped = where(lead.real.bitcast(I64) < 0, norm, -norm)
            return where((tail == 0) & (lead.imag == 0), lead.real, flipped)

        def tau(n: Size) -> Scalar:
            return where(beta[n] == old[n, k, k], 0, 1 - old[n, k, k] / beta[n])

        def stored(n: Size, i: Size, j: Size) -> Scalar:
            own, gap = old[n, i, j], old[n, k, k] - beta[n]
            column = where(equal(i, k), beta[n], where(gap == 0, own, own / gap))
            return where(equal(j, k) & (Scalar.of(i) >= k), column, own)

        tails = reduce(generate([count, rows], F64, below), [1], SUM)
        beta = generate([count], a.dtype, new_diagonal)
        left = generate(a.shape, a.dtype, stored)
        right = _reflected(old, left, k, lambda n: conjugate(tau(n)))
        new = generate(
            a.shape, a.dtype, lambda *at: where(Scalar.of(at[2]) > k, right[at], left[at])
        )
        return [new, _with_column(taus, k, tau)]

    steps = minimum(rows, columns)
    return for_loop(steps, [a, full([count, steps], 0, a.dtype)], step)


def householder(a: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """R with the reflectors below it, and their factors ``tau``.

    ``dtype`` holds the elements. Squares of an f64 may leave its range, so those are scaled first.
    """
    if dtype not in (F64, C128) or 0 in a.shape:
        factors, taus = composite("householder", _triangularized, a)
        return factors, taus

    def exponent_of(peak: Scalar) -> Scalar:
        return clamp((peak.bitcast(I64) >> 52) - 1023, -1022, 1022)

    def times(x: Scalar, exponent: Scalar) -> Scalar:
        factor = power_of_two(exponent, F64)
        return scaled(x, factor) if x.dtype.is_complex else x * factor

    sizes = elementwise(lambda x: maximum(abs(x.real), abs(x.imag)), a)
    exponents = elementwise(exponent_of, reduce(sizes, [1], MAX, keep=True))
    unit = elementwise(lambda x, e: times(x, -e), a, exponents)
    factors, taus = composite("householder", _triangularized, unit)
    is_r = generate(a.shape[1:], BOOL, lambda i, j: Scalar.of(i) <= j)
    return elementwise(lambda x, e, r: where(r, times(x, e), x), factors, exponents, is_r), taus


def _all_reflected(c: Tensor, reflectors: Tensor, taus: Tensor, by_adjoint: bool) -> list[Tensor]:
    steps = taus.shape[1]

    def step(done: Size, old: Tensor) -> list[Tensor]:
        k = done if by_adjoint else steps - 1 - done
        return [
            _reflected(
                old, reflectors, k, lambda n: conjugate(taus[n, k]) if by_adjoint else taus[n, k]
            )
        ]

    return for_loop(steps, [c], step)


def qr(a: Tensor, dtype: DType, side: Size) -> tuple[Tensor, Tensor]:
    """The first ``side`` columns of Q, and as many rows of R."""
    factors, taus = householder(a, dtype)
    count, rows, columns = a.shape
    q = times_q(factors, taus, identity(count, rows, side, a.dtype))
    return q, triangle(factors, side, columns, upper=True)


def times_q(reflectors: Tensor, taus: Tensor, c: Tensor, by_adjoint: bool = False) -> Tensor:
    """``q @ c``, where ``q`` is the product of the reflectors, or its adjoint."""
    same_size(reflectors.shape[1], c.shape[1], "the lengths of the reflectors and of the columns")
    most = minimum(*reflectors.shape[1:])
    require(Scalar.of(taus.shape[1]) <= most, "there are too few reflectors")
    body = partial(_all_reflected, by_adjoint=by_adjoint)
    return composite("times_q", body, c, reflectors, taus, by_adjoint=by_adjoint)[0]
