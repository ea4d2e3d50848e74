"""What a program declares about its dynamic sizes: their ranges, and how they depend on each other.

A symbol takes its value from the first axis that determines it. All else about it is checked.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torch_mlir import ir

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir import emit
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar, equal
from torchlin_ir.size import MAX_SIZE, Dim, Size, bounds, ceil_div, exact_quotient, is_data, leaves

_OPAQUE = ("func.call", "torch_c.to_builtin_tensor")
_OPERATORS: dict[type, Callable[[Size, Size], Size]] = {
    ir.AffineAddExpr: operator.add,
    ir.AffineMulExpr: operator.mul,
    ir.AffineModExpr: operator.mod,
    ir.AffineFloorDivExpr: operator.floordiv,
    ir.AffineCeilDivExpr: ceil_div,
}


@dataclass(eq=False)
class Symbol:
    name: str
    low: int
    high: int
    block: ir.Block
    value: Size | None = None
    #: The axes that depend on this symbol and on others, and so cannot be checked yet.
    waiting: list[_Axis] = field(default_factory=list)

    def take(self, value: Size) -> None:
        self.value = value
        _require_between(value, self.low, self.high, f"the size '{self.name}'")
        while self.waiting:
            self.waiting.pop().check()


def _evaluated(expression: ir.AffineExpr, values: Sequence[Size]) -> Size:
    if isinstance(expression, ir.AffineConstantExpr):
        return int(expression.value)
    if isinstance(expression, ir.AffineSymbolExpr):
        return values[expression.position]
    if type(expression) not in _OPERATORS:
        raise Refusal("its sizes must be expressions of symbols")
    a, b = (_evaluated(part, values) for part in (expression.lhs, expression.rhs))
    return _OPERATORS[type(expression)](a, b)


@dataclass(frozen=True)
class _Axis:
    """The claim that ``size`` is ``expression`` of ``symbols``."""

    size: Size
    expression: ir.AffineExpr
    symbols: Sequence[Symbol]

    def _claimed(self, unknowns: Mapping[Symbol, Size]) -> Size:
        values = [unknowns[s] if s.value is None else s.value for s in self.symbols]
        return _evaluated(self.expression, values)

    def check(self) -> Size:
        """Gives the claimed size if all its symbols are known, and else the size itself."""
        unknowns = {s: Dim.of(s, s.low, s.high) for s in self.symbols if s.value is None}
        claimed = self._claimed(unknowns)
        missing = [s for s, unknown in unknowns.items() if unknown.atom in leaves(claimed)]
        names = ", ".join(f"'{symbol.name}'" for symbol in self.symbols)
        message = f"a size does not fit its expression of {names}"
        if not missing:
            require(equal(self.size, claimed), message)
            return claimed
        symbol, *others = missing
        offset = self._claimed(dict.fromkeys(unknowns, 0))
        slope = None if others else exact_quotient(claimed - offset, unknowns[symbol])
        if slope is not None and leaves(slope).isdisjoint(leaves(unknowns[symbol])):
            value = (self.size - offset) // slope
            require(equal(value * slope + offset, self.size), message)
            if isinstance(slope, int):
                symbol.take(value)
                return self.size
            # A slope of 0 at run time tells nothing about the symbol.
            inside = (Scalar.of(value) >= symbol.low) & (Scalar.of(value) <= symbol.high)
            require(inside | equal(slope, 0), message)
        else:
            _require_between(self.size, *bounds(claimed), f"a size that depends on {names}")
        for symbol in missing:
            symbol.waiting.append(self)
        return self.size


def _require_between(size: Size, low: float, high: float, what: str) -> None:
    if low > -MAX_SIZE:
        least = int(min(low, MAX_SIZE))
        require(Scalar.of(size) >= least, f"{what} is below its least value, {least}")
    if high < MAX_SIZE:
        most = int(max(high, -MAX_SIZE))
        require(Scalar.of(size) <= most, f"{what} is above its greatest value, {most}")


def learn_sizes(x: Tensor, checked: Sequence[Size]) -> None:
    """Lets the result of a call, or of an op that stays, go by the sizes that were checked."""
    makers = [] if x.is_static else [emit.made_by(x.value, name) for name in _OPAQUE]
    if any(op is not None and op.block == ir.InsertionPoint.current.block for op in makers):
        pairs = zip(x.shape, checked, strict=True)
        x.shape = tuple(
            new if type(old) is type(new) and not is_data(new) else old for old, new in pairs
        )


@lowers("symbolic_int")
def symbol(*_parts: Any, symbol_name: str, min_val: int, max_val: int, site: Site) -> Symbol:
    return Symbol(symbol_name, min_val, max_val, site.op.block)


@lowers("bind_symbolic_shape")
def bind_symbols(x: Tensor, *symbols: Any, shape_expressions: Any, site: Site) -> tuple[()]:
    """What a nested block learns about a symbol holds only for this one tensor."""
    expressions = list(shape_expressions.results)
    if len(expressions) != x.rank or not all(isinstance(s, Symbol) for s in symbols):
        raise Refusal(f"it needs symbols, and an expression of them for each axis of {x}")
    own = [s if s.block == site.op.block else replace(s, waiting=[]) for s in symbols]
    axes = zip(x.shape, expressions, strict=True)
    learn_sizes(x, [_Axis(size, expression, own).check() for size, expression in axes])
    return ()
