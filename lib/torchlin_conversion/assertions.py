"""Removes the assertions that earlier ones imply.

Each layer of a network with dynamic sizes checks that its input is large enough. Nearly all such
checks say that one ``tensor.dim`` is at least some number, which arithmetic on intervals can find.
Of those with one message, the first takes over the greatest number, and the others go.
"""

from __future__ import annotations

import bisect
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from torch_mlir import ir

from torchlin_conversion.builders.extents import TOO_LARGE
from torchlin_ir import emit
from torchlin_ir.size import MAX_SIZE, Dim

#: The least and the greatest value. True is 1. None stands for any value.
_Span: TypeAlias = tuple[int, int] | None
_Rule: TypeAlias = Callable[[tuple[int, int], tuple[int, int]], _Span]

_TRUE, _FALSE = (1, 1), (0, 0)
#: A condition is followed back through this many ops, and no further.
_DEPTH = 200
#: No layer needs an axis as long as this, so no least size is looked for past it.
_LONGEST = 2**20


def _at_corners(function: Callable[[int, int], int]) -> _Rule:
    def rule(a: tuple[int, int], b: tuple[int, int]) -> _Span:
        corners = [int(function(x, y)) for x in a for y in b]
        return (min(corners), max(corners)) if max(map(abs, corners)) < 2**63 else None

    return rule


def _quotient(least_dividend: float) -> _Rule:
    divide = _at_corners(operator.floordiv)
    return lambda a, b: divide(a, b) if a[0] >= least_dividend and b[0] > 0 else None


def _equal(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    return int(a[0] == a[1] == b[0] == b[1]), int(a[0] <= b[1] and b[0] <= a[1])


def _unequal(a: tuple[int, int], b: tuple[int, int]) -> _Span:
    low, high = _equal(a, b)
    return 1 - high, 1 - low


_ON_SIZES: dict[str, _Rule] = {
    "arith.addi": _at_corners(operator.add),
    "arith.subi": _at_corners(operator.sub),
    "arith.muli": _at_corners(operator.mul),
    "arith.minsi": _at_corners(min),
    "arith.maxsi": _at_corners(max),
    "arith.divui": _quotient(0),
    "arith.floordivsi": _quotient(-math.inf),
}
_ON_TRUTHS: dict[str, _Rule] = {
    "arith.andi": _at_corners(operator.and_),
    "arith.ori": _at_corners(operator.or_),
    "arith.xori": _at_corners(operator.xor),
}
#: By the number of the predicate of ``arith.cmpi``. The unsigned ones are left out.
_COMPARISONS = [
    _equal,
    _unequal,
    *map(_at_corners, (operator.lt, operator.le, operator.gt, operator.ge)),
]


@dataclass(frozen=True, eq=False)
class _Node:
    """An integer: ``rule`` applied to two operands, or a size, or else somewhere in ``span``."""

    span: _Span = None
    size: ir.Value | None = None
    rule: _Rule | None = None
    operands: tuple[_Node, ...] = ()
    sizes: frozenset[ir.Value] = frozenset()
    depth: int = 0

    def within(self, spans: Mapping[ir.Value, _Span], found: dict[_Node, _Span]) -> _Span:
        if self.size is not None:
            return spans.get(self.size, self.span)
        if self.rule is not None and self not in found:
            a, b = (x.within(spans, found) for x in self.operands)
            found[self] = self.span if a is None or b is None else self.rule(a, b)
        return found.get(self, self.span)


def _is_wide(value: ir.Value) -> bool:
    return str(value.type) in ("index", "i64")


def _rule_of(op: ir.Operation) -> _Rule | None:
    if op.name == "arith.cmpi":
        predicate = op.attributes["predicate"].value
        known = predicate < len(_COMPARISONS) and _is_wide(op.operands[0])
        return _COMPARISONS[predicate] if known else None
    return (_ON_SIZES if _is_wide(op.results[0]) else _ON_TRUTHS).get(op.name)


class _Reader:
    def __init__(self) -> None:
        self.nodes: dict[ir.Value, _Node] = {}

    def read(self, value: ir.Value, depth: int = 0) -> _Node:
        if value not in self.nodes:
            self.nodes[value] = self._read(value, depth)
        return self.nodes[value]

    def _read(self, value: ir.Value, depth: int) -> _Node:
        unknown = _Node((0, 1) if str(value.type) == "i1" else None)
        if (
            isinstance(value.owner, ir.Block)
            or depth > _DEPTH
            or not (unknown.span or _is_wide(value))
        ):
            return unknown
        op = value.owner.operation
        if op.name == "tensor.dim":
            return _Node((0, MAX_SIZE), value, sizes=frozenset([value]))
        if op.name == "arith.constant":
            number = int(op.attributes["value"].value)
            return _Node((number, number))
        if op.name == "arith.index_cast" and _is_wide(value) and _is_wide(op.operands[0]):
            return self.read(op.operands[0], depth + 1)
        if (rule := _rule_of(op)) is None:
            return unknown
        a, b = (self.read(x, depth + 1) for x in op.operands)
        height = 1 + max(a.depth, b.depth)
        if height > _DEPTH:
            return unknown
        return _Node(unknown.span, None, rule, (a, b), a.sizes | b.sizes, height)


@dataclass
class _Facts:
    """What holds at some point of a block."""

    conditions: set[ir.Value] = field(default_factory=set)
    spans: dict[ir.Value, tuple[int, int]] = field(default_factory=dict)
    #: For a size and a message: the assertion in this block that gives the least size.
    checks: dict[tuple[ir.Value, ir.Attribute], ir.Operation] = field(default_factory=dict)

    def least_size(self, condition: _Node, size: ir.Value) -> int | None:
        """The ``n`` for which ``condition`` means just ``size >= n``, if there is one."""
        low = self.spans.get(size, (0, MAX_SIZE))[0]

        def outcome(first: int, last: int) -> _Span:
            return condition.within({**self.spans, size: (first, last)}, {})

        if outcome(_LONGEST, MAX_SIZE) != _TRUE:
            return None
        least = bisect.bisect(
            range(_LONGEST), False, low, key=lambda n: outcome(n, MAX_SIZE) == _TRUE
        )
        return least if low < least and outcome(low, least - 1) == _FALSE else None

    def absorbs(self, check: ir.Operation, reader: _Reader) -> bool:
        """Takes in what ``check`` asserts. True if earlier assertions now see to that."""
        condition = reader.read(check.operands[0])
        if check.operands[0] in self.conditions or condition.within(self.spans, {}) == _TRUE:
            return True
        self.conditions.add(check.operands[0])
        if len(condition.sizes) != 1:
            return False
        (size,) = condition.sizes
        if (least := self.least_size(condition, size)) is None:
            return False
        self.spans[size] = (least, MAX_SIZE)
        first = self.checks.setdefault((size, check.attributes["msg"]), check)
        if first != check:
            with ir.InsertionPoint(first), first.location:
                first.operands[0] = (Dim.of(size) >= least).value
        return bool(first != check)


def prune_assertions(root: ir.Operation) -> bool:
    """Run this after CSE, which gives each size one value. True if dead code may be left."""
    reader, changed = _Reader(), False
    facts: dict[ir.Block, _Facts] = {}

    def facts_in(block: ir.Block) -> _Facts:
        if block not in facts:
            owner = block.owner.operation
            outer = facts_in(owner.block) if owner.name.startswith("scf.") else _Facts()
            facts[block] = _Facts(set(outer.conditions), dict(outer.spans))
        return facts[block]

    for check in [op for op in emit.walk(root) if op.name == "cf.assert"]:
        if check.attributes["msg"].value_bytes == TOO_LARGE.encode():
            continue  # It is what makes the bound on a size true.
        if facts_in(check.block).absorbs(check, reader):
            check.erase()
            changed = True
    return changed
