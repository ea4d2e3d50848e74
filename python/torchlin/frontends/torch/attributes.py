"""The Python state that a module can reach: notices changes to it, and takes them back."""

from __future__ import annotations

import contextlib
import functools
import inspect
import numbers
import operator
import random
import re
import sys
import types
import weakref
from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from torchlin.frontends.torch import private

_REGISTRIES = ("_buffers", "_parameters", "_modules")
#: Their objects do the tracing, or are not a model's to change.
_MACHINERY = re.compile(r"(torch(?!\.nn\b|\.ao\b)|torchlin|sympy)\b")
_SCALARS = (numbers.Number, str, bytes, torch.dtype, torch.device)
_ABSENT = object()


class _Unknown:
    """Stands for a value that differs from call to call. It may be updated, but not used."""

    def _updated(self, *_: Any) -> _Unknown:
        return self

    def _used(self, *_: Any) -> Any:
        raise ValueError("the value is not the same in each call")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _updated
    append = extend = add = __setitem__ = _updated
    __bool__ = __eq__ = __hash__ = _used


class _EarlierSize:
    """A size that an earlier call stored. A cache may compare it, but no result may use it."""

    def __init__(self, size: Any) -> None:
        self._size = size

    def _compared(self, relation: Callable[[Any, Any], Any], other: Any) -> Any:
        return relation(self._size, other)

    __eq__ = functools.partialmethod(_compared, operator.eq)
    __ne__ = functools.partialmethod(_compared, operator.ne)
    __lt__ = functools.partialmethod(_compared, operator.lt)
    __le__ = functools.partialmethod(_compared, operator.le)
    __gt__ = functools.partialmethod(_compared, operator.gt)
    __ge__ = functools.partialmethod(_compared, operator.ge)
    __hash__ = None  # type: ignore[assignment]


@dataclass(frozen=True)
class _Holder:
    """Something that holds values under keys, which are the last steps of their paths."""

    read: Callable[[], dict[Any, Any]]
    #: Takes the whole new contents. None if they cannot be changed.
    write: Callable[[dict[Any, Any]], None] | None = None
    step: str = "{}[{!r}]"
    #: Whether it is where an object's new attributes go.
    is_open: bool = False

    def put(self, key: Any, value: Any) -> None:
        if self.write is not None:
            self.write(self.read() | {key: value})


def _keyed(read: Callable[[], dict[Any, Any]], put: Any, delete: Any, step: str) -> _Holder:
    def write(contents: dict[Any, Any]) -> None:
        now = read()
        for key in now.keys() - contents.keys():
            delete(key)
        for key, value in contents.items():
            if now.get(key, _ABSENT) is not value:
                put(key, value)

    return _Holder(read, write, step)


def _entries(mapping: dict[Any, Any], step: str, wanted: Callable[[Any], bool]) -> _Holder:
    def read() -> dict[Any, Any]:
        return {key: value for key, value in mapping.items() if wanted(key)}

    return _keyed(read, mapping.__setitem__, mapping.__delitem__, step)


def _attributes(owner: Any, names: Callable[[], Collection[str]], step: str) -> _Holder:
    def read() -> dict[Any, Any]:
        found = {}
        for name in names():
            with contextlib.suppress(AttributeError, ValueError):  # An empty slot or cell.
                found[name] = getattr(owner, name)
        return found

    return _keyed(read, functools.partial(setattr, owner), functools.partial(delattr, owner), step)


def _items(items: Any) -> _Holder:
    def write(contents: dict[Any, Any]) -> None:
        items.clear()
        (items.update if isinstance(items, set) else items.extend)(contents.values())

    return _Holder(lambda: dict(enumerate(items)), None if isinstance(items, tuple) else write)


def _whole(get: Callable[[], Any], put: Callable[[Any], Any]) -> _Holder:
    """State without parts that anything else could refer to."""
    return _Holder(lambda: {"": _Copy(get())}, lambda contents: put(contents[""].value), "{}{}")


@dataclass(frozen=True, eq=False)
class _Copy:
    value: Any


def _is_installed(module: str | None) -> bool:
    """Whether a module belongs to Python or to a package, whose globals are not the model's."""
    package = sys.modules.get((module or "").partition(".")[0])
    file = getattr(package, "__file__", None) or ""
    return _is_standard(module) or "-packages" in file or bool(_MACHINERY.match(module or ""))


def _is_standard(module: str | None) -> bool:
    return (module or "").partition(".")[0] in sys.stdlib_module_names


def _class_attributes(kind: type) -> list[str]:
    return [name for name in vars(kind) if not name.startswith("__")]


def _holders_in(item: Any) -> Iterator[_Holder]:
    if isinstance(item, dict):
        yield _entries(item, "{}[{!r}]", lambda _: True)
    elif isinstance(item, (list, tuple, set, deque)):
        yield _items(item)
    elif isinstance(item, np.ndarray) and item.flags.writeable:
        yield _whole(item.copy, functools.partial(np.copyto, item))
    elif isinstance(item, (random.Random, np.random.RandomState, np.random.Generator)):
        yield _generator(item)
    elif isinstance(item, types.MethodType):
        yield _Holder(lambda: {"__func__": item.__func__, "__self__": item.__self__}, step="{}.{}")
    elif isinstance(item, functools.partial):
        yield _Holder(lambda: {"func": item.func, "args": item.args, **item.keywords}, step="{}.{}")
    elif isinstance(item, types.FunctionType):
        yield from _variables(item)
    elif inspect.ismodule(item):
        if not _is_installed(item.__name__):
            yield _entries(vars(item), "{}.{}", lambda name: not name.startswith("__"))
    elif isinstance(item, type):
        if not _is_installed(item.__module__):
            yield _attributes(item, lambda: _class_attributes(item), item.__name__ + ".{1}")
    elif isinstance(item, (torch.nn.Module, types.SimpleNamespace)) or _is_plain_object(item):
        yield from _members(item)


def _is_plain_object(item: Any) -> bool:
    home = str(type(item).__module__)
    return not (_is_standard(home) or _MACHINERY.match(home))


def _members(item: Any) -> Iterator[_Holder]:
    """A module's buffers, parameters and submodules count as its attributes."""
    own = getattr(item, "__dict__", {})
    registries = _REGISTRIES if isinstance(item, torch.nn.Module) else ()
    hidden = {*registries, private.CALL_OVERRIDE}
    yield replace(_entries(own, "{}.{}", lambda name: name not in hidden), is_open=True)
    for name in registries:
        if isinstance(own.get(name), dict):
            yield _entries(own[name], "{}.{}", lambda _: True)
    if slots := _slots(type(item)):
        yield _attributes(item, lambda: slots, "{}.{}")
    yield _Holder(lambda: dict(enumerate(type(item).__mro__)))


def _slots(kind: type) -> list[str]:
    declaring = (base for base in kind.__mro__ if "__slots__" in vars(base))
    return [n for base in declaring for n, x in vars(base).items() if inspect.ismemberdescriptor(x)]


def _generator(item: Any) -> _Holder:
    if isinstance(item, np.random.Generator):
        bits = item.bit_generator
        return _whole(lambda: bits.state, functools.partial(setattr, bits, "state"))
    if isinstance(item, random.Random):
        return _whole(item.getstate, item.setstate)
    return _whole(item.get_state, item.set_state)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names_in(inner)


def _variables(function: types.FunctionType) -> Iterator[_Holder]:
    """What a function of the user's keeps outside its calls."""
    code, scope = function.__code__, function.__globals__
    yield _entries(vars(function), "{}.{}", lambda _: True)  # It leads through decorators.
    if _is_installed(scope.get("__name__")):
        return
    yield _entries(scope, "{1}", set(_names_in(code)).__contains__)
    yield _Holder(lambda: dict(enumerate(function.__defaults__ or ())), step="{}.__defaults__[{}]")
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        yield _attributes(cell, lambda: ["cell_contents"], name)


def _equal(a: Any, b: Any) -> bool:
    """Whether a call that finds ``b`` in place of ``a`` must do the same."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, _Copy):
        return _equal(a.value, b.value)
    if isinstance(a, np.ndarray):
        return (a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes())
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_equal(a[key], b[key]) for key in a)
    if isinstance(a, (list, tuple)):
        return len(a) == len(b) and all(map(_equal, a, b))
    if isinstance(a, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        return bool(a.node.expr == b.node.expr)
    return isinstance(a, weakref.ref) or (isinstance(a, _SCALARS) and bool(a == b))


@dataclass(frozen=True, eq=False)
class Slot:
    """A place that holds one value, such as an attribute or an item of a list."""

    path: str
    holder: _Holder
    key: Any
    #: What it held when the snapshot was taken.
    value: Any
    #: What it holds now.
    now: Any

    def restore(self) -> None:
        self.holder.put(self.key, self.value)


class Snapshot:
    """The attributes of a module and of all that it holds, and the variables of its code."""

    def __init__(self, model: Any) -> None:
        self._held: list[tuple[str, _Holder, dict[Any, Any]]] = []
        #: The paths of iterators, whose changes cannot be seen.
        self.opaque: list[str] = []
        generators = {"random": random.random, "numpy.random": np.random.random}
        left = deque([("self", model), *((n, x.__self__) for n, x in generators.items())])  # type: ignore[attr-defined]
        seen = {}
        while left:
            path, item = left.popleft()
            if id(item) in seen:
                continue
            seen[id(item)] = item
            if isinstance(item, Iterator) and not hasattr(item, "__dict__"):
                self.opaque.append(path)
            for holder in _holders_in(item):
                self._held.append((path, holder, contents := holder.read()))
                left += (
                    (holder.step.format(path, key), value)
                    for key, value in contents.items()
                    if not isinstance(value, (*_SCALARS, torch.Tensor, _Copy, types.NoneType))
                )

    def tensors(self) -> Iterator[Slot]:
        """The slots that held a tensor."""
        for path, holder, contents in self._held:
            now = holder.read()
            for key, value in contents.items():
                if isinstance(value, torch.Tensor):
                    yield Slot(holder.step.format(path, key), holder, key, value, now.get(key))

    def changed(self) -> list[str]:
        """The paths of what differs now. A list that has grown or shrunk counts as a whole."""
        paths = []
        for path, holder, before in self._held:
            now = holder.read()
            if len(now) != len(before) and all(type(key) is int for key in now | before):
                paths.append(path)
                continue
            for key in before | now:
                if not _equal(before.get(key, _ABSENT), now.get(key, _ABSENT)):
                    paths.append(holder.step.format(path, key))
        return paths

    def hide(self, paths: Collection[str]) -> None:
        """Makes what lies at ``paths`` unusable, also at an attribute that is not set yet.

        Any stored size that is dynamic may then only be compared.
        """
        for path, holder, contents in self._held:
            names = [x.removeprefix(f"{path}.") for x in paths] if holder.is_open else []
            unset = [name for name in names if name.isidentifier()]
            for key in dict.fromkeys([*contents, *unset]):
                is_whole = isinstance(contents.get(key), _Copy)
                if holder.step.format(path, key) in paths and not is_whole:
                    holder.put(key, _Unknown())
                elif isinstance(contents.get(key), (torch.SymInt, torch.SymFloat)):
                    holder.put(key, _EarlierSize(contents[key]))

    def restore(self) -> None:
        for _, holder, before in self._held:
            now = holder.read()
            is_same = now.keys() == before.keys() and all(
                _equal(value, now[key]) if isinstance(value, _Copy) else value is now[key]
                for key, value in before.items()
            )
            if holder.write is not None and not is_same:
                holder.write(before)
