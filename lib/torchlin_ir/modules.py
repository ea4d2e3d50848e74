"""What a module holds: its public functions, weights in an archive, and IREE's own ops."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from torch_mlir import ir

from torchlin_ir import abi, emit
from torchlin_ir.dtypes import stored_as

_PARAMETER = re.compile(r'#flow\.parameter\.named<(".*")>')


def is_public(op: ir.Operation) -> bool:
    attributes = op.attributes
    return "sym_visibility" not in attributes or attributes["sym_visibility"].value == "public"


def _top_level(module: ir.Module | ir.Operation) -> list[ir.Operation]:
    return emit.operations(module.operation.regions[0].blocks[0])


def public_functions(module: ir.Module | ir.Operation) -> dict[str, ir.Operation]:
    return {
        op.attributes["sym_name"].value: op
        for op in _top_level(module)
        if op.name == "func.func" and len(op.regions[0].blocks) and is_public(op)
    }


def copy_of(module: ir.Module) -> ir.Module:
    """Clones a module. The copy shares its weights."""
    copy = ir.Module.create(module.operation.location)
    for name in module.operation.attributes:
        copy.operation.attributes[name] = module.operation.attributes[name]
    for op in emit.operations(module.body):
        op.clone(ir.InsertionPoint(copy.body))
    return copy


def is_scheduled(root: ir.Operation) -> bool:
    """Whether ``root`` holds ops of IREE's dialects, and so is past portable Linalg."""
    if not root.context.allow_unregistered_dialects:
        return False
    found = False

    def visit(op: ir.Operation) -> ir.WalkResult:
        nonlocal found
        found = op.name.startswith(("flow.", "stream.", "hal."))
        return ir.WalkResult.INTERRUPT if found else ir.WalkResult.ADVANCE

    root.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def parameter(name: str, kind: ir.Type) -> ir.Attribute:
    """The value of a global that IREE loads from a parameter archive."""
    kind.context.allow_unregistered_dialects = True
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:02X}"
        for byte in name.encode()
    )
    return ir.Attribute.parse(f'#flow.parameter.named<"{escaped}"> : {kind}')


def archived(
    module: ir.Module | ir.Operation,
) -> Iterator[tuple[str, ir.Attribute, ir.RankedTensorType]]:
    """Yields the name, the attribute and the type of each weight that is in a parameter archive."""
    for op in _top_level(module) if module.context.allow_unregistered_dialects else ():
        if op.name != "ml_program.global" or "value" not in op.attributes:
            continue
        value, kind = op.attributes["value"], op.attributes["type"].value
        if isinstance(value, ir.DenseElementsAttr) or not isinstance(kind, ir.RankedTensorType):
            continue
        if (found := _PARAMETER.match(str(value))) and '"::"' not in found[1]:
            yield ir.Attribute.parse(found[1], module.context).value, value, kind


def archived_sizes(module: ir.Module | ir.Operation) -> dict[str, int]:
    """The bytes of each weight that ``module`` expects in a parameter archive."""
    exporter = public_functions(module).get(abi.EXPORT_FUNCTION)
    if exporter is not None and "iree.reflection" in exporter.attributes:  # It is scheduled.
        packing = abi.Packing.from_json(
            exporter.attributes["iree.reflection"][abi.PACKING_KEY].value
        )
        return dict(zip(packing.names, packing.lengths, strict=True))
    return {
        name: math.prod(kind.shape) * max(stored_as(str(kind.element_type)).bits // 8, 1)
        for name, _, kind in archived(module)
    }
