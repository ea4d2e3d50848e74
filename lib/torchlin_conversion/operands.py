"""Turns an op's operands and attributes into a rule's arguments, as its annotations ask.

=================  ==========================================================================
``Tensor``         a tensor; a number becomes one of rank 0
``int``, ``float``, ``bool``, ``str``, ``Ints``, ``Floats``
                   constants: from attributes, Torch constants and lists, or constant tensors
``Size``, ``Sizes``  integers that may be known only at run time, checked to be within ±2**48
``Int64``          the same, unchecked: for a bound or a shift, to which any int64 makes sense
``Number``         a Python number, or a ``Scalar`` if it is known only at run time
``DType``          an element type, from aten's or ONNX's code for it
``list[X]``, ``X | None``, ``X | Y``, ``Any``
                   as they read; ``Any`` takes the value as it comes
an ``Attributes``  no operand: a dataclass of the attributes that its fields name
``Site``           no operand: where the rule is being applied
=================  ==========================================================================
"""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from torch_mlir import ir

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import Rule
from torchlin_conversion.torch_types import ATEN_DTYPES, ONNX_DTYPES, TensorType
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Decline, Misfit, NotConstant, Refusal
from torchlin_ir.scalar import Number, Scalar
from torchlin_ir.size import MAX_SIZE, Dim, Size, is_data

Ints: TypeAlias = list[int]
Floats: TypeAlias = list[float]
Sizes: TypeAlias = list[Size]
Int64: TypeAlias = Annotated[Size, "any int64"]
#: A nested graph. Calling it converts its ops at the current insertion point; it may be called
#: more than once.
Graph: TypeAlias = Callable[..., list[Any]]


@dataclass(frozen=True)
class Site:
    """The op that a rule is lowering."""

    name: str
    op: ir.Operation
    #: The opset of the op's ONNX domain; None for an op from PyTorch.
    opset: int | None
    #: What the IR declares for each result. Reliable from PyTorch; from ONNX it is often not.
    results: Sequence[TensorType | None]
    #: The op's regions; from ONNX, sorted by the name of their attribute.
    graphs: Sequence[Graph]

    @property
    def dtype(self) -> DType:
        """The declared element type of the first result."""
        return (self.results[0] or TensorType(None, None)).dtype

    def asks_for(self, number: int) -> bool:
        """Whether the op has this result. One with a blank name in ONNX has the type none."""
        if number >= len(self.results):
            return False
        result = self.op.results[number]
        return str(result.type) != "!torch.none" or next(iter(result.uses), None) is not None

    def graph(self, number: int) -> Graph:
        if number >= len(self.graphs):
            raise Refusal("a subgraph is missing")
        return self.graphs[number]


class Attributes:
    """The base of a dataclass that takes attributes which several ops share."""


class Parameter(typing.NamedTuple):
    name: str
    annotation: Any
    kind: Any
    default: Any

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def is_group(self) -> bool:
        return type(self.annotation) is type and issubclass(self.annotation, Attributes)


@functools.cache
def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    try:
        found = inspect.signature(function, eval_str=True).parameters.values()
    except NameError as error:
        raise Refusal(f"an annotation of the rule cannot be read: {error}") from None
    return [
        Parameter(p.name, Any if p.annotation is p.empty else p.annotation, p.kind, p.default)
        for p in found
    ]


def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Gives what a rule takes for each operand or attribute that may be absent."""
    found: dict[str, Any] = {}
    for p in parameters_of(function):
        if p.is_group:
            found |= defaults_of(p.annotation)
        elif not p.required:
            found[p.name] = p.default
    return found


def _number(value: Any) -> Any:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, Tensor):
        value = value.item()
    if isinstance(value, Scalar) and value.is_constant:
        return value.known
    if isinstance(value, Dim):
        return Scalar.of(value)
    if not isinstance(value, (Scalar, int, float, complex)):
        raise Refusal("must be a number")
    return value


@functools.cache
def _parts(annotation: Any) -> tuple[Any, frozenset[Any]]:
    return typing.get_origin(annotation), frozenset(typing.get_args(annotation))


def _within_limit(value: Any, name: str) -> None:
    """Requires that sums of the sizes in ``value`` cannot overflow."""
    for size in value if isinstance(value, list) else [value]:
        if isinstance(size, int) or (isinstance(size, Dim) and is_data(size)):
            inside = (Scalar.of(size) >= -MAX_SIZE) & (Scalar.of(size) <= MAX_SIZE)
            require(inside, f"{name} is out of range, or too large: the limit is 2**48")


@functools.cache
def holds_sizes(annotation: Any) -> bool:
    """Whether ``annotation`` is ``Size``, or a list of them, or either of these or None."""
    origin, options = _parts(annotation)
    return origin is not Annotated and (
        options - {type(None)} == {int, Dim} or any(map(holds_sizes, options))
    )


def _decode(value: Any, annotation: Any, site: Site) -> Any:
    if annotation is Any or (annotation in (Tensor, Scalar) and isinstance(value, annotation)):
        return value
    origin, options = _parts(annotation)
    if origin is Annotated:
        return _decode(value, Size, site)
    if origin in (types.UnionType, typing.Union):
        if value is None and type(None) in options:
            return None
        options -= {type(None)}
        if Tensor in options and isinstance(value, Tensor):
            return value
        if options >= _parts(Number)[1] and not isinstance(value, (list, str)):
            return _number(value)
        if options >= {int, Dim} and not isinstance(value, str):
            return Scalar.of(_number(value)).size
        if len(options) == 1:
            return _decode(value, next(iter(options)), site)
        fitting = [o for o in options if isinstance(value, typing.get_origin(o) or o)]
        return _decode(value, (fitting or sorted(options, key=str))[0], site)
    if value is None:
        raise Refusal("is missing")
    if origin in (list, Sequence):
        if isinstance(value, Tensor):
            value = value.items()
        items = value if isinstance(value, (list, tuple)) else [value]
        kind = next(iter(options))
        return [item if type(item) is kind else _decode(item, kind, site) for item in items]
    if annotation is Tensor and isinstance(value, (Scalar, Dim, int, float, complex)):
        scalar = Scalar.of(value)
        return Tensor.of([scalar], scalar.dtype, ())
    if annotation is Scalar:
        return value.item() if isinstance(value, Tensor) else Scalar.of(_number(value))
    if annotation is DType:
        code = _decode(value, int, site)
        if (dtype := (ATEN_DTYPES if site.opset is None else ONNX_DTYPES).get(code)) is None:
            raise Refusal(f"names the element type {code}, which is not supported")
        return dtype
    if annotation in (int, float, bool):
        number = _number(value)
        if isinstance(number, Scalar):
            raise NotConstant("is only known at run time")
        return annotation(number)
    if not isinstance(value, annotation):
        raise Refusal(f"must be a {annotation.__name__}")
    return value


def call_rule(
    rule: Rule, site: Site, operands: Sequence[Any], attributes: Mapping[str, Any]
) -> Any:
    """Operands bind by position and attributes by name. One that finds no parameter is refused.

    So a value that ONNX moved from an attribute to an input needs just one parameter.
    """
    left, named = list(operands), dict(attributes)
    keywords = dict(rule.fixed)
    positional: list[Any] = []
    parameters = parameters_of(rule.function)
    variadic = any(p.kind is inspect.Parameter.VAR_POSITIONAL for p in parameters)

    def decode(value: Any, parameter: Parameter) -> Any:
        try:
            decoded = _decode(value, parameter.annotation, site)
        except NotConstant:
            hint = "pass it as a constant, or keep the dimension it comes from static"
            raise NotConstant(f"{parameter.name} is only known at run time", hint) from None
        except Refusal as refusal:
            kind = Misfit if isinstance(refusal, Misfit) else Refusal
            raise kind(f"{parameter.name} {refusal.reason}") from None
        if rule.built_in and holds_sizes(parameter.annotation):
            _within_limit(decoded, parameter.name)
        return decoded

    def group(kind: Callable[..., Attributes]) -> Attributes:
        fields = (p for p in parameters_of(kind) if p.required or p.name in named)
        return kind(**{p.name: decode(named.pop(p.name, None), p) for p in fields})

    for p in parameters:
        by_position = p.kind in (
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            inspect.Parameter.POSITIONAL_ONLY,
        )
        if p.name in rule.fixed:
            continue
        if p.kind is inspect.Parameter.VAR_POSITIONAL:
            positional += [decode(value, p) for value in left]
            left = []
            continue
        if p.annotation is Site:
            argument: Any = site
        elif p.is_group:
            argument = group(p.annotation)
        else:
            value = left.pop(0) if by_position and left else None
            value = named.pop(p.name) if value is None and p.name in named else value
            if value is None and not p.required and not (variadic and by_position):
                continue
            argument = decode(value, p)
        if variadic and by_position:
            positional.append(argument)
        else:
            keywords[p.name] = argument
    if named:
        raise Refusal(f"the attribute {', '.join(sorted(named))} is not supported")
    if any(value is not None for value in left):
        raise Refusal(f"{len(operands)} operands were given, which is more than the rule takes")
    return rule.function(*positional, **keywords)


def call_rewrite(rule: Rule, site: Site, captures: Mapping[str, Any]) -> Any:
    """Captures bind by name. One that does not fit its annotation makes the rewrite decline."""
    keywords = {}
    for p in parameters_of(rule.function):
        value = site.op if p.annotation is ir.Operation else captures.get(p.name)
        if value is not None or p.required:
            try:
                keywords[p.name] = _decode(value, p.annotation, site)
            except Refusal as refusal:
                raise Decline(f"{p.name} {refusal.reason}") from None
    return rule.function(**keywords)
