"""The rule and the operands for an op, with what only this process's PyTorch can tell of it."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from torchlin.frontends.torch import private
from torchlin.frontends.torch.strides import memory_order
from torchlin.frontends.torch.values import call, known_size, tensor_type

#: The ops that promote their first two operands to a type that no result shows.
_COMPARISONS = re.compile(r"aten\.(eq|ne|[lg][te]|isclose|allclose|searchsorted|bucketize)\b")
_NEAREST = re.compile(r"aten\._?(upsample_nearest(?:_exact)?)[23]d(?:\.vec)?")


def rule_name(op: Any) -> str:
    """The name under which the registry knows a PyTorch operator."""
    return str(op).removesuffix(".default")


def in_schema_order(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    rest = private.schema_of(op).arguments[len(args) :]
    return [*args, *(kwargs.get(p.name, p.default_value) for p in rest)]


def arguments_of(node: Any) -> list[Any]:
    """One argument for each parameter in the operator's schema."""
    return in_schema_order(node.target, node.args, node.kwargs)


def _in_default_dtype(arguments: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    """Integers meet a float in the default dtype, which the rules take to be f32."""
    examples = [x.meta.get("val") if isinstance(x, torch.fx.Node) else x for x in arguments]
    dtype, values = torch.get_default_dtype(), list(values)
    tensors = {n: x for n, x in enumerate(examples[:2]) if isinstance(x, torch.Tensor)}
    has_float = any(isinstance(x, (float, complex, torch.SymFloat)) for x in examples)
    is_whole = not any(x.is_floating_point() or x.is_complex() for x in tensors.values())
    for n, x in tensors.items() if dtype is not torch.float32 and has_float and is_whole else ():
        kind = tensor_type(x.shape, dtype)
        (values[n],) = call("prims.convert_element_type", [values[n], dtype], [kind])
    return values


def _as_factored(example: Any, value: Any) -> Any:
    """Eager mode factors the transpose of a contiguous real matrix, and gradients count on that."""
    if example.is_complex() or not example.is_contiguous():
        return value
    return call("aten.transpose.int", [value, -1, -2], [tensor_type(example.shape, example.dtype)])[
        0
    ]


@functools.cache
def _int4_layout() -> tuple[int, bool]:
    """How many rows make a panel, and whether a byte's two come from its halves.

    That depends on the CPU's vectors, so it is read from where two weights end up.
    """

    def byte_of(row: int, column: int) -> int:
        weights = torch.zeros(256, 2, dtype=torch.int32, device="cpu")
        weights[row, column] = 1
        return int(torch.ops.aten._convert_weight_to_int4pack_for_cpu(weights, 1).argmax())

    return 2 * byte_of(0, 1), byte_of(1, 0) == 1


def kernel_name(name: str, arguments: Sequence[Any]) -> str:
    """The rule for the op ``name``. Eager mode resizes otherwise if the channels come last."""
    if not (found := _NEAREST.fullmatch(name)):
        return name
    x = arguments[0].meta["val"]
    long = [axis for axis in memory_order(x) or () if known_size(x.shape[axis]) != 1]
    is_last = long[-1:] == [1] and long[:-1] == sorted(long[:-1])
    return f"channels_last.{found[1]}" if is_last else name


def completed(name: str, arguments: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    """The operands for the rule of the op ``name``, from the ``values`` of its ``arguments``."""
    if _COMPARISONS.match(name):
        return _in_default_dtype(arguments, values)
    if name in ("aten._linalg_det", "aten._linalg_slogdet"):
        return [_as_factored(arguments[0].meta["val"], values[0])]
    if name == "aten._weight_int4pack_mm_for_cpu":
        return [*values, *_int4_layout()]
    if name == "torchao.dequantize_affine":  # Its note of the integers' type may name any width.
        return [*values[:4], None, *values[5:]]
    return list(values)
