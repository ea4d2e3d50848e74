"""A case in PyTorch: a function of tensors, run forward or with its gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_mlir import fx

from benchmarks.ops.cases import Check, OpCase, Operand
from torchlin.checking.torch_subject import to_torch


class _Apply(nn.Module):
    """Calls a function on its inputs, with its weights in their places among them."""

    def __init__(self, function: Callable[..., Any], weights: Sequence[Tensor | None]) -> None:
        super().__init__()
        self.function = function
        self.is_weight = [each is not None for each in weights]
        self.weights = nn.ParameterList(
            nn.Parameter(each, each.requires_grad) for each in weights if each is not None
        )

    def forward(self, *inputs: Tensor) -> Any:
        sources = {True: iter(self.weights), False: iter(inputs)}
        return self.function(*[next(sources[is_weight]) for is_weight in self.is_weight])


@dataclass(frozen=True)
class TorchCase(OpCase):
    function: Callable[..., Any]
    #: Whether it is a forward and a backward pass, for the gradients of all float operands.
    has_gradients: bool

    def example(self, arrays: Sequence[np.ndarray]) -> tuple[nn.Module, tuple[Tensor, ...]]:
        weights, inputs = [], []
        for operand, array in zip(self.operands, arrays, strict=True):
            tensor = to_torch(array).clone()  # In PyTorch's own, aligned memory.
            tensor.requires_grad_(self.has_gradients and tensor.is_floating_point())
            weights.append(tensor if operand.is_weight else None)
            inputs += [] if operand.is_weight else [tensor]
        return _Apply(self.function, weights), tuple(inputs)

    def free_axes(self) -> list[list[int]]:
        """Of each input."""
        return [operand.free_axes() for operand in self.operands if not operand.is_weight]

    def source(self, arrays: Sequence[np.ndarray], is_dynamic: bool, folder: Path) -> Any:
        shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in self.free_axes())
        return torch.export.export(
            *self.example(arrays), dynamic_shapes=(shapes,) if is_dynamic else None
        )


class _MlirCase(TorchCase):
    def source(self, arrays: Sequence[np.ndarray], is_dynamic: bool, folder: Path) -> Path:
        program = super().source(arrays, is_dynamic, folder)
        module = fx.export_and_import(program, import_symbolic_shape_expressions=True)
        path = folder / f"{self.title}.mlir"
        path.write_text(str(module))
        return path


def through_mlir(title: str, function: Callable[..., Any], *operands: Operand) -> TorchCase:
    """For the rules that only a file from torch-mlir's own importer reaches."""
    return _MlirCase(f"{title} from MLIR", operands, "f32", "close", function, has_gradients=False)


def op(
    title: str,
    function: Callable[..., Any],
    *operands: Operand,
    types: str = "f32",
    check: Check = "close",
) -> TorchCase:
    return TorchCase(title, operands, types, check, function, has_gradients=False)


def gradient(
    title: str, function: Callable[..., Any], *operands: Operand, types: str = "f32"
) -> TorchCase:
    return TorchCase(f"{title} and its gradient", operands, types, "close", function, True)
