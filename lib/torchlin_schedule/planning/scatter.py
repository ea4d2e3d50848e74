"""Plans a scatter as writes in place.

Portable Linalg has no such writes, so there each element searches for its updates. The conversion
notes on that op what it stands for. Where a pass has dropped a note, the op is planned as written.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.names import SCATTER, SCATTER_PART
from torchlin_schedule.graph.elements import identity
from torchlin_schedule.graph.expression import Expr, Load, literal, regrouped, views
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.kernels.scatter import Scatter, scatter_step
from torchlin_schedule.planning import fusion
from torchlin_schedule.planning.movement import overwritten
from torchlin_schedule.planning.scope import Scope
from torchlin_schedule.planning.values import Lazy, sliced
from torchlin_schedule.reading.values import producer

#: Adding or multiplying by these changes no bit of an update.
_NEUTRAL = {"arith.addf": -0.0, "arith.mulf": 1.0, "arith.muli": 1}


def _parts(op: ir.Operation | None) -> dict[str, ir.Value]:
    """Finds the tensors that ``op`` reads, by their notes."""
    reads = (x for x in (emit.walk(op) if op is not None else ()) if SCATTER_PART in x.attributes)
    return {x.attributes[SCATTER_PART].value: x.operands[0] for x in reads}


def _over(scope: Scope, x: Lazy, space: Shape) -> Expr:
    """Gives the start of ``x`` as an expression over ``space``. Its axes of size 1 broadcast."""
    sizes = [1 if size == 1 else wanted for size, wanted in zip(x.shape, space, strict=True)]
    part = Lazy(tuple(sizes), sliced(scope.plan, x, [0] * len(sizes), sizes, [1] * len(sizes)))
    access = [{} if size == 1 else {n: 1} for n, size in enumerate(sizes)]
    return fusion.indexed(scope.plan, part, access, space)


def plan_scatter(scope: Scope, op: ir.Operation) -> bool:
    """Plans ``op`` if it is a scatter, and tells whether it was."""
    if SCATTER not in op.attributes or len(op.operands) != 2:
        return False
    note = op.attributes[SCATTER]
    parts = _parts(op)
    parts |= _parts(producer(parts["starts"])) if "starts" in parts else {}
    if "keys" not in parts or ("updates" not in parts and "update" not in note):
        return False
    axis = note["axis"].value
    combiner = note["combiner"].value or None
    x = scope.tensor(op.operands[0])
    keys = scope.tensor(parts["keys"])
    start = None
    if combiner and not note["include_old"].value:
        start = _NEUTRAL.get(combiner, identity(combiner, x.expr.element))
        if start is None:
            return False
    space = [keys.shape[axis] if n == axis else size for n, size in enumerate(x.shape)]
    places = _over(scope, Lazy(keys.shape, keys.strided(scope.plan)), space)
    if "update" in note:
        values = literal(note["update"].value, x.expr.element)
    else:
        values = _over(scope, scope.tensor(parts["updates"]), space)
    assert isinstance(places, Load)
    out = overwritten(scope, op.operands[0])
    order = [n for n in out.view.order() if x.shape[n] != 1]
    is_row = bool(order) and order[-1] != axis and out.view.is_unit(order[-1])
    last = order[-1:] if is_row and all(len(v.axes[order[-1]]) <= 1 for v in views(values)) else []

    def grouped(view: View) -> View:
        return view.grouped([[n for n in order if n not in (axis, *last)], [axis], last])

    where = places.through(grouped(places.view))
    whole = out.through(grouped(out.view))
    if start is not None:
        scope.plan.add(scatter_step(Scatter(where, literal(start, out.element), whole, None)))
    scope.plan.add(scatter_step(Scatter(where, regrouped(values, grouped), whole, combiner)))
    scope[op.result] = Lazy(x.shape, out)
    return True
