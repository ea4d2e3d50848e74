"""The names by which rules, patterns and options refer to ops."""

from __future__ import annotations

import difflib

from torch_mlir import ir

from torchlin_conversion.registry import find_rule, supported_ops

#: What the attributes of a ``torch.operator`` start with.
ONNX_ATTRIBUTE = "torch.onnx."
_NEWEST_OPSET = 10_000
#: Ops that only carry values, and are not counted as the model's operations.
_PLUMBING = (
    "constant.", "vtensor.literal", "prim.List", "onnx.Constant", "func.", "operator_", "torch_c.",
)  # fmt: skip


def is_counted(name: str) -> bool:
    return name == "onnx.ConstantOfShape" or not name.startswith(_PLUMBING)


def op_name(op: ir.Operation) -> str:
    """The name under which the registry knows ``op``."""
    if op.name != "torch.operator":
        return str(op.name).removeprefix("torch.")
    name = str(op.attributes["name"].value)
    if "torch.onnx_meta.domain" in op.attributes:
        return f"{op.attributes['torch.onnx_meta.domain'].value}.{name.removeprefix('onnx.')}"
    return name.removeprefix("torch.")


def opset_of(op: ir.Operation) -> int | None:
    """The opset of the ONNX domain of ``op``; None if it is not ONNX's."""
    if op.name != "torch.operator" or not op.attributes["name"].value.startswith("onnx."):
        return None
    function = op
    while function.name != "func.func" and function.parent is not None:
        function = function.parent
    own, outer = op.attributes, function.attributes
    if "torch.onnx_meta.version" in own:
        return int(own["torch.onnx_meta.version"].value)
    if "torch.onnx_meta.domain" not in own and "torch.onnx_meta.opset_version" in outer:
        return int(outer["torch.onnx_meta.opset_version"].value)
    return _NEWEST_OPSET


def attributes_of(op: ir.Operation) -> dict[str, ir.Attribute]:
    """The attributes that say what ``op`` computes, and are no mere notes on it."""
    prefix = ONNX_ATTRIBUTE if op.name == "torch.operator" else ""
    keys = (key for key in op.attributes if key.startswith(prefix) and (prefix or "." not in key))
    return {key.removeprefix(prefix): op.attributes[key] for key in keys}


def is_known(name: str, context: ir.Context) -> bool:
    """Whether an op of this name has a rule, or is part of a dialect."""
    spellings = (name, f"torch.{name}")
    return any(map(context.is_registered_operation, spellings)) or find_rule(name) is not None


def no_such_op(name: str) -> str:
    """Says that there is no op ``name``, and which one may be meant."""
    known = supported_ops()
    overloads = [other for other in known if other.startswith(f"{name}.")]
    close = overloads[:4] or difflib.get_close_matches(name, known, 1, 0.8)
    guess = f": did you mean {' or '.join(close)}?" if close else ""
    return f"there is no op '{name}'{guess}"
