"""Hands the memory of tensors to code that knows nothing of PyTorch, and copies nothing."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import torch

from torchlin.frontends.torch.strides import memory_order
from torchlin.interface.tensors import alias_of


def is_one_block(example: Any) -> bool:
    """Tells whether a tensor's values are exactly a known number of bytes from its address on."""
    if not isinstance(example, torch.Tensor) or example.layout is not torch.strided:
        return False
    if not all(isinstance(n, int) and n for n in example.shape):
        return False
    return memory_order(example) is not None and not (example.is_conj() or example.is_neg())


def memory_of(tensor: Any) -> Any:
    """Gives the bytes of a tensor that is one block."""
    return (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())


def lent(given: Any, order: Sequence[int] | None = None) -> Any:
    """Gives an alias of a tensor for NumPy to see, with its axes in ``order``."""
    if not isinstance(given, torch.Tensor):
        return given
    return alias_of(given if order is None else given.detach().permute(order))
