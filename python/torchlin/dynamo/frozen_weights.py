"""Copies of the weights that a graph of ``torch.compile`` was compiled with.

PyTorch's version counters miss a write through ``.data`` or NumPy. Only the bytes tell for sure
that a weight is unchanged, and comparing them costs far less than packing it in every call.
"""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import torch


def _is_worth_freezing(node: Any) -> bool:
    """A table that is only looked up gains nothing, and would be the most to compare."""
    example = node.meta.get("val")
    if not isinstance(example, torch.Tensor) or example.layout is not torch.strided:
        return False
    if not all(isinstance(n, int) and n for n in example.shape):
        return False
    is_plain = example.is_contiguous() and not (example.is_conj() or example.is_neg())
    return is_plain and any(u.target is not torch.ops.aten.embedding.default for u in node.users)


def weight_positions(placeholders: Sequence[Any]) -> list[int]:
    """Which inputs of the graph being compiled are parameters and buffers that it leaves alone."""
    facts = getattr(torch._guards.TracingContext.try_get(), "fw_metadata", None)
    if facts is None:
        return []
    unchanged = set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)
    return [n for n, node in enumerate(placeholders) if n in unchanged and _is_worth_freezing(node)]


def _memory(tensor: Any) -> Any:
    return (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())


class FrozenWeights:
    def __init__(self, inputs: Sequence[Any], positions: Sequence[int]) -> None:
        given = {n: inputs[n] for n in positions if inputs[n].is_contiguous()}
        self._bytes = {n: bytearray(_memory(x)) for n, x in given.items()}
        #: The copy of each weight, by its position among the inputs.
        self.tensors: Mapping[int, Any] = {
            n: torch.frombuffer(self._bytes[n], dtype=x.dtype).view(x.shape)
            for n, x in given.items()
        }

    def match(self, inputs: Sequence[Any]) -> bool:
        """Dynamo's guards have already compared the shapes and dtypes."""
        return all(
            inputs[n].is_contiguous() and kept == _memory(inputs[n])
            for n, kept in self._bytes.items()
        )
