"""Runs compiled code on PyTorch's threads.

Those spin for a while after each op of PyTorch's, so a second pool would wait for their cores.
"""

from __future__ import annotations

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


def use_torch_threads(code: LoadedCode, words: memoryview, most_threads: int) -> None:
    """Writes the words of a new frame that say where its threads come from."""
    if not is_forked():
        words[abi.PARALLEL_FOR] = function_address(private.parallel_for())
    else:  # After a fork, OpenMP would wait for its parent's threads.
        code.use_pool(words, thread_count(min(torch.get_num_threads(), most_threads)))


class _Host(NumpyHost):
    def prepare(self, words: memoryview) -> None:
        use_torch_threads(self._code, words, self._threads)


class TorchThreadsInstance(Instance):
    """Its calls take as many threads as PyTorch has at the time, up to its own number."""

    def _native(
        self, code: LoadedCode, manifest: abi.Manifest, signature: Signature
    ) -> RawFunction:
        most = (self._threads or abi.MOST_THREADS) if manifest.is_parallel else 1
        function = NativeFunction(code, manifest, signature, _Host(code, most, self._arenas))

        def call(inputs: Sequence[Any], shapes: Sequence[Shape]) -> list[Any]:
            return function(inputs, shapes, min(torch.get_num_threads(), most))

        return call
