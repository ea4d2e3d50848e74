"""What a float tensor remembers about the integers that it came from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from torchlin_conversion.builders.archived import is_archived, is_fixed
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.derived import Derived
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise
from torchlin_conversion.builders.reduce import MIN, reduce
from torchlin_conversion.builders.tensor import Origin, Shape, Tensor
from torchlin_ir.dtypes import F32, F64, I8, U8
from torchlin_ir.scalar import Scalar

#: From this scale on, what is divided by it stays far within the range of f32.
_LEAST_SCALE = 2.0**-60


@dataclass(frozen=True)
class Named(Origin):
    """A scale or a zero point holds the numbers of the archived weight ``name``."""

    name: str


def compact(array: Any) -> Tensor:
    """A constant, of rank 0 if all its elements are equal, so that it becomes an immediate."""
    array = np.asarray(array)
    uniform = array.size > 0 and bool((array == array.flat[0]).all())
    return Tensor.constant(array.flat[0] if uniform else array)


def combine(function: Callable[..., Any], *parameters: Tensor) -> Tensor:
    """Arithmetic on scales or zero points: in NumPy if they are constant, however many they are."""
    if not all(x.is_constant for x in parameters):
        return elementwise(function, *parameters)
    with np.errstate(all="ignore"):
        return compact(function(*(x.array for x in parameters)))


def combine_reals(function: Callable[..., Any], *parameters: Tensor) -> Tensor:
    """As ``combine``, in f64 for constants, and else in f32, which every target has."""
    dtype = F64 if all(x.is_constant for x in parameters) else F32
    return combine(function, *(x.to(dtype) for x in parameters))


def is_positive(scale: Tensor) -> bool:
    """Tells whether ``scale`` is positive in every call. An archived one is required to be."""
    if not is_archived(scale):
        return scale.is_constant and bool((scale.array >= _LEAST_SCALE).all())
    least = reduce(scale, None, MIN) if scale.rank else scale
    require(elementwise(lambda x: x >= _LEAST_SCALE, least).item(), "a scale is not positive")
    return True


def is_zero(x: Tensor) -> bool:
    return x.is_constant and not x.array.any()


def varies_along(parameter: Tensor, axis: int) -> bool:
    """``axis`` counts from the end, as broadcasting does: -1 is the last."""
    return parameter.rank >= -axis and parameter.shape[axis] != 1


def minus(element: Scalar, zero: Scalar) -> Scalar:
    """``element - zero`` in the type of ``zero``, as one addition or none."""
    element = element.to(zero.dtype)
    if not zero.is_constant:
        return element - zero
    return element + -zero if zero.known else element


@dataclass(frozen=True)
class Term:
    """The real numbers ``(ints - zero) * scale``. ``zero`` and ``scale`` broadcast to ``ints``."""

    ints: Tensor
    #: i32, or i64 if ``ints`` is.
    zero: Tensor
    #: f32.
    scale: Tensor
    #: A bound on the magnitude of ``ints - zero``.
    limit: float

    @property
    def is_per_tensor(self) -> bool:
        return self.zero.rank == self.scale.rank == 0

    @property
    def has_bytes(self) -> bool:
        """Whether the integers are 8 bits wide, and so not the sums of an earlier op."""
        return self.ints.dtype in (I8, U8)

    @property
    def has_constant_parameters(self) -> bool:
        return self.zero.is_constant and self.scale.is_constant

    @property
    def has_fixed_parameters(self) -> bool:
        return is_fixed(self.zero) and is_fixed(self.scale)

    def real(self) -> Tensor:
        """The term as an f32 tensor."""
        operands = self.ints, self.zero, self.scale
        plain = elementwise(lambda q, zero, scale: minus(q, zero).to(F32) * scale, *operands)
        term = replace(self, ints=broadcast_to(self.ints, plain.shape))
        return dequantized(plain, Form((term,)), is_exact=True)


@dataclass(frozen=True)
class Form:
    """``clamp(sum(terms) + offset, low, high)``."""

    terms: tuple[Term, ...] = ()
    #: f64 if it is constant, and f32 if it is archived.
    offset: Tensor = field(default_factory=lambda: Tensor.constant(0.0))
    low: float = -np.inf
    high: float = np.inf

    @property
    def is_clamped(self) -> bool:
        return (self.low, self.high) != (-np.inf, np.inf)

    @property
    def only_term(self) -> Term | None:
        is_bare = len(self.terms) == 1 and not self.is_clamped and is_zero(self.offset)
        return self.terms[0] if is_bare else None


@dataclass(frozen=True)
class Dequantized(Derived):
    """An f32 tensor equals ``form``: bit for bit if ``is_exact``, else up to rounding."""

    form: Form
    is_exact: bool

    def sized(self, shape: Shape) -> Tensor | None:
        term = self.form.only_term
        if not (self.is_exact and term is not None and term.has_bytes and term.is_per_tensor):
            return None
        return replace(term, ints=term.ints.sized(shape)).real()


def dequantized(plain: Tensor, form: Form, is_exact: bool = False) -> Tensor:
    return plain.with_origin(Dequantized(plain, form, is_exact))


@dataclass(frozen=True)
class Joined(Derived):
    """A tensor is the concatenation of ``parts``, each of which can be quantized by itself."""

    parts: tuple[Tensor, ...]
    axis: int


def only_term(x: Tensor) -> Term | None:
    """The term that ``x`` equals, if nothing was added to it and it was not clamped."""
    origin = x.origin_as(Dequantized)
    return None if origin is None else origin.form.only_term


def byte_term(x: Tensor) -> Term | None:
    """The term that ``x`` equals, if ``x`` is just dequantized 8-bit integers."""
    term = only_term(x)
    return term if term is not None and term.has_bytes else None


def exact_term(x: Tensor) -> Term | None:
    """``byte_term`` for an op that picks elements, whose result must compare equal to its input."""
    origin = x.origin_as(Dequantized)
    return byte_term(x) if origin is not None and origin.is_exact else None


def _is_same(x: Tensor, y: Tensor) -> bool:
    if x.is_constant and y.is_constant:
        return np.array_equal(x.array, y.array)
    named = x.origin_as(Named)
    return x is y or (named is not None and named == y.origin_as(Named) and x.shape == y.shape)


def same_parameters(a: Term, zero: Tensor, scale: Tensor) -> bool:
    return _is_same(a.zero, zero) and _is_same(a.scale, scale)
