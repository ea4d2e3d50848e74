"""PyTorch's values in the Torch dialect: types, constants, lists, and arithmetic on numbers."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin.interface.tensors import alias_of
from torchlin_conversion.literals import NAME
from torchlin_conversion.torch_types import ATEN_DTYPES
from torchlin_ir import constants, emit
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Refusal

_NUMBERS: dict[str, tuple[type, ...]] = {
    "bool": (bool, torch.SymBool),
    "int": (int, torch.SymInt),
    "float": (float, torch.SymFloat),
    "number": (complex,),
}
_DTYPE_CODES = {dtype.name: code for code, dtype in reversed(ATEN_DTYPES.items())}
_ENUMERATIONS = {
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
    torch.strided: 0,
}


def dtype_of(dtype: Any) -> DType:
    try:
        return DType.named(str(dtype).removeprefix("torch."))
    except Refusal as refusal:
        raise ModelError(refusal.reason) from None


def array_of(tensor: Any) -> Array:
    """The tensor as a NumPy array, in its own memory if that is contiguous."""
    if tensor.is_meta or type(tensor.detach()) is not torch.Tensor:
        kind = "on the meta device" if tensor.is_meta else f"a {type(tensor).__name__}"
        raise ModelError(f"a weight is {kind}, and has no plain data")
    dtype = dtype_of(tensor.dtype).numpy
    if not tensor.numel():
        return np.zeros(tensor.shape, dtype)
    dense = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
    flat = dense.as_strided([dense.numel()], [1])
    return alias_of(flat.view(torch.uint8)).numpy().view(dtype).reshape(tensor.shape)


def identity_of(weight: Any) -> tuple[Any, ...]:
    """Equal for two weights that are tied. It starts with what stands for their memory."""
    is_strided = isinstance(weight, torch.Tensor) and weight.layout is torch.strided
    if not is_strided or type(weight.detach()) is not torch.Tensor:
        return (id(weight),)
    layout = (weight.storage_offset(), weight.shape, weight.stride(), weight.dtype)
    return (weight.untyped_storage().data_ptr(), *layout, weight.is_conj(), weight.is_neg())


def known_size(size: Any) -> int | None:
    """``size`` if it is static. Unlike ``int``, this never specializes a symbol."""
    if size is None or isinstance(size, int):
        return size
    return int(size.node.expr) if size.node.expr.is_number else None


def tensor_type(shape: Sequence[Any], dtype: Any) -> ir.Type:
    sizes = ",".join("?" if size is None else str(size) for size in map(known_size, shape))
    return emit.type_(f"!torch.vtensor<[{sizes}],{dtype_of(dtype).short}>")


def type_of(example: Any) -> ir.Type:
    """The type of the values for which ``example``, real or fake, stands."""
    if isinstance(example, torch.Tensor):
        if example.layout is not torch.strided or example.is_nested:
            raise ModelError("sparse and nested tensors are not supported")
        return tensor_type(example.shape, example.dtype)
    if example is None:
        return emit.type_("!torch.none")
    if isinstance(example, (list, tuple)):
        return _list_type([type_of(item) for item in example], "vtensor")
    for name, classes in _NUMBERS.items():
        if isinstance(example, classes):
            return emit.type_(f"!torch.{name}")
    raise ModelError(f"a value of type {type(example).__name__} is not supported")


def _kind(kind: ir.Type) -> str:
    """``int``, ``vtensor``, ``list``, and so on."""
    return str(kind).removeprefix("!torch.").partition("<")[0]


def _list_type(items: Sequence[ir.Type], if_empty: str) -> ir.Type:
    kinds = {_kind(item) for item in items} or {if_empty}
    if kinds in ({"none"}, {"none", "vtensor"}):
        kinds = {"optional<vtensor>"}
    element = kinds.pop() if len(kinds) == 1 and kinds != {"list"} else "any"
    return emit.type_(f"!torch.list<{element}>")


def call(name: str, operands: Sequence[Any], results: Sequence[ir.Type]) -> list[ir.Value]:
    """Emits the dialect's own op if one accepts the operands, and otherwise ``torch.operator``."""
    name, values = f"torch.{name}", [value_of(operand) for operand in operands]
    if ir.Context.current.is_registered_operation(name):
        op = emit.op(name, values, results)
        try:
            op.verify()
        except ir.MLIRError:
            op.erase()
        else:
            return list(op.results)
    return list(emit.op("torch.operator", values, results, name=ir.StringAttr.get(name)).results)


def _constant(kind: str, attribute: ir.Attribute) -> ir.Value:
    return emit.value(
        f"torch.constant.{kind.lower()}", emit.type_(f"!torch.{kind}"), value=attribute
    )


def list_of(items: Sequence[Any], if_empty: str = "int") -> ir.Value:
    values = [value_of(item) for item in items]
    kind = _list_type([value.type for value in values], if_empty)
    return call("prim.ListConstruct", values, [kind])[0]


def value_of(given: Any) -> ir.Value:
    """A constant or a list as an IR value. An IR value stays as it is."""
    if isinstance(given, ir.Value):
        return given
    if given is None:
        return emit.value("torch.constant.none", emit.type_("!torch.none"))
    if isinstance(given, bool):
        return _constant("bool", ir.BoolAttr.get(given))
    if isinstance(given, int) and -(2**63) <= given < 2**63:
        return _constant("int", emit.integer(given))
    if isinstance(given, float):
        return _constant("float", ir.FloatAttr.get(ir.F64Type.get(), given))
    if isinstance(given, complex):
        return call("constant.complex", [given.real, given.imag], [type_of(given)])[0]
    if isinstance(given, (str, torch.device)):
        return _constant(
            "str" if isinstance(given, str) else "Device", ir.StringAttr.get(str(given))
        )
    if isinstance(given, (list, tuple)):
        return list_of(given)
    if isinstance(given, torch.dtype) and dtype_of(given).name in _DTYPE_CODES:
        return value_of(_DTYPE_CODES[dtype_of(given).name])
    if isinstance(given, (torch.memory_format, torch.layout)) and given in _ENUMERATIONS:
        return value_of(_ENUMERATIONS[given])
    if isinstance(given, torch.Tensor):
        return literal(given)
    raise ModelError(f"the argument {given!r} is not supported")


def literal(tensor: Any, name: str = "") -> ir.Value:
    """A constant tensor. ``name`` is the user's, if it is a weight."""
    kind, element = type_of(tensor), emit.type_(dtype_of(tensor.dtype).short)
    notes = {NAME: ir.StringAttr.get(name)} if name else {}
    elements = constants.to_attribute(array_of(tensor), element, label=name)
    if tensor.is_complex() and isinstance(elements, ir.DenseElementsAttr):
        # The bindings cannot read such an attribute back.
        parts = literal(torch.view_as_real(tensor.detach().resolve_conj()), name)
        return call("aten.view_as_complex", [parts], [kind])[0]
    return emit.value("torch.vtensor.literal", kind, value=elements, **notes)


# Python's operators and functions, by the name of their function.
_SAME_TYPE = {
    **{name: f"aten.{name}" for name in ("add", "sub", "mul", "floordiv", "neg", "pow")},
    **{name: f"prim.{name}" for name in ("max", "min", "abs")},
    **{name: f"aten.__{name}__" for name in ("and", "or", "xor", "lshift", "rshift")},
    "mod": "aten.remainder",
}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_REAL = ("sqrt", "log", "log2", "exp", "sin", "cos", "tan", "asin", "acos", "atan")
_REAL_FUNCTIONS = {"truediv": "div", **{name: name for name in (*_REAL, "sinh", "cosh", "tanh")}}
_CONVERSIONS = {"int": "int", "trunc": "int", "float": "float", "bool": "bool"}


def _number(name: str, operands: Sequence[ir.Value], kind: str) -> ir.Value:
    return call(name, operands, [emit.type_(f"!torch.{kind}")])[0]


def _converted(value: ir.Value, kind: str) -> ir.Value:
    source = _kind(value.type)
    if source == kind:
        return value
    overload = "Scalar" if (source, kind) == ("int", "float") else source
    return _number(f"aten.{kind.title()}.{overload}", [value], kind)


def arithmetic(name: str, operands: Sequence[Any]) -> ir.Value | None:
    """The function ``name`` of Python or ``torch.sym_*`` on numbers; None for an unknown one."""
    name = name.strip("_").removeprefix("sym_")
    if name == "sum" and isinstance(operands[0], (list, tuple)):
        operands = operands[0]
    values = [value_of(operand) for operand in operands if operand is not None]
    kinds = {_kind(value.type) for value in values}
    if not kinds or not kinds <= {"bool", "int", "float"}:
        return None
    if name == "sum" or (name in ("max", "min", "and", "or") and len(values) != 2):
        step = "add" if name == "sum" else name
        return functools.reduce(lambda a, b: arithmetic(step, [a, b]), values)
    logical = kinds == {"bool"} and name in ("and", "or", "xor")
    kind = "bool" if logical else "float" if "float" in kinds else "int"
    if name in _SAME_TYPE:
        return _number(f"{_SAME_TYPE[name]}.{kind}", [_converted(x, kind) for x in values], kind)
    if name in _COMPARISONS:
        return _number(f"aten.{name}.{kind}", [_converted(x, kind) for x in values], "bool")
    if name in _REAL_FUNCTIONS:
        floats = [_converted(x, "float") for x in values]
        return _number(f"aten.{_REAL_FUNCTIONS[name]}.float", floats, "float")
    if name == "ite":
        return call("sym_ite", values, [values[1].type])[0]
    return _unary(name, values[0], kind) if len(values) == 1 else None


def _unary(name: str, value: ir.Value, kind: str) -> ir.Value | None:
    if name in _CONVERSIONS or name == "pos":
        return _converted(value, _CONVERSIONS.get(name, kind))
    if name == "not":
        return _number("aten.__not__", [_converted(value, "bool")], "bool")
    if name in ("floor", "ceil"):
        return _number(f"aten.{name}.{kind}", [_converted(value, kind)], "int")
    if name == "round":
        return _converted(
            _number("aten.round.float", [value], kind) if kind == "float" else value, "int"
        )
    return None


_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and",
    ast.BitOr: "or", ast.BitXor: "xor", ast.And: "and", ast.Or: "or", ast.Not: "not",
    ast.USub: "neg", ast.UAdd: "pos", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le",
    ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip


def evaluate(code: str, names: Mapping[str, Callable[[], ir.Value]]) -> ir.Value:
    """Emits a Python expression on numbers, which is how PyTorch writes sizes and their guards.

    The keys of ``names`` are symbols or whole terms, such as ``L['x'].size()[0]``.
    """

    def visit(node: ast.AST) -> ir.Value:
        text, name = ast.unparse(node), ""
        parts: list[ast.expr] = []
        match node:
            case _ if text in names:
                return names[text]()
            case ast.Constant(value):
                return value_of(value)
            case _ if text in ("inf", "math.inf", "int_oo"):
                return value_of(math.inf)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                name, parts = _OPERATORS.get(type(op), ""), [left, right]
            case ast.UnaryOp(unary, operand):
                name, parts = _OPERATORS.get(type(unary), ""), [operand]
            case ast.BoolOp(logical, parts):
                name = _OPERATORS[type(logical)]
            case ast.IfExp(test, then, otherwise):
                name, parts = "ite", [test, then, otherwise]
            case ast.Call(function, parts):
                name = ast.unparse(function).rpartition(".")[2].lower()
        result = arithmetic(name, [visit(part) for part in parts]) if parts else None
        if result is None:
            raise ModelError(f"the size expression '{code}' cannot be computed from the inputs")
        return result

    return visit(ast.parse(code, mode="eval").body)
