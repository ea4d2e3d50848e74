"""Finds the tensors that a ReLU leaves with many zeros. It decides speed only."""

from __future__ import annotations

from collections.abc import Iterable

from torchlin_schedule.graph.expression import Buffer, Expr, Load
from torchlin_schedule.graph.job import Run
from torchlin_schedule.graph.plan import Item, Step


def rectified(items: Iterable[Item]) -> set[Buffer]:
    found: dict[Buffer, bool] = {}

    def has_zeros(expr: Expr) -> bool:
        numbers = [arg for arg in expr.args if arg.op == "literal"]
        if expr.op == "arith.minimumf" and numbers:
            return any(has_zeros(arg) for arg in expr.args if arg not in numbers)
        if isinstance(expr, Load):
            return found.get(expr.buffer, False)
        return expr.is_literal(0) or (expr.op == "arith.maximumf" and any(map(has_zeros, numbers)))

    for item in items:
        if isinstance(item, Run):
            out, exprs = item.epilogue.out, [item.epilogue.expr]
        elif isinstance(item, Step):
            out, exprs = item.writes[0], list(item.fused)
        else:
            continue
        found[out.buffer] = found.get(out.buffer, bool(exprs)) and all(map(has_zeros, exprs))
    return {buffer for buffer, has in found.items() if has}
