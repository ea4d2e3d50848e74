"""Eigenvalues of a Hermitian matrix, and singular values.

    scale the matrix by a power of two, so that no square overflows
    for each row: reflect, which leaves a tridiagonal or a bidiagonal matrix
    find its values by bisection

A step's update of the matrix waits for the next step's pass over it, which then does both.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torchlin_ir.size import Size
from torchlin_schedule.kernels.algebra.bisection import Tridiagonal
from torchlin_schedule.kernels.algebra.blocks import stepped
from torchlin_schedule.kernels.algebra.matrix import Matrix
from torchlin_schedule.kernels.algebra.qr import Reflector
from torchlin_schedule.kernels.algebra.stacks import MatrixKernel, Stack, Workpiece
from torchlin_schedule.tiles.number import Number, NumberVar
from torchlin_schedule.tiles.vector import Vector, at_least, at_most, where

#: The rows of workspace that the kernels need.
WORK_ROWS = 8
#: A factor for each row of a matrix, and a row: an outer product.
Term = tuple[Callable[[Size], Number], Matrix]


def _normalize(a: Matrix) -> Vector:
    """Divides ``a`` by a power of two near its largest part, and gives that."""
    peak = a.k.var(a.zero().real)
    for i in a.k.range(a.rows):
        for j in a.vectors():
            peak.value = functools.reduce(at_least, map(abs, a.load(i, j).parts), peak.value)
    exponent = a.across(peak.value, "arith.maximumf").bitcast("i64") >> 52
    exponent = at_most(at_least(exponent, 1), 2045)
    for i in a.k.range(a.rows):
        for j in a.vectors():
            a.store(i, j, a.load(i, j) * ((2046 - exponent) << 52).bitcast("f64"))
    return (exponent << 52).bitcast("f64")


def _assign(row: Matrix, start: Size, vector: Callable[[Size], Number]) -> None:
    for j in row.vectors(start):
        row.store(0, j, vector(j))


def _inner(a: Matrix, b: Matrix, start: Size) -> Number:
    """Sums ``a * conj(b)`` over two rows, from the vector that holds ``start``."""
    total = NumberVar(a.k, a.zero())
    for j in a.vectors(start):
        total.value = total.value.plus_product(a.load(0, j), b.load(0, j).conjugate())
    return total.value.each(a.across)


def _reflector(x: Matrix, start: Size, v: Matrix) -> Reflector:
    """Makes the reflector of the row ``x`` from ``start`` on. ``v`` gets it, after zeros."""
    first = x.number(start)
    tail = x.k.var(x.zero().real)
    for j in x.vectors(start):
        tail.value += where(x.column_numbers(j) > first, x.load(0, j).squared_magnitude(), 0)
    found = Reflector.of(x[0, start], x.across(tail.value))
    one = found.scale.like(1)
    _assign(
        v, start, lambda j: stepped(x.column_numbers(j), first, 0, one, x.load(0, j) * found.scale)
    )
    return found


def _rows_at_once(a: Matrix) -> int:
    return min(a.side, a.k.machine.registers // (8 * len(a.planes)))


def _sweep(a: Matrix, start: Size, updates: Sequence[Term], total: Term) -> None:
    """Subtracts ``updates`` from ``a[start:, start:]``, and sums its rows with weights."""
    weight, sums = total
    count = _rows_at_once(a)
    _assign(sums, start, lambda _: a.zero())
    for first in a.steps(start, a.rows, count):
        rows = [first + n for n in range(count)]
        factors = [[factor(i) for factor, _ in updates] for i in rows]
        weights = list(map(weight, rows))
        for j in a.vectors(start):
            vectors = [row.load(0, j) for _, row in updates]
            so_far = sums.load(0, j)
            for i, own, share in zip(rows, factors, weights, strict=True):
                x = a.load(i, j)
                for factor, vector in zip(own, vectors, strict=True):
                    x = x.minus_product(factor, vector)
                a.store(i, j, x)
                so_far = so_far.plus_product(share, x)
            sums.store(0, j, so_far)


@dataclass(frozen=True)
class _Spectrum(MatrixKernel):
    values: Stack
    workspace: Stack
    #: The bits of each value that are wanted.
    digits: int

    def _rows(self, item: Workpiece, *lengths: Size) -> list[Matrix]:
        """Takes a row of zeros of each length."""
        workspace = item.matrix(self.workspace)
        rows = [workspace.part(n, 0, 1, length) for n, length in enumerate(lengths)]
        for row in rows:
            _assign(row, 0, lambda _: workspace.zero())
        return rows


@dataclass(frozen=True)
class Eigenvalues(_Spectrum):
    """Gives them in ascending order."""

    def work(self, item: Workpiece) -> None:
        a = item.read(self.a)
        scale = _normalize(a)
        diagonal, squares, v, w, new_v, sums = self._rows(item, *[a.columns] * 6)
        updates: list[Term] = [
            (lambda i: w[0, i].conjugate(), v),
            (lambda i: v[0, i].conjugate(), w),
        ]
        for i in a.k.range(a.rows):
            row = a.row(i)
            for j in row.vectors(i):
                x = row.load(0, j)
                for factor, vector in updates:
                    x = x.minus_product(factor(i), vector.load(0, j))
                row.store(0, j, x)
            diagonal[0, i] = a[i, i]
            with a.k.when(a.k.less(i + 1, a.rows)):
                beta, tau, _ = _reflector(row, i + 1, new_v)
                squares[0, i + 1] = Number(beta * beta)
                _sweep(a, i + 1, updates, (lambda n: new_v[0, n], sums))
                shift = _inner(sums, new_v, i + 1).real * tau.squared_magnitude() * 0.5
                for j in v.vectors(i + 1):
                    w.store(0, j, tau * sums.load(0, j) - new_v.load(0, j) * shift)
                    v.store(0, j, new_v.load(0, j))
        values = item.matrix(self.values)
        Tridiagonal(diagonal, squares).eigenvalues(values, lambda j: j, self.digits, scale)


@dataclass(frozen=True)
class SingularValues(_Spectrum):
    """Gives them in descending order.

    They are eigenvalues of the matrix that has zeros on its diagonal, and beside that the two
    diagonals of the bidiagonal one in turns.
    """

    def work(self, item: Workpiece) -> None:
        a = item.read(self.a)
        k = a.k
        scale = _normalize(a)
        values = item.matrix(self.values)
        size = 2 * values.columns + 1
        lengths = [size] * 2 + [a.rows] * 3 + [a.columns] * 3
        diagonal, squares, v, y, new_v, w, u, sums = self._rows(item, *lengths)
        updates: list[Term] = [(lambda i: v[0, i], w), (lambda i: y[0, i], u)]
        for n in k.range(values.columns):
            for i in k.range(n, a.rows):
                new_v[0, i] = (
                    a[i, n].minus_product(v[0, i], w[0, n]).minus_product(y[0, i], u[0, n])
                )
            beta, tau, _ = _reflector(new_v, n, new_v)
            squares[0, 2 * n + 1] = Number(beta * beta)
            with k.when(k.less(n + 1, a.columns)):
                _sweep(a, n, updates, (lambda i: new_v[0, i].conjugate(), sums))
                for j in v.vectors(n):
                    v.store(0, j, new_v.load(0, j))
                for j in w.vectors(n):
                    w.store(0, j, tau.conjugate() * sums.load(0, j))
                    u.store(0, j, a.load(n, j) - w.load(0, j))
                beta, tau, _ = _reflector(u, n + 1, u)
                squares[0, 2 * n + 2] = Number(beta * beta)
                overlap = _inner(w, u, n + 1)
                for i in k.range(n + 1, a.rows):
                    share = _inner(a.row(i), u, n + 1).minus_product(v[0, i], overlap)
                    y[0, i] = tau.conjugate() * share
        last = a.number(size - 1)
        Tridiagonal(diagonal, squares).eigenvalues(values, lambda j: last - j, self.digits, scale)
