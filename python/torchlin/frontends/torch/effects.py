"""Traces a module so that its effects on itself are in the graph, or are known to be missing.

``torch.export`` follows in-place writes to buffers. It drops an assignment to ``.data`` or to a
submodule's buffer, and takes a buffer that a plain object also holds for a constant.
"""

from __future__ import annotations

import contextlib
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from torchlin.errors import ModelError
from torchlin.frontends.torch import private
from torchlin.frontends.torch.attributes import Slot, Snapshot

_GET_DATA, _SET_DATA = torch.Tensor.data.__get__, torch.Tensor.data.__set__
#: Is told a function of PyTorch that the module calls, with its arguments and its keywords.
Observer = Callable[[Any, Any, Any], None]


class _StandIns(torch.overrides.TorchFunctionMode):
    """Gives each op the tensors that now stand for its operands. Assigning ``.data`` names one."""

    def __init__(self, observer: Observer | None) -> None:
        super().__init__()
        self._observer = observer
        self._by_identity: dict[int, tuple[Any, Any]] = {}

    def set(self, tensor: Any, stand_in: Any) -> None:
        if tensor is not stand_in:
            self._by_identity[id(tensor)] = tensor, stand_in

    def of(self, value: Any) -> Any:
        while id(value) in self._by_identity:
            value = self._by_identity[id(value)][1]
        return value

    def put_into(self, tree: Any) -> Any:
        is_needed = any(id(leaf) in self._by_identity for leaf in private.tree_leaves(tree))
        return private.tree_map(self.of, tree) if is_needed else tree

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():  # In a branch of torch.cond, for one.
            return func(*args, **(kwargs or {}))
        args, kwargs = self.put_into((args, kwargs or {}))
        if func == _GET_DATA:
            return args[0].detach()
        if func == _SET_DATA:
            return self.set(args[0], args[1].detach())
        result = func(*args, **kwargs)
        if self._observer:
            self._observer(func, args, kwargs)
        return result


def _weights(model: Any) -> dict[str, Any]:
    parameters = model.named_parameters(remove_duplicate=False)
    return dict([*parameters, *model.named_buffers(remove_duplicate=False)])


def _fits(old: Any, new: Any) -> bool:
    if not isinstance(new, torch.Tensor) or (new.dtype, new.ndim) != (old.dtype, old.ndim):
        return False
    sizes = zip(old.shape, new.shape, strict=True)
    return all(private.statically_known_true(a == b) for a, b in sizes)


def _tensors(tree: Any) -> list[Any]:
    return [x for x in private.tree_leaves(tree) if isinstance(x, torch.Tensor)]


def _map_tensors(function: Callable[[Any], Any], tree: Any) -> Any:
    return private.tree_map(lambda x: function(x) if isinstance(x, torch.Tensor) else x, tree)


class _Call:
    """One traced call of a module, after which each new value of a weight is copied into it."""

    def __init__(
        self,
        model: Any,
        real: dict[str, Any],
        scratch: Collection[str] = (),
        observer: Observer | None = None,
    ) -> None:
        """``real`` has the module's own weights. Those named in ``scratch`` are left alone."""
        self._model, self._stand_ins = model, _StandIns(observer)
        traced = _weights(model)
        for name in real.keys() & traced.keys():
            self._stand_ins.set(real[name], traced[name])
        for name in scratch:
            self._stand_ins.set(traced[name], torch.empty_like(traced[name]))
        self._weights = {id(self._stand_ins.of(traced[name])) for name in real.keys() & traced}
        self._before = Snapshot(model)
        #: The tensor that the trace uses, for each one that the module holds.
        self._traced = {
            id(slot.value): self._stand_ins.of(slot.value) for slot in self._before.tensors()
        }

    def run(self, args: Any, kwargs: Any) -> tuple[Any, list[str]]:
        """The result, and the paths of the changes to the module that the graph lacks."""
        inputs = _tensors((args, kwargs))
        with self._stand_ins, private.without_buffer_hooks():
            result = private.call_of(self._model)(*args, **kwargs)
        known = {id(x) for x in [*inputs, *_tensors(result)]}
        if any(id(x) not in known for x in _tensors((args, kwargs))):
            raise ModelError(
                "it stores a tensor in a list or a dict that it was given, which a compiled model "
                "cannot do: return the tensor, or write it in place with copy_()"
            )
        result = self._stand_ins.put_into(result)
        writes = [*self._assigned_weights(), *self._assigned_inputs(inputs)]
        if writes:
            result = _map_tensors(torch.clone, result)
            for old, new in [(old, new.clone()) for old, new in writes]:
                old.detach().copy_(new.detach())
        return result, self._before.changed() + self._before.opaque

    def _assigned_inputs(self, inputs: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
        for old in inputs:
            if (new := self._stand_ins.of(old)) is not old:
                if not _fits(old, new):
                    raise ModelError("it assigns another shape or dtype to an input's .data")
                yield old, new

    def _assigned_weights(self) -> Iterator[tuple[Any, Any]]:
        """Each weight with its new value, if a copy does what the assignment did."""
        places: dict[int, list[Slot]] = defaultdict(list)
        for slot in self._before.tensors():
            places[id(self._traced[id(slot.value)])].append(slot)
        held = {key: [self._stand_ins.of(x.now) for x in slots] for key, slots in places.items()}
        owners = Counter(id(values[0]) for key, values in held.items() if key in self._weights)
        for key, (new, *others) in held.items():
            slots = places[key]
            old = self._traced[id(slots[0].value)]
            stays_tied = all(other is new for other in others)
            is_followed = key in self._weights and owners[id(new)] == 1 and _fits(old, new)
            if stays_tied and (new is old or is_followed):
                for slot in slots:
                    if slot.now is not slot.value:
                        slot.restore()
                if new is not old:
                    yield old, new
            elif self._stand_ins.of(old) is not old:
                raise ModelError(
                    f"it assigns to {slots[0].path}.data, which can be followed only for a buffer "
                    "or a parameter that keeps its shape and dtype"
                )


@contextlib.contextmanager
def _values_kept(tensors: Iterable[Any]) -> Iterator[None]:
    """A trace really runs ``t += 1``, if ``t`` is not one of the module's weights."""
    plain = (x for x in tensors if type(x) is torch.Tensor and x.layout is torch.strided)
    saved = [(x, private.version_of(x), x.detach().clone()) for x in plain if not x.is_inference()]
    try:
        yield
    finally:
        for x, version, values in saved:
            if private.version_of(x) != version:
                x.detach().copy_(values)


@dataclass
class Watch:
    """Says how to trace a call of a module, and gathers what that call changed."""

    #: If not None, the call is the third. The two before it had other inputs, and other values in
    #: the weights with these names. What the second changed is then hidden.
    written: Collection[str] | None = None
    #: The paths of further attributes that the call must not use.
    hidden: Collection[str] = ()
    observer: Observer | None = None
    #: The paths of the Python state that the call changed.
    changed: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def on(self, model: Any) -> Iterator[None]:
        """Applies to an export of ``model``, and leaves the model as it was."""
        real = _weights(model)

        inside = threading.Lock()

        def call(*args: Any, **kwargs: Any) -> Any:
            if inside.locked():  # The module calls itself.
                return private.call_of(model)(*args, **kwargs)
            before = Snapshot(model)
            try:
                with inside:
                    return self._trace(model, real, args, kwargs)
            finally:
                before.restore()  # Or export would warn of what it cannot follow.

        untouched = Snapshot(model)
        weights = {id(x) for x in real.values()}
        others = {id(x.value): x.value for x in untouched.tensors() if id(x.value) not in weights}
        try:
            with private.called_as(model, call), _values_kept(others.values()):
                yield
        finally:
            untouched.restore()

    def _trace(self, model: Any, real: dict[str, Any], args: Any, kwargs: Any) -> Any:
        moving: list[str] = []
        for _ in range(0 if self.written is None else 2):
            others = _map_tensors(torch.empty_like, (args, kwargs))
            _, moving = _Call(model, real, self.written or ()).run(*others)
        if self.written is not None or self.hidden:
            Snapshot(model).hide({*moving, *self.hidden})
        result, self.changed = _Call(model, real, observer=self.observer).run(args, kwargs)
        return result
