"""What the planner of a composite is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from torch_mlir import ir

from torchlin_ir.size import MAX_SIZE, Size, maximum, minimum
from torchlin_schedule.graph.expression import Expr
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.planning.scope import Meaning, Scope
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.values import element_of


@dataclass(frozen=True)
class Call:
    """A call of a composite."""

    scope: Scope
    op: ir.Operation
    #: The attributes of its function, as Python values.
    settings: dict[str, Any]

    @property
    def plan(self) -> Plan:
        return self.scope.plan

    def tensor(self, operand: int) -> Lazy:
        return self.scope.tensor(self.op.operands[operand])

    def size(self, operand: int) -> Size:
        return self.scope.size(self.op.operands[operand])

    def count(self, operand: int) -> Size:
        """Gives a size that the conversion has checked to be the length of an axis."""
        return minimum(maximum(self.size(operand), 0), MAX_SIZE)

    def scalar(self, operand: int) -> Expr:
        """Gives a number that is no size, for a kernel to evaluate."""
        value = self.op.operands[operand]
        return Expr("scalar", element_of(value), (), self.scope.scalar(value))

    def element(self, result: int) -> str:
        return element_of(self.op.results[result])

    def is_used(self, result: int) -> bool:
        return next(iter(self.op.results[result].uses), None) is not None


#: Gives the results, of which an unused one may be None. Or else it gives None, before it has
#: added a step, and the portable body is planned.
CompositePlanner: TypeAlias = Callable[[Call], Sequence[Meaning | None] | None]
