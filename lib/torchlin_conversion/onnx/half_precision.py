"""Chains of ONNX arithmetic on float16 run in float32, and are rounded only where they end.

Models rely on it: the expansion of a softmax or of a layer norm loses most of its digits, or
overflows, if each step is rounded. On a CPU, ONNX Runtime computes in float32 wherever it has no
float16 kernel, and carries that through one view between two such ops, though not through two.
Here a chain goes through any number.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torchlin_conversion.builders.archived import is_fixed
from torchlin_conversion.builders.derived import is_derived
from torchlin_conversion.builders.tensor import Origin, Tensor
from torchlin_conversion.operands import Site, call_rule
from torchlin_conversion.registry import Rule
from torchlin_ir.dtypes import F16, F32

#: Ops with one result, of their first data operand's type. They fuse with each other, so the wider
#: values seldom reach memory.
_ARITHMETIC = {
    f"onnx.{name}"
    for name in (
        "Abs", "Acos", "Acosh", "Add", "Asin", "Asinh", "Atan", "Atanh", "Celu", "Clip", "Cos",
        "Cosh", "CumSum", "Div", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish",
        "LeakyRelu", "Log", "LogSoftmax", "MatMul", "Max", "Mean", "Min", "Mish", "Mul", "Neg",
        "Pow", "PRelu", "Reciprocal", "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp",
        "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare",
        "Relu", "Selu", "Sigmoid", "Sin", "Sinh", "Softmax", "Softplus", "Softsign", "Sqrt", "Sub",
        "Sum", "Swish", "Tan", "Tanh", "Where",
    )
}  # fmt: skip
#: Ops that only move elements. They start no chain, but carry one on.
_MOVES = {
    f"onnx.{name}"
    for name in (
        "Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND",
        "Pad", "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Trilu",
        "Unsqueeze",
    )
}  # fmt: skip


@dataclass(frozen=True)
class _Rounded(Origin):
    """A float16 tensor's value before rounding."""

    wide: Tensor


def _carries_chain(operands: Sequence[Any]) -> bool:
    """Whether all halves that are not constant come from a chain. So a KV cache is not widened."""
    halves = [x for x in operands if isinstance(x, Tensor) and x.dtype is F16 and not is_fixed(x)]
    return bool(halves) and all(x.origin_as(_Rounded) for x in halves)


def is_half_arithmetic(rule: Rule, operands: Sequence[Any]) -> bool:
    """Whether an op starts a chain, or is part of one."""
    if rule.built_in and rule.name in _MOVES:
        return _carries_chain(operands)
    if not (rule.built_in and rule.name in _ARITHMETIC):
        return False
    tensors = [x for x in operands if isinstance(x, Tensor)]
    data = tensors[1:] if rule.name == "onnx.Where" else tensors
    has_weights = rule.name == "onnx.MatMul" and any(map(is_fixed, data))  # They stay small.
    return bool(data) and data[0].dtype is F16 and not (has_weights or is_derived(data))


def _widened(x: Any) -> Any:
    if isinstance(x, Tensor) and (rounded := x.origin_as(_Rounded)):
        return rounded.wide
    return x.to(F32) if isinstance(x, Tensor) and x.dtype is F16 else x


def call_in_float32(
    rule: Rule, site: Site, operands: Sequence[Any], attributes: Mapping[str, Any]
) -> Tensor | tuple[Tensor, ...]:
    """As ``call_rule``, for an op of which ``is_half_arithmetic`` holds."""
    wide = call_rule(rule, site, list(map(_widened, operands)), attributes)
    if rule.name in _ARITHMETIC:
        return wide.to(F16).with_origin(_Rounded(wide))
    # The rounded elements move too, so that the wide ones are dead code if the chain ends here.
    moved = call_rule(rule, site, operands, attributes)
    pairs = zip(moved, wide, strict=True) if isinstance(moved, tuple) else [(moved, wide)]
    return tuple(half.with_origin(_Rounded(exact.sized(half.shape))) for half, exact in pairs)
