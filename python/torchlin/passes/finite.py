"""``allow-non-finites=false``: for back ends that cannot represent an infinity."""

from __future__ import annotations

import math

import numpy as np
from torch_mlir import ir

from torchlin_ir import constants
from torchlin_ir.dtypes import stored_as

_LARGEST = {
    "f16": 65504.0,
    "bf16": float.fromhex("0x1.fep127"),
    "f32": float.fromhex("0x1.fffffep127"),
    "f64": float.fromhex("0x1.fffffffffffffp1023"),
}


def _finite(value: ir.Attribute) -> ir.Attribute:
    if isinstance(value, ir.FloatAttr):
        if math.isinf(value.value) and (largest := _LARGEST.get(str(value.type))):
            return ir.FloatAttr.get(value.type, math.copysign(largest, value.value))
    elif constants.is_elements(value):
        element = value.type.element_type
        if largest := _LARGEST.get(str(element)):
            array = constants.to_array(value, stored_as(str(element)))
            if np.isinf(array).any():
                finite = np.clip(array, -largest, largest).astype(array.dtype)
                return constants.to_attribute(np.asarray(finite), element)
    return value


def replace_infinities(module: ir.Operation) -> None:
    """Gives each infinite constant the nearest finite value of its type."""

    def visit(op: ir.Operation) -> ir.WalkResult:
        if op.name == "arith.constant":
            op.attributes["value"] = _finite(op.attributes["value"])
        return ir.WalkResult.ADVANCE

    module.walk(visit)
