"""Conversions and copies. Tensors are values here, so device and memory format mean nothing."""

from typing import Any

from torchlin_conversion.aten.promotion import Operand
from torchlin_conversion.builders.elementwise import broadcast_to
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers


@lowers("aten.clone", "aten.contiguous", "aten.alias", "aten.alias_copy", "prims.view_of")
@lowers("aten.detach", "aten.detach_copy", "aten.lift_fresh", "aten.lift_fresh_copy")
@lowers("aten.resolve_conj", "aten.resolve_neg", "aten.cpu", "aten.cuda")
def same_tensor(x: Tensor, _memory_format: Any = None) -> Tensor:
    return x


@lowers("aten._to_copy", "aten.to.dtype", "aten.to.dtype_layout", "aten.to.device")
@lowers("aten.to.other", "aten.to.prim_Device", "aten.type_as", "prims.convert_element_type")
@lowers("aten._cast_Float", "aten._cast_Long")
def convert(x: Tensor, site: Site, *_target: Any) -> Tensor:
    return x.to(site.dtype)


@lowers("aten.copy", "aten.fill.Tensor", "aten.fill.Scalar")
def copy(x: Tensor, source: Operand, _non_blocking: Any = None) -> Tensor:
    if isinstance(source, Tensor):
        return broadcast_to(source.to(x.dtype), x.shape)
    return full(x.shape, source, x.dtype)
