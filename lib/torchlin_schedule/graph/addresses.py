"""Arithmetic on the indices of a look-up, as expressions. No index is negative."""

from __future__ import annotations

from collections.abc import Iterable

from torchlin_schedule.graph.expression import Expr, literal


def divided(index: Expr, by: int) -> tuple[Expr, Expr]:
    """Gives the quotient and the remainder."""
    operands = index, literal(by, "i64")
    return Expr("arith.divui", "i64", operands), Expr("arith.remui", "i64", operands)


def weighted(terms: Iterable[tuple[Expr, int]], start: int = 0) -> Expr:
    """Adds up ``start`` and each index times its factor."""
    total = literal(start, "i64")
    for index, factor in terms:
        term = Expr("arith.muli", "i64", (index, literal(factor, "i64")))
        total = Expr("arith.addi", "i64", (total, term))
    return total


def stepped_back(column: Expr, count: int, width: int) -> Expr:
    """Finds where one of ``count`` columns is packed, given that the last vector overlaps."""
    if not count % width:
        return column
    is_last, _ = divided(column, count // width * width)
    return weighted([(column, 1), (is_last, -count % width)])
