"""Hands the memory of tensors to code that knows nothing of PyTorch, and copies nothing."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import dlpack

from torchlin.frontends.torch.strides import memory_order


def is_one_block(example: Any) -> bool:
    """Whether a tensor's values are exactly a known number of bytes from its address on."""
    if not isinstance(example, torch.Tensor) or example.layout is not torch.strided:
        return False
    if not all(isinstance(n, int) and n for n in example.shape):
        return False
    return memory_order(example) is not None and not (example.is_conj() or example.is_neg())


def memory_of(tensor: Any) -> Any:
    """The bytes of a tensor that is one block."""
    return (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())


def lent(given: Any, order: Sequence[int] | None = None) -> Any:
    """It gets a storage of its own, since one that NumPy has seen can never be resized again."""
    if not isinstance(given, torch.Tensor):
        return given
    plain = given.detach().resolve_conj().resolve_neg()
    return dlpack.from_dlpack(dlpack.to_dlpack(plain if order is None else plain.permute(order)))
