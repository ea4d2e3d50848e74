"""A workload whose model comes from PyTorch."""

from __future__ import annotations

import contextlib
import copy
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from torchlin import api
from torchlin.bench.workload import Runner, Workload
from torchlin.checking.modes import EXACT, Mode
from torchlin.checking.torch_subject import as_arrays, to_torch
from torchlin.errors import InputError
from torchlin.frontends.torch.export import exported
from torchlin.runtime import CompiledModel


def _own_copy(value: Any) -> Any:
    return value.detach().clone() if isinstance(value, torch.Tensor) else to_torch(value)


class TorchWorkload(Workload):
    def _prepare(self, args: Sequence[Any]) -> None:
        args = pytree.tree_map(_own_copy, tuple(args))
        self.program = exported(self.model, args)
        self._arguments: Any = (args, {}) if args else self.program.example_inputs or ((), {})
        self.inputs = as_arrays(self._arguments)
        targets = [node.target for node in self.program.graph.nodes]
        self._mutates = any(hasattr(op, "_schema") and op._schema.is_mutable for op in targets)
        self.is_quantized = any(str(op).startswith("quantized_decomposed.") for op in targets)
        try:
            self.expected = as_arrays(self.runner(self.eager()).call())
        except Exception as error:
            raise InputError(f"PyTorch cannot run the model: {error}") from error

    def eager(self) -> Any:
        """The module. It is a copy if calling it might change the user's buffers."""
        module = self.model if isinstance(self.model, torch.nn.Module) else self.program.module()
        return copy.deepcopy(module) if self._mutates else module

    def compile(self, threads: int, mode: Mode = EXACT) -> CompiledModel:
        return api.compile(self.program, threads=threads, **mode.keywords)

    def runner(self, function: Callable[..., Any]) -> Runner:
        args, kwargs = pytree.tree_map(_own_copy, self._arguments)

        def call() -> Any:
            with torch.no_grad():
                return function(*args, **kwargs)

        return Runner(call, as_arrays)

    def profiled(self) -> tuple[Any, Any]:
        return self.program, [np.array(x) for x in self.arrays()]

    def arrays(self) -> list[Any]:
        leaves = pytree.tree_leaves(self._arguments)
        return as_arrays([leaf for leaf in leaves if isinstance(leaf, torch.Tensor)])

    def onnx_file(self) -> Path:
        path = self.folder / "model.onnx"
        if not path.exists():
            with contextlib.redirect_stdout(io.StringIO()):
                torch.onnx.export(self.program, f=path, verbose=False)
        return path

    def saved_program(self) -> Path:
        path = self.folder / "model.pt2"
        torch.export.save(self.program, path)
        return path
