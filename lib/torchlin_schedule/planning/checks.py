"""Plans a ``cf.assert``, so that its failure can show the sizes that were compared."""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.names import NAME_CONTRADICTED
from torchlin_ir.size import Size, product
from torchlin_schedule.graph.expression import Load, Variable
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Check
from torchlin_schedule.planning.scope import Scope
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.values import is_index, number_of, producer

#: By the number of the predicate of ``arith.cmpi``: the signed ones.
_SIGNS = ("==", "!=", "<", "<=", ">", ">=")
_JOINTS = {"arith.andi": "and", "arith.ori": "or"}
#: A condition that nests deeper would be too long for a message.
_DEEPEST = 3


def _formula(condition: ir.Value, numbers: list[ir.Value], depth: int = 0) -> str | None:
    """Spells a condition on integers, with ``{n}`` for the nth of ``numbers``, which it extends."""
    op = producer(condition)
    if op is None or depth > _DEEPEST:
        return None
    if joint := _JOINTS.get(op.name):
        parts = [_formula(x, numbers, depth + 1) for x in op.operands]
        if None in parts:
            return None
        other = " or " if joint == "and" else " and "
        return f" {joint} ".join(f"({x})" if other in x else x for x in filter(None, parts))
    if op.name != "arith.cmpi" or str(op.operands[0].type) not in ("index", "i64"):
        return None
    predicate = op.attributes["predicate"].value
    if predicate >= len(_SIGNS):
        return None
    sides = []
    for side in op.operands:
        number = number_of(side)
        if number is None and side not in numbers:
            numbers.append(side)
        sides.append(f"{{{numbers.index(side)}}}" if number is None else str(number))
    return f" {_SIGNS[predicate]} ".join(sides)


def _before_casts(size: ir.Value) -> ir.Value:
    cast = emit.made_by(size, "arith.index_cast")
    return size if cast is None else cast.operands[0]


def _rename(scope: Scope, first: ir.Value, equal: ir.Value) -> None:
    """Gives an argument's axis the size that has its name, as the ops from here on do.

    Tensors whose sizes are equal only under other names would not fuse.
    """
    dim = emit.made_by(equal, "tensor.dim")
    if dim is None or not isinstance(dim.operands[0].owner, ir.Block) or not is_index(first):
        return
    x, old = scope.tensor(dim.operands[0]), scope.size(equal)
    if isinstance(x.expr, Load) and x.expr.view == View.dense(x.shape):
        shape = tuple(scope.size(first) if size == old else size for size in x.shape)
        x.expr.buffer.size = product(shape)
        scope[dim.operands[0]] = Lazy(shape, x.expr.through(View.dense(shape)))


def plan_check(scope: Scope, op: ir.Operation) -> None:
    message = op.attributes["msg"].value_bytes.decode(errors="replace")
    numbers: list[ir.Value] = []
    formula = _formula(op.operands[0], numbers)
    shown: list[Size | Variable] = [scope.scalar(x) for x in numbers] if formula else []
    scope.plan.add(Check(scope.scalar(op.operands[0]), message, formula or "", shown))
    is_outermost = len(scope.shared.calling) == 1
    if is_outermost and message.startswith(NAME_CONTRADICTED) and formula == "{0} == {1}":
        _rename(scope, *map(_before_casts, numbers))
