"""The ops that see how a tensor lies in memory.

A compiled tensor has values but no strides. So these ops are answered from the layouts that PyTorch
traced, and reach their rules with an operand that is the whole storage, in memory order.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin.frontends.torch import private
from torchlin.frontends.torch.values import (
    arithmetic,
    call,
    known_size,
    tensor_type,
    type_of,
    value_of,
)

_OUTSIDE = "it reads memory that lies outside its operand"
_QUERIES = ("aten.sym_stride.int", "aten.sym_storage_offset", "aten.sym_is_contiguous")
_STRIDED = ("aten.as_strided", "aten.as_strided_copy", "aten.as_strided_scatter")
LAYOUT_OPS = (*_STRIDED, *_QUERIES)


def base_of(node: Any) -> Any:
    """The node whose storage ``node`` is a view of."""
    while node.op == "call_function":
        source = node.args[0] if node.target is operator.getitem else node
        is_op = isinstance(source.target, private.OpOverload)
        returns = private.schema_of(source.target).returns if is_op else []
        if not returns or returns[0].alias_info is None:
            break
        dtype = source.args[0].meta["val"].dtype
        if getattr(node.meta["val"], "dtype", dtype) != dtype:
            break  # Strides count elements of another type from here on.
        node = source.args[0]
    return node


def checks_of_layout(graph: Any) -> set[Any]:
    """The nodes that only check the storage offset of a view, which may depend on data."""
    found = set()
    offset = torch.ops.aten.sym_storage_offset.default
    for query in graph.find_nodes(op="call_function", target=offset):
        reached = [query]
        for node in reached:
            reached += [user for user in node.users if user not in reached]
        if not any(
            node.op == "output" or hasattr(node.meta.get("val"), "shape") for node in reached
        ):
            found.update(reached)
    return found


def memory_order(tensor: Any) -> list[int] | None:
    """The axes from outermost to innermost, if the elements have no gaps and do not overlap."""
    if any(known_size(size) == 0 for size in tensor.shape):
        return list(range(tensor.ndim))
    order = [axis for axis, size in enumerate(tensor.shape) if known_size(size) == 1]
    step = 1
    while left := [axis for axis in range(tensor.ndim) if axis not in order]:
        inner = next(
            (a for a in left if private.statically_known_true(tensor.stride(a) == step)), None
        )
        if inner is None:
            return None
        order.insert(0, inner)
        step = step * tensor.shape[inner]
    return order


def transposition(example: Any) -> list[int] | None:
    """The order of axes that makes a tensor contiguous, if there is one and it is not already."""
    is_plain = isinstance(example, torch.Tensor) and example.layout is torch.strided
    order = memory_order(example) if is_plain else None
    long = [axis for axis in order or () if known_size(example.shape[axis]) != 1]
    if long == sorted(long):
        return None
    return [axis for axis in range(example.ndim) if axis not in long] + long


def inverse_of(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def reads_at_fixed_offset(graph: Any) -> bool:
    """Whether a result depends on where in its storage an input starts, and assumes that place."""
    for node in graph.nodes:
        if str(node.target).removesuffix(".default") in _STRIDED:
            base, last = base_of(node.args[0]), len(private.schema_of(node.target).arguments) - 1
            offset = node.args[last] if node.args[last:] else node.kwargs.get("storage_offset")
            is_fixed = known_size(base.meta["val"].storage_offset()) is not None
            if offset is not None and base.op == "placeholder" and is_fixed:
                return True
    return False


def _positions(base: Any, shape: Sequence[Any], strides: Sequence[Any], offset: Any) -> Any:
    """For each element of a view, its place among the elements of ``base``, which has gaps."""
    layouts = [(base.shape, base.stride(), base.storage_offset()), (shape, strides, offset)]
    numbers = [n for sizes, steps, start in layouts for n in (*sizes, *steps, start)]
    if not all(isinstance(number, int) for number in numbers):
        raise ModelError(
            "its operand has dynamic sizes and gaps in memory; call .contiguous() first"
        )
    ends = [o + sum(n * s for n, s in zip(ns, ss, strict=True)) for ns, ss, o in layouts]
    own, wanted = (torch.arange(max(ends) + 1).as_strided(*layout) for layout in layouts)
    places = torch.full([max(ends) + 1], -1).index_put([own.flatten()], torch.arange(own.numel()))
    if (places[wanted] < 0).any():
        raise ModelError(_OUTSIDE)
    return places[wanted]


def import_layout_op(
    name: str, arguments: Sequence[Any], result: Any, operand: Callable[[Any], Any]
) -> ir.Value:
    """Emits one of ``LAYOUT_OPS``. ``operand`` turns nodes and symbolic sizes into IR values."""
    if name in _QUERIES:
        return value_of(operand(result))
    view, *written, shape, strides, offset = arguments
    node = base_of(view)
    seen, base = view.meta["val"], node.meta["val"]
    offset = seen.storage_offset() if offset is None else offset
    order = memory_order(base)
    if order is None:
        if written:
            raise ModelError("its operand has gaps in memory; call .contiguous() first")
        flat = call("aten.view", [operand(node), [-1]], [tensor_type([base.numel()], base.dtype)])
        places = _positions(base, shape, strides, offset)
        return call("aten.index.Tensor", [*flat, [places]], [type_of(result)])[0]

    def start(position: Any) -> Any:
        parts = operand([position, base.storage_offset()])
        if not all(isinstance(part, int) for part in parts):
            return arithmetic("sub", parts)
        if parts[0] < parts[1]:
            raise ModelError(_OUTSIDE)
        return parts[0] - parts[1]

    storage, kind = operand(node), tensor_type([base.shape[axis] for axis in order], base.dtype)
    if order != sorted(order):
        (storage,) = call("aten.permute", [storage, order], [kind])
    if written:
        layout = [*operand([*written, shape, strides]), start(offset)]
        (storage,) = call(name, [storage, *layout], [kind])
        if view is node:
            return call("aten.permute", [storage, inverse_of(order)], [type_of(result)])[0]
        shape, strides, offset = seen.shape, seen.stride(), seen.storage_offset()
    layout = [*operand([shape, strides]), start(offset)]
    return call("aten.as_strided", [storage, *layout], [type_of(result)])[0]
