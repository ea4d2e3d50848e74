"""PyTorch as a host of compiled code: it runs on PyTorch's threads, in PyTorch's tensors.

So no second pool of threads competes with PyTorch's for the cores, and no tensor is wrapped or
copied.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
import torch

from torchlin.artifact import Artifact
from torchlin.errors import InputError
from torchlin.frontends.torch import private
from torchlin.interface.signature import Port, Signature, tensor_text
from torchlin.runtime.arenas import Arena
from torchlin.runtime.devices import open_device
from torchlin.runtime.native import LoadedCode, NativeFunction, Shape
from torchlin.runtime.torch_threads import use_torch_threads
from torchlin.runtime.vm import new_context
from torchlin.system.locks import Mutex
from torchlin.system.memory import anonymous, ask_for_huge_pages
from torchlin_ir import abi
from torchlin_schedule.emitting.manifest import manifest_of
from torchlin_schedule.graph.plan import Function, Weights

Order: TypeAlias = Sequence[int] | None

_WORTH_HUGE_PAGES = 4 << 20


def new_seed() -> int:
    """Takes a seed from PyTorch's generator, as each call that draws does."""
    return int(torch.randint(2**63 - 1, (), device="cpu"))


def _large_result(shape: Shape, dtype: Any) -> Any:
    result = torch.empty(shape, dtype=dtype, device="cpu")
    ask_for_huge_pages(result.data_ptr(), result.nbytes)  # Else each small page takes a fault.
    return result


class _TorchHost:
    """Supplies PyTorch's tensors and threads. All graphs share arenas, while any lives."""

    _alive: ClassVar[weakref.WeakSet[_TorchHost]] = weakref.WeakSet()

    def __init__(self, code: LoadedCode, most_threads: int) -> None:
        self._code, self._most_threads = code, most_threads
        self.arenas: list[Arena] = next((host.arenas for host in self._alive), [])
        self._alive.add(self)

    def address(self, tensor: Any) -> int:
        if not (address := tensor.data_ptr()) and tensor.numel():
            raise InputError(f"a tensor of shape {list(tensor.shape)} has no memory")
        return address or self._code.weights

    def allocator(self, port: Port, shape: Shape) -> Callable[[], Any]:
        dtype = getattr(torch, port.dtype)
        if math.prod(shape) * dtype.itemsize >= _WORTH_HUGE_PAGES:
            return functools.partial(_large_result, shape, dtype)
        strides = tuple(
            math.prod(max(n, 1) for n in shape[axis + 1 :]) for axis in range(len(shape))
        )
        return functools.partial(private.empty_strided, shape, strides, dtype)  # Parses nothing.

    def prepare(self, words: memoryview) -> None:
        use_torch_threads(self._code, words, self._most_threads)


class DirectFunction:
    """Calls the code in ``loader``, with weights of its own. It keeps no part of the plan."""

    def __init__(
        self,
        loader: Artifact,
        function: Function,
        weights: Weights,
        signature: Signature,
        orders: Sequence[Order],
        threads: int | None,
    ) -> None:
        self.signature = signature
        self._inputs = [
            (port, getattr(torch, port.dtype), order)
            for port, order in zip(signature.inputs, orders, strict=True)
        ]
        self._weights, end = anonymous(weights.size), 0
        for piece in weights.pieces():
            self._weights[end : (end := end + piece.size)] = piece
        #: The module's globals. Each counts draws of random numbers.
        self._counters = np.zeros(len(function.state), np.int64)
        self._drawing = Mutex()
        context = new_context(loader, open_device(None, 1))
        code = LoadedCode(context, loader.module.lookup_function("main"))
        code.weights, code.globals = self._weights.ctypes.data, self._counters.ctypes.data
        manifest = manifest_of(function, 0)
        self._most_threads = (threads or abi.MOST_THREADS) if manifest.is_parallel else 1
        host = _TorchHost(code, self._most_threads)
        self._function = NativeFunction(code, manifest, signature, host)
        self._checked: list[Any] | None = None

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        dense, shapes = [], []
        for x, (port, dtype, order) in zip(inputs, self._inputs, strict=True):
            if port.shape is not None:
                x = x if order is None else x.permute(order)
                if x.dtype is not dtype:
                    raise _misfit(port, x)
                if not x.is_contiguous() or x.is_neg() or (dtype.is_complex and x.is_conj()):
                    x = x.detach().resolve_conj().resolve_neg().contiguous()
            dense.append(x)
            shapes.append(() if port.shape is None else x.shape)
        if shapes != self._checked:
            self._check_shapes(dense)
            self._checked = shapes
        threads = min(torch.get_num_threads(), self._most_threads)
        if self._counters.size:
            return self._drawing.run(self._draw, new_seed(), dense, shapes, threads)
        return self._function(dense, shapes, threads)

    def _draw(self, seed: int, *call: Any) -> list[Any]:
        self._counters[:] = seed
        return self._function(*call)

    def _check_shapes(self, inputs: Sequence[Any]) -> None:
        """Checks the static sizes, since a custom op's result can differ from what was traced."""
        for x, port in zip(inputs, self.signature.inputs, strict=True):
            if port.shape is not None:
                sizes = zip(port.shape, x.shape, strict=False)
                if x.ndim != len(port.shape) or any(type(a) is int and a != b for a, b in sizes):
                    raise _misfit(port, x)


def _misfit(port: Port, x: Any) -> InputError:
    wanted = tensor_text(port.dtype, port.shape)
    got = tensor_text(str(x.dtype).removeprefix("torch."), x.shape)
    return InputError(f"input {port.name!r} must be {wanted}, but is {got}")
