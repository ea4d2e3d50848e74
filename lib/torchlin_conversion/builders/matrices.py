"""Stacks of matrices, and triangular systems.

The linear algebra builders work on a *stack*: [matrices, rows, columns] in f64 or complex128. Each
is a composite. Its portable body is a loop whose step rewrites the whole stack, so a batch costs no
more steps than one matrix.
"""

from __future__ import annotations

from functools import partial

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise, generate
from torchlin_conversion.builders.reshape import reshape, swap_axes
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_ir.dtypes import C128, F64, DType
from torchlin_ir.errors import Misfit
from torchlin_ir.scalar import Scalar, equal, make_complex, where
from torchlin_ir.size import Size, product


def stack(x: Tensor, batch: Shape | None = None) -> Tensor:
    """``x`` as a stack, after its leading axes are broadcast to ``batch``."""
    if x.rank < 2:
        raise Misfit(f"{x} is not a matrix or a batch of them")
    batch, sides = x.shape[:-2] if batch is None else batch, x.shape[-2:]
    wide = broadcast_to(x.to(C128 if x.dtype.is_complex else F64), [*batch, *sides])
    return reshape(wide, [product(batch), *sides])


def unstack(x: Tensor, batch: Shape, dtype: DType) -> Tensor:
    """``x`` with the axes ``batch`` in place of its first."""
    return reshape(x.to(dtype), [*batch, *x.shape[1:]])


def square(a: Tensor) -> Tensor:
    side = same_size(a.shape[1], a.shape[2], "the sides of a square matrix")
    return a.sized([a.shape[0], side, side])


def conjugate(a: Scalar) -> Scalar:
    return make_complex(a.real, -a.imag) if a.dtype.is_complex else a


def adjoint(a: Tensor) -> Tensor:
    return swap_axes(elementwise(conjugate, a) if a.dtype.is_complex else a, 1, 2)


def identity(count: Size, rows: Size, columns: Size, dtype: DType) -> Tensor:
    return generate([count, rows, columns], dtype, lambda _, i, j: equal(i, j))


def identity_like(a: Tensor) -> Tensor:
    return identity(a.shape[0], a.shape[1], a.shape[2], a.dtype)


def triangle(a: Tensor, rows: Size, columns: Size, upper: bool, unit: bool = False) -> Tensor:
    """A triangle of the top left corner of ``a``. With ``unit``, its diagonal is 1."""

    def element(n: Size, i: Size, j: Size) -> Scalar:
        kept = where(Scalar.of(i) <= j if upper else Scalar.of(i) >= j, a[n, i, j], 0)
        return where(equal(i, j) & unit, 1, kept)

    return generate([a.shape[0], rows, columns], a.dtype, element)


def hermitian(a: Tensor, upper: bool = False) -> Tensor:
    """The Hermitian matrix that has the lower or ``upper`` triangle of ``a``."""
    a = square(a)

    def element(n: Size, i: Size, j: Size) -> Scalar:
        own, given = a[n, i, j], Scalar.of(i) < j if upper else Scalar.of(i) > j
        return where(equal(i, j), own.real.to(a.dtype), where(given, own, conjugate(a[n, j, i])))

    return generate(a.shape, a.dtype, element)


def _substituted(a: Tensor, b: Tensor, upper: bool, unit: bool) -> list[Tensor]:
    side = a.shape[1]

    def step(done: Size, x: Tensor) -> list[Tensor]:
        k = side - 1 - done if upper else done

        def element(n: Size, i: Size, j: Size) -> Scalar:
            solved, old = x[n, k, j] if unit else x[n, k, j] / a[n, k, k], x[n, i, j]
            pending = Scalar.of(i) < k if upper else Scalar.of(i) > k
            return where(pending, old - a[n, i, k] * solved, where(equal(i, k), solved, old))

        return [generate(x.shape, x.dtype, element)]

    return for_loop(side, [b], step)


def solve_triangular(a: Tensor, b: Tensor, upper: bool, unit: bool = False) -> Tensor:
    """The ``x`` with ``a @ x == b``. The other triangle of ``a`` has no effect."""
    a = square(a)
    side = same_size(a.shape[1], b.shape[1], "the sizes of the matrix and of the right-hand side")
    a = a.sized([b.shape[0], side, side])
    b = b.sized([b.shape[0], side, b.shape[2]])
    body = partial(_substituted, upper=upper, unit=unit)
    return composite("solve_triangular", body, a, b, upper=upper, unit=unit)[0]
