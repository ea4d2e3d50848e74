"""Tensors described by one element: ``elementwise``, ``generate``, and broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch_mlir import ir

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.derived import fusible
from torchlin_conversion.builders.linalg import Access
from torchlin_conversion.builders.structured import blank, generic, loop_index
from torchlin_conversion.builders.tensor import FOLD_LIMIT, Origin, Shape, Tensor, full
from torchlin_ir import emit
from torchlin_ir.dtypes import F32, DType
from torchlin_ir.errors import Misfit
from torchlin_ir.scalar import Number, Scalar, equal, where
from torchlin_ir.size import Dim, Size, bounds, maximum, minimum

_strict: ContextVar[bool] = ContextVar("strict_sizes", default=False)


@contextmanager
def strict_sizes(strict: bool) -> Iterator[None]:
    """While set, a dynamic size never broadcasts. ``torch.export`` promises that; ONNX does not."""
    token = _strict.set(strict)
    try:
        yield
    finally:
        _strict.reset(token)


def _stretches(size: Size, target: Size) -> bool:
    """Whether a dynamic ``size`` may turn out to be 1 while ``target`` is not."""
    if not isinstance(size, Dim) or size == target or _strict.get() or bounds(size)[0] > 1:
        return False
    # A table that is sliced to a dynamic length, min(length, 512), is 1 only when the length is.
    for a, b in (size, target), (target, size):
        atom = a.atom if isinstance(a, Dim) else None
        if atom and atom.kind == "minsi" and atom.args[0] == b and bounds(atom.args[1])[0] > 1:
            return False
    return True


def _broadcast_size(a: Size, b: Size) -> Size:
    if a in (1, b) or b == 1:
        return b if a == 1 else a
    if not _stretches(a, b) and not _stretches(b, a):
        return same_size(a, b, "sizes that must broadcast")
    require(equal(a, b) | equal(a, 1) | equal(b, 1), "sizes that must broadcast differ")
    if not _stretches(a, b) or not _stretches(b, a):
        return b if _stretches(a, b) else a
    return maximum(a, b) * minimum(minimum(a, b), 1)  # 1 and 0 broadcast to 0.


def broadcast_shapes(*shapes: Shape) -> list[Size]:
    """The shape that ``shapes`` broadcast to, by NumPy's rules."""
    result: list[Size] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            result[axis] = _broadcast_size(result[axis], size)
    return result


def broadcast_access(x: Tensor, shape: Shape) -> tuple[Tensor, Access]:
    """``x`` as an operand of a generic whose first loops run over ``shape``."""
    lead = len(shape) - x.rank
    pairs = list(zip(x.shape, shape[lead:], strict=True))
    target = [1 if size == 1 else wanted for size, wanted in pairs]
    if any(_stretches(*pair) for pair in pairs):
        source = x

        def read(*at: Size) -> Scalar:
            steps = zip(at, pairs, strict=True)
            return source[[where(equal(p[0], 1), 0, i) if _stretches(*p) else i for i, p in steps]]

        x = generate(target, x.dtype, read)
    stays = [size == 1 and wanted != 1 for size, wanted in pairs]
    return x.sized(target), [None if stay else lead + n for n, stay in enumerate(stays)]


@dataclass(frozen=True)
class Broadcast(Origin):
    """A tensor only repeats ``source``."""

    source: Tensor


def broadcast_to(x: Tensor, shape: Shape) -> Tensor:
    """``x`` stretched to ``shape``."""
    if len(shape) < x.rank:
        raise Misfit(f"{x} cannot be broadcast to rank {len(shape)}")
    for size, wanted in zip(x.shape[::-1], shape[::-1], strict=False):
        fits = equal(size, wanted) | (equal(size, 1) if _stretches(size, wanted) else size == 1)
        require(fits, f"{x} cannot be broadcast to {list(shape)}")
    if tuple(shape) == x.shape:
        return x
    if (splat := x.splat) is not None:
        return full(shape, splat, x.dtype)
    if x.known is not None and _is_small(shape):
        return Tensor.constant(np.broadcast_to(x.known, [int(n) for n in shape]), x.dtype)
    out = (blank(shape, x.dtype), range(len(shape)))
    (result,) = generic(len(shape), [broadcast_access(x, shape)], [out], lambda a, _: a)
    return result.with_origin(Broadcast(x))


def _is_small(shape: Shape) -> bool:
    sizes = [size for size in shape if isinstance(size, int)]
    return len(sizes) == len(shape) and int(np.prod(sizes, dtype=object)) <= FOLD_LIMIT


def generate(shape: Shape, dtype: DType, element: Callable[..., Number]) -> Tensor:
    """The tensor that holds ``element(i, j, ...)`` at each index. Indices are sizes."""

    def body(_: Scalar) -> Scalar:
        return Scalar.of(element(*(loop_index(*pair) for pair in enumerate(shape))), dtype)

    return generic(len(shape), [], [(blank(shape, dtype), range(len(shape)))], body)[0]


@contextmanager
def _scratch() -> Iterator[None]:
    """Emits into a block that is then thrown away."""
    holder = emit.op("scf.execute_region", regions=1)
    try:
        with ir.InsertionPoint(holder.regions[0].blocks.append()):
            yield
    finally:
        holder.erase()


def _fold(body: Callable[..., Scalar], tensors: Sequence[Tensor], shape: Shape) -> Tensor | None:
    """Evaluates ``body`` at compile time, if the operands are known and small, or splats."""
    if any(x.known is None for x in tensors) or 0 in shape:
        return None
    with _scratch():
        if all(x.splat is not None for x in tensors):
            one = body(*(x.splat for x in tensors))
            return None if one.known is None else full(shape, one, one.dtype)
        if not _is_small(shape):
            return None
        sizes = [int(size) for size in shape]
        columns = [broadcast_to(x, sizes).items() for x in tensors]
        results = []
        for row in zip(*columns, strict=True):
            results.append(body(*row))
            if results[-1].known is None:
                return None
    return Tensor.of(results, results[0].dtype, sizes)


@fusible
def elementwise(
    element: Callable[..., Number], *operands: Any, dtype: DType | None = None, widen: bool = True
) -> Tensor:
    """Applies ``element`` to the broadcast ``operands``.

    Each tensor arrives as a ``Scalar``; any other operand arrives as it is. f16 and bf16 elements
    arrive as f32, unless ``widen`` is off, and an f32 result is then rounded back. ``dtype``
    converts the result.
    """
    tensors = [x for x in operands if isinstance(x, Tensor)]
    shape = broadcast_shapes(*(x.shape for x in tensors))
    floats = {x.dtype for x in tensors if x.dtype.is_float}

    def body(*elements: Scalar) -> Scalar:
        given = iter(e.to(e.dtype.accumulator) if widen else e for e in elements)
        result = Scalar.of(
            element(*(next(given) if isinstance(x, Tensor) else x for x in operands))
        )
        if dtype is None and widen and result.dtype is F32 and len(floats) == 1:
            narrow = next(iter(floats))
            return result.to(narrow if narrow.accumulator is F32 else F32)
        return result.to(dtype or result.dtype)

    if (folded := _fold(body, tensors, shape)) is not None:
        return folded
    result_type = dtype
    if result_type is None:
        with _scratch():
            unknown = (Scalar(Scalar.of(1, x.dtype).value, x.dtype) for x in tensors)
            result_type = body(*unknown).dtype
    splats = [x.splat if x.is_constant else None for x in tensors]
    inputs = [broadcast_access(x, shape) for x, s in zip(tensors, splats, strict=True) if s is None]

    def with_splats(*elements: Scalar) -> Scalar:
        given = iter(elements)
        return body(*(next(given) if splat is None else splat for splat in splats))

    out = (blank(shape, result_type), range(len(shape)))
    return generic(len(shape), inputs, [out], with_splats)[0]
