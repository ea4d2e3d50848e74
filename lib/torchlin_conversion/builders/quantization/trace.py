"""Finds out whether an elementwise op is a clamped linear function of dequantized tensors.

The op's element function is run once, and the IR that it emits is read. So every rule that adds,
scales or clamps keeps its operands quantized, without knowing about it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch_mlir import ir

from torchlin_conversion.builders.archived import is_archived
from torchlin_conversion.builders.quantization.form import (
    Dequantized,
    Form,
    combine,
    combine_reals,
    compact,
    is_zero,
    only_term,
)
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir import emit
from torchlin_ir.dtypes import F32
from torchlin_ir.scalar import Number, Scalar

#: A requantization reads each term again, so a long chain of additions must not keep them all.
_MOST_TERMS = 2


def _constant(array: Any) -> Form | None:
    array = np.asarray(array, np.float64)
    return Form(offset=compact(array)) if np.isfinite(array).all() else None


def _is_bias(x: Tensor) -> bool:
    """A larger constant stays in integers."""
    return sum(size != 1 for size in x.shape) <= 1


def _form_of(x: Tensor) -> Form | None:
    term = only_term(x)
    if term is not None and term.ints.is_constant and term.has_constant_parameters:
        if _is_bias(x):
            return _constant((term.ints.array - term.zero.array) * term.scale.array.astype(float))
        return Form((term,))
    if origin := x.origin_as(Dequantized):
        is_offset = term is not None and _is_bias(x) and is_archived(origin.plain)
        return Form(offset=origin.plain) if is_offset else origin.form
    if x.is_constant:
        return _constant(x.array)
    return Form(offset=x) if is_archived(x) else None


def _grows(a: Sequence[Any], b: Sequence[Any]) -> bool:
    """Whether two constants would broadcast to more elements than either has."""
    pairs = list(zip(reversed(a), reversed(b), strict=False))
    a_stretches = len(a) < len(b) or any(m == 1 and n != 1 for m, n in pairs)
    b_stretches = len(b) < len(a) or any(n == 1 and m != 1 for m, n in pairs)
    return a_stretches and b_stretches and any(n != 1 for n in a) and any(n != 1 for n in b)


def _add(a: Form, b: Form) -> Form | None:
    terms = a.terms + b.terms
    if a.is_clamped or b.is_clamped or len(terms) > _MOST_TERMS:
        return None
    if is_zero(a.offset) or is_zero(b.offset):
        return Form(terms, b.offset if is_zero(a.offset) else a.offset)
    if _grows(a.offset.shape, b.offset.shape):
        return None
    return Form(terms, combine_reals(operator.add, a.offset, b.offset))


def _scale(a: Form, factor: Tensor) -> Form | None:
    shapes = [a.offset.shape, *(term.scale.shape for term in a.terms)]
    if a.is_clamped or any(_grows(shape, factor.shape) for shape in shapes):
        return None
    by = compact(factor.array.astype(np.float32)) if factor.is_constant else factor
    if by.is_constant and not np.isfinite(by.array).all():
        return None
    terms = (replace(term, scale=combine(lambda s, f: s * f, term.scale, by)) for term in a.terms)
    offset = a.offset if is_zero(a.offset) else combine_reals(operator.mul, a.offset, factor)
    return Form(tuple(terms), offset)


def _clamp(a: Form, bound: Tensor, choose: Callable[[Any, Any], Any]) -> Form | None:
    if not bound.is_constant or bound.numel != 1 or not a.terms:
        return None
    number = bound.array.item()
    return replace(a, low=choose(a.low, number), high=choose(a.high, number))


def _apply(name: str, a: Form, b: Form) -> Form | None:
    if name == "arith.addf":
        return _add(a, b)
    if name == "arith.subf":
        negated = _scale(b, Tensor.constant(-1.0))
        return None if negated is None else _add(a, negated)
    if b.terms and name != "arith.divf":
        a, b = b, a
    if b.terms:
        return None
    if name == "arith.mulf":
        return _scale(a, b.offset)
    if name == "arith.divf":
        return _scale(a, combine_reals(lambda x: 1 / x, b.offset))
    choose = {"arith.maximumf": max, "arith.minimumf": min}.get(name)
    return None if choose is None else _clamp(a, b.offset, choose)


def _interpret(block: ir.Block, forms: dict[ir.Value, Form | None]) -> None:
    for op in emit.operations(block):
        operands = [form for x in op.operands if (form := forms.get(x)) is not None]
        if op.name == "arith.constant" and isinstance(op.result.type, ir.F32Type):
            forms[op.result] = _constant(op.attributes["value"].value)
        elif len(operands) == len(op.operands) == 2:
            forms[op.result] = _apply(op.name, *operands)


def linear_form(element: Callable[..., Number], operands: Sequence[Any]) -> Form | None:
    """The form of ``elementwise(element, *operands)``, or None if it has none."""
    arguments = [x.splat if isinstance(x, Tensor) and x.splat is not None else x for x in operands]
    if any(isinstance(x, Tensor) and x.dtype is not F32 for x in operands):
        return None
    given = [_form_of(x) for x in arguments if isinstance(x, Tensor)]
    if None in given:
        return None
    holder = emit.op("scf.execute_region", regions=1)
    try:
        with emit.body(holder, [emit.type_("f32")] * len(given)) as values:
            elements = (Scalar(value, F32) for value in values)
            result = element(*(next(elements) if isinstance(x, Tensor) else x for x in arguments))
        if not isinstance(result, Scalar) or result.known is not None:
            return None
        forms = dict(zip(values, given, strict=True))
        with np.errstate(all="ignore"):
            _interpret(holder.regions[0].blocks[0], forms)
        form = forms.get(result.value)
        return form if form is not None and form.terms else None
    finally:
        holder.erase()
