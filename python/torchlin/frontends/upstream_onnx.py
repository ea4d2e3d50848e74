"""Restores what torch-mlir's ONNX importer drops, and what its ONNX conversion hides in aten."""

from __future__ import annotations

import re
from collections.abc import Collection

from torch_mlir import ir

from torchlin_conversion.registry import find_rule
from torchlin_conversion.torch_types import tensor_type_of
from torchlin_ir import emit

_MICROSOFT = "com.microsoft"
#: ONNX ops whose names Microsoft's domain had first, with the opset in which ONNX gained them.
_STANDARD_SINCE = {"Attention": 23, "Gelu": 20, "RotaryEmbedding": 23}
#: A mode of ``interpolate`` with ONNX's coordinate transformation and rounding appended.
_RESIZE_MODE = re.compile(r"(?:bi|tri)?(nearest|linear|cubic)(?:_(\w+))?(?:,(\w+))?")


def _is_standard(kind: str, opset: int, domains: Collection[str]) -> bool:
    has_rule = find_rule(f"onnx.{kind}", opset) is not None
    if kind in _STANDARD_SINCE:
        return opset >= _STANDARD_SINCE[kind] and (has_rule or _MICROSOFT not in domains)
    return has_rule


def restore_domains(function: ir.Operation) -> None:
    """torch-mlir's importer names every op ``onnx.X``, and only lists the model's domains."""
    notes = {key: function.attributes[key] for key in function.attributes}
    if "torch.onnx_meta.opset_version" not in notes:
        return
    opset = notes["torch.onnx_meta.opset_version"].value
    listed = {x.name: x.attr for x in notes.get("torch.onnx_meta.opset_versions", ())}
    for op in emit.walk(function):
        if op.name != "torch.operator" or "torch.onnx_meta.domain" in op.attributes:
            continue
        prefix, _, kind = op.attributes["name"].value.partition(".")
        if prefix != "onnx" or _is_standard(kind, opset, listed):
            continue
        for domain in *listed, _MICROSOFT:
            if find_rule(f"{domain}.{kind}") is not None:
                op.attributes["torch.onnx_meta.domain"] = ir.StringAttr.get(domain, op.context)
                if domain in listed:
                    op.attributes["torch.onnx_meta.version"] = listed[domain]
                break


def _resize_attributes(op: ir.Operation) -> dict[str, ir.Attribute] | None:
    maker, declared = op.operands[3].owner, tensor_type_of(op.operands[0].type)
    if getattr(maker, "name", "") != "torch.constant.str" or not declared or not declared.shape:
        return None
    text = maker.attributes["value"].value
    found = _RESIZE_MODE.fullmatch(text)
    if found is None or not (found[2] or found[3] or text == "cubic"):
        return None
    plain = "asymmetric" if found[1] == "nearest" else "half_pixel"
    return {
        "name": ir.StringAttr.get("onnx.Resize"),
        "torch.onnx_meta.version": emit.integer(18),
        "torch.onnx.axes": ir.ArrayAttr.get(list(map(emit.integer, range(2, len(declared.shape))))),
        "torch.onnx.mode": ir.StringAttr.get(found[1]),
        "torch.onnx.coordinate_transformation_mode": ir.StringAttr.get(found[2] or plain),
        "torch.onnx.nearest_mode": ir.StringAttr.get(found[3] or "floor"),
    }


def restore_resizes(function: ir.Operation) -> None:
    """An ``interpolate`` with a mode that PyTorch lacks becomes the Resize that it was."""
    for op in emit.walk(function):
        if op.name != "torch.aten.__interpolate.size_list_scale_list":
            continue
        with op.context, op.location, ir.InsertionPoint(op):
            if (attributes := _resize_attributes(op)) is None:
                continue
            x, sizes, scales = list(op.operands)[:3]
            none = emit.value("torch.constant.none", emit.type_("!torch.none"))
            resized = emit.value(
                "torch.operator", op.result.type, x, none, scales, sizes, **attributes
            )
        op.result.replace_all_uses_with(resized)
        op.erase()
