"""From a form straight to integers: one multiplication for each term, and no division."""

from __future__ import annotations

import numpy as np

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.quantization.form import Form, Term, compact
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import F32, I32, DType
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Scalar, clamp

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


def requantize(
    form: Form, scale: Array, zero: Array, dtype: DType, limits: tuple[int, int]
) -> Tensor | None:
    """Quantizes ``form``, or gives None if its parameters do not fold into finite constants."""
    if not all(term.has_constant_parameters for term in form.terms) or not (scale > 0).all():
        return None
    scale, offset = scale.astype(np.float64), form.offset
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

    def element(shift: Scalar, low: Scalar, high: Scalar, zero: Scalar, *terms: Scalar) -> Scalar:
        triples = zip(terms[::3], terms[1::3], terms[2::3], strict=True)
        first, *rest = (_plus(q, addend).to(F32) * factor for q, addend, factor in triples)
        steps = functions.round_even(clamp(_plus(sum(rest, first), shift), low, high))
        return _plus(steps.apply("arith.fptosi", dtype=I32), zero)

    points = compact(zero.astype(np.int32))
    return elementwise(element, shift, low, high, points, *operands, dtype=dtype)


def _f32(array: Array) -> Tensor:
    return compact(np.asarray(array, np.float32))
