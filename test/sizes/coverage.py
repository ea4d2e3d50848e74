"""Finds the rules that take a size or an index as data, by signature and by ONNX's schema."""

import inspect
import re

import onnx
from torchlin_conversion.operands import holds_sizes
from torchlin_conversion.registry import built_in_rules

_NAMES = re.compile(
    r"(^|_)(ind(ex|ices)|targets?|labels|offsets?|offs|len(gth)?s|counts|depth|pivots|ids|sorter"
    r"|positions?|seqlens|limit|end|rois|ax[ei]s|batch_sizes|most|starts|split|ends|total_sequence_length|past_sequence_length)($|_)"
)
_INTEGERS = {"tensor(int32)", "tensor(int64)"}


def _by_signature(rule):
    for p in inspect.signature(rule.function, eval_str=True).parameters.values():
        kind = str(p.annotation)
        if p.name in rule.fixed:
            continue
        if holds_sizes(p.annotation) or "any int64" in kind:
            return True
        if re.search(r"\b(Tensor|Scalar)\b", kind) and _NAMES.search(p.name):
            return True
    return False


def _by_schema(rule):
    name = rule.name.removeprefix("onnx.")
    if not onnx.defs.has(name):
        return False
    schema = onnx.defs.get_schema(name)
    return any(set(x.types) <= _INTEGERS for x in schema.inputs)


def rules_with_integers():
    """For each function that has such an operand, the names of the ops that it lowers."""
    found = {}
    for rule in built_in_rules():
        if _by_signature(rule) or _by_schema(rule):
            found.setdefault(rule.function, set()).add(rule.name)
    return found
