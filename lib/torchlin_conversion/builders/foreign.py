"""Emits what only a user's back end knows: their composites, calls, and ops of their dialects."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from torch_mlir import ir

from torchlin_conversion.builders import composite as outlining
from torchlin_conversion.builders.control import draft
from torchlin_conversion.builders.extents import admit, limited_extents, require_room
from torchlin_conversion.builders.tensor import Tensor, shape_of, tensor_type
from torchlin_ir import emit
from torchlin_ir.composites import KEEP, OF_ANY_FUNCTION, enclosing_module, to_attribute
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Dim, Size, to_index


class Result(NamedTuple):
    """The type of a tensor that an op or a call gives. A size of None depends on the data."""

    shape: Sequence[Size | None]
    dtype: DType


@contextmanager
def tentatively() -> Iterator[None]:
    """Keeps the IR that is emitted inside only if no exception leaves."""
    with draft() as block:
        with ir.InsertionPoint(block), limited_extents(block):
            yield
        for op in emit.operations(block):
            op.move_before(block.owner)


def _operands(given: Sequence[Any]) -> list[outlining.Operand]:
    """A float or a bool becomes a scalar. An integer is a size."""
    for position, x in enumerate(given):
        if not isinstance(x, (Tensor, Scalar, Dim, int, float)):
            raise Refusal(f"operand {position} must be a tensor, a size or a number, not {x!r:.60}")
    return [Scalar.of(x) if isinstance(x, (bool, float)) else x for x in given]


def _values(given: Sequence[Any]) -> list[ir.Value]:
    return [x.value if isinstance(x, (Tensor, Scalar)) else to_index(x) for x in _operands(given)]


def _check_setting(name: str, setting: Any) -> None:
    if isinstance(setting, (list, tuple)):
        for item in setting:
            _check_setting(name, item)
    elif not isinstance(setting, (bool, int, float, str, ir.Attribute)):
        kind = "known only at run time" if isinstance(setting, Dim) else type(setting).__name__
        raise Refusal(
            f"the attribute {name} must be a constant number, a string or a list, but is {kind}",
            "pass a tensor or a run-time size as an operand",
        )


def _settings(given: Mapping[str, Any], reserved: Sequence[str] = ()) -> dict[str, Any]:
    """An attribute that is None is left out."""
    settings = {name: setting for name, setting in given.items() if setting is not None}
    for name, setting in settings.items():
        if name in reserved:
            raise Refusal(f"an attribute cannot be named {name}, which every function has")
        _check_setting(name, setting)
    return settings


def _emit(
    create: Callable[[list[ir.Type]], ir.Operation], result: Any
) -> Tensor | Scalar | tuple[Tensor | Scalar, ...]:
    """Emits an op whose results are like ``result``: one, or a tuple or a list of several."""
    is_several = isinstance(result, (tuple, list)) and not isinstance(result, Result)
    wanted = list(result) if is_several else [result]
    types = []
    for like in wanted:
        if isinstance(like, Scalar):
            types.append(like.type)
        elif isinstance(like, (Tensor, Result)) and isinstance(like.dtype, DType):
            require_room([size for size in like.shape if size is not None])
            shape = [Dim.of(None) if size is None else size for size in like.shape]
            types.append(tensor_type(shape, like.dtype))
        else:
            raise Refusal(
                "result must be Result(shape, dtype), a tensor whose type it has, "
                f"or a list of those, not {result!r:.60}"
            )
    results = tuple(map(_like, create(types).results, wanted))
    return results if is_several else results[0]


def _like(value: ir.Value, like: Tensor | Result | Scalar) -> Tensor | Scalar:
    if isinstance(like, Scalar):
        return Scalar(value, like.dtype)
    sizes = zip(like.shape, shape_of(value), strict=True)
    shape = [found if size is None else size for size, found in sizes]
    admit(shape)
    return Tensor(value, shape, like.dtype)


def op(name: str, /, *operands: Any, result: Any, **attributes: Any) -> Any:
    """Emits the op ``name`` of any dialect, known or not. Its results keep the given sizes."""
    if not isinstance(name, str) or not re.fullmatch(r"\w+\.[\w.]+", name):
        raise Refusal(f"the name of an op has the form dialect.op, unlike {name!r}")
    context = ir.Context.current
    if not context.is_registered_operation(name):
        if context.is_dialect_loaded(dialect := name.partition(".")[0]):
            raise Refusal(f"the dialect {dialect} has no op {name}")
        context.allow_unregistered_dialects = True
    values = _values(operands)
    notes = {key: to_attribute(x) for key, x in _settings(attributes).items()}

    def create(types: list[ir.Type]) -> ir.Operation:
        made = ir.Operation.create(name, types, values, notes).operation
        try:
            made.verify()
        except ir.MLIRError as error:
            raise Refusal(" ".join(x.message for x in error.error_diagnostics[:1])) from None
        return made

    return _emit(create, result)


def _declared(name: str, notes: dict[str, ir.Attribute]) -> ir.Attribute:
    """Finds or adds a declaration. One with another type or other attributes gets a suffix."""
    module = enclosing_module(ir.InsertionPoint.current.block.owner.operation)
    assert module is not None
    symbols = ir.SymbolTable(module)
    notes["sym_visibility"] = ir.StringAttr.get("private")
    symbol, count = name, 0
    while symbol in symbols:
        found = symbols[symbol].attributes
        if {key: found[key] for key in found if key != "sym_name"} == notes:
            return ir.FlatSymbolRefAttr.get(symbol)
        symbol = f"{name}_{count}"
        count += 1
    with ir.InsertionPoint(module.regions[0].blocks[0]):
        emit.op("func.func", (), (), 1, sym_name=ir.StringAttr.get(symbol), **notes)
    return ir.FlatSymbolRefAttr.get(symbol)


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not name:
        raise Refusal(f"the first argument is the function's name, not {name!r:.60}")


def call(name: str, /, *operands: Any, result: Any, **attributes: Any) -> Any:
    """Calls a function that is only declared, with these attributes, for a back end to supply."""
    _check_name(name)
    values = _values(operands)
    notes = {key: to_attribute(x) for key, x in _settings(attributes, OF_ANY_FUNCTION).items()}

    def create(types: list[ir.Type]) -> ir.Operation:
        kind = ir.TypeAttr.get(ir.FunctionType.get([x.type for x in values], types))
        callee = _declared(name, {**notes, "function_type": kind})
        return emit.op("func.call", values, types, callee=callee)

    return _emit(create, result)


def composite(name: str, body: Callable[..., Any], /, *operands: Any, **attributes: Any) -> Any:
    """Gives ``body(*operands)``, as a call of a function with this name and these attributes.

    ``body`` returns a tensor, or a tuple of several.
    """
    _check_name(name)
    if not callable(body):
        raise Refusal(f"the body of {name} must be a function of its operands, not {body!r:.60}")
    is_several = False

    def listed(*inner: Any) -> list[Tensor | Scalar]:
        nonlocal is_several
        returned = body(*inner)
        is_several = isinstance(returned, (tuple, list))
        results = list(returned) if is_several else [returned]
        if not results or not all(isinstance(x, (Tensor, Scalar)) for x in results):
            raise Refusal(f"the body of {name} must return tensors, not {returned!r:.60}")
        return results

    settings = _settings(attributes, OF_ANY_FUNCTION) | {KEEP: ir.UnitAttr.get()}
    results = outlining.composite(name, listed, *_operands(operands), **settings)
    return tuple(results) if is_several else results[0]
