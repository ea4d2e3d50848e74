"""Plans the ops that only move elements. Most of them just change a view."""

from __future__ import annotations

from collections.abc import Iterator

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.size import Size, product
from torchlin_schedule.graph.elements import COMPLEX
from torchlin_schedule.graph.expression import Load, new_tensor, waiting
from torchlin_schedule.graph.kernel import Store
from torchlin_schedule.graph.layout import Shape, View, estimate
from torchlin_schedule.graph.plan import Overwrite
from torchlin_schedule.kernels.elementwise import elementwise_step
from torchlin_schedule.planning import fusion, linalg
from torchlin_schedule.planning.scope import Scope, typed_shape, uniform
from torchlin_schedule.planning.storage import write_parts
from torchlin_schedule.planning.values import Border, Lazy, sliced
from torchlin_schedule.reading.body import outer_scalar
from torchlin_schedule.reading.values import Unsupported, element_of, number_of, producer

RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape", "tensor.cast")


def _empty(scope: Scope, op: ir.Operation) -> None:
    shape = tuple(scope.mixed(op.result.type.shape, op.operands))
    scope[op.result] = Lazy(shape, uniform(element_of(op.result), shape))


def _splat(scope: Scope, op: ir.Operation) -> None:
    shape = scope.mixed(op.result.type.shape, op.operands[1:])
    scope[op.result] = linalg.filled(scope, op.operands[0], shape)


def _reshaped_shape(scope: Scope, op: ir.Operation, source: Shape) -> list[Size]:
    if op.name == "tensor.cast" or op.result.type.has_static_shape:
        return list(source if op.name == "tensor.cast" else op.result.type.shape)
    if op.name == "tensor.collapse_shape":
        return [product(source[n.value] for n in group) for group in op.attributes["reassociation"]]
    if op.name == "tensor.expand_shape":
        return scope.mixed(op.attributes["static_output_shape"], op.operands[1:])
    sizes = producer(op.operands[1])
    if (
        sizes is None
        or sizes.name != "tensor.from_elements"
        or str(sizes.operands[0].type) != "index"
    ):
        raise Unsupported("a reshape whose sizes are not listed")
    return list(map(scope.size, sizes.operands))


def reshaped_shape(scope: Scope, op: ir.Operation, source: Shape) -> tuple[Size, ...]:
    return typed_shape(op.result, _reshaped_shape(scope, op, source))


def _renamed(op: ir.Operation, source: Lazy, shape: Shape) -> Lazy:
    """Restates the sizes of ``source`` in terms of ``shape``, to which it is expanded.

    The two may be equal under other names, and a tensor that is not dense would then be copied.
    """
    x = source.expr
    if op.name != "tensor.expand_shape" or not isinstance(x, Load) or source.border or waiting(x):
        return source
    sizes = [product(shape[n.value] for n in group) for group in op.attributes["reassociation"]]
    view = x.view.sliced([0] * len(sizes), sizes, [1] * len(sizes))
    if view is None or x.view.reshaped(shape) is not None:
        return source
    return Lazy(tuple(sizes), x.through(view))


def _reshape(scope: Scope, op: ir.Operation) -> None:
    element_of(op.result)  # Refuses a type that no buffer holds.
    source = scope.tensor(op.operands[0])
    shape = reshaped_shape(scope, op, source.shape)
    scope[op.result] = fusion.rearranged(scope.plan, _renamed(op, source, shape), shape)


def _placement(scope: Scope, op: ir.Operation, dynamic: Iterator[ir.Value]) -> list[list[Size]]:
    names = ("offsets", "sizes", "strides")
    return [scope.mixed(op.attributes[f"static_{name}"], dynamic) for name in names]


def _without_dropped(sizes: Shape, result: ir.Value) -> tuple[Size, ...]:
    """Removes from ``sizes`` the axes of size 1 that a slice leaves out of its ``result``."""
    kept: list[Size] = []
    spare = len(sizes) - result.type.rank
    for size in sizes:
        is_wanted = len(kept) < result.type.rank and result.type.shape[len(kept)] == 1
        if spare and size == 1 and not is_wanted:
            spare -= 1
        else:
            kept.append(size)
    return tuple(kept)


def _slice(scope: Scope, op: ir.Operation) -> None:
    source = scope.tensor(op.operands[0])
    starts, sizes, steps = _placement(scope, op, iter(op.operands[1:]))
    shape = _without_dropped(sizes, op.result)
    if source.border and len(shape) == len(sizes) and set(starts) == {0} and set(steps) == {1}:
        scope[op.result] = Lazy(shape, source.expr, border=source.border)
    else:
        part = Lazy(tuple(sizes), sliced(scope.plan, source, starts, sizes, steps))
        scope[op.result] = fusion.rearranged(scope.plan, part, shape)


def _write(scope: Scope, kind: str, out: Load, starts: Shape, steps: Shape, part: Lazy) -> None:
    view = out.view.sliced(starts, part.shape, steps)
    assert view is not None
    write_parts(scope.plan, kind, [Store(part.plain(scope.plan), out.through(view))])


def as_own(scope: Scope, x: Lazy) -> Load:
    """Makes a dense tensor with the elements of ``x``, which may be written to."""
    is_computed = not isinstance(x.expr, Load) and not waiting(x.expr) and not x.is_quantized
    is_one_number = isinstance(x.expr, Load) and x.is_constant and x.expr.buffer.size == 1
    if (is_computed or is_one_number) and x.reduction is None:
        new = new_tensor(x.expr.element, View.dense(x.shape, x.order(scope.plan)))
        write_parts(scope.plan, "elementwise", [Store(x.expr, new)])
        return new
    stored = x.stored(scope.plan).view
    is_whole = all(stored.varies(n) or size == 1 for n, size in enumerate(x.shape))
    old = x.stored_in_order(scope.plan, stored.order() if is_whole else range(len(x.shape)))
    new = new_tensor(old.element, old.view)
    scope.plan.add(Overwrite(old.buffer, new.buffer, elementwise_step("copy", [Store(old, new)])))
    return new


def overwritten(scope: Scope, value: ir.Value) -> Load:
    """Gives a tensor to write into, which starts as ``value`` unless that is ``tensor.empty``."""
    x = scope.tensor(value)
    op = producer(value)
    if op is not None and op.name == "tensor.empty":
        return new_tensor(x.expr.element, View.dense(x.shape))
    return as_own(scope, x)


def _insert_slice(scope: Scope, op: ir.Operation) -> None:
    source, target = scope.tensor(op.operands[0]), scope.tensor(op.operands[1])
    starts, sizes, steps = _placement(scope, op, iter(op.operands[2:]))
    if 0 in sizes:
        scope[op.result] = Lazy(target.shape, target.stored(scope.plan))
        return
    expr = fusion.rearranged(scope.plan, source, tuple(sizes)).plain(scope.plan)
    if fusion.reads(expr, target.stored(scope.plan).buffer):  # Then the target can still be reused.
        copy = new_tensor(expr.element, View.dense(sizes))
        write_parts(scope.plan, "copy", [Store(expr, copy)])
        expr = copy
    out = overwritten(scope, op.operands[1])
    _write(scope, "insert", out, starts, steps, Lazy(tuple(sizes), expr))
    scope[op.result] = Lazy(target.shape, out)


def _pad(scope: Scope, op: ir.Operation) -> None:
    source = scope.tensor(op.operands[0])
    dynamic = iter(op.operands[1:])
    before, after = (scope.mixed(op.attributes[f"static_{x}"], dynamic) for x in ("low", "high"))
    shape = typed_shape(op.result, map(sum, zip(source.shape, before, after, strict=True)))
    *inside, end = emit.operations(op.regions[0].blocks[0])
    fill = number_of(end.operands[0])
    if any(isinstance(n, int) and n < 0 for n in (*before, *after)):
        raise Unsupported("negative padding")
    if fill is None and (inside or end.operands[0] in list(op.regions[0].blocks[0].arguments)):
        raise Unsupported("padding that is computed")
    if fill is None and source.expr.element in COMPLEX:
        out = as_own(scope, linalg.filled(scope, end.operands[0], shape))
        _write(scope, "insert", out, before, [1] * len(shape), source)
        scope[op.result] = Lazy(shape, out)
        return
    cell = linalg.resolved(scope, outer_scalar(end.operands[0]), ()) if fill is None else fill
    scope[op.result] = Lazy(shape, source.stored(scope.plan), border=Border(tuple(before), cell))


def _concat(scope: Scope, op: ir.Operation) -> None:
    plan = scope.plan
    axis = op.attributes["dim"].value
    sources = [scope.tensor(x) for x in op.operands]
    lead = max(sources, key=lambda x: (not x.is_constant, estimate(product(x.shape))))
    sizes = list(lead.shape)
    sizes[axis] = sum(x.shape[axis] for x in sources)
    shape = typed_shape(op.result, sizes)
    ones = [1] * len(sizes)
    out = new_tensor(element_of(op.result), View.dense(shape, lead.order(plan)))
    starts: list[Size] = [0] * len(shape)
    parts = []
    for source in sources:
        # The other sizes are equal when the model runs, even if that cannot be proved here.
        sizes = [*shape[:axis], source.shape[axis], *shape[axis + 1 :]]
        view = out.view.sliced(starts, sizes, ones)
        assert view is not None
        if not source.stored_into(plan, out.through(view)):
            part = sliced(plan, source, [0] * len(shape), sizes, ones)
            parts.append(Store(part, out.through(view)))
        starts[axis] += source.shape[axis]
    write_parts(plan, "concat", parts)
    scope[op.result] = Lazy(shape, out)


PLANNERS = {
    **dict.fromkeys(RESHAPES, _reshape),
    "tensor.empty": _empty,
    "tensor.splat": _splat,
    "tensor.extract_slice": _slice,
    "tensor.insert_slice": _insert_slice,
    "tensor.pad": _pad,
    "tensor.concat": _concat,
}
