"""Plans a whole function: its arguments, its body and its results."""

from __future__ import annotations

from collections.abc import Mapping

from torch_mlir import ir

from torchlin_ir.locations import place
from torchlin_ir.names import IN_PLACE
from torchlin_schedule.graph.expression import Buffer, Load, new_tensor
from torchlin_schedule.graph.job import FusedJob
from torchlin_schedule.graph.kernel import Store
from torchlin_schedule.graph.plan import (
    Body,
    Function,
    Overwrite,
    Plan,
    Port,
    Put,
    Slot,
    Step,
    at,
    slots_in,
)
from torchlin_schedule.kernels.elementwise import elementwise_step
from torchlin_schedule.planning.checks import unify_sizes
from torchlin_schedule.planning.planner import walk
from torchlin_schedule.planning.scope import Scope, Surroundings
from torchlin_schedule.planning.state import written_in_place
from torchlin_schedule.reading.values import Unsupported, is_tensor

#: The scalars that IREE's virtual machine can take and give.
_NUMBERS = ("i1", "i8", "i16", "i32", "i64", "f32", "f64", "index")


def _check_port(value: ir.Value) -> None:
    kind = value.type
    fits = str(kind.element_type) != "index" if is_tensor(value) else str(kind) in _NUMBERS
    if not fits:
        raise Unsupported(f"an argument or result of type {kind}")


def _notes(function: ir.Operation, key: str, number: int) -> Mapping[str, ir.Attribute]:
    return function.attributes[key][number] if key in function.attributes else {}


def _name(function: ir.Operation, key: str, number: int, default: str) -> str:
    notes = _notes(function, key, number)
    if "torchlin.name" not in notes:
        return f"{default}_{number}"
    return notes["torchlin.name"].value_bytes.decode(errors="replace")


def _input(scope: Scope, value: ir.Value, name: str) -> Port:
    _check_port(value)
    slot = scope.receive([value])[-1]
    if not isinstance(slot, Buffer):
        return Port(slot)
    slot.name = name
    return Port(slot, scope.tensor(value).shape)


def _is_new(plan: Plan, buffer: Buffer) -> bool:
    """Tells whether only the function's own kernels write ``buffer``, so it can lie anywhere."""
    writers = [x for x in plan.items if buffer in x.defines()]
    return bool(writers) and all(isinstance(x, (Step, Put, FusedJob)) for x in writers)


def _start_as_copy(plan: Plan, buffer: Buffer) -> None:
    """Fills ``buffer`` by a copy if it would take over another's memory, which a result cannot."""
    plan.items[:] = [
        x.copy if isinstance(x, Overwrite) and x.new is buffer else x for x in plan.items
    ]


def _output(scope: Scope, value: ir.Value, name: str, given: set[Slot], has_state: bool) -> Port:
    """Stores a result in a dense buffer of its own.

    ``given`` has the sizes of the inputs, and the buffers that are results already. With
    ``has_state``, the writes that lead to the result may still move into the memory of a state.
    """
    _check_port(value)
    if not is_tensor(value):
        return Port(scope.scalar(value))
    plan = scope.plan
    x = scope.tensor(value)
    dense = x.stored_in_order(plan, range(len(x.shape)))
    is_early = given.issuperset(slots_in(*x.shape))
    if is_early and not has_state:
        _start_as_copy(plan, dense.buffer)
    if dense.buffer in given or not _is_new(plan, dense.buffer):
        out = new_tensor(dense.element, dense.view)
        copy = elementwise_step("copy", [Store(dense, out)])
        plan.add(copy if is_early else Overwrite(dense.buffer, out.buffer, copy))
        dense = out
    given.add(dense.buffer)
    dense.buffer.name = name
    return Port(dense.buffer, x.shape, is_early)


def _in_place(scope: Scope, value: ir.Value, state: Port, aliases: list[Buffer]) -> bool:
    """Makes ``value`` in the memory of ``state`` if it can, and tells whether it did."""
    x = scope.tensor(value)
    last = x.stored_in_order(scope.plan, range(len(x.shape))).buffer
    assert isinstance(state.value, Buffer)
    shared = written_in_place(scope.plan.items, state.value, last)
    aliases += shared or ()
    return shared is not None


def plan_function(
    function: ir.Operation,
    plan: Plan,
    symbols: Mapping[str, ir.Operation],
    constants: dict[ir.Attribute, Load],
) -> Function:
    """Plans ``function``, and changes no IR.

    Raises ``Unsupported`` if the function has something that no kernel does.
    """
    name = function.attributes["sym_name"].value
    blocks = function.regions[0].blocks
    if len(blocks) != 1:
        raise Unsupported("several blocks")
    scope = Scope(plan, Surroundings(symbols, walk, constants, calling=[name]))
    inputs = [
        _input(scope, value, _name(function, "arg_attrs", n, "input"))
        for n, value in enumerate(blocks[0].arguments)
    ]
    unify_sizes(scope, blocks[0])
    given = set(slots_in(*(size for port in inputs for size in port.shape or ())))
    outputs = []
    aliases: list[Buffer] = []
    results = walk(scope, blocks[0])
    has_state = any(IN_PLACE in _notes(function, "res_attrs", n) for n in range(len(results)))
    for n, value in enumerate(results):
        notes = _notes(function, "res_attrs", n)
        state = inputs[notes[IN_PLACE].value] if IN_PLACE in notes else None
        with at(place(value.location)):
            if state is not None and _in_place(scope, value, state, aliases):
                outputs.append(Port(state.value, state.shape, is_early=True))
            else:
                label = _name(function, "res_attrs", n, "output")
                outputs.append(_output(scope, value, label, given, has_state))
    body = Body([], plan.items, [port.value for port in outputs])
    return Function(name, body, inputs, outputs, scope.shared.state, aliases=aliases)
