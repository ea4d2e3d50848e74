"""From a form straight to integers: one multiplication for each term, and no division."""

from __future__ import annotations

import math
import operator
from typing import NamedTuple

import numpy as np

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.quantization.form import (
    Form,
    Term,
    combine,
    compact,
    is_positive,
    is_zero,
)
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import F32, I32, DType
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Scalar, clamp, where

#: No product may come near f32's range, so that none is infinite and no sum is NaN.
_LARGEST_FACTOR = 2.0**40
#: Up to this factor, a byte's zero point can be subtracted after the multiplication: the rounding
#: error stays under 2**-8 of a step.
_BENIGN_FACTOR = 2.0**6


def _whole_units(term: Term, offset: Array) -> Array | None:
    """``offset`` in units of the term's scale, if it is a whole number of them and fits the sums.

    That holds for a bias whose scale is the product of the input's and the weight's.
    """
    units = offset / term.scale.array
    whole = np.rint(units)
    exact = np.abs(units - whole) <= np.abs(units) * 2.0**-21
    fits = np.abs(whole) + term.limit <= term.zero.dtype.highest
    return whole.astype(np.int64) if (exact & fits).all() else None


def _plus(element: Scalar, addend: Scalar) -> Scalar:
    if addend.is_constant and not addend.known:
        return element
    return element.to(addend.dtype) + addend


def _clamped(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    """Takes one instruction for each bound: a maximum would also look for a NaN in a variable."""
    if low.is_constant and high.is_constant:
        return clamp(x, low, high)
    raised = where(x > low, x, low)
    return where(raised < high, raised, high)


class _Operands(NamedTuple):
    """Of ``round(clamp(sum((ints + addend) * factor) + shift, low, high)) + zero``."""

    shift: Tensor
    low: Tensor
    high: Tensor
    zero: Tensor
    #: The integers, the addend and the factor of each term in turn.
    terms: list[Tensor]


def _from_constants(
    form: Form, scale: Array, zero: Array, limits: tuple[int, int]
) -> _Operands | None:
    """Chooses the fewest operations that the values allow. Gives None if they are not finite."""
    scale, offset = scale.astype(np.float64), form.offset.array
    operands: list[Tensor] = []
    with np.errstate(all="ignore"):
        for term in form.terms:
            addend, factor = -term.zero.array.astype(np.int64), term.scale.array / scale
            if not (np.abs(factor) < _LARGEST_FACTOR).all():
                return None
            if len(form.terms) == 1 and (units := _whole_units(term, offset)) is not None:
                addend, offset = addend + units, np.zeros(())
            elif term.has_bytes and (np.abs(factor) <= _BENIGN_FACTOR).all():
                addend, offset = addend * 0, offset + addend * term.scale.array.astype(np.float64)
            operands += [term.ints, compact(addend.astype(term.zero.dtype.numpy)), _f32(factor)]
        least, most = (limit - zero.astype(np.float64) for limit in limits)
        low, high = (_f32(np.clip(bound / scale, least, most)) for bound in (form.low, form.high))
        shift = _f32(offset / scale)
    if not (np.abs(shift.array) < _LARGEST_FACTOR).all():
        return None
    return _Operands(shift, low, high, compact(zero.astype(np.int32)), operands)


def _from_archive(form: Form, scale: Tensor, zero: Tensor, limits: tuple[int, int]) -> _Operands:
    """Holds for any values. The zero point comes after the rounding, since ties go to even."""
    terms: list[Tensor] = []
    for term in form.terms:
        factor = combine(operator.truediv, term.scale, scale)
        terms += [term.ints, combine(operator.neg, term.zero), factor]

    def in_steps(real: Scalar, step: Scalar) -> Scalar:
        steps = real.to(F32) / step
        return where(steps != steps, -math.inf, steps)

    least, most = (combine(lambda z, limit=limit: limit - z, zero).to(F32) for limit in limits)

    def bound(real: float) -> Tensor:
        if math.isinf(real):
            return least if real < 0 else most
        return elementwise(clamp, elementwise(in_steps, _f32(real), scale), least, most)

    shift = _f32(0) if is_zero(form.offset) else elementwise(in_steps, form.offset.to(F32), scale)
    return _Operands(shift, bound(form.low), bound(form.high), zero, terms)


def requantize(
    form: Form, scale: Tensor, zero: Tensor, dtype: DType, limits: tuple[int, int]
) -> Tensor | None:
    """Quantizes ``form`` with a fixed scale and zero point. Gives None if they do not fold."""
    if not all(term.has_fixed_parameters for term in form.terms) or not is_positive(scale):
        return None
    is_known = all(x.is_constant for x in (scale, zero, form.offset))
    if is_known and all(term.has_constant_parameters for term in form.terms):
        found = _from_constants(form, scale.array, zero.array, limits)
    else:
        found = _from_archive(form, scale, zero, limits)
    if found is None:
        return None

    def element(shift: Scalar, low: Scalar, high: Scalar, zero: Scalar, *terms: Scalar) -> Scalar:
        triples = zip(terms[::3], terms[1::3], terms[2::3], strict=True)
        first, *rest = (_plus(q, addend).to(F32) * factor for q, addend, factor in triples)
        steps = functions.round_even(_clamped(_plus(sum(rest, first), shift), low, high))
        return _plus(steps.apply("arith.fptosi", dtype=I32), zero)

    return elementwise(
        element, found.shift, found.low, found.high, found.zero, *found.terms, dtype=dtype
    )


def _f32(array: Array | float) -> Tensor:
    return compact(np.asarray(array, np.float32))
