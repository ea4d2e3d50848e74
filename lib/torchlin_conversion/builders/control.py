"""Branches and loops over tensors and scalars.

A body is a Python function that emits IR. Nothing that it makes may be used outside, except through
what it returns. With scalars alone, all three also work inside a ``generic`` or ``generate``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

from torch_mlir import ir

from torchlin_conversion.builders.extents import limited_extents
from torchlin_conversion.builders.in_place import kept_in_place
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir import emit
from torchlin_ir.dtypes import BOOL, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Number, Scalar
from torchlin_ir.size import Dim, Size, bounds, maximum, minimum, to_index

#: Tensors and numbers. A number comes back as a ``Scalar``.
Values: TypeAlias = Sequence[Tensor | Number]


@dataclass(frozen=True)
class _Slot:
    """What holds for a value on every path. A size that differs is None; a scalar has no shape."""

    dtype: DType
    shape: tuple[Size | None, ...] | None

    @staticmethod
    def of(item: Tensor | Number) -> _Slot:
        if isinstance(item, Tensor):
            return _Slot(item.dtype, item.shape)
        return _Slot(Scalar.of(item).dtype, None)

    def joined(self, item: Tensor | Number, paths: str) -> _Slot:
        if self.shape is None and isinstance(item, (int, float)):
            return self
        other = _Slot.of(item)
        ranks = [None if slot.shape is None else len(slot.shape) for slot in (self, other)]
        if self.dtype is not other.dtype or ranks[0] != ranks[1]:
            raise Refusal(f"{paths} differ in rank or element type: {self} and {other}")
        if self.shape is None or other.shape is None:
            return self
        pairs = zip(self.shape, other.shape, strict=True)
        return _Slot(self.dtype, tuple(a if a == b else None for a, b in pairs))

    @property
    def type(self) -> ir.Type:
        if self.shape is None:
            return emit.type_(self.dtype.storage)
        sizes = [size if isinstance(size, int) else emit.DYNAMIC for size in self.shape]
        return ir.RankedTensorType.get(sizes, emit.type_(self.dtype.storage))

    def store(self, item: Tensor | Number) -> ir.Value:
        if not isinstance(item, Tensor):
            return Scalar.of(item, self.dtype).value
        value, kind = item.value, self.type
        return value if value.type == kind else emit.value("tensor.cast", kind, value)

    def load(self, value: ir.Value) -> Tensor | Scalar:
        if self.shape is None:
            return Scalar(value, self.dtype)
        pairs = zip(self.shape, Tensor.wrap(value, self.dtype).shape, strict=True)
        return Tensor(value, [found if size is None else size for size, found in pairs], self.dtype)

    def __str__(self) -> str:
        sizes = ("?" if size is None else str(size) for size in self.shape or ())
        return f"{self.dtype}[{','.join(sizes)}]"


def _joined(slots: Sequence[_Slot], items: Values, paths: str) -> list[_Slot]:
    if len(slots) != len(items):
        raise Refusal(f"{paths} differ in number: {len(slots)} and {len(items)}")
    return [slot.joined(item, paths) for slot, item in zip(slots, items, strict=True)]


def _store(slots: Sequence[_Slot], items: Values) -> list[ir.Value]:
    return [slot.store(item) for slot, item in zip(slots, items, strict=True)]


def _load(slots: Sequence[_Slot], values: Sequence[ir.Value]) -> list[Any]:
    return [slot.load(value) for slot, value in zip(slots, values, strict=True)]


def _end_step(
    slots: Sequence[_Slot], values: Sequence[ir.Value], received: Sequence[ir.Value]
) -> None:
    steady = {
        n: Tensor(received[n], [size for size in slot.shape if size is not None], slot.dtype)
        for n, slot in enumerate(slots)
        if slot.shape is not None and None not in slot.shape
    }
    emit.op("scf.yield", kept_in_place(values, steady))


@contextmanager
def draft(*types: ir.Type) -> Iterator[ir.Block]:
    """A block that is thrown away on leaving, unless it has been moved to a region by then."""
    holder = emit.op("scf.execute_region", regions=1)
    try:
        yield holder.regions[0].blocks.append(*types)
    finally:
        holder.erase()


def branch(
    condition: Scalar | bool, then: Callable[[], Values], otherwise: Callable[[], Values]
) -> list[Any]:
    """The results of one of two bodies. They agree in rank and dtype; their sizes may differ."""
    condition = Scalar.of(condition, BOOL)
    if condition.is_constant:
        taken = then() if condition.known else otherwise()
        return [item if isinstance(item, Tensor) else Scalar.of(item) for item in taken]
    with draft() as first, draft() as second:
        with ir.InsertionPoint(first), limited_extents(first):
            a = then()
        with ir.InsertionPoint(second), limited_extents(second):
            b = otherwise()
        # A Python number takes the dtype of the other branch.
        typed = [y if isinstance(x, (int, float)) else x for x, y in zip(a, b, strict=False)]
        paths = "the results of the branches"
        slots = _joined(_joined([*map(_Slot.of, [*typed, *a[len(b) :]])], b, paths), a, paths)
        op = emit.op("scf.if", [condition.value], [slot.type for slot in slots], 2)
        for region, block, items in zip(op.regions, (first, second), (a, b), strict=True):
            with ir.InsertionPoint(block):
                emit.op("scf.yield", _store(slots, items))
            block.append_to(region)
    return _load(slots, list(op.results))


_STEP = "the values before and after a step of the loop"
#: This many steps take no time to speak of, even if they are in vain.
_FEW_STEPS = 2**12


def has_elements(x: Tensor) -> Size:
    """1, or 0 if ``x`` is empty."""
    least: Size = 1
    return reduce(minimum, x.shape, least)


def unless_empty(count: Size, *tensors: Tensor) -> Size:
    """``count``, which may be cut down to 1 if none of ``tensors`` has an element."""
    if bounds(count)[1] <= _FEW_STEPS:
        return count
    occupied = reduce(maximum, map(has_elements, tensors))
    return count if occupied == 1 else minimum(count, maximum(count * occupied, 1))


def for_loop(count: Size, initial: Values, body: Callable[..., Values]) -> list[Any]:
    """Runs ``carried = body(step, *carried)`` for each ``step``, a size, in ``range(count)``.

    Carried values keep their rank and dtype. Their sizes may change: ``body`` is then called again.
    A loop that carries only empty tensors has nothing to compute, and stops after one step.
    """
    most = bounds(count)[1]
    if most <= 0:
        return [item if isinstance(item, Tensor) else Scalar.of(item) for item in initial]
    slots = [_Slot.of(item) for item in initial]
    types = [slot.type for slot in slots]
    with draft(ir.IndexType.get(), *types) as block:
        step, *carried = block.arguments
        with ir.InsertionPoint(block), limited_extents(block):
            results = body(Dim.of(step, 0, most - 1), *_load(slots, carried))
        if _joined(slots, results, _STEP) == slots:
            with ir.InsertionPoint(block):
                _end_step(slots, _store(slots, results), carried)
            tensors = [item for item in initial if isinstance(item, Tensor)]
            if tensors and len(tensors) == len(initial):
                count = unless_empty(count, *tensors)
            limits = [emit.index(0), to_index(count), emit.index(1)]
            op = emit.op("scf.for", limits + _store(slots, initial), types, 1)
            block.append_to(op.regions[0])
            return _load(slots, list(op.results))

    # MLIR's folds of scf.for assume that no carried size changes.
    def counting(step: Scalar, *carried: Any) -> Values:
        number = Dim.of(to_index(step.size), 0, most - 1)
        return [step + 1, *body(number, *carried)]

    return while_loop(lambda step, *_: step < count, [0, *initial], counting)[1:]


def while_loop(
    condition: Callable[..., Scalar | bool], initial: Values, body: Callable[..., Values]
) -> list[Any]:
    """Runs ``carried = body(*carried)`` while ``condition(*carried)``. See ``for_loop``.

    To bufferize, a tensor needs one position in both regions of an ``scf.while``, and MLIR drops
    what a region does not use. So tensors come first, and the condition is carried last.
    """
    slots = [_Slot.of(item) for item in initial]
    flag = _Slot(BOOL, None)
    order = sorted(range(len(slots)), key=lambda n: slots[n].shape is None)

    def stored(items: Values) -> list[ir.Value]:
        values = _store(slots, items)
        given = [
            x if isinstance(x, Tensor) else Scalar.of(x, s.dtype)
            for x, s in zip(items, slots, strict=True)
        ]
        return [*(values[n] for n in order), flag.store(condition(*given))]

    def loaded(values: Sequence[ir.Value]) -> list[Any]:
        by_position = dict(zip(order, values, strict=False))
        return _load(slots, [by_position[n] for n in range(len(slots))])

    while True:
        types = [*(slots[n].type for n in order), flag.type]
        with draft(*types) as block:
            with ir.InsertionPoint(block), limited_extents(block):
                results = body(*loaded(list(block.arguments)))
            if (wider := _joined(slots, results, _STEP)) != slots:
                slots = wider
                continue
            with ir.InsertionPoint(block):
                _end_step([slots[n] for n in order], stored(results), list(block.arguments))
            op = emit.op("scf.while", stored(initial), types, 2)
            with emit.body(op, types) as arguments:
                emit.op("scf.condition", [flag.load(arguments[-1]).value, *arguments])
            block.append_to(op.regions[1])
            return loaded(list(op.results))
