"""Lets NumPy see a Torch tensor without changing that tensor."""

from __future__ import annotations

import sys
from typing import Any


def alias_of(tensor: Any) -> Any:
    """Gives a tensor of the same values with a storage of its own, in the same memory if it can.

    A storage that NumPy has seen can never be resized again.
    """
    torch = sys.modules["torch"]
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or not tensor.data_ptr():
        return tensor.detach().clone()
    if tensor.is_neg() or tensor.is_conj():
        return tensor.detach().resolve_conj().resolve_neg()
    return torch.from_dlpack(torch.to_dlpack(tensor))
