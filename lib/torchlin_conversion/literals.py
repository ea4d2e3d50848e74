"""Reads the attributes of ops, and the constants among them: weights, whole or elided."""

from __future__ import annotations

from typing import Any

from torch_mlir import ir

from torchlin_conversion.builders.tensor import Tensor, tensor_type
from torchlin_conversion.builders.weights import Weight
from torchlin_conversion.torch_types import tensor_type_of
from torchlin_ir import constants, emit
from torchlin_ir.dtypes import DType, stored_as

#: On a constant, from the front ends: the user's name for that weight.
NAME = "torchlin.name"
_SIMPLE = (ir.IntegerAttr, ir.FloatAttr, ir.StringAttr)


def _dtype(elements: ir.Attribute) -> DType:
    element = emit.name_of(elements.type.element_type)
    return stored_as(element) if element[0] == "i" else DType.named(element)


def attribute_value(attribute: ir.Attribute) -> Any:
    if isinstance(attribute, ir.ArrayAttr):
        return [attribute_value(item) for item in attribute]
    if isinstance(attribute, (ir.DenseI64ArrayAttr, ir.DenseF32ArrayAttr)):
        return list(attribute)
    if not isinstance(attribute, _SIMPLE) and constants.is_elements(attribute):
        return Tensor.constant(constants.to_array(attribute, _dtype(attribute)), _dtype(attribute))
    if isinstance(attribute, ir.StringAttr):
        return attribute.value_bytes.decode(errors="replace")
    return getattr(attribute, "value", attribute)


def elements_of(op: ir.Operation) -> ir.Attribute | None:
    """The elements of a Torch, ONNX or ``arith`` constant that is a tensor."""
    key = "value"
    if op.name == "torch.operator" and op.attributes["name"].value == "onnx.Constant":
        key = "torch.onnx.value"
    elif op.name not in ("torch.vtensor.literal", "arith.constant"):
        return None
    found = op.attributes[key] if key in op.attributes else None  # noqa: SIM401  It has no get.
    return found if found is not None and constants.is_elements(found) else None


def name_of(op: ir.Operation, elements: ir.Attribute) -> str:
    """The name of the weight that the constant ``op`` holds, or ""."""
    if NAME in op.attributes:
        return attribute_value(op.attributes[NAME])
    return constants.resource_name(elements)


def weight_of(op: ir.Operation, value: Any) -> list[Weight]:
    """The named weight that ``op`` holds, if it does. ``value`` is its converted result."""
    large = isinstance(value, Tensor) and value.is_constant
    if not large or value.array.size <= constants.INLINE_LIMIT:
        return []
    elements = elements_of(op)
    name = "" if elements is None else name_of(op, elements)
    return [Weight(name, value.array, elements)] if name else []


def placeholder(op: ir.Operation, elements: ir.Attribute) -> Tensor:
    """For a constant whose data was left out of the file: one that is left out of ours."""
    declared = tensor_type_of(op.result.type)
    dtype = declared.dtype if declared and declared.element else _dtype(elements)
    shape = list(elements.type.shape)
    if (kind := tensor_type(shape, dtype)) != elements.type:
        elements = ir.Attribute.parse(f"dense_resource<__elided__> : {kind}")
    return Tensor(constants.emit_constant(elements), shape, dtype)
