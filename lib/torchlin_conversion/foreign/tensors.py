"""Ops on whole tensors that have no indexing maps: softmax, packing, and computed elements."""

from __future__ import annotations

from collections.abc import Sequence

from torch_mlir import ir

from torchlin_conversion.builders.control import branch
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.normalization import softmax
from torchlin_conversion.builders.reshape import permute, reshape
from torchlin_conversion.builders.slicing import extract, pad
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.builders.window import is_inside
from torchlin_conversion.foreign.rewriting import (
    Result,
    Rule,
    body_of,
    mixed,
    yielded,
)
from torchlin_ir import emit
from torchlin_ir.dtypes import DType, stored_as
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Size, maximum, product, to_index


def _dtype_of(tensor: ir.Value) -> DType:
    return stored_as(str(tensor.type.element_type))


def _softmax(op: ir.Operation) -> list[Result]:
    return [softmax(Tensor.wrap(op.operands[0]), op.attributes["dimension"].value)]


def _packed_axes(op: ir.Operation, rank: int) -> list[list[int]]:
    """Lists, for each axis of the plain tensor, the packed axes that it is split into."""
    attributes = op.attributes
    outer = list(attributes["outer_dims_perm"]) if "outer_dims_perm" in attributes else []
    sources = [*(outer or range(rank)), *attributes["inner_dims_pos"]]
    return [[n for n, source in enumerate(sources) if source == axis] for axis in range(rank)]


def _pack(op: ir.Operation) -> list[Result]:
    x, out = map(Tensor.wrap, list(op.operands)[:2])
    groups = _packed_axes(op, x.rank)
    whole = [product(out.shape[n] for n in group) for group in groups]
    if op.attributes["operandSegmentSizes"][2]:
        missing = [maximum(wanted - size, 0) for wanted, size in zip(whole, x.shape, strict=True)]
        x = pad(x, [0] * x.rank, missing, Scalar.wrap(op.operands[2]))
    order = [n for group in groups for n in group]
    split = reshape(x.sized(whole), [out.shape[n] for n in order])
    return [permute(split, [order.index(n) for n in range(out.rank)])]


def _unpack(op: ir.Operation) -> list[Result]:
    x, out = map(Tensor.wrap, list(op.operands)[:2])
    groups = _packed_axes(op, out.rank)
    whole = [product(x.shape[n] for n in group) for group in groups]
    joined = reshape(permute(x, [n for group in groups for n in group]), whole)
    return [extract(joined, [0] * out.rank, out.shape)]


def _element_at(op: ir.Operation, at: Sequence[Size]) -> Scalar:
    (element,) = emit.inlined(body_of(op), list(map(to_index, at)))
    return Scalar(element, _dtype_of(op.result))


def _generate(op: ir.Operation) -> list[Result]:
    shape = mixed(op.result.type.shape, op.operands)
    return [generate(shape, _dtype_of(op.result), lambda *at: _element_at(op, at))]


def pad_amounts(op: ir.Operation) -> list[list[Size]]:
    """Gives what a ``tensor.pad`` adds before each axis, and after it."""
    operands = iter(list(op.operands)[1:])
    return [mixed(op.attributes[f"static_{side}"], operands) for side in ("low", "high")]


def _pad(op: ir.Operation) -> list[Result] | None:
    """Takes padding that is computed, or negative."""
    block, (fill,) = body_of(op), yielded(op)
    is_computed = fill in list(block.arguments) or any(
        x.name != "arith.constant" for x in emit.operations(block)[:-1]
    )
    static = (*op.attributes["static_low"], *op.attributes["static_high"])
    if not is_computed and all(n >= 0 or n == emit.DYNAMIC for n in static):
        return None
    x, (low, high) = Tensor.wrap(op.operands[0]), pad_amounts(op)

    def element(*at: Size) -> Scalar:
        source = [i - before for i, before in zip(at, low, strict=True)]
        inside = is_inside(source, x.shape)
        return branch(inside, lambda: [x[source]], lambda: [_element_at(op, at)])[0]

    return [generate(list(map(sum, zip(x.shape, low, high, strict=True))), x.dtype, element)]


def _reshape(op: ir.Operation) -> ir.Operation | None:
    """Lists the sizes one by one, so that they can be read."""
    sizes, index = op.operands[1], ir.IndexType.get()
    is_listed = emit.made_by(sizes, "tensor.from_elements") and sizes.type.element_type == index
    if is_listed or not sizes.type.has_static_shape or op.result.type.has_static_shape:
        return None
    listed = []
    for axis in range(sizes.type.shape[0]):
        size = emit.value("tensor.extract", sizes.type.element_type, sizes, emit.index(axis))
        listed.append(size if size.type == index else emit.value("arith.index_cast", index, size))
    kind = ir.RankedTensorType.get([len(listed)], index)
    op.operands[1] = emit.value("tensor.from_elements", kind, *listed)
    return op


RULES: dict[str, Rule] = {
    "linalg.softmax": _softmax,
    "linalg.pack": _pack,
    "linalg.unpack": _unpack,
    "tensor.generate": _generate,
    "tensor.pad": _pad,
    "tensor.reshape": _reshape,
}
