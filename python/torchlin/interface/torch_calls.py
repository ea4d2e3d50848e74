"""Calls the flat function of a PyTorch model as the module itself is called.

The front end records what that takes under the key ``torch`` of the signature's interface, which is
part of the saved format:

``arguments``   ``{"name": ..., "tree": ...}`` for each argument; see ``torchlin.trees``
``positional``  how many of them were exported by position; the others are keywords
``result``      the tree of the result
``ranges``      ``{"input": ..., "axis": ..., "min": ..., "max": ...}``; null is no limit, and a
                null axis is an input that is itself a size
``mutated``     the inputs that the model changes. Their new values follow the results
``state``       the first values of the buffers that the model changes, as ``pack`` writes them.
                These are the last inputs and the last results of ``main``
"""

from __future__ import annotations

import base64
import sys
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from torchlin.errors import InputError
from torchlin.interface import trees
from torchlin.interface.signature import Port, Signature
from torchlin.system.locks import Mutex
from torchlin_ir.dtypes import DType

_INT64 = np.iinfo(np.int64)
_NUMPY = (np.ndarray, np.generic)


def pack(array: Any) -> str:
    return base64.b64encode(zlib.compress(array.tobytes(), 1)).decode()


def _unpack(text: str, port: Port) -> Any:
    data = zlib.decompress(base64.b64decode(text))
    return np.frombuffer(data, DType.named(port.dtype).numpy).reshape([*map(int, port.shape or ())])


def user_inputs(signature: Signature) -> list[Port]:
    """The inputs of ``main`` that a caller supplies: all but the model's own state."""
    hidden = len(signature.interface.get("torch", {}).get("state", ()))
    return signature.inputs[: len(signature.inputs) - hidden]


def first_state(signature: Signature) -> list[Any]:
    """The buffers that the model changes, as they were when it was compiled."""
    packed = signature.interface.get("torch", {}).get("state", ())
    return [*map(_unpack, packed, signature.inputs[len(user_inputs(signature)) :])]


def _span(array: Any) -> range:
    """The addresses between the first and the last byte of an array or a tensor."""
    if isinstance(array, np.ndarray):
        return range(*np.lib.array_utils.byte_bounds(array)) if array.size else range(0)
    if not hasattr(array, "data_ptr") or not array.numel():
        return range(0)
    last = sum((size - 1) * step for size, step in zip(array.shape, array.stride(), strict=True))
    return range(array.data_ptr(), array.data_ptr() + (last + 1) * array.element_size())


def _wants_torch(inputs: Sequence[Any]) -> bool:
    """Whether the results are Torch tensors: unless all arrays given are NumPy's."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    wanted = True
    for given in inputs:
        if isinstance(given, _NUMPY):
            wanted = False
        elif isinstance(given, torch.Tensor):
            return True
    return wanted


class SizeRange(NamedTuple):
    """The sizes for which an input was exported. With no axis, the input is itself a size."""

    input: int
    axis: int | None
    low: int
    high: int
    #: The error, up to the size that was given.
    refusal: str


def size_ranges(signature: Signature) -> list[SizeRange]:
    ranges = []
    for limits in signature.interface.get("torch", {}).get("ranges", ()):
        number, axis, low, high = (limits[key] for key in ("input", "axis", "min", "max"))
        port = signature.inputs[number]
        what = f"axis {axis} ({port.shape[axis]!r}) of " if port.shape else ""
        wanted = f"at least {low}" if high is None else f"between {low or 0} and {high}"
        refusal = f"{what}input {port.name!r} must be {wanted}, not "
        low = _INT64.min if low is None else max(low, _INT64.min)
        high = _INT64.max if high is None else min(high, _INT64.max)
        ranges.append(SizeRange(number, axis, low, high, refusal))
    return ranges


class _Call:
    def __init__(self, signature: Signature, run: Callable[..., list[Any]]) -> None:
        interface = signature.interface["torch"]
        self._signature, self._run, self._ports = signature, run, user_inputs(signature)
        self._arguments = {item["name"]: item["tree"] for item in interface["arguments"]}
        self._positional = interface["positional"]
        self._ranges, self._mutated = size_ranges(signature), interface["mutated"]
        self._result = interface["result"]
        self._build: Callable[[Sequence[Any]], Any] | None = None
        self._leaves = [*map(trees.builder, trees.numeric_leaves(self._result))]
        self._mutex = Mutex()
        #: The buffers that the model changes, as the last call left them.
        self.state = first_state(signature)
        flat = all(isinstance(tree, int) for tree in self._arguments.values())
        self._plain_count = (
            self._positional if flat and len(self._ports) == self._positional else -1
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        plain = len(args) == self._plain_count and not kwargs
        inputs = args if plain else self._flatten(args, kwargs)
        if self._ranges:
            self._check_ranges(inputs)
        as_torch = _wants_torch(inputs)
        if self._mutated or self.state:
            results = self._run_with_effects(inputs, as_torch)
        else:
            results = self._run(inputs, as_torch)
        if as_torch:
            self._build = self._build or trees.builder(self._result)
            return self._build(results)
        if len(self._leaves) == 1:
            return np.asarray(self._leaves[0](results))
        return tuple([np.asarray(leaf(results)) for leaf in self._leaves])

    def _flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """Takes the module's own arguments, or just one array for each input of ``main``."""
        given, names = [*args, *kwargs.values()], [port.name for port in self._ports]
        if len(given) == len(names) and all(hasattr(x, "__dlpack__") for x in given):
            # In eager mode, a further positional tensor might go to a parameter that was left out.
            exported = list(self._arguments.values())[: self._positional]
            room = sum(isinstance(x, int) for tree in exported for x in trees.subtrees(tree))
            if len(args) <= room or not _wants_torch(given):
                return self._signature.bind(args, kwargs, names)
        if self._positional < len(args) <= len(self._arguments):
            name = list(self._arguments)[self._positional]
            raise InputError(f"input {name!r} was exported as a keyword, and must be passed as one")
        inputs: list[Any] = []
        values = self._signature.bind(args, kwargs, list(self._arguments))
        for (name, tree), value in zip(self._arguments.items(), values, strict=True):
            trees.flatten(tree, value, name, inputs)
        return inputs

    def _check_ranges(self, inputs: Sequence[Any]) -> None:
        for number, axis, low, high, refusal in self._ranges:
            size = inputs[number]
            if axis is not None:
                shape = getattr(size, "shape", ())
                size = shape[axis] if len(shape) == len(self._ports[number].shape or ()) else None
            # The flat call says what is wrong with anything but a number.
            if isinstance(size, int) and not low <= size <= high:
                raise InputError(f"{refusal}{size}")

    def _run_with_effects(self, inputs: Sequence[Any], as_torch: bool) -> list[Any]:
        for position in self._mutated:
            self._require_writable(inputs, position)
        if self.state:
            results = self._mutex.run(self._advance, inputs, as_torch)
        else:
            results = self._run(inputs, as_torch)
        end = len(results) - len(self.state)
        for position, new in zip(self._mutated, results[end - len(self._mutated) :], strict=False):
            given = inputs[position]
            (given if isinstance(given, np.ndarray) else given.detach())[...] = new
        return results

    def _advance(self, inputs: Sequence[Any], as_torch: bool) -> list[Any]:
        results = self._run([*inputs, *self.state], as_torch)
        self.state = results[len(results) - len(self.state) :]
        return results

    def _require_writable(self, inputs: Sequence[Any], position: int) -> None:
        given, span = inputs[position], _span(inputs[position])
        problem = f"the model changes input {self._ports[position].name!r} in place, so it must"
        if not (given.flags.writeable if isinstance(given, _NUMPY) else hasattr(given, "detach")):
            raise InputError(f"{problem} be a writable array or tensor")
        steps = given.strides if isinstance(given, _NUMPY) else given.stride()
        if span and any(
            size > 1 and not step for size, step in zip(given.shape, steps, strict=True)
        ):
            raise InputError(f"{problem} not be a broadcast view")
        for other, port in enumerate(self._ports):
            theirs = _span(inputs[other])
            if other != position and max(span.start, theirs.start) < min(span.stop, theirs.stop):
                raise InputError(f"{problem} not share memory with input {port.name!r}")


def adapt(signature: Signature, run: Callable[..., list[Any]]) -> Callable[..., Any]:
    """The model's own way of calling, around ``run``, which takes and gives flat lists."""
    return _Call(signature, run)
