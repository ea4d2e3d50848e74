"""Constants, lists, and the casts between Torch types and builtin ones."""

from typing import Any

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Refusal


@lowers("constant.int", "constant.float", "constant.number", "constant.str", "constant.device")
@lowers("constant.none")
def constant(value: Any = None) -> Any:
    return value


@lowers("constant.bool")
def constant_bool(value: bool) -> bool:
    return value


@lowers("constant.complex")
def constant_complex(real: float, imaginary: float) -> complex:
    return complex(real, imaginary)


@lowers("vtensor.literal")
def literal(value: Tensor, site: Site) -> Tensor:
    return Tensor.constant(value.array.view(site.dtype.numpy), site.dtype)


@lowers("prim.ListConstruct", "prim.TupleConstruct")
def list_construct(*items: Any) -> list[Any]:
    return list(items)


@lowers("prim.ListUnpack", "prim.TupleUnpack")
def list_unpack(items: list[Any]) -> tuple[Any, ...]:
    return tuple(items)


@lowers("aten.__getitem__.t", "prim.TupleIndex")
def list_item(items: list[Any], position: int) -> Any:
    require(-len(items) <= position < len(items), f"a list of {len(items)} has no item {position}")
    return items[position]


@lowers("aten.len.t")
def list_length(items: list[Any]) -> int:
    return len(items)


@lowers("aten.slice.t")
def list_slice(items: list[Any], start: int | None, end: int | None, step: int) -> list[Any]:
    require(step != 0, "the step is 0")
    return items[start:end:step]


@lowers("aten.add.t")
def list_concat(first: list[Any], second: list[Any]) -> list[Any]:
    return first + second


@lowers("tensor_static_info_cast", "derefine", "prim.unchecked_cast", "torch_c.to_builtin_tensor")
@lowers("torch_c.to_i1", "torch_c.to_i64", "torch_c.to_f64")
@lowers("torch_c.from_i1", "torch_c.from_i64", "torch_c.from_f64")
def same_value(value: Any) -> Any:
    return value


@lowers("copy.to_vtensor", "copy.to_tensor")
def same_tensor(x: Tensor) -> Tensor:
    """A mutable tensor can only be read here, since every op that writes one is refused."""
    return x


@lowers("overwrite.tensor.contents")
def overwrite(_new: Tensor, _old: Tensor) -> None:
    hint = "compile the module or its .pt2 file, which record what the model changes"
    raise Refusal("the IR changes a tensor that outlives the call", hint)


@lowers("torch_c.from_builtin_tensor")
def from_builtin(x: Tensor, site: Site) -> Tensor:
    if x.is_constant:
        return literal(x, site)
    return Tensor(x.value, x.shape, site.dtype)
