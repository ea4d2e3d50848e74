"""Ops on Python numbers, and the checks that a model makes on them. Sizes stay symbolic."""

import functools
import operator
from typing import Any

from torchlin_conversion.aten.promotion import Element
from torchlin_conversion.aten.symbols import learn_sizes
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Int64, Site, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import BOOL, C128, F64, I64, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.maths import division, integers
from torchlin_ir.maths import functions as f
from torchlin_ir.scalar import Number, Scalar, equal, maximum, minimum
from torchlin_ir.size import Size

_PYTHON_TYPES = {"bool": BOOL, "int": I64, "uint": I64, "float": F64, "complex": C128}


def _plain(x: Scalar) -> Number:
    """A constant as a Python number, and a run-time integer as a symbol."""
    if x.is_constant:
        return x.known
    return Scalar.of(x.size) if x.dtype is I64 else x


def _common(*numbers: Scalar) -> list[Scalar]:
    dtype = F64 if any(x.dtype.is_float for x in numbers) else I64
    return [x.to(dtype) for x in numbers]


def _overloads(name: str) -> list[str]:
    return [f"aten.{name}{x}" for x in ("", ".int", ".float", ".int_float", ".float_int")]


@lowers("aten.size.int", "aten.sym_size.int")
def size(x: Tensor, axis: int) -> Size:
    if not x.rank:
        raise Refusal("a tensor of rank 0 has no sizes")
    return x.shape[x.axis(axis)]


@lowers("aten.size", "aten.sym_size", read=lambda x: list(x.shape))
@lowers("aten.numel", "aten.sym_numel", read=lambda x: x.numel)
@lowers("aten.dim", read=lambda x: x.rank)
@lowers("aten.len.Tensor", read=lambda x: size(x, 0))
@lowers("aten.is_floating_point", read=lambda x: x.dtype.is_float)
@lowers("aten._shape_as_tensor", read=lambda x: Tensor.of(x.shape, I64))
def metadata(x: Tensor, *, read: Any) -> Any:
    return read(x)


@lowers("aten.item", "aten._local_scalar_dense", "aten.ScalarImplicit", dtype=None)
@lowers("aten.Int.Tensor", "aten.IntImplicit", "aten.Int.Scalar", dtype=I64)
@lowers("aten.Int.float", "aten.Int.bool", "aten.Int.int", dtype=I64)
@lowers("aten.Float.Tensor", "aten.FloatImplicit", "aten.Float.Scalar", dtype=F64)
@lowers("aten.Float.int", "aten.Float.bool", "aten.Float.float", dtype=F64)
@lowers("aten.Bool.Tensor", "aten.Bool.int", "aten.Bool.float", "aten.is_nonzero", dtype=BOOL)
def number(x: Tensor, site: Site, *, dtype: DType | None) -> Number:
    require(equal(x.numel, 1), "only a tensor with one element can become a number")
    declared = {"!torch.int": I64, "!torch.float": F64}.get(str(site.op.result.type))
    return _plain(x.item().to(dtype or declared or _PYTHON_TYPES[x.dtype.kind]))


@lowers(*_overloads("add"), element=operator.add)
@lowers(*_overloads("sub"), element=operator.sub)
@lowers(*_overloads("mul"), element=operator.mul)
@lowers(*_overloads("eq"), "aten.eq.bool", element=operator.eq)
@lowers(*_overloads("ne"), "aten.ne.bool", element=operator.ne)
@lowers(*_overloads("lt"), element=operator.lt)
@lowers(*_overloads("le"), element=operator.le)
@lowers(*_overloads("gt"), element=operator.gt)
@lowers(*_overloads("ge"), element=operator.ge)
@lowers("prim.max.int", "prim.max.float", element=maximum)
@lowers("prim.min.int", "prim.min.float", element=minimum)
@lowers("aten.neg.int", "aten.neg.float", "aten.neg.Scalar", element=operator.neg)
@lowers("prim.abs.Scalar", "prim.abs.int", "prim.abs.float", element=abs)
@lowers("aten.__and__.int", element=operator.and_)
@lowers("aten.__or__.int", element=operator.or_)
@lowers("aten.__xor__.int", element=operator.xor)
@lowers("aten.__lshift__.int", element=integers.shift_left)
@lowers("aten.__rshift__.int", element=integers.shift_right)
def arithmetic(*numbers: Scalar, element: Element) -> Number:
    return _plain(element(*_common(*numbers)))


@lowers(*_overloads("floordiv"), element=division.floor_divide)
@lowers(*_overloads("remainder"), element=division.remainder)
@lowers(*_overloads("div"), element=lambda a, b: a.to(F64) / b.to(F64))
def divide(a: Scalar, b: Scalar, *, element: Element) -> Number:
    require(b != 0, "division by zero")
    return _plain(element(*_common(a, b)))


@lowers("aten.fmod.int", "aten.fmod.float")
def python_remainder(a: Scalar, b: Scalar) -> Number:
    """torch-mlir's importer writes Python's ``%`` as these, and nothing else makes them."""
    return divide(a, b, element=division.remainder)


@lowers("aten.sqrt.int", "aten.sqrt.float", element=f.sqrt)
@lowers("aten.log.int", "aten.log.float", element=f.log)
@lowers("aten.pow.float", "aten.pow.int_float", "aten.pow.float_int", element=f.power)
@lowers("aten.round.float", element=f.round_even)
@lowers("aten.log2.float", element=f.log2)
@lowers("aten.exp.float", element=f.exp)
@lowers("aten.sin.float", element=f.sin)
@lowers("aten.cos.float", element=f.cos)
@lowers("aten.tan.float", element=f.tan)
@lowers("aten.asin.float", element=f.asin)
@lowers("aten.acos.float", element=f.acos)
@lowers("aten.atan.float", element=f.atan)
@lowers("aten.sinh.float", element=f.sinh)
@lowers("aten.cosh.float", element=f.cosh)
@lowers("aten.tanh.float", element=f.tanh)
def real_function(*numbers: Scalar, element: Element) -> Number:
    return _plain(element(*(x.to(F64) for x in numbers)))


@lowers("aten.pow.int")
def integer_power(base: Scalar, exponent: Scalar, site: Site) -> Number:
    if str(site.op.result.type) == "!torch.float":
        return real_function(base, exponent, element=f.power)
    require(exponent >= 0, "an integer power needs an exponent that is not negative")
    return arithmetic(base, exponent, element=f.power)


@lowers("aten.ceil.float", "aten.ceil.int", "aten.ceil.Scalar", element=f.ceil)
@lowers("aten.floor.float", "aten.floor.int", "aten.floor.Scalar", element=f.floor)
def to_integer(x: Scalar, *, element: Element) -> Number:
    return _plain((element(x) if x.dtype.is_float else x).to(I64))


@lowers("aten.__and__.bool", element=operator.and_)
@lowers("aten.__or__.bool", element=operator.or_)
@lowers("aten.__xor__.bool", element=operator.xor)
@lowers("aten.__not__", element=operator.invert)
def logic(*truths: Scalar, element: Element) -> Number:
    return _plain(element(*(x.to(BOOL) for x in truths)))


@lowers("aten.all.bool", element=operator.and_, start=True)
@lowers("aten.any.bool", element=operator.or_, start=False)
def logic_of_list(truths: list[Scalar], *, element: Element, start: bool) -> Number:
    return _plain(functools.reduce(element, truths, Scalar.of(start)))


@lowers("prim.max.self_int", element=maximum)
@lowers("prim.min.self_int", element=minimum)
def extreme_of_list(numbers: list[Scalar], *, element: Element) -> Number:
    require(bool(numbers), "the list is empty")
    return _plain(functools.reduce(element, numbers))


@lowers("aten.eq.int_list", wanted=True)
@lowers("aten.ne.int_list", wanted=False)
def compare_lists(a: list[Int64], b: list[Int64], *, wanted: bool) -> Number:
    same = functools.reduce(operator.and_, map(equal, a, b), Scalar.of(len(a) == len(b)))
    return _plain(same if wanted else ~same)


@lowers("aten._assert_scalar", "aten._assert_async.msg", "aten._assert_async", "runtime.assert")
def assertion(condition: Scalar, message: str = "an assertion of the model failed") -> tuple[()]:
    require(condition.to(BOOL), message)
    return ()


@lowers("aten.sym_constrain_range", least=None)
@lowers("aten.sym_constrain_range_for_size", least=0)
def constrain(x: Scalar, low: int | None, high: int | None, *, least: int | None) -> tuple[()]:
    low = least if low is None else low
    if low is not None:
        require(x >= low, f"a size or an integer is below its least value, {low}")
    if high is not None:
        require(x <= high, f"a size or an integer is above its greatest value, {high}")
    return ()


@lowers("aten._assert_tensor_metadata")
def assert_metadata(
    x: Tensor, shape: Sizes | None, _strides: Any, dtype: DType | None, *_placement: Any
) -> tuple[()]:
    require(dtype in (None, x.dtype), f"the model expects {dtype}, not {x.dtype}")
    if shape is not None:
        same = Scalar.of(compare_lists(shape, list(x.shape), wanted=True))
        require(same, "a tensor does not have the shape that the model expects")
        learn_sizes(x, shape)
    return ()
