"""Seeded inputs and weights, and wrappers that give a transformers model a plain signature."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

#: A module in eval mode, and its inputs.
Example = tuple[nn.Module, tuple[Tensor, ...]]


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers between these widths, each with a ReLU."""
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*(layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU())))


class OneOutput(nn.Module):
    """Calls a transformers model with positional tensors and returns one field of its output."""

    def __init__(self, model: nn.Module, field: str, **options: Any) -> None:
        super().__init__()
        self.model = model
        self.field = field
        self.options = options

    def forward(self, x: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        mask = {} if attention_mask is None else {"attention_mask": attention_mask}
        return getattr(self.model(x, **mask, **self.options), self.field)


class Fields(nn.Module):
    """Calls a transformers model with positional tensors and returns fields of its output."""

    def __init__(self, model: nn.Module, inputs: str, fields: str, **options: Any) -> None:
        super().__init__()
        self.model = model
        self.inputs = inputs.split()
        self.fields = fields.split()
        self.options = options

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        output = self.model(**dict(zip(self.inputs, tensors, strict=True)), **self.options)
        return tuple(getattr(output, field) for field in self.fields)


def _generator(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def randn(*shape: int, seed: int = 0) -> Tensor:
    return torch.randn(shape, generator=_generator(seed))


def tokens(vocabulary: int, *shape: int, seed: int = 0) -> Tensor:
    return torch.randint(vocabulary, shape, generator=_generator(seed))


def seeded(build: Callable[[], nn.Module], *inputs: Tensor) -> Example:
    """Builds a module with seeded weights, and the batch-norm statistics of ``inputs``.

    Norms' scales and all biases are random too, so that no exporter or compiler can drop them.
    """
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(1)
        module = build().eval()
        for layer in module.modules():
            if isinstance(layer, (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
            elif isinstance(layer, (nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm)):
                nn.init.uniform_(layer.weight, 0.8, 1.2)
            else:
                continue
            if layer.bias is not None:
                nn.init.normal_(layer.bias, std=0.1)
            if isinstance(layer, nn.BatchNorm2d):
                layer.reset_running_stats()
                layer.momentum = None  # A plain average over the batches.
                layer.train()
        if any(layer.training for layer in module.modules()):
            module(*inputs)
    return module.eval(), inputs


def seeded_for_relu(module: nn.Module, batches: Iterable[Tensor]) -> nn.Module:
    """Gives ``module`` seeded weights, and the batch-norm statistics of ``batches``.

    Batch-norm scales and all biases are random too, so that a compiler that drops one is caught.
    """
    generator = _generator(1)
    for layer in module.modules():
        if isinstance(layer, (nn.Conv2d, nn.Conv3d, nn.Linear)):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu", generator=generator)
        elif isinstance(layer, (nn.BatchNorm2d, nn.BatchNorm3d)):
            nn.init.uniform_(layer.weight, 0.8, 1.2, generator=generator)
            layer.reset_running_stats()
            layer.momentum = None  # A plain average over the batches.
        else:
            continue
        if layer.bias is not None:
            nn.init.normal_(layer.bias, std=0.1, generator=generator)
    module.train()
    with torch.no_grad():
        for batch in batches:
            module(batch)
    return module.eval()
