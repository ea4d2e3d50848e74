"""The integer forms of the builders that receive dequantized tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.convolution import correlate
from torchlin_conversion.builders.derived import Derived, shortcut
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.gather import take
from torchlin_conversion.builders.quantization.form import (
    Dequantized,
    Joined,
    Term,
    byte_term,
    combine,
    compact,
    dequantized,
    exact_term,
    is_positive,
    minus,
    same_parameters,
    varies_along,
)
from torchlin_conversion.builders.quantization.products import (
    integer_correlation,
    integer_matmul,
    per_filter,
)
from torchlin_conversion.builders.quantization.trace import linear_form
from torchlin_conversion.builders.reduce import MAX, SUM, Reducer, reduce, reduced_axes
from torchlin_conversion.builders.reshape import permute, reshape
from torchlin_conversion.builders.slicing import concat, extract
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_conversion.builders.window import Window, window_reduce
from torchlin_ir.dtypes import F32, I32, I64, DType
from torchlin_ir.scalar import Number
from torchlin_ir.size import Size, bounds, product


def _plain(items: Iterable[Any]) -> list[Any]:
    return [
        origin.plain if isinstance(x, Tensor) and (origin := x.origin_as(Derived)) else x
        for x in items
    ]


@shortcut(elementwise)
def _elementwise(element: Callable[..., Number], *operands: Any, **options: Any) -> Tensor:
    result = elementwise(element, *_plain(operands), **options)
    form = linear_form(element, operands) if result.dtype is F32 else None
    if form is None or all(term.ints.shape != result.shape for term in form.terms):
        return result
    return dequantized(result, form)


# Products


def _largest_sum(a: Term, b: Term, depth: Size) -> float:
    """A bound on the sums of products. Past 32 bits, an op is left to floating point."""
    return a.limit * b.limit * bounds(depth)[1]


def _product_of_scales(a: Tensor, b: Tensor) -> Tensor:
    return combine(lambda x, y: x * y, a, b)


def _varies(term: Term, axes: Iterable[int]) -> bool:
    """Whether the scale or the zero point varies along any of ``axes``."""
    rank = term.ints.rank
    return any(varies_along(p, a % rank - rank) for a in axes for p in (term.scale, term.zero))


@shortcut(matmul)
def _matmul(a: Tensor, b: Tensor, dtype: DType | None = None) -> Tensor | None:
    left, right = byte_term(a), byte_term(b)
    if left is None or right is None or min(a.rank, b.rank) < 2 or dtype not in (None, F32):
        return None
    limit = _largest_sum(left, right, b.shape[-2])
    if _varies(left, [-1]) or _varies(right, [-2]) or not limit <= I32.highest:
        return None
    sums, zero = integer_matmul(left.ints, left.zero, right.ints, right.zero)
    return Term(sums, zero, _product_of_scales(left.scale, right.scale), limit).real()


@shortcut(correlate)
def _correlate(
    x: Tensor, weight: Tensor, window: Window, groups: int, dtype: DType, padding: Number = 0
) -> Tensor | None:
    cells, taps = byte_term(x), byte_term(weight)
    if cells is None or taps is None or dtype is not F32 or padding != 0:
        return None
    limit = _largest_sum(cells, taps, product(weight.shape[1:]))
    if not cells.is_per_tensor or _varies(taps, range(1, weight.rank)) or not limit <= I32.highest:
        return None
    if not _holds_zero(cells):
        return None
    sums, zero = integer_correlation(cells.ints, cells.zero, taps.ints, taps.zero, window, groups)
    scale = per_filter(_product_of_scales(cells.scale, taps.scale), x.rank)
    return Term(sums, zero, scale, limit).real()


def _holds_zero(term: Term) -> bool:
    """Whether the zero point is a value of the integers' type, so that it can serve as padding."""
    return term.limit <= 255


# Pooling and reductions


def _has_integer_maximum(x: Tensor) -> bool:
    term = exact_term(x)
    return term is not None and is_positive(term.scale)


def _accumulator(limit: float) -> DType:
    return I32 if limit <= I32.highest else I64


@shortcut(reduce)
def _reduce(
    x: Tensor,
    axes: Iterable[int] | None,
    reducer: Reducer,
    keep: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    term, gone = byte_term(x), reduced_axes(x, axes)
    count = product(x.shape[axis] for axis in gone)
    if term is not None and term.is_per_tensor and gone and dtype in (None, F32):
        if reducer is MAX and _has_integer_maximum(x) and bounds(count)[0] > 0:
            return replace(term, ints=reduce(term.ints, gone, MAX, keep)).real()
        if reducer is SUM:
            limit = term.limit * bounds(count)[1]
            wide = _accumulator(limit)
            zero = combine(lambda z, n: z * n, term.zero.to(wide), Tensor.of([count], wide, ()))
            return Term(reduce(term.ints, gone, SUM, keep, wide), zero, term.scale, limit).real()
    return reduce(_plain([x])[0], gone, reducer, keep, dtype)


def _every_window_has_a_cell(window: Window) -> bool:
    """A window over padding alone has the maximum -inf, which no integer stands for."""
    axes = zip(window.kernel, window.dilations, window.before, window.after, strict=True)
    return all(
        max(bounds(before)[1], bounds(after)[1]) < (bounds(taps)[0] if dilation == 1 else 1)
        for taps, dilation, before, after in axes
    )


@shortcut(window_reduce)
def _window_reduce(x: Tensor, window: Window, reducer: Reducer) -> Tensor | None:
    term = byte_term(x)
    if term is None or _varies(term, range(-window.rank, 0)):
        return None
    if reducer is MAX and _has_integer_maximum(x) and _every_window_has_a_cell(window):
        return replace(term, ints=window_reduce(term.ints, window, MAX)).real()
    if reducer is not SUM:
        return None
    limit = term.limit * bounds(product(window.kernel))[1]
    wide = _accumulator(limit)
    sums = window_reduce(elementwise(minus, term.ints, term.zero, dtype=wide), window, SUM)
    return Term(sums, compact(np.zeros((), wide.numpy)), term.scale, limit).real()


# Data movement


def _in_rank(parameter: Tensor, rank: int) -> Tensor:
    return reshape(parameter, [*[1] * (rank - parameter.rank), *parameter.shape])


@shortcut(permute)
def _permute(x: Tensor, order: Iterable[int]) -> Tensor | None:
    if (term := exact_term(x)) is None:
        return None
    axes = list(order)
    zero, scale = (
        permute(_in_rank(p, x.rank), axes) if p.rank else p for p in (term.zero, term.scale)
    )
    return Term(permute(term.ints, axes), zero, scale, term.limit).real()


def _reshaped_parameter(parameter: Tensor, source: Shape, target: Shape) -> Tensor | None:
    """``parameter`` for the reshaped tensor, if it varies along one axis and that axis survives."""
    axes = [axis for axis in range(-parameter.rank, 0) if varies_along(parameter, axis)]
    if not axes:
        return reshape(parameter, [])
    inner = product(source[len(source) + axes[0] + 1 :])
    for axis, size in enumerate(target):
        if len(axes) == 1 and size == source[axes[0]] and product(target[axis + 1 :]) == inner:
            return reshape(parameter, [size, *[1] * (len(target) - axis - 1)])
    return None


@shortcut(reshape)
def _reshape(x: Tensor, shape: Shape) -> Tensor | None:
    if tuple(shape) == x.shape:
        return x
    origin = x.origin_as(Dequantized)
    if origin is None or len(origin.form.terms) != 1:
        return None
    (term,) = origin.form.terms
    ints = reshape(term.ints, shape)
    parameters = term.zero, term.scale, origin.form.offset
    zero, scale, offset = (_reshaped_parameter(p, x.shape, ints.shape) for p in parameters)
    if zero is None or scale is None or offset is None:
        return None
    term = Term(ints, zero, scale, term.limit)
    if origin.is_exact:
        return term.real()
    form = replace(origin.form, terms=(term,), offset=offset)
    return dequantized(reshape(origin.plain, ints.shape), form)


def _selecting(builder: Callable[..., Tensor]) -> None:
    """For a builder that only picks elements of its first argument."""

    @shortcut(builder)
    def pick(x: Tensor, *arguments: Any, **options: Any) -> Tensor | None:
        term = exact_term(x)
        if term is None or not term.is_per_tensor:
            return None
        return replace(term, ints=builder(term.ints, *arguments, **options)).real()


_selecting(extract)
_selecting(take)


@shortcut(concat)
def _concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    terms = [term for x in parts if (term := exact_term(x)) is not None and term.is_per_tensor]
    if len(terms) == len(parts):
        first = terms[0]
        if all(
            t.ints.dtype is first.ints.dtype and same_parameters(t, first.zero, first.scale)
            for t in terms
        ):
            return replace(first, ints=concat([term.ints for term in terms], axis)).real()
    plain = concat(_plain(parts), axis)
    return plain.with_origin(Joined(plain, tuple(parts), axis))
