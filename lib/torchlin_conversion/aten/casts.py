"""Conversions and copies. Tensors are values here, so device and memory format mean nothing."""

from typing import Any

from torchlin_conversion.aten.promotion import Operand
from torchlin_conversion.builders.conversions import cast_with_rounding, reinterpret
from torchlin_conversion.builders.elementwise import broadcast_to
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F8E4M3FN, DType


def _converted(x: Tensor, dtype: DType) -> Tensor:
    """Of its 8-bit floats, PyTorch saturates only this one."""
    return cast_with_rounding(x, dtype, saturate=dtype is F8E4M3FN)


@lowers("aten.clone", "aten.contiguous", "aten.alias", "aten.alias_copy", "prims.view_of")
@lowers("aten.detach", "aten.detach_copy", "aten.lift_fresh", "aten.lift_fresh_copy")
@lowers("aten.resolve_conj", "aten.resolve_neg", "aten.cpu", "aten.cuda")
def same_tensor(x: Tensor, _memory_format: Any = None) -> Tensor:
    return x


@lowers("aten._to_copy", "aten.to.dtype", "aten.to.dtype_layout", "aten.to.device")
@lowers("aten.to.other", "aten.to.prim_Device", "aten.type_as", "prims.convert_element_type")
@lowers("aten._cast_Float", "aten._cast_Long")
def convert(x: Tensor, site: Site, *_target: Any) -> Tensor:
    return _converted(x, site.dtype)


@lowers("aten.copy", "aten.fill.Tensor", "aten.fill.Scalar")
def copy(x: Tensor, source: Operand, _non_blocking: Any = None) -> Tensor:
    if isinstance(source, Tensor):
        return broadcast_to(_converted(source, x.dtype), x.shape)
    return full(x.shape, source, x.dtype)


@lowers("aten.view.dtype", "aten.view_copy.dtype")
def view_as(x: Tensor, _dtype: Any, site: Site) -> Tensor:
    return reinterpret(x, site.dtype)
