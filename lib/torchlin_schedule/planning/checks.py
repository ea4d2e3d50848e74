"""Plans a ``cf.assert``, so that its failure can show the sizes that were compared."""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.locations import place
from torchlin_ir.size import Dim, Size, maximum, minimum, product
from torchlin_schedule.graph.deferred import Deferred
from torchlin_schedule.graph.expression import Load, Variable
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Check, at
from torchlin_schedule.planning.scope import Scope
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.equal_sizes import equal_axes
from torchlin_schedule.reading.values import is_tensor, number_of, producer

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


def _message(op: ir.Operation) -> str:
    return str(op.attributes["msg"].value_bytes.decode(errors="replace"))


def _known_at_load(scope: Scope, op: ir.Operation) -> Deferred | None:
    """Finds the condition of a check that every call makes, if only an archive decides it."""
    read = emit.made_by(op.operands[0], "tensor.extract")
    is_certain = len(scope.shared.calling) == 1 and op.parent.name == "func.func"
    if read is None or len(read.operands) > 1 or not is_certain:
        return None
    x = scope.tensor(read.operands[0])
    array = x.expr.array() if isinstance(x.expr, Load) and x.is_constant else None
    return array if isinstance(array, Deferred) else None


def plan_check(scope: Scope, op: ir.Operation) -> None:
    if op in scope.shared.checked:
        return
    if (known := _known_at_load(scope, op)) is not None:
        known.require(_message(op))
        return
    numbers: list[ir.Value] = []
    formula = _formula(op.operands[0], numbers)
    shown: list[Size | Variable] = [scope.scalar(x) for x in numbers] if formula else []
    scope.plan.add(Check(scope.scalar(op.operands[0]), _message(op), formula or "", shown))


def _rename(scope: Scope, argument: ir.Value, old: Size, new: Size) -> None:
    x = scope.tensor(argument)
    if old in x.shape and isinstance(x.expr, Load):
        shape = tuple(new if size == old else size for size in x.shape)
        x.expr.buffer.size = product(shape)
        scope[argument] = Lazy(shape, x.expr.through(View.dense(shape)))


def unify_sizes(scope: Scope, block: ir.Block) -> None:
    """Checks the sizes of a function's arguments that must be equal, and makes each pair one size.

    Tensors whose sizes are equal only at run time would not fuse.
    """
    arguments = list(block.arguments)
    for op, *axes in equal_axes(block):
        first, second = (scope.tensor(arguments[n]).shape[axis] for n, axis in axes)
        if isinstance(first, Dim) and isinstance(second, Dim):
            is_equal = 1 - minimum(maximum(first - second, second - first), 1)
            with at(place(op.location)):
                scope.plan.add(Check(is_equal, _message(op), "{0} == {1}", [first, second]))
            scope.shared.checked.add(op)
            for argument in filter(is_tensor, arguments):
                _rename(scope, argument, second, first)
