"""``torchlin ops``: the ops that torchlin has, and those that a model needs."""

from __future__ import annotations

from collections import Counter
from typing import Any

from torch_mlir import ir

from torchlin.frontends import import_model
from torchlin.system.plugins import load_plugins
from torchlin_conversion.driver import convert_to_linalg
from torchlin_conversion.names import is_counted, op_name
from torchlin_conversion.registry import supported_ops
from torchlin_conversion.report import LoweringError, printable


def all_ops() -> list[str]:
    """Lists the ops with a rule, and those that ONNX itself defines in terms of others."""
    from torchlin.frontends.onnx.schemas import function_ops

    load_plugins()
    return sorted({*supported_ops(), *function_ops()})


def survey(model: Any) -> tuple[str, LoweringError | None]:
    """Gives a table of the ops of ``model``, and the error if some cannot be lowered."""
    module = import_model(model)
    needed: Counter[str] = Counter()

    def count(op: ir.Operation) -> ir.WalkResult:
        if op.name.startswith("torch.") and is_counted(name := op_name(op)):
            needed[name] += 1
        return ir.WalkResult.ADVANCE

    module.operation.walk(count)
    failure = None
    try:
        convert_to_linalg(module.operation, guards=False)
    except LoweringError as error:
        failure = error
    refused = Counter(item.op for item in failure.refused) if failure else Counter()
    width = max((len(printable(name)) for name in needed), default=2)
    lines = [f"{'op':{width}}  count  refused"]
    for name, times in sorted(needed.items()):
        lines.append(f"{printable(name):{width}}  {times:5}  {refused[name] or '':>7}".rstrip())
    return "\n".join(lines), failure
