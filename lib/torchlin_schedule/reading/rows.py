"""Computes only the rows that a slice keeps.

A decoder gives the logits of its last token, and a classifier reads its first. The products and
norms before such a slice treat each row on its own, so the slice can move up past them.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from typing import TypeAlias

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.composites import COMPOSITE, calls_in, composites_of, inline_call
from torchlin_ir.size import Dim, Size, dynamic_part, static_part
from torchlin_schedule import tuning
from torchlin_schedule.reading.portable import restore, sizes_of
from torchlin_schedule.reading.slices import extracted, mixed, with_placement
from torchlin_schedule.reading.structured import indexing_of
from torchlin_schedule.reading.values import CONSTANT_TENSORS, Unsupported, number_of, producer

#: For each operand that has the axis in question: where it has it.
_Axes: TypeAlias = dict[int, int]


def _bound(size: Size) -> float | None:
    """Finds a number that ``size`` is, or is clamped to."""
    if not isinstance(size, Dim):
        return size
    op = producer(size.atom.args[0]) if size.atom else None
    return number_of(op.operands[1]) if op and op.name == "arith.minsi" else None


def _is_short(size: Size, whole: int) -> bool:
    """Tells whether a slice keeps at most half an axis, or a bounded part of a dynamic one."""
    if not isinstance(size, Dim):
        return size > 0 and (whole == emit.DYNAMIC or 2 * size <= whole)
    return whole == emit.DYNAMIC and _bound(size) is not None


def _through_reshape(op: ir.Operation, axis: int) -> _Axes | None:
    """Follows ``axis`` to a reshape's operand.

    The axis must be the only one in its group that may be longer than 1.
    """
    groups = [[n.value for n in group] for group in op.attributes["reassociation"]]
    if op.name == "tensor.collapse_shape":
        long = [n for n in groups[axis] if op.operands[0].type.shape[n] != 1]
        return {0: long[0]} if len(long) == 1 else None
    number = next((n for n, group in enumerate(groups) if axis in group), None)
    if number is None or [n for n in groups[number] if op.result.type.shape[n] != 1] != [axis]:
        return None
    return {0: number}


def _loops(op: ir.Operation) -> list[list[int | None]] | None:
    """Gives the loop of each axis of each operand; None if an index is neither a loop nor 0."""
    try:
        indexing = indexing_of(op)[1]
    except Unsupported:
        return None
    if any(x[0] != "loop" and x != ("number", 0) for each in indexing for x in each):
        return None
    return [[x[1] if x[0] == "loop" else None for x in each] for each in indexing]


def _is_product(loops: list[list[int | None]]) -> bool:
    return len(loops) == 3 and bool({*loops[0]} & {*loops[1]} - {*loops[2], None})


def _is_batched(op: ir.Operation) -> bool:
    loops = (_loops(op) or []) if op.name.startswith("linalg.") else []
    return _is_product(loops) and bool({*loops[0]} & {*loops[1]} & {*loops[2]} - {None})


def _counted_loops(root: ir.Operation) -> set[int]:
    """Finds the loops whose index a body reads."""
    return {x.attributes["dim"].value for x in emit.walk(root) if x.name == "linalg.index"}


def _through(op: ir.Operation, axis: int) -> _Axes | None:
    """Finds how ``op`` can make just a part of ``axis``, if it can."""
    if op.name in ("tensor.collapse_shape", "tensor.expand_shape"):
        return _through_reshape(op, axis)
    loops = _loops(op) if op.name.startswith("linalg.") and len(op.results) == 1 else None
    loop = None if loops is None else loops[-1][axis]
    if loops is None or loop is None:
        return None
    if loop in _counted_loops(op) or any(each.count(loop) > 1 for each in loops):
        return None
    if _is_product(loops):  # Only its rows.
        is_row = loop in loops[0] and loop not in loops[1]
        if not is_row or any(emit.made_by(op.operands[0], x) for x in CONSTANT_TENSORS):
            return None
    return {n: each.index(loop) for n, each in enumerate(loops) if loop in each}


def _ops_before(
    cut: ir.Operation,
    axis: int,
    order: dict[ir.Operation, int],
    ops: list[ir.Operation],
    batched: bool = True,
) -> dict[ir.Operation, tuple[int, _Axes]]:
    """Finds the ops of which only the part that ``cut`` keeps is needed, the last one first."""
    found: dict[ir.Operation, tuple[int, _Axes]] = {cut: (axis, {0: axis})}
    pending = [-order.get(producer(cut.operands[0]), -1)]
    while pending:
        number = -heapq.heappop(pending)
        if number < 0:
            break
        op = ops[number]
        if op in found or len(op.results) != 1 or (not batched and _is_batched(op)):
            continue
        uses = ((x.owner.operation, x.operand_number) for x in op.result.uses)
        wanted, *others = {found[user][1].get(n) if user in found else None for user, n in uses}
        axes = None if wanted is None or others else _through(op, wanted)
        if wanted is not None and axes is not None:
            found[op] = wanted, axes
            for n in axes:
                heapq.heappush(pending, -order.get(producer(op.operands[n]), -1))
    del found[cut]
    if sum(map(_is_batched, found)) % 2:  # The two products of attention must stay alike.
        return _ops_before(cut, axis, order, ops, batched=False)
    return found


def _move_up(
    cut: ir.Operation,
    axis: int,
    start: Size,
    size: Size,
    found: dict[ir.Operation, tuple[int, _Axes]],
) -> ir.Value:
    """Makes the source of ``cut`` anew, with only ``size`` steps of ``axis`` from ``start``."""
    parts: dict[tuple[ir.Value, int], ir.Value] = {}

    def kind(x: ir.Value, axis: int) -> ir.Type:
        shape = [*x.type.shape[:axis], *static_part([size]), *x.type.shape[axis + 1 :]]
        return ir.RankedTensorType.get(shape, x.type.element_type)

    def again(op: ir.Operation, axis: int, axes: _Axes) -> ir.Value:
        operands = [part(x, axes[n]) if n in axes else x for n, x in enumerate(op.operands)]
        if op.name == "tensor.expand_shape":
            shape = mixed(op.attributes["static_output_shape"], iter(operands[1:]))
            shape[axis] = size
            attributes = {name: op.attributes[name] for name in op.attributes}
            attributes["static_output_shape"] = emit.i64s(static_part(shape))
            operands = [operands[0], *dynamic_part(shape)]
            return emit.value(op.name, kind(op.result, axis), *operands, **attributes)
        new = op.clone().operation
        for n in axes:
            new.operands[n] = operands[n]
        new.result.set_type(kind(op.result, axis))
        return new.result

    def part(x: ir.Value, axis: int) -> ir.Value:
        if (x, axis) not in parts:
            if (fill := emit.made_by(x, "linalg.fill")) is not None:
                parts[x, axis] = again(fill, axis, {1: axis})
                return parts[x, axis]
            sizes = sizes_of(x)
            sizes[axis] = size
            if emit.made_by(x, "tensor.empty"):
                parts[x, axis] = emit.value("tensor.empty", kind(x, axis), *dynamic_part(sizes))
            else:
                starts = [start if n == axis else 0 for n in range(len(sizes))]
                parts[x, axis] = extracted(x, starts, sizes)
        return parts[x, axis]

    for op, (own, axes) in reversed(found.items()):
        with op.location:
            parts[op.result, own] = again(op, own, axes)
    return parts[cut.operands[0], axis]


def _short_axes(cut: ir.Operation) -> Iterator[tuple[int, list[list[Size]]]]:
    dynamic = iter(list(cut.operands)[1:])
    placement = [
        mixed(cut.attributes[f"static_{x}"], dynamic) for x in ("offsets", "sizes", "strides")
    ]
    _, sizes, steps = placement
    for axis, whole in enumerate(cut.operands[0].type.shape):
        if steps[axis] == 1 and _is_short(sizes[axis], whole):
            yield axis, placement


def _bypass(dim: ir.Operation) -> None:
    """Replaces a ``tensor.dim`` with the size that its tensor was made with."""
    op, axis = producer(dim.operands[0]), number_of(dim.operands[1])
    while op is not None and op.name.startswith("linalg.") and len(op.results) == 1:
        op = producer(list(op.operands)[-1])
    if op is None or axis is None or op.name not in ("tensor.empty", "tensor.expand_shape"):
        return
    shape = op.result.type.shape
    if shape[int(axis)] == emit.DYNAMIC:
        later = shape[int(axis) :].count(emit.DYNAMIC)
        dim.result.replace_all_uses_with(list(op.operands)[-later])
        dim.erase()


def _open_attention(
    function: ir.Operation,
    cut: ir.Operation,
    axis: int,
    found: dict[ir.Operation, tuple[int, _Axes]],
) -> bool:
    """Inlines an attention whose queries ``cut`` would reach, so that it can move on past it."""
    symbols = composites_of(function.parent)
    for user, (_, axes) in [(cut, (axis, {0: axis})), *found.items()]:
        for x, own in ((user.operands[n], own) for n, own in axes.items()):
            call = producer(x)
            if call is None or call.name != "func.call" or len(call.results) != 1:
                continue
            callee = symbols.get(call.attributes["callee"].value)
            if callee is None or callee.attributes[COMPOSITE].value != "attention":
                continue
            inner = [symbols[op.attributes["callee"].value] for op in calls_in(callee, symbols)]
            by_position = any(own in _counted_loops(each) for each in inner)
            readers = {use.owner.operation for use in x.uses} - {cut, *found}
            if by_position or readers or own != x.type.rank - 2:
                continue
            earlier = set(calls_in(function, symbols))
            inline_call(call, callee)
            for op in set(calls_in(function, symbols)) - earlier:
                inline_call(op, symbols[op.attributes["callee"].value])
            restore(function)
            for op in [op for op in emit.walk(function) if op.name == "tensor.dim"]:
                _bypass(op)
            return True
    return False


def keep_only_needed_rows(function: ir.Operation) -> None:
    """Moves slices up in ``function``, wherever that saves work in a GEMM. No value changes."""
    ops = emit.operations(function.regions[0].blocks[0])
    order = {op: n for n, op in enumerate(ops)}
    for cut in [op for op in ops if op.name == "tensor.extract_slice"]:
        for axis, (starts, sizes, steps) in _short_axes(cut):
            found = _ops_before(cut, axis, order, ops)
            is_few = (_bound(sizes[axis]) or 0) <= tuning.FEW_QUERIES
            if is_few and _open_attention(function, cut, axis, found):
                return keep_only_needed_rows(function)
            linalg_ops = (op for op in found if op.name.startswith("linalg."))
            if not any(_is_product(_loops(op) or []) for op in linalg_ops):
                continue
            with ir.InsertionPoint(cut), cut.location:
                source = _move_up(cut, axis, starts[axis], sizes[axis], found)
                starts[axis] = 0
                new = with_placement(cut.name, cut.result.type, [source], starts, sizes, steps)
            cut.result.replace_all_uses_with(new)
            for op in cut, *found:
                del order[op]
                op.erase()
            break
