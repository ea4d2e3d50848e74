"""All that decides what a model computes: its weights, attributes, config and code."""

from __future__ import annotations

import ctypes
import enum
import functools
import hashlib
import inspect
import itertools
import logging
import operator
import os
import sys
import sysconfig
import types
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import torch
import transformers
import xxhash
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from torchlin.frontends.torch import private
from torchlin.huggingface.copies import Override
from torchlin.system.memory import Bytes
from torchlin.system.writes import Watch

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, enum.Enum, np.generic)
_NAMED = (torch.dtype, torch.device, torch.layout, np.dtype, os.PathLike, logging.Logger)
#: Attributes that no result depends on, and that differ between equal models or change with use.
_IGNORED = {
    "generation_config",
    "name_or_path",
    "_name_or_path",
    "_output_capturing_hooks_installed",
}
#: What a module keeps for hooks and for saving. Hooks that would change a result are refused.
_BOOKKEEPING = vars(torch.nn.Module()).keys() - {"training", "_parameters", "_buffers", "_modules"}
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
#: Like that in site-packages, the code here reads no variable of the user's.
_INSTALLED = (
    sysconfig.get_path("stdlib"),
    transformers.utils.HF_MODULES_CACHE,
    *(os.path.dirname(package.__file__ or "") for package in (torch, transformers)),
    os.path.dirname(__file__),
    "<frozen ",
)


def hooks_of(module: Any) -> list[Any]:
    return [hook for name in _HOOKS for hook in vars(module)[name].values()]


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else private.version_of(tensor)


def _bytes_at(address: int, size: int) -> Bytes:
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


def _memory(tensor: Any) -> Bytes:
    """Gives the bytes from a tensor's first element to its last."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    count = 1 + sum((size - 1) * step for size, step in steps)
    return _bytes_at(tensor.data_ptr(), count * tensor.itemsize)


@functools.cache
def _file_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


class Identity:
    """Reads all of a model once. After that, ``holds`` looks for changes in far less time."""

    def __init__(self, model: Any) -> None:
        #: Whether equal digests mean equal models in another process too.
        self.is_portable = True
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}
        self._containers: list[Collection[Any]] = []
        self._tensors: list[Any] = []
        self._memories: list[Bytes] = []
        self._note(torch.__version__, transformers.__version__, torch.get_default_dtype())
        self._read(model)
        self._watch = Watch(self._memories)  # Before they are read, so that no write falls between.
        self._note(*(xxhash.xxh3_128_digest(memory.data) for memory in self._memories))
        self.digest = self._hash.hexdigest()
        self._values = list(itertools.chain.from_iterable(self._containers))
        self._lengths = list(map(len, self._containers))
        #: They keep the watched memory alive, and its address from being used again.
        self._aliases = [x.detach() for x in self._tensors]
        self._addresses = list(map(torch.Tensor.data_ptr, self._tensors))

    def holds(self) -> bool:
        """Whether the model has the same attributes still, and no weight has been written to."""
        values = itertools.chain.from_iterable(self._containers)
        return (
            list(map(len, self._containers)) == self._lengths
            and all(map(operator.is_, values, self._values))
            and all(map(torch.Tensor.is_set_to, self._tensors, self._aliases))
            and list(map(torch.Tensor.data_ptr, self._tensors)) == self._addresses
            and self._watch.is_unwritten()
        )

    def _note(self, *facts: object) -> None:
        self._hash.update(ascii(facts).encode())

    def _read(self, value: Any) -> None:
        if isinstance(value, _PLAIN + _NAMED):
            self._note(value)
        elif isinstance(value, (tuple, list)):
            self._read_items(value)
        elif isinstance(value, (set, frozenset)):
            self._read_items(sorted(value, key=repr))
        elif isinstance(value, dict):
            self._read_entries(value, value)
        elif id(value) in self._seen:
            self._note("seen", self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self._read_object(value)

    def _read_items(self, items: Collection[Any]) -> None:
        self._note(type(items).__name__, len(items))
        if isinstance(items, list):
            self._containers.append(items)
        for item in items:
            self._read(item)

    def _read_entries(self, entries: dict[Any, Any], keys: Iterable[Any]) -> None:
        self._containers.append(entries.values())
        self._read_items(tuple((key, entries[key]) for key in keys))

    def _read_attributes(self, owner: Any, ignored: Collection[str] = ()) -> None:
        self._read(type(owner))
        own = vars(owner)
        names = (name for name in own if name not in _IGNORED and name not in ignored)
        self._read_entries(own, sorted(x for x in names if not isinstance(own[x], Override)))

    def _read_object(self, value: Any) -> None:
        if isinstance(value, torch.Tensor):
            self._read_tensor(value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._note(value.dtype, value.shape, value.strides)
            start, end = np.lib.array_utils.byte_bounds(value)
            self._memories.append(_bytes_at(start, end - start))
        elif isinstance(value, torch.nn.Module):
            self._containers += [vars(value)[name].values() for name in _HOOKS]
            self._read_attributes(value, _BOOKKEEPING)
        elif isinstance(value, transformers.PreTrainedConfig):
            self._read(ALL_ATTENTION_FUNCTIONS.get(value._attn_implementation))
            self._read_attributes(value)
        elif isinstance(value, type):
            self._note(value.__qualname__)
            self._read((value.__bases__, sys.modules.get(value.__module__)))
            self._read_functions(value)
        elif isinstance(value, types.ModuleType):
            if value.__name__ not in sys.builtin_module_names:
                self._read_file(getattr(value, "__file__", None) or "")
            self._read_functions(value)
        elif isinstance(value, types.FunctionType):
            self._read_code(value)
            self._read((value.__defaults__, inspect.getclosurevars(value).nonlocals))
        elif isinstance(value, types.MethodType):
            self._read((value.__func__, value.__self__))
        elif isinstance(value, functools.partial):
            self._read((value.func, value.args, value.keywords))
        elif inspect.isroutine(value):
            self._note(getattr(value, "__module__", None), value.__name__)
        elif hasattr(value, "__dict__"):
            self._read_attributes(value)
        else:
            self._note(id(value))
            self.is_portable = False

    def _read_tensor(self, tensor: Any) -> None:
        self._note(tensor.dtype, tensor.shape, tensor.device)
        if hasattr(tensor, "__tensor_flatten__"):  # A quantized weight of torchao's.
            self._read_attributes(tensor)
        elif tensor.layout is not torch.strided or tensor.is_quantized or not tensor.is_cpu:
            self._note(id(tensor), _version(tensor))
            self.is_portable = False
        elif tensor.numel():
            self._note(tensor.stride())
            self._tensors.append(tensor)
            self._memories.append(_memory(tensor))

    def _read_functions(self, scope: Any) -> None:
        """Notes where the functions of a class or a module come from, since they may be patched."""
        for name, value in sorted(vars(scope).items()):
            if isinstance(value, types.FunctionType):
                self._note(name)
                self._read_code(value)

    def _read_code(self, function: types.FunctionType) -> None:
        for each in function, inspect.unwrap(function):
            if code := getattr(each, "__code__", None):
                self._note(code.co_qualname, code.co_firstlineno)
                is_generated = code.co_filename == "<string>"  # As the methods of a dataclass are.
                self._read_file(
                    each.__globals__.get("__file__", "") if is_generated else code.co_filename
                )

    def _read_file(self, path: str) -> None:
        self.is_portable &= "-packages" in path or path.startswith(_INSTALLED)
        self._note(_file_digest(path) if os.path.isfile(path) else path)
