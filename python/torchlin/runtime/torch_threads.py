"""Runs compiled code on PyTorch's threads.

Those spin for a while after each op of PyTorch's, so a second pool would wait for their cores.
But OpenMP waits for each of them in each op, which takes a time slice if one has lost its core. So
a thread that has only small ops between its calls may let them rest, and then uses our own pool.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import torch

from torchlin.frontends.torch import private
from torchlin.interface.signature import Signature
from torchlin.runtime.devices import thread_count
from torchlin.runtime.instance import Instance, RawFunction
from torchlin.runtime.native import LoadedCode, NativeFunction, Shape
from torchlin.runtime.numpy_host import NumpyHost
from torchlin.runtime.workers import function_address
from torchlin.system.host import is_forked
from torchlin_ir import abi


class _Resting(threading.local):
    #: While PyTorch's threads rest: how many there were.
    count = 0


_resting = _Resting()


def let_rest(is_resting: bool) -> None:
    """Keeps this thread's ops of PyTorch on itself, or gives it their threads back."""
    if is_resting != bool(_resting.count):
        count = _resting.count or torch.get_num_threads()
        _resting.count = count if is_resting else 0
        private.thread_count_setter()(1 if is_resting else count)


def torch_thread_count() -> int:
    """Counts PyTorch's threads, also while they rest."""
    return _resting.count or int(torch.get_num_threads())


def use_torch_threads(code: LoadedCode, words: memoryview, most_threads: int) -> None:
    """Writes the words of a new frame that say where its threads come from."""
    if not is_forked():
        words[abi.PARALLEL_FOR] = function_address(private.parallel_for())
    else:  # After a fork, OpenMP would wait for its parent's threads.
        code.use_pool(words, thread_count(min(torch_thread_count(), most_threads)))


class _TorchHost(NumpyHost):
    def prepare(self, words: memoryview) -> None:
        use_torch_threads(self._code, words, self._threads)


class _PoolHost(NumpyHost):
    def prepare(self, words: memoryview) -> None:
        self._code.use_pool(words, thread_count(min(torch_thread_count(), self._threads)))


class TorchThreadsInstance(Instance):
    """Its calls take as many threads as PyTorch has at the time, up to its own number."""

    def _native(
        self, code: LoadedCode, manifest: abi.Manifest, signature: Signature
    ) -> RawFunction:
        most = (self._threads or abi.MOST_THREADS) if manifest.is_parallel else 1
        on_torch, on_pool = (
            NativeFunction(code, manifest, signature, host(code, most, self._arenas))
            for host in (_TorchHost, _PoolHost)
        )

        def call(inputs: Sequence[Any], shapes: Sequence[Shape]) -> list[Any]:
            function = on_pool if _resting.count else on_torch
            return function(inputs, shapes, min(torch_thread_count(), most))

        return call
