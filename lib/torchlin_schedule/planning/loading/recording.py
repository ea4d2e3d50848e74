"""The steps that deferred arrays add to the plan of a load, one function for each kind."""

from __future__ import annotations

import math
from collections.abc import Sequence

from torchlin_schedule.graph.elements import BYTES
from torchlin_schedule.graph.expression import Expr, Load, literal, new_tensor
from torchlin_schedule.graph.kernel import Store
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Check, Plan, Step
from torchlin_schedule.kernels.loading import CompressRows, CopyBytes
from torchlin_schedule.planning import fusion
from torchlin_schedule.planning.scalars import only_element
from torchlin_schedule.planning.storage import write_parts
from torchlin_schedule.planning.values import Lazy, sliced

Sizes = tuple[int, ...]


def dense(plan: Plan, x: Lazy) -> Load:
    """Stores ``x`` in row-major order, as a whole buffer."""
    return x.stored_in_order(plan, range(len(x.shape)))


def elementwise(plan: Plan, body: Expr, operands: Sequence[Lazy], shape: Sizes) -> Lazy:
    """Applies ``body`` to ``operands``, which broadcast as in NumPy."""
    accesses = [
        [{} if size == 1 else {n: 1} for n, size in enumerate(x.shape, len(shape) - len(x.shape))]
        for x in operands
    ]
    return fusion.mapped(plan, body, operands, accesses, shape)


def transposed(plan: Plan, x: Lazy, order: Sequence[int]) -> Lazy:
    shape = tuple(x.shape[n] for n in order)
    access = [{order.index(n): 1} for n in range(len(order))]
    return Lazy(shape, fusion.indexed(plan, x, access, shape))


def gathered(plan: Plan, table: Lazy, indices: Sequence[Lazy], shape: Sizes) -> Lazy:
    """Reads ``table`` at ``indices``, which are first brought into range."""
    places = []
    for n, (index, size) in enumerate(zip(indices, table.shape, strict=True)):
        place = Expr("argument", index.expr.element, (), n)
        place = place if place.element == "i64" else Expr("arith.extsi", "i64", (place,))
        place = Expr("arith.maxsi", "i64", (place, literal(0, "i64")))
        places.append(Expr("arith.minsi", "i64", (place, literal(int(size) - 1, "i64"))))
    return elementwise(plan, fusion.extracted(table.strided(plan), places), indices, shape)


def concatenated(plan: Plan, parts: Sequence[Lazy], axis: int, shape: Sizes) -> Lazy:
    out = new_tensor(parts[0].expr.element, View.dense(shape))
    origin, ones = [0] * len(shape), [1] * len(shape)
    starts = list(origin)
    stores = []
    for part in parts:
        place = out.view.sliced(starts, part.shape, ones)
        assert place is not None
        stores.append(Store(sliced(plan, part, origin, part.shape, ones), out.through(place)))
        starts[axis] += int(part.shape[axis])
    write_parts(plan, "concat", stores)
    return Lazy(shape, out)


def reinterpreted(plan: Plan, x: Lazy, element: str, shape: Sizes) -> Lazy:
    """Gives the bytes of ``x`` as elements of another width."""
    out = new_tensor(element, View.dense(shape))
    kernel = CopyBytes(dense(plan, x).buffer, out.buffer, int(out.buffer.bytes))
    plan.add(Step("copy", kernel, [out], 1))
    return Lazy(shape, out)


def compressed(plan: Plan, rows: Lazy, mask: Lazy) -> Lazy:
    """Moves the rows that ``mask`` keeps to the front. Those after them are undefined."""
    count, *row = map(int, rows.shape)
    out = new_tensor(rows.expr.element, View.dense(rows.shape))
    buffers = dense(plan, rows).buffer, dense(plan, mask).buffer, out.buffer
    kernel = CompressRows(*buffers, count, math.prod(row) * BYTES[out.element])
    plan.add(Step("compress", kernel, [out], 1))
    return Lazy(rows.shape, out)


def check(plan: Plan, condition: Lazy, message: str) -> None:
    plan.add(Check(only_element(plan, dense(plan, condition).buffer), message))
