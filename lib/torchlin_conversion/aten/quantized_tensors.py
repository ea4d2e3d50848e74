"""Ordinary aten ops on ``!torch.qint8``, ``!torch.quint8`` and ``!torch.qint32`` tensors.

No ordinary rule may see such a tensor's integers, since it would ignore their scale and zero point.
It gets the dequantized tensor, and its result is quantized again. The three steps then fuse.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch_mlir import ir

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.quantization.affine import (
    Quantized,
    quantized,
    quantized_from_real,
)
from torchlin_conversion.builders.quantization.convert import dequantize, parameter
from torchlin_conversion.builders.quantization.form import byte_term, combine, minus, only_term
from torchlin_conversion.builders.reshape import along
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site, call_rule
from torchlin_conversion.registry import Rule
from torchlin_conversion.torch_types import TensorType, tensor_type_of
from torchlin_ir.dtypes import F32, I32
from torchlin_ir.errors import Refusal

#: Ops that make or take apart quantized tensors, or that do not look at the elements.
_AWARE = {
    "aten._make_per_channel_quantized_tensor", "aten._make_per_tensor_quantized_tensor",
    "aten.dequantize", "aten.int_repr", "aten.q_scale", "aten.q_zero_point",
    "aten.quantize_per_channel", "aten.quantize_per_tensor", "aten.dim", "aten.numel", "aten.size",
    "aten.sym_size", "bind_symbolic_shape", "derefine", "prim.ListConstruct", "prim.TupleConstruct",
    "prim.unchecked_cast", "tensor_static_info_cast",
}  # fmt: skip
#: Ops whose result has, in PyTorch, the parameters of the first operand.
_KEEP_PARAMETERS = {
    "aten._adaptive_avg_pool2d", "aten._adaptive_avg_pool3d", "aten.adaptive_avg_pool1d",
    "aten.adaptive_avg_pool2d", "aten.adaptive_avg_pool3d", "aten.amax", "aten.avg_pool1d",
    "aten.avg_pool2d", "aten.avg_pool3d", "aten.broadcast_to", "aten.cat", "aten.clamp",
    "aten.clone", "aten.contiguous", "aten.expand", "aten.flatten", "aten.hardtanh",
    "aten.index_select", "aten.max_pool1d", "aten.max_pool2d", "aten.max_pool3d", "aten.mean",
    "aten.permute", "aten.relu", "aten.relu6", "aten.reshape", "aten.select", "aten.slice",
    "aten.squeeze", "aten.t", "aten.transpose", "aten.unflatten", "aten.unsqueeze",
    "aten.upsample_nearest2d", "aten.view",
}  # fmt: skip
#: Ops whose result is the i32 sum of the products of ``integer - zero point``.
_PRODUCTS = {"aten.bmm", "aten.convolution", "aten.matmul", "aten.mm"}


def _is_quantized(kind: TensorType | None) -> bool:
    return kind is not None and (kind.element or "").startswith("!torch.q")


def takes_quantized(op: ir.Operation) -> bool:
    return any(_is_quantized(tensor_type_of(x.type)) for x in (*op.operands, *op.results))


def _with_element(site: Site, element: str) -> Site:
    return replace(site, results=[kind and replace(kind, element=element) for kind in site.results])


def call_on_quantized(
    rule: Rule, site: Site, operands: Sequence[Any], attributes: Mapping[str, Any]
) -> Any:
    """As ``call_rule``, for an op that has a quantized operand or result."""
    name = ".".join(site.name.split(".")[:2])

    def call(element: str, *arguments: Any) -> Any:
        return call_rule(rule, _with_element(site, element), arguments, attributes)

    if name in _AWARE or not rule.function.__module__.startswith("torchlin_conversion."):
        return call_rule(rule, site, operands, attributes)
    if name in _PRODUCTS and site.dtype is I32:
        return _product(call, *map(Quantized.expect, operands[:2]), *operands[2:])
    if name not in _KEEP_PARAMETERS or not _is_quantized(site.results[0]):
        raise Refusal("this op is not supported on quantized tensors", "dequantize them first")
    first, *rest = operands
    parts = [Quantized.expect(x) for x in (first if isinstance(first, list) else [first])]
    reals = [x.real() for x in parts]
    result = call("f32", reals if isinstance(first, list) else reals[0], *rest)
    if parts[0].scale.numel == parts[0].zero.numel == 1:
        return quantized_from_real(result, parts[0].scale, parts[0].zero, site.dtype)
    if (term := byte_term(result)) is None:
        raise Refusal("this op is not supported on tensors that are quantized per channel")
    return quantized(term.ints, term.scale, term.zero)


def _product(call: Callable[..., Tensor], a: Quantized, b: Quantized, *rest: Any) -> Tensor:
    """``rest`` is empty, or a convolution's bias and then its other operands."""
    bias, options = (rest[0], [None, *rest[1:]]) if rest else (None, [])
    one = full([], 1, F32)
    term = only_term(call("f32", *(dequantize(x.ints, one, x.zero) for x in (a, b)), *options))
    if term is not None:
        sums = elementwise(minus, term.ints, term.zero)
    else:
        wide = (elementwise(minus, x.ints, parameter(x.zero, I32)) for x in (a, b))
        sums = call("si32", *wide, *options)
    if bias is not None:
        if bias.dtype is not I32:
            raise Refusal(f"the bias of a quantized convolution must be si32, not {bias.dtype}")
        sums = elementwise(lambda x, y: x + y, sums, along(bias, 1, sums.rank))
    if a.scale.numel != 1 or b.scale.numel != 1:
        return sums  # Only the integers can be asked for.
    scale = combine(lambda x, y: x * y, parameter(a.scale, F32), parameter(b.scale, F32))
    return quantized(sums, scale, full([], 0, I32))
