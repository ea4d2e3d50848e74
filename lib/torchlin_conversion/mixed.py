"""Torch IR among the ops of other dialects, such as ``scf``, ``cf`` and ``ml_program``.

Those ops are not converted. They are given builtin types, with ``torch_c`` casts around them, and
so the conversion meets them only through those casts.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_conversion.boundary import builtin_type
from torchlin_conversion.torch_types import load_casts
from torchlin_ir import emit
from torchlin_ir.errors import Refusal


def is_torch_op(op: ir.Operation) -> bool:
    return op.name.startswith(("torch.", "torch_c."))


def mentions_torch(thing: ir.Type | ir.Attribute) -> bool:
    return "!torch." in str(thing)


def _converted(kind: ir.Type) -> ir.Type:
    found = builtin_type(kind)
    if found is None or mentions_torch(found):
        raise Refusal(f"the type {kind} has no builtin form")
    return found


def cast(direction: str, value: ir.Value, builtin: ir.Type, result: ir.Type) -> ir.Operation:
    """Emits a ``torch_c`` cast "to" or "from" the type ``builtin``."""
    if not value.context.is_registered_operation("torch_c.to_i64"):
        load_casts(value.context)
    what = "builtin_tensor" if isinstance(builtin, ir.RankedTensorType) else str(builtin)
    return emit.op(f"torch_c.{direction}_{what}", [value], [result])


def _retype(value: ir.Value, place: ir.InsertionPoint) -> None:
    if mentions_torch(old := value.type):
        value.set_type(new := _converted(old))
        with place:
            back = cast("from", value, new, old)
        value.replace_all_uses_except(back.result, back)


def isolate_arguments(block: ir.Block) -> None:
    for argument in block.arguments:
        if mentions_torch(argument.type):
            _retype(argument, ir.InsertionPoint.at_block_begin(block))


def isolate(op: ir.Operation) -> None:
    """Gives builtin types to the operands, results and block arguments of ``op``."""
    with op.location:
        for position, operand in enumerate(list(op.operands)):
            if mentions_torch(operand.type):
                new = _converted(operand.type)
                with ir.InsertionPoint(op):
                    op.operands[position] = cast("to", operand, new, new).result
        for result in op.results:
            if mentions_torch(result.type):
                _retype(result, ir.InsertionPoint.after(op))
        for block in [block for region in op.regions for block in region.blocks]:
            isolate_arguments(block)


def check_reachable(region: ir.Region) -> None:
    """MLIR's driver skips a block that nothing branches to."""
    if len(region.blocks) > 1:
        reached = [region.blocks[0]]
        for block in reached:
            for following in emit.operations(block)[-1].successors:
                if following not in reached:
                    reached.append(following)
        if len(reached) < len(region.blocks):
            raise Refusal("nothing branches to one of its blocks", "run --canonicalize first")


def convert_declaration(op: ir.Operation) -> None:
    """Gives builtin types to a function without a body, or to a global."""
    attributes = op.attributes
    if "function_type" in attributes and mentions_torch(attributes["function_type"]):
        kind = attributes["function_type"].value
        inputs, results = ([_converted(x) for x in each] for each in (kind.inputs, kind.results))
        attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, results))
    elif op.name == "ml_program.global" and mentions_torch(attributes["type"]):
        attributes["type"] = ir.TypeAttr.get(_converted(attributes["type"].value))
    for name in [name for name in attributes if name.startswith("torch.")]:
        del attributes[name]
