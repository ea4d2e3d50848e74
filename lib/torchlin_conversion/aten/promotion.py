"""PyTorch's type promotion, and elementwise ops that follow it."""

import functools
from collections.abc import Callable
from typing import TypeAlias

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.dtypes import BOOL, C64, C128, F32, F64, I16, I64, U8, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Number, Scalar

Operand: TypeAlias = Tensor | Number
Element: TypeAlias = Callable[..., Scalar]

_CATEGORY = {"bool": 0, "uint": 1, "int": 1, "float": 2, "complex": 3}
#: What a Python number of each category counts as.
_DEFAULT = (BOOL, I64, F32, C64)


def promote_types(a: DType, b: DType) -> DType:
    """``torch.promote_types``."""
    low, high = sorted((a, b), key=lambda x: (_CATEGORY[x.kind], x.bits, x.kind))
    if low is high or _CATEGORY[low.kind] < _CATEGORY[high.kind]:
        return C128 if low is F64 and high.is_complex else high
    if low.is_narrow or any(x.kind == "uint" and x is not U8 for x in (low, high)):
        raise Refusal(f"PyTorch has no common type for {a} and {b}")
    if low.bits == high.bits:
        return F32 if low.is_float else I16
    return high


def result_type(*operands: Operand | None) -> DType:
    """``torch.result_type``: a tensor of rank 0, and then a number, only raises the category."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    numbers = [Scalar.of(x) for x in operands if x is not None and not isinstance(x, Tensor)]
    tiers = [
        [x.dtype for x in tensors if x.rank],
        [x.dtype for x in tensors if not x.rank],
        [_DEFAULT[_CATEGORY[x.dtype.kind]] for x in numbers],
    ]
    result, *weaker = (functools.reduce(promote_types, tier) for tier in tiers if tier)
    for dtype in weaker:
        if dtype.is_complex and result.is_float:
            result = C128 if result is F64 else C64
        elif _CATEGORY[dtype.kind] > _CATEGORY[result.kind]:
            result = dtype
    return result


def rounded(x: Operand, dtype: DType) -> Operand:
    """A number or a tensor of rank 0 as ``dtype``, for the kernels that keep no extra digits."""
    if isinstance(x, Tensor):
        return x if x.rank else x.to(dtype)
    return Scalar.of(x, dtype)


def require_in_range(dtype: DType, *operands: Operand | None) -> None:
    """Refuses an integer that ``dtype`` cannot hold, for the ops where eager mode does."""
    least = dtype.lowest if dtype.kind == "int" else -dtype.highest
    for x in operands:
        if dtype.is_integer and isinstance(x, int) and not least <= x <= dtype.highest:
            raise Refusal(f"{x} is not a value of type {dtype}")


def pointwise(
    element: Element, dtype: DType, *operands: Operand | None, result: DType | None = None
) -> Tensor:
    """Applies ``element`` to operands promoted to ``dtype``, in that type's accumulator.

    A number that meets an f16 tensor keeps the precision of f32, unless it is ``rounded`` first.
    """
    wide = dtype.accumulator
    rounds = [isinstance(x, Tensor) and x.rank > 0 for x in operands]

    def body(*given: Number | None) -> Scalar:
        return element(
            *(
                None if x is None else Scalar.of(x, dtype if first else wide).to(wide)
                for x, first in zip(given, rounds, strict=True)
            )
        )

    return elementwise(body, *operands, dtype=result or dtype, widen=False)


def predicate(element: Element, *operands: Operand) -> Tensor:
    """Applies a test to operands that are all rounded to their common type."""
    dtype = result_type(*operands)

    def body(*given: Number) -> Scalar:
        return element(*(Scalar.of(x, dtype).to(dtype.accumulator) for x in given))

    return elementwise(body, *operands, dtype=BOOL, widen=False)
