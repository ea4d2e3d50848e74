"""Reads a pattern: a Python expression in which each call is an op."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from torchlin_conversion.report import PatternError

_WORDS = {"inf": math.inf}


@dataclass(frozen=True)
class Pattern:
    """``_``, which matches anything. The other kinds derive from it."""

    def walk(self) -> Iterator[Pattern]:
        yield self
        for field in fields(self):
            found = getattr(self, field.name)
            found = tuple(found.values()) if isinstance(found, dict) else found
            for part in found if isinstance(found, tuple) else [found]:
                yield from part.walk() if isinstance(part, Pattern) else ()


@dataclass(frozen=True)
class Capture(Pattern):
    """``x``, or ``(x := pattern)``."""

    name: str
    pattern: Pattern


@dataclass(frozen=True)
class Literal(Pattern):
    value: Any


@dataclass(frozen=True)
class Items(Pattern):
    """``[a, b]``."""

    items: tuple[Pattern, ...]


@dataclass(frozen=True)
class Either(Pattern):
    """``a | b``."""

    options: tuple[Pattern, ...]


@dataclass(frozen=True)
class Elementwise(Pattern):
    """``elementwise(body)``: a Linalg op that computes ``body`` for each element."""

    body: Pattern
    result: int = 0


@dataclass(frozen=True)
class Op(Pattern):
    """``name(operands, *_, attribute=pattern, **_)[result]``."""

    name: str
    operands: tuple[Pattern, ...]
    attributes: dict[str, Pattern]
    more_operands: bool
    more_attributes: bool
    result: int = 0


def _is_wildcard(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id == "_"


def _op(node: ast.Call, result: int) -> Op:
    name = ast.unparse(node.func).removeprefix("torch.").removeprefix("ops.")
    if not isinstance(node.func, ast.Attribute) or not name.replace(".", "_").isidentifier():
        raise PatternError(f"an op has a dialect, as in aten.relu or onnx.Relu, unlike {name}")
    more = any(isinstance(x, ast.Starred) and _is_wildcard(x.value) for x in node.args[-1:])
    others = [word.value for word in node.keywords if word.arg is None]
    if not all(map(_is_wildcard, others)):
        raise PatternError("only **_ stands for further attributes")
    return Op(
        name.removesuffix(".default"),
        tuple(map(_read, node.args[:-1] if more else node.args)),
        {word.arg: _read(word.value) for word in node.keywords if word.arg is not None},
        more,
        bool(others),
        result,
    )


def _read(node: ast.expr) -> Pattern:
    match node:
        case ast.Name("_"):
            return Pattern()
        case ast.Name(name):
            return Literal(_WORDS[name]) if name in _WORDS else Capture(name, Pattern())
        case ast.NamedExpr(ast.Name(name), value):
            return Capture(name, _read(value))
        case ast.Constant(bool() | int() | float() | str() | None as value):
            return Literal(value)
        case ast.UnaryOp(ast.USub(), operand):
            if isinstance(inner := _read(operand), Literal) and type(inner.value) in (int, float):
                return Literal(-inner.value)
        case ast.List(items):
            return Items(tuple(map(_read, items)))
        case ast.BinOp(left, ast.BitOr(), right):
            return Either((_read(left), _read(right)))
        case ast.Call(ast.Name("elementwise"), [body], []):
            return Elementwise(_read(body))
        case ast.Call():
            return _op(node, 0)
        case ast.Subscript(ast.Call() as call, ast.Constant(int() as result)):
            return _op(call, result)
    raise PatternError(f"'{ast.unparse(node)}' is not an op, a name, a constant or a list")


def roots_of(pattern: Pattern) -> list[Op | Elementwise]:
    """Lists the alternatives for the op that is replaced."""
    if isinstance(pattern, Either):
        return [root for option in pattern.options for root in roots_of(option)]
    if not isinstance(pattern, (Op, Elementwise)) or pattern.result:
        raise PatternError("it must be an op, all of whose results are replaced")
    return [pattern]


def captures_of(pattern: Pattern) -> set[str]:
    return {part.name for part in pattern.walk() if isinstance(part, Capture)}


def parse(text: str) -> list[Op | Elementwise]:
    """Gives the alternatives of a pattern. It is only read, and never run."""
    try:
        return roots_of(_read(ast.parse(f"({text}\n)", mode="eval").body))
    except (SyntaxError, PatternError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error)
        raise PatternError(f"cannot read the pattern {text!r}: {reason}") from None
