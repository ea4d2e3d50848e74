"""The state of a model: inputs that a session feeds from outputs of the call before.

It is recorded as a list under the key ``state`` of the signature's interface, which is part of the
saved format. Each entry has the fields of ``State``. If one has an ``axis``, the function has a
last input and a last output that are not the model's: the lengths along those axes.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from torchlin.errors import UsageError
from torchlin.interface import trees
from torchlin.interface.signature import Signature

_T = TypeVar("_T")

#: The room that a state which grows has at first.
FIRST_ROOM = 256
SPOILT = "an earlier call ended while it changed the state: reset the session"


@dataclass(frozen=True)
class State:
    input: int
    output: int
    #: Its first sizes, each a number or the input and the axis that have it. It starts as zeros.
    #: None for a buffer of a module, which starts as it was.
    sizes: list[int | list[int]] | None = None
    #: Whether the function writes the output into the memory of the input.
    in_place: bool = False
    #: The axis along which that memory has room to spare.
    axis: int | None = None
    #: Whether a call that fails may have changed it.
    overwrites: bool = False
    #: The dynamic axes along which the model joins it to something. Format 1 does not say.
    grows: list[int] | None = None


def buffers_of(signature: Signature) -> list[State]:
    """Lists the buffers that a PyTorch module changes."""
    count = len(signature.interface.get("torch", {}).get("state", ()))
    return [State(len(signature.inputs) + n, len(signature.outputs) + n) for n in range(-count, 0)]


def states_of(signature: Signature) -> list[State]:
    if "state" not in signature.interface:
        return buffers_of(signature)
    return [State(**fields) for fields in signature.interface["state"]]


def model_signature(signature: Signature) -> Signature:
    """Strips a function's signature of what it has only to keep the state in place."""
    if "state" not in signature.interface:
        return signature
    end = -1 if any(state.axis is not None for state in states_of(signature)) else None
    interface = {key: value for key, value in signature.interface.items() if key != "state"}
    return Signature(signature.inputs[:end], signature.outputs[:end], interface)


def deciding_axes(states: Sequence[State]) -> list[tuple[int, int]]:
    """Lists each input and axis from which a session's first call takes a size of the state."""
    sizes = (size for state in states for size in state.sizes or ())
    return list({(x[0], x[1]): None for x in sizes if isinstance(x, list)})


def changed_size(name: str, axis: int, size: _T, first: _T) -> list[str | _T]:
    """Gives the parts of the error for such an axis, if a later call changes it."""
    hint = " in the session's first call: reset the session to change it"
    return [f"axis {axis} of input {name!r} is ", size, ", but was ", first, hint]


def next_room(room: Any, needed: Any, larger: Callable[[Any, Any], Any] = max) -> Any:
    """Gives the room to which a full state grows. The sizes are numbers, or a library's code."""
    return larger(2 * room, needed + FIRST_ROOM)


def truncatable_axes(signature: Signature, states: Sequence[State]) -> list[list[int]]:
    """Gives the axes along which each state grows. At least one must."""
    axes = []
    for state in states:
        if state.grows is None and not state.in_place and 0 in (state.sizes or ()):
            name = signature.inputs[state.input].name
            raise UsageError(f"the file does not say whether {name!r} grows: compile it again")
        axes.append(state.grows or [] if state.axis is None else [state.axis])
    if not any(axes):
        raise UsageError("no state of the model grows, so there is nothing to truncate")
    return axes


def batch_axes(signature: Signature, states: Sequence[State]) -> dict[int, int]:
    """Finds the axis with the rows of the batch, for each state that has one. At least one must."""
    sources = [
        (n, axis, size)
        for n, state in enumerate(states)
        for axis, size in reversed(list(enumerate(state.sizes or ())))
        if isinstance(size, list)
    ]
    if found := {n: axis for n, axis, (_, its_axis) in sources if its_axis == 0}:
        return found
    others = without(signature.inputs, [state.input for state in states])
    rows = next((port.shape[0] for port in others if port.shape), None)
    is_static = isinstance(rows, int) and (rows > 1 or not sources)
    shapes = [signature.inputs[state.input].shape or [] for state in states]
    if is_static and not any(rows != 1 and rows in x[1:] and x[0] != rows for x in shapes):
        found = {n: 0 for n, shape in enumerate(shapes) if shape[:1] == [rows]}
    elif len({tuple(source) for _, _, source in sources}) == 1:  # Time comes before the batch.
        found = {n: axis for n, axis, _ in sources}
    if not found:
        raise UsageError("cannot tell which axis of the state is the batch: give that size a name")
    return found


def without(items: Sequence[_T], positions: Collection[int]) -> list[_T]:
    return [item for n, item in enumerate(items) if n not in positions]


def _pruned(tree: trees.Tree, numbers: dict[int, int]) -> trees.Tree | None:
    """Gives the leaves of ``tree`` new numbers, and drops those that have none.

    A container that loses items becomes a plain one, and a tuple that is left with one, that item.
    """
    if isinstance(tree, int):
        return numbers.get(tree)
    if "items" not in tree:
        return tree
    parts = [_pruned(item, numbers) for item in tree["items"]]
    gone = [n for n, part in enumerate(parts) if part is None]
    items = without(parts, gone)
    if not gone:
        return tree | {"items": items}
    if not items:
        return None
    if tree.get("keys") is not None and tree["type"] != "namedtuple":
        return {"type": "dict", "keys": without(tree["keys"], gone), "items": items}
    return items[0] if len(items) == 1 else {"type": "tuple", "items": items}


def _renumbered(count: int, gone: Collection[int]) -> dict[int, int]:
    return {old: new for new, old in enumerate(without(range(count), gone))}


def _torch_interface(signature: Signature, states: Sequence[State]) -> dict[str, Any]:
    old = signature.interface["torch"]
    inputs = _renumbered(len(signature.inputs), [state.input for state in states])
    outputs = _renumbered(len(signature.outputs), [state.output for state in states])
    arguments = [item | {"tree": _pruned(item["tree"], inputs)} for item in old["arguments"]]
    result = _pruned(old["result"], outputs)
    return {
        "arguments": [item for item in arguments if item["tree"] is not None],
        "positional": sum(item["tree"] is not None for item in arguments[: old["positional"]]),
        "result": {"type": "tuple", "items": []} if result is None else result,
        "ranges": [
            x | {"input": inputs[x["input"]]} for x in old["ranges"] if x["input"] in inputs
        ],
        "mutated": [inputs[n] for n in old["mutated"] if n in inputs],
        "state": [],
    }


def layouts_by_port(layouts: Sequence[dict[str, Any]]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Gives the layout of each of an ONNX model's values, with the number of its first port."""
    first = 0
    for layout in layouts:
        yield first, layout
        first += layout["ports"]


def session_signature(signature: Signature, states: Sequence[State]) -> Signature:
    """Removes ``states`` from the model's ``signature``."""
    gone = {"inputs": [x.input for x in states], "outputs": [x.output for x in states]}
    inputs, outputs = (without(getattr(signature, key), gone[key]) for key in gone)
    rest = Signature(inputs, outputs, {})
    if "torch" in signature.interface:
        return replace(rest, interface={"torch": _torch_interface(signature, states)})
    if "onnx" in signature.interface:
        layouts = {
            key: [x for n, x in layouts_by_port(each) if n not in gone[key] or not x["ports"]]
            for key, each in signature.interface["onnx"].items()
        }
        return replace(rest, interface={"onnx": layouts})
    return rest
