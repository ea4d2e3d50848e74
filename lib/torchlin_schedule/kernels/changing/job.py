"""Chooses among the kernels for a right operand that is not constant."""

from __future__ import annotations

from torchlin_ir.size import Dim, product
from torchlin_schedule.graph.elements import BYTES
from torchlin_schedule.graph.expression import Load, new_tensor
from torchlin_schedule.graph.job import Epilogue, Packing
from torchlin_schedule.graph.layout import Run, View, estimate, merged
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.changing.blocks import Blocks, choose_block
from torchlin_schedule.kernels.changing.few_rows import Dots, Slabs, Totals
from torchlin_schedule.kernels.dots.tile import Depth, choose_tile
from torchlin_schedule.kernels.product import Product
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.machine import Machine

_FEW_ROWS = 4
#: For few rows: the bytes of the right operand that a task should read, and the most tasks.
_TASK_BYTES, _MOST_TASKS = 96 * 1024, 16
_MOST_COLUMNS = 4096
#: A right operand that spans at most this many bytes stays in the first-level cache as it lies.
_COMPACT = 16384


class ChangingProduct(Product):
    """``right`` has one stride along the columns. It may hold floats of 16 bits."""

    def _loops(self) -> list[Depth]:
        loops: list[Depth] = []
        for loop in self._variable_operand().depth:
            if loops and loops[-1][1:] == (loop.size * loop.left, loop.size * loop.right):
                loop = loop._replace(size=loops.pop().size * loop.size)
            loops.append(loop)
        return loops or [Depth(1, 0, 0)]

    def steps(self, machine: Machine, epilogue: Epilogue, packing: Packing) -> list[Step]:
        left, right = (x.through(self._grouped(x.view)) for x in (self.left, self.right))
        (_, rows, columns), depth = left.view.shape, self._loops()
        size = estimate(columns * product(loop.size for loop in depth)) * BYTES[right.element]
        tile, rest = choose_tile(machine, rows, columns), epilogue.viewed(self._grouped)
        flops, is_straight = 2 * product(self.left.view.shape), right.view.is_unit(2)
        if isinstance(rows, int) and rows <= _FEW_ROWS and len(depth) == 1:
            (loop,), tasks = depth, 1 << min(size // _TASK_BYTES or 1, _MOST_TASKS).bit_length() - 1
            if loop.left == loop.right == 1 and estimate(loop.size) >= machine.lanes:
                return _dots(machine, left, right, loop, tasks, rest, epilogue.out)
            if is_straight and tasks > 1:
                return _slabs(left, right, loop, min(tasks, _MOST_TASKS // 2), rest, epilogue.out)
        span = sum(estimate(loop.size * loop.right) for loop in depth) * BYTES[right.element]
        is_low = isinstance(rows, int) and rows <= 2 * tile.rows and size <= machine.cache
        if is_straight and (span <= _COMPACT or is_low):
            return super().steps(machine, epilogue, packing)
        chunks, tiles, panels = choose_block(machine, tile, left.view.shape, depth)
        body = Blocks(tile, chunks, tiles, panels, left, right, rest)
        kind = "convolution" if len(self.left.view.axes) > len(self.shape) + 1 else "matmul"
        choices = [f"fma {tile}", f"packs {chunks.steps}x{panels * tile.columns}"]
        return [Step(kind, body, [epilogue.out], product(body.tasks), choices, [rest.expr], flops)]


def _with_depth(x: Load, axis: int, run: Run) -> Load:
    """Of [batch, row, column], the batch and ``axis``, and then the depth."""
    return x.through(View((x.view.axes[0], x.view.axes[axis], merged([run])), x.view.offset))


def _dots(
    machine: Machine,
    left: Load,
    right: Load,
    loop: Depth,
    tasks: int,
    epilogue: Epilogue,
    out: Load,
) -> list[Step]:
    columns, flops = left.view.shape[2], 2 * product(left.view.shape) * loop.size
    each = 64 if isinstance(columns, Dim) else min(-(-columns // tasks), _MOST_COLUMNS)
    a, b = _with_depth(left, 1, Run(loop.size, 1)), _with_depth(right, 2, Run(loop.size, 1))
    body = Dots(a, b, -(-each // machine.lanes), machine.lanes, epilogue)
    count, fused = product(body.tasks), [epilogue.expr]
    return [Step("matmul", body, [out], count, ["dots in place"], fused, flops)]


def _slabs(
    left: Load, right: Load, loop: Depth, parts: int, epilogue: Epilogue, out: Load
) -> list[Step]:
    shape = left.view.shape
    a, b = (
        _with_depth(left, 1, Run(loop.size, loop.left)),
        _with_depth(right, 2, Run(loop.size, loop.right)),
    )
    sums, tasks = new_tensor("f32", View.dense([parts, *shape])), task_count(product(shape))
    body, flops = (
        Slabs(a, b.through(b.view.permuted([0, 2, 1])), sums),
        2 * product(shape) * loop.size,
    )
    return [
        Step("matmul", body, [sums], parts * shape[0], ["slabs in place"], (), flops),
        Step("reduce", Totals(sums, epilogue, tasks), [out], tasks, (), [epilogue.expr]),
    ]
