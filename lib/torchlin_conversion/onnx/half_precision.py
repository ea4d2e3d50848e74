"""Chains of ONNX arithmetic on float16 run in float32, and are rounded only where they end.

ONNX Runtime does the same on a CPU, and models rely on it: the expansion of a softmax or of a layer
norm loses most of its digits, or overflows, if each step is rounded.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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
        "Abs", "Add", "Div", "Erf", "Exp", "Gelu", "Log", "LogSoftmax", "MatMul", "Max", "Mean",
        "Min", "Mul", "Neg", "Pow", "Reciprocal", "ReduceL1", "ReduceL2", "ReduceLogSum",
        "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "ReduceSumSquare",
        "Relu", "Sigmoid", "Softmax", "Softplus", "Sqrt", "Sub", "Sum", "Tanh", "Where",
    )
}  # fmt: skip


@dataclass(frozen=True)
class _Rounded(Origin):
    """A float16 tensor's value before rounding."""

    wide: Tensor


def is_half_arithmetic(rule: Rule, operands: Sequence[Any]) -> bool:
    if not (rule.built_in and rule.name in _ARITHMETIC):
        return False
    tensors = [x for x in operands if isinstance(x, Tensor)]
    data = tensors[1:] if rule.name == "onnx.Where" else tensors
    has_weights = rule.name == "onnx.MatMul" and any(
        x.is_constant for x in data
    )  # They stay small.
    return bool(data) and data[0].dtype is F16 and not (has_weights or is_derived(data))


def _widened(x: Any) -> Any:
    if isinstance(x, Tensor) and (rounded := x.origin_as(_Rounded)):
        return rounded.wide
    return x.to(F32) if isinstance(x, Tensor) and x.dtype is F16 else x


def call_in_float32(
    rule: Rule, site: Site, operands: Sequence[Any], attributes: Mapping[str, Any]
) -> Tensor:
    """As ``call_rule``, for an op of which ``is_half_arithmetic`` holds."""
    wide: Tensor = call_rule(rule, site, list(map(_widened, operands)), attributes)
    return wide.to(F16).with_origin(_Rounded(wide))
