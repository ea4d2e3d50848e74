"""Plans a composite by a kernel that a user has registered for it."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.errors import Decline, KernelError, NotConstant, Refusal
from torchlin_ir.extensions import title_of, users_line
from torchlin_ir.size import Size, leaves
from torchlin_schedule.emitting.executables import kernel_module
from torchlin_schedule.extensions import KERNELS
from torchlin_schedule.graph.expression import Expr, Load, new_tensor
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Plan, Step
from torchlin_schedule.kernels.users import UsersKernel
from torchlin_schedule.planning.call import Call
from torchlin_schedule.planning.scope import Scope, typed_shape
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.values import element_of, is_index, is_tensor

_INSTRUCTIONS = {
    f"math.{name}"
    for name in ("absf", "absi", "ceil", "copysign", "ctlz", "floor", "fma", "roundeven", "sqrt")
}  # fmt: skip


def _dense(element: str, shape: Shape) -> Load:
    """A tensor of rank 0 gets one axis, along which a vector can run."""
    return new_tensor(element, View.dense(shape or [1]))


def _result_shapes(call: Call, function: ir.Operation) -> list[tuple[Size, ...]]:
    """Plans the body apart, and keeps only the sizes that it finds."""
    results = list(call.op.results)
    if not all(map(is_tensor, results)):
        raise Decline("a result is no tensor")
    if all(x.type.has_static_shape for x in results):
        return [tuple(x.type.shape) for x in results]
    outer = call.scope
    scope = Scope(Plan(call.plan.machine, call.plan.options), replace(outer.shared, state={}))
    block = function.regions[0].blocks[0]
    given: list[Any] = []
    for argument, operand in zip(block.arguments, call.op.operands, strict=True):
        x = outer[operand]
        if isinstance(x, Lazy):
            given += x.shape
            x = Lazy(x.shape, new_tensor(element_of(operand), View.dense(x.shape)))
        elif is_index(operand):
            given.append(x)
        scope[argument] = x
    shapes = [typed_shape(x, scope.tensor(x).shape) for x in scope.shared.walk(scope, block)]
    known = set().union(*map(leaves, given))
    if not all(leaves(size) <= known for shape in shapes for size in shape):
        raise Decline("the size of a result depends on data")
    return shapes


def _operands(call: Call, are_stored: bool) -> tuple[Expr | Size, ...]:
    """Tensors are dense and row-major. Unless ``are_stored``, stand-ins leave the plan alone."""

    def operand(position: int, value: ir.Value) -> Expr | Size:
        if not is_tensor(value):
            return call.size(position) if is_index(value) else call.scalar(position)
        x = call.tensor(position)
        like = _dense(element_of(value), x.shape)
        if not are_stored:
            return like
        return x.stored_in_order(call.plan, range(len(x.shape))).through(like.view)

    return tuple(operand(*pair) for pair in enumerate(call.op.operands))


def _attributes(call: Call) -> dict[str, Any]:
    """Those of an op that was kept as a call lose their prefix."""
    return {
        key.rpartition(".")[2]: str(x) if isinstance(x, ir.Attribute) else x
        for key, x in call.settings.items()
        if key != "torchlin.op"
    }


def _digest(step: Step, plan: Plan, title: str) -> str:
    """Emits the kernel once, so that it can decline, and its mistakes show here."""
    try:
        module = kernel_module("kernel", step, plan.machine)
        module.verify()
    except Decline:
        raise
    except (KernelError, Refusal) as error:
        line = users_line(error)
        hint = ": loop with k.range, and branch with k.when" * isinstance(error, NotConstant)
        raise KernelError(f"{line}{line and ': '}{error}{hint}") from None
    except ir.MLIRError as error:
        said = " ".join(x.message for x in error.error_diagnostics[:1])[:500]
        hint = ". Only a k.var carries a value out of a loop or a branch" * ("dominate" in said)
        raise KernelError(f"the kernel {title} emits invalid IR: {said}{hint}") from None
    for op in emit.walk(module):
        if op.name.startswith("math.") and op.name not in _INSTRUCTIONS:
            raise KernelError(f"the kernel {title} has {op.name}, which would need a C library")
    return hashlib.sha256(module.get_asm(binary=True)).hexdigest()


def plan_users_kernel(call: Call, name: str, function: ir.Operation) -> Sequence[Lazy] | None:
    """Takes the first kernel for ``name`` that does not decline. The plan says why any did."""
    for number, found in enumerate(KERNELS[name]):
        title = title_of(found.function)
        try:
            shapes = _result_shapes(call, function)
            results = [_dense(call.element(n), shape) for n, shape in enumerate(shapes)]
            kernel = UsersKernel(
                name, number, _operands(call, False), (*results,), _attributes(call)
            )
            digest = _digest(Step(name, kernel, results, found.tasks), call.plan, title)
        except Decline as decline:
            call.plan.decline(title, decline.reason)
            continue
        kernel = replace(kernel, operands=_operands(call, True), digest=digest)
        call.plan.add(Step(name, kernel, results, found.tasks, [f"by {title}"]))
        return [Lazy(s, x.through(View.dense(s))) for s, x in zip(shapes, results, strict=True)]
    return None
