"""The orthogonal polynomials of ``torch.special``, by their three-term recurrences."""

import math
from collections.abc import Callable
from typing import Any

from torchlin_conversion.aten.promotion import Element, Operand, pointwise
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F64, I64
from torchlin_ir.maths import functions as f
from torchlin_ir.maths.loops import iterate
from torchlin_ir.scalar import Scalar, where


def _recur(degree: Scalar, first: Scalar, following: Element) -> Scalar:
    """``following(k, p, q)`` gives degree ``k + 1`` from those of ``k - 1`` and ``k``."""
    _, _, value = iterate(
        lambda k, _, q: (k < degree) & ~f.is_nan(q),
        lambda k, p, q: (k + 1, q, following(k.to(first.dtype), p, q)),
        degree.like(1),
        first.like(1),
        first,
    )
    return where(degree < 0, 0, where(degree == 0, 1, value))


def _chebyshev(kind: str, shifted: bool) -> Element:
    def element(x: Scalar, degree: Scalar) -> Scalar:
        x, n = 2 * x - 1 if shifted else x, degree.to(x.dtype)
        angle, sign = f.acos(x), where((x < 0) & ((degree & 1) != 0), -1, x.like(1))
        if kind == "t":
            first, end, inside = x, x.like(1), f.cos(n * angle)
        elif kind == "u":
            first, end, inside = 2 * x, n + 1, f.sin((n + 1) * angle) / f.sin(angle)
        else:
            wave, side = (f.cos, -1) if kind == "v" else (f.sin, 1)
            first, end = 2 * x + side, where(x == side, 2 * n + 1, 1)
            inside = wave((n + 0.5) * angle) / wave(angle / 2)
        closed = (abs(x) <= 1) & (degree > 8)  # Here the recurrence could run for any length.
        stepped = _recur(where(closed, 0, degree), first, lambda _, p, q: 2 * x * q - p)
        return where(closed, where(abs(x) == 1, sign * end, inside), stepped)

    return element


def _hermite(factor: int) -> Element:
    def element(x: Scalar, degree: Scalar) -> Scalar:
        beyond = degree > (512 if x.dtype is F64 else 128)  # Eager mode gives NaN from there on.
        value = _recur(
            where(beyond, 0, degree), factor * x, lambda k, p, q: factor * x * q - factor * k * p
        )
        return where(beyond, math.nan, value)

    return element


def _laguerre(x: Scalar, degree: Scalar) -> Scalar:
    at_zero = (x == 0) & (degree > 0)
    return _recur(
        where(at_zero, 0, degree), 1 - x, lambda k, p, q: ((2 * k + (1 - x)) * q - k * p) / (k + 1)
    )


def _legendre(x: Scalar, degree: Scalar) -> Scalar:
    degree = where((abs(x) == 1) & (degree > 0), degree & 1, degree)
    return _recur(degree, x, lambda k, p, q: ((2 * k + 1) * x * q - k * p) / (k + 1))


def _family(name: str, element: Element) -> Callable[[Any], Any]:
    names = (f"aten.special_{name}{overload}" for overload in ("", ".x_scalar", ".n_scalar"))
    return lowers(*names, element=element)


@_family("chebyshev_polynomial_t", _chebyshev("t", shifted=False))
@_family("chebyshev_polynomial_u", _chebyshev("u", shifted=False))
@_family("chebyshev_polynomial_v", _chebyshev("v", shifted=False))
@_family("chebyshev_polynomial_w", _chebyshev("w", shifted=False))
@_family("shifted_chebyshev_polynomial_t", _chebyshev("t", shifted=True))
@_family("shifted_chebyshev_polynomial_u", _chebyshev("u", shifted=True))
@_family("shifted_chebyshev_polynomial_v", _chebyshev("v", shifted=True))
@_family("shifted_chebyshev_polynomial_w", _chebyshev("w", shifted=True))
@_family("hermite_polynomial_h", _hermite(2))
@_family("hermite_polynomial_he", _hermite(1))
@_family("laguerre_polynomial_l", _laguerre)
@_family("legendre_polynomial_p", _legendre)
def polynomial(x: Operand, degree: Operand, site: Site, *, element: Element) -> Tensor:
    return pointwise(lambda value, n: element(value, n.to(I64)), site.dtype, x, degree)
