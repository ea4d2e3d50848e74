"""Plans what happens to single numbers: sizes, checks, elements of tensors, and globals."""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir.size import Dim, maximum, minimum
from torchlin_schedule.graph.code import Block, Code, Defined, Instruction
from torchlin_schedule.graph.expression import Buffer, Expr, Variable, load, new_tensor
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Compute, Plan, Put
from torchlin_schedule.planning import control
from torchlin_schedule.planning.checks import plan_check
from torchlin_schedule.planning.movement import overwritten
from torchlin_schedule.planning.scope import Scope
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.values import (
    SIZE_OPS,
    Unsupported,
    element_of,
    is_index,
    is_tensor,
    size_arithmetic,
)

#: The types that IREE's virtual machine can keep in a global.
_STATE = ("i1", "i8", "i16", "i32", "i64", "f32", "f64")


def plan_scalar(scope: Scope, op: ir.Operation) -> None:
    if op.name in SIZE_OPS and is_index(op.result):
        size = size_arithmetic(op.name, list(map(scope.size, op.operands)))
        if size is not None:
            scope[op.result] = size
            return
    if op.name == "arith.select" and is_tensor(op.result) and not is_tensor(op.operands[0]):
        control.plan_select(scope, op)
    elif len(op.regions) or any(map(is_tensor, op.results)):
        raise Unsupported(f"the op {op.name}")
    else:
        scope.compute(op)


def _dim(scope: Scope, op: ir.Operation) -> None:
    shape = scope.tensor(op.operands[0]).shape
    axis = scope.size(op.operands[1])
    if isinstance(axis, Dim):
        misses = (minimum(maximum(axis - n, n - axis), 1) for n in range(len(shape)))
        scope[op.result] = sum(size * (1 - miss) for size, miss in zip(shape, misses, strict=True))
    else:
        scope[op.result] = shape[axis]


def _from_elements(scope: Scope, op: ir.Operation) -> None:
    out = new_tensor(element_of(op.result), View.dense(op.result.type.shape))
    for address, element in enumerate(op.operands):
        scope.plan.add(Put(out.buffer, address, scope.scalar(element)))
    scope[op.result] = Lazy(out.view.shape, out)


def _insert(scope: Scope, op: ir.Operation) -> None:
    element = scope.scalar(op.operands[0])
    out = overwritten(scope, op.operands[1])
    address = out.view.address(list(map(scope.size, op.operands[2:])))
    scope.plan.add(Put(out.buffer, address, element))
    scope[op.result] = Lazy(out.view.shape, out)


def _bitcast(scope: Scope, op: ir.Operation) -> None:
    x, element = scope.tensor(op.operands[0]), element_of(op.result)
    bits = x.stored(scope.plan)
    expr = bits if bits.element == element else Expr("arith.bitcast", element, (bits,))
    scope[op.result] = Lazy(x.shape, expr)


def _state(scope: Scope, op: ir.Operation, value: ir.Value) -> Buffer:
    name = str(op.attributes["global"].value)
    if str(value.type) not in _STATE:
        raise Unsupported(f"the global '{name}' of type {value.type}")
    return scope.shared.state.setdefault(name, Buffer(element_of(value), 1, name=name))


def only_element(plan: Plan, buffer: Buffer) -> Variable:
    """Reads a buffer of one element."""
    read = Instruction("tensor.extract", (0,), (Defined(1, buffer.element),))
    code = Code(Block((), (read, Instruction("scf.yield", (1,), ()))), {0: load(buffer, View(()))})
    result = Variable(buffer.element)
    plan.add(Compute(code, [result]))
    return result


def _global_load(scope: Scope, op: ir.Operation) -> None:
    declared = scope.shared.symbols[str(op.attributes["global"].value)].attributes
    if is_tensor(op.result) and "is_mutable" not in declared and "value" in declared:
        scope[op.result] = scope.elements(declared["value"], op.result)
        return
    scope[op.result] = only_element(scope.plan, _state(scope, op, op.result))


def _global_store(scope: Scope, op: ir.Operation) -> None:
    scope.plan.add(Put(_state(scope, op, op.operands[0]), 0, scope.scalar(op.operands[0])))


PLANNERS = {
    "tensor.dim": _dim,
    "cf.assert": plan_check,
    "tensor.from_elements": _from_elements,
    "tensor.insert": _insert,
    "tensor.bitcast": _bitcast,
    "ml_program.global_load": _global_load,
    "ml_program.global_load_const": _global_load,
    "ml_program.global_store": _global_store,
}
