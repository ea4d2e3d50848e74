"""Reductions with the elementwise ops around them: softmax, layer norm and means in one kernel."""

from __future__ import annotations

from collections.abc import Sequence

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.size import Dim, Size, ceil_div, product
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.executables import Program
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Expr, Load, loads, nodes, viewed
from torchlin_schedule.graph.layout import common_runs, estimate, refined
from torchlin_schedule.kernels.elementwise import along, contiguous_tail, share, task_count
from torchlin_schedule.reading.structured import identity

#: Independent partial results, which hide the latency of an addition.
_CHAINS = 4


def _neutral(node: Expr, width: int) -> Vector:
    number = identity(node.detail, node.element)
    assert number is not None
    return vector.splat(number, width, node.element)


def _across_lanes(node: Expr, x: Vector) -> ir.Value:
    kind = node.detail.removeprefix("arith.").replace("addf", "add").replace("addi", "add")
    attribute = ir.Attribute.parse(f"#vector.kind<{kind}>")
    while (width := vector.width_of(x)) > 1 and width % 2 == 0:  # A tree, not a chain.
        half = vector.vector_type(width // 2, node.element)
        parts = (range(width // 2), range(width // 2, width))
        x = vector.apply(
            node.detail,
            *(emit.value("vector.shuffle", half, x, x, mask=emit.i64s(p)) for p in parts),
        )
    return emit.value("vector.reduction", emit.type_(node.element), x, kind=attribute)


def _lanes_along_reduction(
    kernel: Kernel, expr: Expr, out: Load, row: Size, collapsed: bool
) -> None:
    """The axes are: kept, outer reduced, contiguous reduced."""
    _, outer, size = out.view.shape
    width = kernel.machine.lanes if isinstance(size, Dim) else min(kernel.machine.lanes, size)
    totals: dict[Expr, ir.Value] = {}

    def evaluate(root: Expr, at: Size, lanes: Lanes) -> Vector:
        given = {node: vector.broadcast(total, lanes.width) for node, total in totals.items()}
        return kernel.evaluate(root, [row, at], lanes, given)

    def reduce(node: Expr) -> ir.Value:
        chains = _CHAINS if estimate(size) >= _CHAINS * width else 1
        blocks = size // (chains * width)

        def take(total: Vector, at: Size, start: Size, masked: bool = False) -> Vector:
            lanes = Lanes(start, width, size - start if masked else None)
            term = evaluate(node.args[0], at, lanes)
            if masked:
                term = vector.select(kernel.mask(width, size - start), term, _neutral(node, width))
            return vector.apply(node.detail, total, term)

        def line(at: Size, parts: list[Vector]) -> list[Vector]:
            def block(n: Size, parts: list[Vector]) -> list[Vector]:
                return [take(part, at, (n * chains + c) * width) for c, part in enumerate(parts)]

            first, *rest = kernel.fold(0, blocks, parts, block)
            whole = size // width
            (first,) = kernel.fold(
                blocks * chains, whole, [first], lambda n, t: [take(t[0], at, n * width)]
            )
            (first,) = kernel.fold(
                whole,
                ceil_div(size, width),
                [first],
                lambda n, t: [take(t[0], at, n * width, True)],
            )
            return [first, *rest]

        total, *rest = kernel.fold(0, outer, [_neutral(node, width)] * chains, line)
        for part in rest:
            total = vector.apply(node.detail, total, part)
        return _across_lanes(node, total)

    for node in nodes(expr):
        if node.op == "reduce":
            totals[node] = reduce(node)
    if collapsed:
        kernel.memory(out.buffer).store(
            out.view.address([row, 0, 0]), evaluate(expr, 0, Lanes(0, 1))
        )
        return

    def write(at: Size) -> None:
        along(
            kernel,
            size,
            width,
            lambda lanes: kernel.write(out, [row, at], lanes, evaluate(expr, at, lanes)),
        )

    kernel.loop(0, outer, write)


def _lanes_along_kept(kernel: Kernel, expr: Expr, out: Load, step: Size, collapsed: bool) -> None:
    """The axes are: outer kept, reduced, contiguous kept."""
    rows, depth, size = out.view.shape
    width = kernel.machine.lanes
    row, column = kernel.coordinates(step, [rows, ceil_div(size, width)])
    lanes = Lanes.at(column * width, size, width)
    totals: dict[Expr, Vector] = {}

    def reduce(node: Expr) -> Vector:
        def take(at: Size, total: list[Vector]) -> list[Vector]:
            term = kernel.evaluate(node.args[0], [row, at], lanes, totals)
            return [vector.apply(node.detail, total[0], term)]

        return kernel.fold(0, depth, [_neutral(node, lanes.width)], take)[0]

    for node in nodes(expr):
        if node.op == "reduce":
            totals[node] = reduce(node)

    def write(at: Size) -> None:
        kernel.write(out, [row, at], lanes, kernel.evaluate(expr, [row, at], lanes, totals))

    kernel.loop(0, 1 if collapsed else depth, write)


def emit_reduction(
    program: Program, expr: Expr, axes: Sequence[int], out: Load, collapsed: bool
) -> None:
    """``out`` views the whole space; if ``collapsed``, it is broadcast along the reduced axes."""
    space, inputs = out.view.shape, loads(expr)
    runs = common_runs(space, [out.view, *(leaf.view for leaf in inputs)])
    assert runs is not None
    is_reduced = [axis in axes for axis, sizes in enumerate(runs) for _ in sizes]
    views = [refined(leaf.view, runs) for leaf in (out, *inputs)]
    lead = (
        max(views[1:], key=lambda v: sum(map(v.varies, range(len(v.axes)))))
        if collapsed
        else views[0]
    )
    order = [n for n in lead.order() if lead.shape[n] != 1]
    reduced, kept = ([n for n in order if is_reduced[n] == wanted] for wanted in (True, False))
    if collapsed:
        kept = [n for n in views[0].order() if n in kept]
    across = not order or is_reduced[order[-1]] or not kept
    inner = reduced if across else kept
    cut = len(inner) - contiguous_tail(views, inner)
    groups = [kept, reduced[:cut], reduced[cut:]] if across else [kept[:cut], reduced, kept[cut:]]
    grouped = viewed(expr, lambda view: refined(view, runs).grouped(groups))
    assert grouped is not None
    out = out.through(views[0].grouped(groups))
    rows, _, size = out.view.shape
    steps = rows if across else rows * ceil_div(size, program.machine.lanes)
    tasks = task_count(product(space))
    emit_step = _lanes_along_reduction if across else _lanes_along_kept

    def body(kernel: Kernel) -> None:
        kernel.loop(
            *share(kernel, steps, tasks), lambda n: emit_step(kernel, grouped, out, n, collapsed)
        )

    program.run("reduce", tasks, out.buffer, body)
