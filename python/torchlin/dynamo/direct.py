"""Calls a scheduled program on PyTorch's own threads, with the addresses of PyTorch's tensors.

So no second pool of threads competes with PyTorch's for the cores, no tensor is wrapped or copied,
and an argument costs less than a microsecond.
"""

from __future__ import annotations

import ctypes
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch

from torchlin.dynamo.arenas import Block, shared_arenas
from torchlin.errors import InputError, RunError
from torchlin.frontends.torch import private
from torchlin.interface.signature import Port, Signature, tensor_text
from torchlin.runtime.interrupts import watched
from torchlin.runtime.model import CompiledModel
from torchlin.system.memory import ask_for_huge_pages
from torchlin_ir.size import Atom, Dim, Size
from torchlin_schedule.emitting import control_block as c
from torchlin_schedule.emitting.program import messages_of
from torchlin_schedule.emitting.wrapper import is_brief
from torchlin_schedule.graph.plan import Function, Weights

Order: TypeAlias = Sequence[int] | None

_FOR_DYNAMIC_SIZES = 256 << 20
_MOST_SLACK = 2 << 30
_WORTH_HUGE_PAGES = 4 << 20
_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "divui": operator.floordiv,
    "floordivsi": operator.floordiv,
    "remui": operator.mod,
    "minsi": min,
    "maxsi": max,
}


def new_seed() -> int:
    """Each call that draws takes one seed from PyTorch's generator."""
    return int(torch.randint(2**63 - 1, (), device="cpu"))


def _evaluated(size: Size, known: Mapping[Atom, int]) -> int:
    if not isinstance(size, Dim):
        return size
    total = 0
    for monomial, term in size.terms.items():
        for atom in monomial:
            if atom.kind == "value":
                term *= known[atom]
            else:
                term *= _OPERATIONS[atom.kind](*(_evaluated(x, known) for x in atom.args))
        total += term
    return total


@dataclass(frozen=True, slots=True)
class _Port:
    """The places are offsets into the control block."""

    port: Port
    dtype: Any
    #: None for a number.
    shape: tuple[Size, ...] | None
    is_dynamic: bool
    #: Of its address, unless it is a number or a result whose sizes depend on data.
    binding: int | None
    #: As in ``Ports``.
    places: Sequence[int]

    def number_in(self, block: Block) -> Any:
        kind = np.dtype(self.port.dtype)
        return block.bytes[self.places[0] :][: kind.itemsize].view(kind)


class DirectFunction:
    """It keeps no part of the plan but the ports."""

    def __init__(
        self,
        loader: CompiledModel,
        function: Function,
        weights: Weights,
        signature: Signature,
        orders: Sequence[Order],
        threads: int | None,
    ) -> None:
        self.signature, self._loader, self._orders = signature, loader, orders
        self._address = loader()
        self._alone = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(self._address)
        self._together = private.parallel_for()
        self._weights, end = Block(weights.size), 0
        for piece in weights.pieces():
            self._weights.bytes[end : (end := end + piece.size)] = piece
        ports = c.Ports.of(function)

        def described(given: Any, planned: Any, places: Sequence[int]) -> _Port:
            is_dynamic = any(isinstance(n, Dim) for n in planned.shape or ())
            binding = None if planned.shape is None else ports.bindings.get(planned.value)
            dtype = getattr(torch, given.dtype)
            return _Port(given, dtype, planned.shape, is_dynamic, binding, places)

        self._inputs = [*map(described, signature.inputs, function.inputs, ports.inputs)]
        self._outputs = [*map(described, signature.outputs, function.outputs, ports.outputs)]
        bound = [x.binding for x in self._inputs + self._outputs if x.binding is not None]
        self._bindings = np.array(bound, np.intp) // 8
        self._counters = [place // 8 for place in ports.state.values()]
        self._messages = dict(enumerate(messages_of(function), c.FIRST_CHECK))
        is_shared = any(step.tasks != 1 for step in function.steps)
        self._most_workers = min(threads or c.MOST_WORKERS, c.MOST_WORKERS if is_shared else 1)
        self._is_brief = is_brief(function)
        #: The control block lies at the start of the arena.
        self._head = -(-ports.end // 4096) * 4096
        heap = 2 * function.memory + _FOR_DYNAMIC_SIZES * function.has_dynamic_memory
        self._heap, self._arenas = min(heap, _MOST_SLACK), shared_arenas()

    def _dense(self, inputs: Sequence[Any], known: dict[Atom, int]) -> list[Any]:
        """The tensors among ``inputs``, with their elements in the order that the program reads."""
        tensors = []
        for x, port, order in zip(inputs, self._inputs, self._orders, strict=True):
            if port.shape is None:
                continue
            x = x if order is None else x.permute(order)
            if x.dtype is not port.dtype or port.is_dynamic or x.shape != port.shape:
                _check(x, port, known)
            if not x.is_contiguous() or x.is_neg() or x.is_conj():
                x = x.detach().resolve_conj().resolve_neg().contiguous()
            tensors.append(x)
        return tensors

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        known: dict[Atom, int] = {}
        tensors = self._dense(inputs, known)
        results = [_early(port, known) for port in self._outputs]
        tensors += [x for x in results if x is not None]
        addresses = [x.data_ptr() or self._address_of_empty(x) for x in tensors]
        seed = new_seed() if self._counters else 0
        workers = min(torch.get_num_threads(), self._most_workers)
        size = self._head + (workers + 1) * c.SCRATCH_BYTES + self._heap
        while True:
            block = self._arenas.take(size)
            try:
                self._fill(block, inputs, known, workers)
                block.words[self._bindings] = addresses
                for place in self._counters:
                    block.words[place] = seed
                status = self._run(block, workers)
                if status == c.RUNNING:
                    pairs = zip(results, self._outputs, strict=True)
                    return [self._late(port, block) if x is None else x for x, port in pairs]
                if status == c.OUT_OF_MEMORY:
                    needed = int(block.words[c.NEEDED // 8])
                    size = self._head + needed + min(3 * needed, _MOST_SLACK)
                elif status != c.INTERRUPTED:  # Then the signal's handler has raised nothing.
                    raise RunError(f"the model stopped: {self._messages[status]}")
            finally:
                self._arenas.give_back(block)

    def _address_of_empty(self, tensor: Any) -> int:
        if tensor.numel():
            raise InputError(f"a tensor of shape {list(tensor.shape)} has no memory")
        return self._weights.address

    def _fill(
        self, block: Block, inputs: Sequence[Any], known: Mapping[Atom, int], workers: int
    ) -> None:
        words = block.words
        words[: c.BINDINGS // 8] = 0
        own = block.address, block.address + self._head, self._weights.address
        words[c.BINDINGS // 8 :][: c.OWN_BINDINGS] = own
        words[c.WORKERS // 8], words[c.HEAP_END // 8] = workers, block.address + block.size
        for x, port in zip(inputs, self._inputs, strict=True):
            if port.shape is None:
                port.number_in(block)[0] = x
            elif port.is_dynamic:
                sizes = (n for n in port.shape if isinstance(n, Dim))
                for place, size in zip(port.places, sizes, strict=True):
                    words[place // 8] = _evaluated(size, known)

    def _run(self, block: Block, workers: int) -> int:
        stop = None if self._is_brief else block.words
        if workers == 1:
            watched(stop, self._alone, 0, 1, block.address)
        elif watched(stop, self._together, 0, workers, 1, self._address, block.address):
            raise RunError("the model stopped: PyTorch could not start its threads")
        return int(block.words[c.STATUS // 8])

    def _late(self, port: _Port, block: Block) -> Any:
        """A number, or a tensor that the program has left in the arena."""
        if port.shape is None:
            return port.number_in(block).item()
        start, *found = (int(block.words[place // 8]) for place in port.places)
        shape = [found.pop(0) if isinstance(n, Dim) else n for n in port.shape]
        result = torch.empty(shape, dtype=port.dtype, device="cpu")
        if math.prod(shape):
            ctypes.memmove(result.data_ptr(), block.address + self._head + start, result.nbytes)
        return result


def _check(x: Any, port: _Port, known: dict[Atom, int]) -> None:
    """Notes the dynamic sizes. A custom op's result can differ from what was traced."""
    assert port.shape is not None
    fits = x.dtype is port.dtype and x.ndim == len(port.shape)
    for expected, size in zip(port.shape, x.shape, strict=False):
        if not isinstance(expected, Dim):
            fits &= expected == size
        elif (atom := expected.atom) is not None:
            known[atom] = size
    if not fits:
        wanted = tensor_text(port.port.dtype, port.port.shape)
        got = tensor_text(str(x.dtype).removeprefix("torch."), x.shape)
        raise InputError(f"input {port.port.name!r} must be {wanted}, but is {got}")


def _early(port: _Port, known: Mapping[Atom, int]) -> Any:
    """A size can be negative only for inputs that a check of the program turns down."""
    if port.binding is None or port.shape is None:
        return None
    shape = [max(_evaluated(n, known), 0) for n in port.shape] if port.is_dynamic else port.shape
    result = torch.empty(shape, dtype=port.dtype, device="cpu")
    if result.nbytes >= _WORTH_HUGE_PAGES:  # New memory would take a fault for each small page.
        ask_for_huge_pages(result.data_ptr(), result.nbytes)
    return result
