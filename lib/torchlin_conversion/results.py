"""Holds what a rule gives to the results that its op declares."""

from __future__ import annotations

from typing import Any

from torchlin_conversion.builders.extents import require_room
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.torch_types import TensorType
from torchlin_ir.errors import Refusal
from torchlin_ir.size import Dim


def checked_results(site: Site, results: list[Any]) -> list[Any]:
    """Refuses a result that is missing, too large, or of another type than PyTorch's."""
    for x in results:
        if isinstance(x, Tensor) and x.is_static:
            require_room(x.shape)
    for extra in list(site.op.results)[len(results) :]:
        if next(iter(extra.uses), None) is not None:
            raise Refusal(f"output {extra.result_number} is not supported")
    return list(map(_conform, results, site.results)) if site.opset is None else results


def _conform(result: Any, declared: TensorType | None) -> Any:
    """Holds a rule to the result type that PyTorch computed."""
    if declared is None or not isinstance(result, Tensor):
        return result
    if declared.shape == (1,) and not result.rank:  # As torch-mlir's ONNX conversion declares it.
        result = reshape(result, [1])
    shape = result.shape if declared.shape is None else declared.shape
    pairs = list(zip(shape, result.shape, strict=False))
    if (
        len(shape) != result.rank
        or any(isinstance(a, int) and not isinstance(b, Dim) and a != b for a, b in pairs)
        or (declared.element is not None and declared.dtype is not result.dtype)
    ):
        raise Refusal(f"the rule gives {result}, but the op's result is {declared}")
    return result.sized([b if a is None else a for a, b in pairs])
