"""Finds the tensors that a ReLU leaves with many zeros. It decides speed only."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from torchlin_schedule.graph.expression import Buffer, Expr, Load
from torchlin_schedule.graph.job import FusedJob
from torchlin_schedule.graph.plan import Item, Step


def has_zeros(expr: Expr, buffers: Mapping[Buffer, bool]) -> bool:
    """Tells whether ``expr`` is likely to be often 0, given which ``buffers`` are."""
    if isinstance(expr, Load):
        return buffers.get(expr.buffer, False)
    numbers = [arg for arg in expr.args if arg.op == "literal"]
    if expr.op == "arith.minimumf" and numbers:
        return any(has_zeros(arg, buffers) for arg in expr.args if arg not in numbers)
    is_relu = expr.op == "arith.maximumf" and any(x.is_literal(0) for x in numbers)
    return is_relu or expr.is_literal(0)


def rectified(items: Iterable[Item]) -> set[Buffer]:
    """Finds the buffers that ``items`` fill with many zeros."""
    found: dict[Buffer, bool] = {}
    for item in items:
        if isinstance(item, FusedJob):
            out = item.epilogue.out
            exprs = [item.epilogue.expr]
        elif isinstance(item, Step):
            out = item.writes[0]
            exprs = list(item.fused)
        else:
            continue
        has = bool(exprs) and all(has_zeros(expr, found) for expr in exprs)
        found[out.buffer] = has and found.get(out.buffer, True)
    return {buffer for buffer, has in found.items() if has}
