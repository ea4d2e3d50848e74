"""Applies the option ``state`` to a module: finds the pairs, checks them, and records them."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

from torch_mlir import ir

from torchlin.compiler.options import Options
from torchlin.compiler.reflection import signature_of
from torchlin.errors import UsageError
from torchlin.interface import trees
from torchlin.interface.declarations import default_function
from torchlin.interface.signature import Port, Signature, listed
from torchlin.interface.state import State, buffers_of, layouts_by_port
from torchlin_ir import emit
from torchlin_ir.modules import is_scheduled, public_functions
from torchlin_ir.names import GENERAL_FUNCTION, STATE
from torchlin_schedule.reading.equal_sizes import required_sizes
from torchlin_schedule.reading.state import growing_axes, keep_in_place

#: The names of inputs, each with that of the output that feeds it.
Pairs: TypeAlias = tuple[tuple[str, str], ...] | Literal["cache"]

_INTERFACE = "torchlin.interface"
_PAST, _PRESENT = "past_key_values.", "present."


def pairs_of(state: object) -> Pairs:
    """Checks and normalizes the option ``state``."""
    if state is None:
        return ()
    if isinstance(state, str) and state == "cache":
        return "cache"
    if isinstance(state, Mapping) and all(isinstance(x, str) for x in (*state, *state.values())):
        return tuple(state.items())
    raise UsageError(
        f"state must be 'cache', or a dict from names of inputs to names of outputs, not {state!r}"
    )


def _versions(module: ir.Module) -> list[ir.Operation]:
    """Lists the model's function, if there is one, and then its general version."""
    functions = public_functions(module)
    names = default_function(functions), GENERAL_FUNCTION
    return [functions[name] for name in names if name in functions]


def _interface(function: ir.Operation) -> dict[str, dict[str, list[object]]]:
    attributes = function.attributes
    return json.loads(attributes[_INTERFACE].value) if _INTERFACE in attributes else {}


def _is_for_the_schedule(options: Options) -> bool:
    """IREE's own code gives each result new memory, so there the state only goes around."""
    return options.schedule is not None


def mark_state(module: ir.Module, pairs: Pairs, options: Options) -> None:
    """Tells the conversion which arguments are state."""
    for function in _versions(module) if _is_for_the_schedule(options) else ():
        if "arg_attrs" in function.attributes:
            _mark_arguments(function, pairs)


def _mark_arguments(function: ir.Operation, pairs: Pairs) -> None:
    inputs = [{x.name: x.attr for x in each} for each in function.attributes["arg_attrs"]]
    first_buffer = len(inputs) - len(_interface(function).get("torch", {}).get("state", ()))
    if not pairs and first_buffer == len(inputs):
        return
    with function.context:
        for n, notes in enumerate(inputs):
            given = notes["torchlin.name"].value_bytes if "torchlin.name" in notes else b""
            name = given.decode(errors="replace") or f"input_{n}"
            is_named = name.startswith(_PAST) if pairs == "cache" else name in dict(pairs)
            if is_named or n >= first_buffer:
                notes[STATE] = ir.UnitAttr.get()
        function.attributes["arg_attrs"] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, inputs)))


def _keyed(tree: trees.Tree, path: tuple[str, ...] = ()) -> Iterator[tuple[str, int]]:
    """Finds the results of a PyTorch model that lie under a key, each with its path."""
    if isinstance(tree, int):
        yield from [(".".join(path), tree)] if path else ()
    elif path or tree.get("keys") is not None:
        for n, item in enumerate(tree.get("items", ())):
            yield from _keyed(item, (*path, str(tree["keys"][n] if tree.get("keys") else n)))


def _names(signature: Signature, key: str) -> dict[str, int]:
    """Numbers the inputs or the outputs that may be state."""
    ports: list[Port] = getattr(signature, key)
    free = set(range(len(ports) - len(buffers_of(signature))))
    if "onnx" in signature.interface:
        layouts = layouts_by_port(signature.interface["onnx"][key])
        free = {n for n, x in layouts if x["kind"] == "tensor" and not x["optional"]}
    names = {x.name: n for n, x in enumerate(ports) if n in free and x.shape is not None}
    if "torch" in signature.interface and key == "outputs":
        keyed = _keyed(signature.interface["torch"]["result"])
        names |= {name: n for name, n in keyed if n in names.values()}
    return names


def _numbers(signature: Signature, pairs: Pairs) -> list[tuple[int, int]]:
    inputs, outputs = _names(signature, "inputs"), _names(signature, "outputs")
    if pairs == "cache":
        past = {x: _PRESENT + x.removeprefix(_PAST) for x in inputs if x.startswith(_PAST)}
        pairs = tuple((old, new) for old, new in past.items() if new in outputs)
        if not pairs:
            raise UsageError(
                f"state='cache' needs inputs '{_PAST}*' and outputs '{_PRESENT}*', but the model "
                f"takes {listed(list(inputs))} and gives {listed(list(outputs))}"
            )
    for old, new in pairs:
        for name, known, side in (old, inputs, "input"), (new, outputs, "output"):
            if name not in known:
                raise UsageError(
                    f"state names {name!r}, but the {side}s that are tensors are "
                    f"{listed(list(known))}"
                )
    return sorted((inputs[old], outputs[new]) for old, new in pairs)


def _check_fit(old: Port, new: Port) -> None:
    before, after = old.shape or (), new.shape or ()
    sizes = zip(before, after, strict=False)
    differ = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes)
    if old.dtype != new.dtype or len(before) != len(after) or differ:
        raise UsageError(f"output {new} cannot feed input {old}")


def _check_changed_inputs(signature: Signature, numbers: Sequence[tuple[int, int]]) -> None:
    """Requires an input that is changed in place to be state just if its new value is."""
    changed = signature.interface.get("torch", {}).get("mutated", ())
    first = len(signature.outputs) - len(buffers_of(signature)) - len(changed)
    inputs, outputs = {n for n, _ in numbers}, {m for _, m in numbers}
    for output, given in enumerate(changed, first):
        if (given in inputs) != (output in outputs):
            old, new = signature.inputs[given].name, signature.outputs[output].name
            raise UsageError(
                f"the model changes input {old!r} in place, and its new value is {new!r}: "
                "both must be state, or neither"
            )


def _first_sizes(
    old: Port,
    new: Port,
    others: Mapping[int, Port],
    growing: Sequence[int],
    required: Mapping[int, int | list[int]],
) -> list[int | list[int]]:
    """Chooses the first sizes of a state. ``required`` has what the graph asks of some axes."""
    sources = [
        (size, [n, axis]) for n, x in others.items() for axis, size in enumerate(x.shape or ())
    ]
    batch = next((at for size, at in sources if isinstance(size, str) and at[1] == 0), None)
    sizes: list[int | list[int]] = []
    for axis, (size, after) in enumerate(zip(old.shape or (), new.shape or (), strict=True)):
        if isinstance(size, int):
            sizes.append(size)
            continue
        named = next((at for name, at in sources if size and name == size), None)
        changes = bool(size and after) and after != size
        guess = None if changes else batch
        sizes.append(0 if axis in growing else named or required.get(axis) or guess or 0)
        batch = None
    return sizes


def record_state(module: ir.Module, pairs: Pairs, options: Options) -> None:
    """Records the state of a module in Linalg. Its function may change: see ``keep_in_place``."""
    versions = _versions(module)
    if not pairs and not (versions and _interface(versions[0]).get("torch", {}).get("state")):
        return
    signature = signature_of(module)
    function, *general = versions
    if "state" in signature.interface or is_scheduled(module.operation):
        if pairs:
            raise UsageError(
                "the module is already prepared: give state where it is first compiled"
            )
        return
    numbers, blocks = _numbers(signature, pairs), function.regions[0].blocks
    _check_changed_inputs(signature, numbers)
    states = buffers_of(signature)
    taken = {*dict(numbers), *(state.input for state in states)}
    others = {n: port for n, port in enumerate(signature.inputs) if n not in taken}
    required = required_sizes(function, others)
    for n, m in numbers:
        old, new = signature.inputs[n], signature.outputs[m]
        _check_fit(old, new)
        joined = growing_axes(blocks[0].arguments[n])
        grows = [
            axis
            for axis, size in enumerate(old.shape or ())
            if axis in joined and isinstance(size, str)
        ]
        sizes = _first_sizes(old, new, others, grows, required.get(n, {}))
        states.append(State(n, m, sizes, grows=grows))
    states.sort(key=lambda state: state.input)
    calls = (op for op in emit.walk(module.operation) if op.name == "func.call")
    name = function.attributes["sym_name"].value
    is_called = any(op.attributes["callee"].value == name for op in calls)
    if _is_for_the_schedule(options) and len(blocks) == 1 and not is_called:
        ports = [(state.input, state.output) for state in states]
        found = keep_in_place(function, ports)
        if general and keep_in_place(general[0], ports) != found:  # One state must serve both.
            general.pop().erase()
        states = [
            state if kept is None else dataclasses.replace(state, in_place=True, **vars(kept))
            for state, kept in zip(states, found, strict=True)
        ]
    interface = signature.interface | {"state": list(map(dataclasses.asdict, states))}
    for each in function, *general:
        each.attributes[_INTERFACE] = ir.StringAttr.get(json.dumps(interface), module.context)
