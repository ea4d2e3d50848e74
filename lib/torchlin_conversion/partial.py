"""Partial conversion: an op without a rule stays, between ``torch_c`` casts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch_mlir import ir

from torchlin_conversion.boundary import builtin_type, unwrap, wrap
from torchlin_conversion.builders.extents import admit
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.mixed import cast
from torchlin_conversion.names import is_counted, op_name
from torchlin_conversion.torch_types import SCALAR_TYPES, TensorType, is_torch_type
from torchlin_ir import emit
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Dim


@dataclass(frozen=True)
class Left:
    """A Torch value that has no builtin type, such as a list. The ops that read it stay too."""

    value: ir.Value


def _tensor(x: Tensor, kind: ir.Type | None) -> ir.Value:
    """``kind`` is the declared type. Where that says too little, ``x`` knows better."""
    if kind is None or builtin_type(kind) is None:
        shape = tuple(None if isinstance(size, Dim) else size for size in x.shape)
        kind = emit.type_(f"!torch.{TensorType(shape, x.dtype.short).torch}")
    builtin = builtin_type(kind)
    return cast("from", unwrap(x, builtin), builtin, kind).result


def _number(x: Scalar) -> ir.Value:
    name = "bool" if x.dtype.kind == "bool" else "float" if x.dtype.is_float else "int"
    value = x.to(SCALAR_TYPES[f"!torch.{name}"]).value
    return cast("from", value, value.type, emit.type_(f"!torch.{name}")).result


def _rebuilt(new: Any, kind: ir.Type | None) -> ir.Value:
    """What a rule has given, as a Torch value again."""
    if isinstance(new, Left):
        return new.value
    if isinstance(new, Tensor):
        return _tensor(new, kind)
    if isinstance(new, (Scalar, Dim, int, float)):
        return _number(Scalar.of(new))
    if isinstance(new, list) and kind is not None:
        return emit.value("torch.prim.ListConstruct", kind, *(_rebuilt(x, None) for x in new))
    raise Refusal(f"it has no rule, and its operand of type {kind} cannot be given back to it")


def _in_torch(old: ir.Value, values: Mapping[ir.Value, Any]) -> ir.Value:
    """Constants and lists are copied, since later passes look for those very ops."""
    maker = old.owner.operation if isinstance(old, ir.OpResult) else None
    if maker is not None and maker.name == "torch.prim.ListConstruct":
        return emit.value(maker.name, old.type, *(_in_torch(x, values) for x in maker.operands))
    if maker is not None and not len(maker.operands) and not is_counted(op_name(maker)):
        return maker.clone().operation.result
    return _rebuilt(values[old], old.type)


def _converted(result: ir.Value) -> Any:
    if (kind := builtin_type(result.type)) is None:
        return Left(result)
    if is_torch_type(result.type):
        value = wrap(cast("to", result, kind, kind).result, result.type)
        admit(value.shape if isinstance(value, Tensor) else ())
        return value
    return result


def leave(op: ir.Operation, values: Mapping[ir.Value, Any]) -> list[Any]:
    """Emits a copy of ``op``. ``values`` has the converted form of each value around it."""
    copy = op.clone().operation
    with ir.InsertionPoint(copy):
        for inner in emit.walk(copy):
            for position, old in enumerate(list(inner.operands)):
                if old in values:
                    is_torch = is_torch_type(old.type)
                    inner.operands[position] = _in_torch(old, values) if is_torch else values[old]
    return list(map(_converted, copy.results))
