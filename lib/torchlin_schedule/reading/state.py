"""Rewrites a function so that its state can stay where it is from call to call.

A state is an argument that one of the results feeds at the next call. It stays in place if the
result is the argument after a ``tensor.concat`` that appends, or after ``tensor.insert_slice``s.

One that grows becomes a longer tensor, of which only the start counts. The function then has a
last argument with the lengths of those starts, and a last result with the new ones.

A call may stop at any point and start again, so doing the writes twice must be harmless. That is
why nothing else may read a tensor that is written over.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.names import IN_PLACE, NO_ROOM
from torchlin_ir.size import Dim, Size, maximum, minimum, to_index
from torchlin_schedule.reading.portable import sizes_of
from torchlin_schedule.reading.slices import extracted, inserted
from torchlin_schedule.reading.state_checks import check_before, name_states_in_checks
from torchlin_schedule.reading.values import is_tensor, producer

#: For each op that may lie on the way: the operand that becomes its first result.
_DESTINATIONS = {"tensor.cast": 0, "tensor.concat": 0, "tensor.insert_slice": 1, "scf.for": 3}
_CAST = "tensor.cast"
_WRITES = ("tensor.insert_slice", "scf.for")
_AT_MOST = 3  # A predicate of arith.cmpi.


@dataclass(frozen=True)
class Kept:
    """How one state stays in place."""

    #: The axis along which it has room to spare, if it grows.
    axis: int | None
    #: Whether a call that fails may have changed what it held.
    overwrites: bool


def _is_live(op: ir.Operation) -> bool:
    uses = (use for result in op.results for use in result.uses)
    return not op.name.startswith("tensor.") or any(_is_live(use.owner.operation) for use in uses)


def _users(value: ir.Value) -> list[ir.Operation]:
    return [op for op in (use.owner.operation for use in value.uses) if _is_live(op)]


def _readers(value: ir.Value) -> int:
    return sum(op.name != "tensor.dim" for op in _users(value))


def _only_inserts(loop: ir.Operation) -> bool:
    """Whether ``loop`` carries one tensor, and does nothing with it but to insert a slice."""
    block = loop.regions[0].blocks[0]
    if len(loop.results) != 1:
        return False
    carried, last = block.arguments[1], producer(emit.operations(block)[-1].operands[0])
    return (
        last is not None
        and last.name == "tensor.insert_slice"
        and last.operands[1] == carried
        and len(_users(carried)) == len(_users(last.result)) == 1
    )


def _way(argument: ir.Value, result: ir.Value) -> list[ir.Operation] | None:
    """The ops from ``argument`` to ``result``, if they may all work in one piece of memory."""
    ops: list[ir.Operation] = []
    is_written = False
    while result != argument:
        op = producer(result)
        if op is None or op.name not in _DESTINATIONS:
            return None
        if op.name == "scf.for" and not _only_inserts(op):
            return None
        is_written |= op.name in _WRITES
        result = op.operands[_DESTINATIONS[op.name]]
        if not is_tensor(result) or (is_written and _readers(result) != 1):
            return None
        ops.insert(0, op)
    return ops


def _axes_joined(ops: Sequence[ir.Operation]) -> set[int]:
    return {op.attributes["dim"].value for op in ops if op.name == "tensor.concat"}


def _views(value: ir.Value) -> Iterator[ir.Value]:
    yield value
    for op in _users(value):
        is_view = op.name in ("tensor.cast", "tensor.extract_slice")
        if is_view and is_tensor(op.result) and op.result.type.rank == value.type.rank:
            yield from _views(op.result)


def growing_axes(argument: ir.Value) -> set[int]:
    """The axes along which the function joins ``argument``, or a slice of it, to something."""
    return _axes_joined([op for view in _views(argument) for op in _users(view)])


def _start_of(store: ir.Value, axis: int, length: Size) -> ir.Value:
    sizes = sizes_of(store)
    sizes[axis] = length
    return extracted(store, [0] * len(sizes), sizes)


def _appended(
    concat: ir.Operation, store: ir.Value, axis: int, length: Size, number: int
) -> tuple[ir.Value, Size]:
    parts = [(x, sizes_of(x)) for x in list(concat.operands)[1:]]
    ends = (
        to_index(length + sum(sizes[axis] for _, sizes in parts)),
        to_index(sizes_of(store)[axis]),
    )
    fits = emit.value("arith.cmpi", emit.type_("i1"), *ends, predicate=emit.integer(_AT_MOST))
    emit.op("cf.assert", [fits], msg=ir.StringAttr.get(f"{NO_ROOM}{number}"))
    if store.type != concat.result.type:
        store = emit.value("tensor.cast", concat.result.type, store)
    for part, sizes in parts:
        starts = [length if n == axis else 0 for n in range(len(sizes))]
        store = inserted(store, part, starts, sizes)
        length += sizes[axis]
    return store, length


def _replace(uses: Sequence[ir.OpOperand], value: ir.Value) -> None:
    for owner, number in [(use.owner, use.operand_number) for use in uses]:
        owner.operands[number] = value


def _with_room(
    argument: ir.Value, ops: Sequence[ir.Operation], axis: int, given: ir.Value
) -> tuple[ir.Value, Size]:
    """Moves ``ops`` to the whole of ``argument``. Gives their result, and its length.

    All other users get the start of it. ``given`` is the old length.
    """
    number, uses = ir.BlockArgument(argument).arg_number, list(argument.uses)
    with ir.InsertionPoint.after(given.owner.operation):
        index = emit.value("arith.index_cast", ir.IndexType.get(), given)
        wanted = Dim.of(index, -float("inf"), float("inf"))
        length = minimum(maximum(wanted, 0), sizes_of(argument)[axis])
        _replace(uses, _start_of(argument, axis, length))
    store = argument
    for op in ops:
        uses = list(op.results[0].uses)
        with ir.InsertionPoint.after(op), op.location:
            if op.name == "tensor.concat":
                store, length = _appended(op, store, axis, length, number)
            else:
                op.operands[_DESTINATIONS[op.name]], store = store, op.results[0]
            _replace(uses, _start_of(store, axis, length))
        if op.name == "tensor.concat":
            op.erase()
    return store, length


def _set_notes(
    function: ir.Operation, key: str, count: int, added: dict[int, ir.Attribute]
) -> None:
    old = list(function.attributes[key]) if key in function.attributes else []
    notes = [{x.name: x.attr for x in each} for each in old] + [{} for _ in range(len(old), count)]
    for position, number in added.items():
        notes[position][IN_PLACE] = number
    function.attributes[key] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, notes)))


def keep_in_place(function: ir.Operation, pairs: Sequence[tuple[int, int]]) -> list[Kept | None]:
    """``pairs`` has the numbers of an argument and of the result that feeds it."""
    block = function.regions[0].blocks[0]
    end, found = emit.operations(block)[-1], []
    results = list(end.operands)
    for argument, result in ((block.arguments[n], results[m]) for n, m in pairs):
        ops = _way(argument, result)
        axes = _axes_joined(ops or ())
        values = [argument, *(op.results[0] for op in ops or ())]
        can_grow = len(axes) < 2 and all(x.type.shape[n] < 0 for x in values for n in axes)
        fits = ops is not None and can_grow
        overwrites = any(op.name in _WRITES for op in ops or ())
        found.append((Kept(next(iter(axes), None), overwrites), ops) if fits else (None, None))
    growing = [n for n, (kept, _) in enumerate(found) if kept and kept.axis is not None]
    with function.context, function.location:
        if any(kept and kept.overwrites for kept, _ in found):
            ways = zip(pairs, found, strict=True)
            writes = {op: n for (n, _), (_, ops) in ways for op in ops or () if op.name != _CAST}
            name_states_in_checks(function, writes)
            check_before(block, writes)
        if growing:
            kind = ir.RankedTensorType.get([len(growing)], word := emit.type_("i64"))
            lengths, new_lengths = block.add_argument(kind, function.location), []
        for place, n in enumerate(growing):
            (kept, ops), (argument, result) = found[n], pairs[n]
            assert kept is not None and kept.axis is not None and ops is not None
            with ir.InsertionPoint.at_block_begin(block):
                given = emit.value("tensor.extract", word, lengths, emit.index(place))
            end.operands[result], length = _with_room(
                block.arguments[argument], ops, kept.axis, given
            )
            with ir.InsertionPoint(end):
                new_lengths.append(emit.value("arith.index_cast", word, to_index(length)))
        results = list(end.operands)
        with ir.InsertionPoint(end):
            results += [emit.value("tensor.from_elements", kind, *new_lengths)] if growing else []
            emit.op("func.return", results)
        end.erase()
        types = ([x.type for x in values] for values in (block.arguments, results))
        function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*types))
        marks = {m: emit.integer(n) for (n, m), (kept, _) in zip(pairs, found, strict=True) if kept}
        _set_notes(function, "arg_attrs", len(block.arguments), {})
        _set_notes(function, "res_attrs", len(results), marks)
    return [kept for kept, _ in found]
