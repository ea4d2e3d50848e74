"""Hands tensors to the runtime so that it uses their memory, and copies nothing."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import dlpack

from torchlin.frontends.torch.strides import memory_order

#: The runtime copies an input whose address is not a multiple of this.
_ALIGNMENT = 64
#: Below this many bytes, the copy does not matter.
_SMALL = 1 << 16


def is_one_block(example: Any) -> bool:
    """Whether a tensor's values are exactly a known number of bytes from its address on."""
    if not isinstance(example, torch.Tensor) or example.layout is not torch.strided:
        return False
    if not all(isinstance(n, int) and n for n in example.shape):
        return False
    return memory_order(example) is not None and not (example.is_conj() or example.is_neg())


def memory_of(tensor: Any, earlier: int = 0) -> Any:
    """The bytes of a tensor that is one block, with so many before them."""
    return (ctypes.c_char * (earlier + tensor.nbytes)).from_address(tensor.data_ptr() - earlier)


def skew_of(weight: Any, example: Any) -> int:
    """How many elements before ``weight`` an aligned address lies, or 0 if that is of no use.

    Weights that are mapped from a safetensors file are seldom aligned.
    """
    if not is_one_block(example) or weight.nbytes < _SMALL:
        return 0
    skew, rest = divmod(weight.data_ptr() % _ALIGNMENT, weight.itemsize)
    return 0 if rest else skew


def lent(given: Any, order: Sequence[int] | None = None, skew: int = 0) -> Any:
    """An input as ``import_graph`` takes it.

    It gets a storage of its own, since one that NumPy has seen can never be resized again.
    """
    if not isinstance(given, torch.Tensor):
        return given
    plain = given.detach().resolve_conj().resolve_neg()
    plain = plain if order is None else plain.permute(order)
    if not skew:
        return dlpack.from_dlpack(dlpack.to_dlpack(plain))
    earlier = skew * plain.itemsize
    if given.data_ptr() % _ALIGNMENT == earlier and plain.is_contiguous():
        return torch.frombuffer(memory_of(given, earlier), dtype=given.dtype)
    return torch.cat([plain.new_empty(skew), plain.flatten()])
