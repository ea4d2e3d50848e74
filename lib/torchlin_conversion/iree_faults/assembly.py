"""Guards the ops that put a tensor together from parts.

IREE overwrites an input of the model that a ``tensor.insert_slice`` writes into, and gives wrong
values for a strided one that is then padded. It mistypes a ``tensor.concat`` whose dynamic sizes
have a static sum. It miscompiles a ``tensor.from_elements`` of booleans, or of rank 2 or more,
and has no ``tensor.splat``. A ``tensor.insert`` also writes the elements after its own.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_conversion.builders.control import branch
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.slicing import by_axis, insert
from torchlin_conversion.builders.structured import blank, generic, loop_index
from torchlin_conversion.builders.tensor import Shape, Tensor, filled
from torchlin_conversion.iree_faults.reading import producer
from torchlin_ir import emit
from torchlin_ir.dtypes import stored_as
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar, equal, where
from torchlin_ir.size import Dim, Size, maximum, minimum, to_index

_OWN_MEMORY = ("tensor.empty", "linalg.fill", "tensor.insert_slice", "arith.constant")


def _cannot_be_input(value: ir.Value, merged: set[ir.Value]) -> bool:
    if isinstance(value.owner, ir.Block):
        return bool(value.owner.owner.operation.name != "func.func")
    op = value.owner.operation
    if op.name == "scf.if":
        ends = [emit.operations(region.blocks[0])[-1] for region in op.regions]
        position = ir.OpResult(value).result_number
        return all(_cannot_be_input(end.operands[position], merged) for end in ends)
    if op.name == "tensor.cast":
        return _cannot_be_input(op.operands[0], merged)
    return op.name in _OWN_MEMORY or value in merged


def _placement(op: ir.Operation) -> list[list[Size]]:
    """The starts, sizes and steps of a ``tensor.insert_slice``."""
    given = iter(list(op.operands)[2:])
    return [
        [Dim.of(next(given)) if n == emit.DYNAMIC else n for n in op.attributes[f"static_{name}"]]
        for name in ("offsets", "sizes", "strides")
    ]


def _merged(x: Tensor, part: Tensor, starts: Shape, sizes: Shape, steps: Shape) -> Tensor:
    """``insert`` as a kernel over all of ``x``. ``part`` may lack axes of size 1."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        if len(kept) < part.rank and (size != 1 or part.shape[len(kept)] == 1):
            kept.append(axis)

    def element(old: Scalar, _: Scalar) -> Scalar:
        inside, source = Scalar.of(True), []
        for axis, (start, size, step) in enumerate(zip(starts, sizes, steps, strict=True)):
            offset = loop_index(axis, x.shape[axis]) - start
            whole = size == x.shape[axis]
            source.append(offset if whole else minimum(maximum(offset, 0) // step, size - 1))
            inside &= whole or equal(source[-1] * step, offset) & (Scalar.of(size) > 0)
        at = [source[axis] for axis in kept]
        if part.is_static:
            return where(inside, part[at], old)
        return branch(inside, lambda: [part[at]], lambda: [old])[0]  # It may be empty.

    every = range(x.rank)
    return generic(x.rank, [(x, every)], [(blank(x.shape, x.dtype), every)], element)[0]


def _replace(op: ir.Operation, x: Tensor) -> None:
    op.result.replace_all_uses_with(x.value)
    op.erase()


def has_dtype(tensor: ir.Value) -> bool:
    element = str(tensor.type.element_type)
    try:
        return stored_as(element).storage == element
    except Refusal:
        return False


def _of_kind(root: ir.Operation, name: str) -> list[ir.Operation]:
    return [op for op in emit.walk(root) if op.name == name and has_dtype(op.result)]


def guard_inserts(root: ir.Operation) -> None:
    for op in _of_kind(root, "tensor.insert"):
        element, target, *at = op.operands
        with ir.InsertionPoint(op), op.location:
            x, ones = Tensor.wrap(target), [1] * len(at)
            part = Tensor.of([Scalar(element, x.dtype)], x.dtype, ())
            result = _merged(x, part, list(map(Dim.of, at)), ones, ones)
        _replace(op, result)
    merged: set[ir.Value] = set()
    for op in _of_kind(root, "tensor.insert_slice"):
        starts, sizes, steps = _placement(op)
        if all(step == 1 for step in steps) and _cannot_be_input(op.operands[1], merged):
            continue
        with ir.InsertionPoint(op), op.location:
            part, x = Tensor.wrap(op.operands[0]), Tensor.wrap(op.operands[1])
            result = _merged(x, part, starts, sizes, steps)
        merged.add(result.value)
        _replace(op, result)


def _is_mistyped(concat: ir.Operation) -> bool:
    """Whether the sizes that IREE finds for the parts may give another type than the result's."""
    axis = concat.attributes["dim"].value
    if axis == 0 and "tensor.cast" in map(producer, concat.operands):
        return True
    has_dynamic_part = any(x.type.is_dynamic_dim(axis) for x in concat.operands)
    return has_dynamic_part and not concat.result.type.is_dynamic_dim(axis)


def guard_concats(root: ir.Operation) -> None:
    for op in filter(_is_mistyped, _of_kind(root, "tensor.concat")):
        axis, sizes = op.attributes["dim"].value, op.result.type.shape
        with ir.InsertionPoint(op), op.location:
            parts = [Tensor.wrap(x) for x in op.operands]
            whole = by_axis([axis], [sum(x.shape[axis] for x in parts)], parts[0].shape)
            pairs = zip(whole, sizes, strict=True)
            shape = [Dim.of(to_index(n)) if size == emit.DYNAMIC else size for n, size in pairs]
            result = blank(shape, parts[0].dtype)
            start: Size = 0
            for x in parts:
                result = insert(result, x, by_axis([axis], [start], [0] * x.rank))
                start += x.shape[axis]
        _replace(op, result)


def _selected(items: list[Scalar], shape: Shape) -> Tensor:
    def element(*at: Size) -> Scalar:
        position: Size = 0
        for index, size in zip(at, shape, strict=True):
            position = position * size + index
        result = items[0]
        for n, item in enumerate(items[1:], 1):
            result = where(equal(position, n), item, result)
        return result

    return generate(shape, items[0].dtype, element)


def guard_elements(root: ir.Operation) -> None:
    for op in _of_kind(root, "tensor.from_elements"):
        shape, element = op.result.type.shape, str(op.result.type.element_type)
        if len(op.operands) and (len(shape) > 1 or element == "i1"):
            with ir.InsertionPoint(op), op.location:
                result = _selected([Scalar(x, stored_as(element)) for x in op.operands], shape)
            _replace(op, result)
    for op in _of_kind(root, "tensor.splat"):
        element, *given = op.operands
        dtype, sizes = stored_as(str(element.type)), iter(given)
        shape = [Dim.of(next(sizes)) if n == emit.DYNAMIC else n for n in op.result.type.shape]
        with ir.InsertionPoint(op), op.location:
            result = Tensor(filled(shape, Scalar(element, dtype)), shape, dtype)
        _replace(op, result)
