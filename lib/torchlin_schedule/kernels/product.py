"""Matrix products and direct convolutions, in f32 and in 8-bit integers.

To this kernel a convolution is a matrix product whose rows are output positions, and whose left
operand is a view of the padded input in which neighbouring rows overlap.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Dim, bounds, product
from torchlin_schedule.graph.expression import Buffer, Load
from torchlin_schedule.graph.job import Epilogue, Job, PackedMatrix, Packing
from torchlin_schedule.graph.layout import (
    Axis,
    Shape,
    View,
    common_runs,
    merged,
    nesting,
    refined,
)
from torchlin_schedule.graph.plan import KernelBody, Step
from torchlin_schedule.kernels.dots import choose_dot
from torchlin_schedule.kernels.dots.dot import Dot
from torchlin_schedule.kernels.dots.integer_packing import GROUP
from torchlin_schedule.kernels.dots.packing import Operand, pack
from torchlin_schedule.kernels.dots.tile import Depth, Tile, choose_tile
from torchlin_schedule.kernels.product_loops import Loops, choose_blocks
from torchlin_schedule.kernels.sparse import sparse_steps, sparse_tile
from torchlin_schedule.kernels.streams import FEW_ROWS, by_rows, float_streams, line_vectors
from torchlin_schedule.machine import Machine


class Product(Job):
    """``left`` and ``right`` are views of the result's axes followed by the reduced ones.

    The last axis in ``order`` is the columns: ``left`` does not vary along it. ``right`` is
    constant, or contiguous along it; ``given_right`` is the same before any copy to that end.
    """

    def __init__(
        self,
        shape: Shape,
        order: Sequence[int],
        left: Load,
        right: Load,
        given_right: Load,
        signed: tuple[bool, bool],
    ) -> None:
        super().__init__(shape, order, "f32" if left.element == "f32" else "i32")
        self.left, self.right, self.given_right, self.signed = left, right, given_right, signed
        *outer, self.column = order
        self.batch = [axis for axis in outer if right.view.varies(axis)]
        self.rows = [axis for axis in outer if axis not in self.batch]
        if right.buffer.array is not None:
            self.weights_key = (right.buffer, self._depth()[1], right.view.axes[self.column])

    @property
    def _is_matmul(self) -> bool:
        return len(self.left.view.axes) <= len(self.shape) + 1

    def _depth(self) -> tuple[View, View]:
        """Both operands along the reduced axes, in the order that reads ``left`` in sequence."""
        reduced = range(len(self.shape), len(self.left.view.axes))
        left, right = self.left.view.permuted(reduced), self.right.view.permuted(reduced)
        runs = common_runs(left.shape, [left, right])
        assert runs is not None
        left, right = refined(left, runs), refined(right, runs)
        order = sorted(range(len(left.axes)), key=lambda axis: nesting(left.stride(axis)))
        return left.permuted(order), right.permuted(order)

    def _weights(self) -> Array | None:
        """``right`` as [batch axes..., depth, column], if it is constant."""
        view = self.right.view
        axes = (*view.permuted(self.batch).axes, *self._depth()[1].axes, view.axes[self.column])
        array = self.right.through(View(axes, view.offset)).array()
        if array is None:
            return None
        return array.reshape(*array.shape[: len(self.batch)], -1, array.shape[-1])

    def _runs(self) -> Axis:
        return merged(run for axis in self._depth()[0].axes for run in axis)

    def takes_integers(self) -> bool:
        """The integer kernel needs constant signed weights, and four neighbours in ``left``."""
        runs = self._runs()
        if not runs or not self.signed[1] or self._weights() is None:
            return False
        return (
            runs[-1].stride == 1 and not isinstance(runs[-1].size, Dim) and runs[-1].size >= GROUP
        )

    def _grouped(self, view: View) -> View:
        return view.grouped([self.batch, self.rows, [self.column]])

    def _variable_operand(self) -> Operand:
        left, right = self._depth()
        depth = [
            Depth(size, left.stride(n), right.stride(n))
            for n, size in enumerate(left.shape)
            if size != 1
        ]
        return Operand(self.right.buffer, self._grouped(self.right.view), depth)

    def _constant_operand(
        self, machine: Machine, dot: Dot, tile: Tile, epilogue: Epilogue, packing: Packing
    ) -> tuple[Operand, Buffer | None, Epilogue]:
        """Packs the weights. They absorb a scale, and the first sums of integers a bias."""
        weights, axes = self._weights(), [*self.batch, self.column]
        assert weights is not None
        spread, weights = (
            (*weights.shape[:-2], weights.shape[-1]),
            weights.reshape(-1, *weights.shape[-2:]),
        )

        def by_column(x: Array) -> Array:
            return np.broadcast_to(x, spread).reshape(-1, spread[-1])

        if self.element == "i32":
            bias, epilogue = epilogue.split_bias(axes)
            bias = by_column(bias) - dot.shift(self.signed[0]) * weights.sum(1, dtype=np.int64)
            start = Buffer.constant(bias.astype(np.int32)) if bias.any() else None
            return dot.pack(machine, pack(weights, tile), self._runs()), start, epilogue
        scale: Array = np.ones(())
        # Narrower weights would be rounded again, and shared ones stored again.
        if self.right.element == "f32" and packing.uses[self.weights_key] == 1:
            scale, epilogue = epilogue.split_scale(axes)
        operand = dot.pack(machine, pack(weights, tile, by_column(scale)), self._runs())
        if len(weights) == len(operand.depth) == 1 and (scale == 1).all():
            packing.matrices.append(
                PackedMatrix(weights[0], operand.buffer, tile.width, tile.columns)
            )
        return operand, None, epilogue

    def _without_zeros(
        self, machine: Machine, left: Load, weights: Array, epilogue: Epilogue, packing: Packing
    ) -> list[Step] | None:
        batch, rows, columns = left.view.shape
        is_own = packing.uses[self.weights_key] == 1 and self.right.element == left.element == "f32"
        if left.buffer not in packing.rectified or not is_own or batch != 1:
            return None
        if self._is_matmul and isinstance(rows, Dim):  # They may be as few as one.
            return None
        tile = sparse_tile(machine, rows, columns, self._runs())
        if tile is None:
            return None
        scale, rest = epilogue.split_scale([self.column])
        panels = pack(weights.reshape(1, *weights.shape[-2:]), tile, scale)
        if not np.isfinite(panels).all():  # Then 0 times a weight is not 0.
            return None
        kind, packed = (
            "matmul" if self._is_matmul else "convolution",
            Buffer.constant(panels, "packed"),
        )
        steps = sparse_steps(
            machine, kind, tile, left, self._runs(), packed, rest.viewed(self._grouped)
        )
        steps[-1].writes, steps[-1].flops = [rest.out], 2 * product(self.left.view.shape)
        return steps

    def steps(self, machine: Machine, epilogue: Epilogue, packing: Packing) -> list[Step]:
        left, weights = self.left.through(self._grouped(self.left.view)), self._weights()
        if weights is not None and (
            sparse := self._without_zeros(machine, left, weights, epilogue, packing)
        ):
            return sparse
        (_, rows, columns), signed = left.view.shape, self.signed[0]
        dot = choose_dot(machine, left.element)
        if weights is None:
            tile = choose_tile(machine, rows, columns, dot.needs)
            operand, start, rest = self._variable_operand(), None, epilogue
        else:
            dot, key = dot.tuned(machine, weights, self._runs()), self.weights_key
            if packing.uses[key] > 1 and key not in packing.vectors:  # For rows of any number.
                packing.vectors[key] = choose_tile(machine, 60, columns, dot.needs).vectors
            streamed = self.element == "f32" and bounds(rows)[1] <= FEW_ROWS and self._is_matmul
            vectors = packing.vectors.get(key, line_vectors(machine, columns) if streamed else None)
            tile = choose_tile(machine, rows, columns, dot.needs, vectors)
            operand, start, rest = self._constant_operand(machine, dot, tile, epilogue, packing)
        blocks = choose_blocks(machine, tile, left, operand)
        loops = Loops(dot, tile, blocks, left, operand, start, rest.viewed(self._grouped), signed)
        kind = "matmul" if self._is_matmul else "convolution"
        kind += "" if self.element == "f32" else "_i8"
        choices = [f"{dot} {tile}", *[f"{blocks.chunks} chunks"] * (blocks.chunks > 1)]
        tasks, flops = product(loops.tasks), 2 * product(self.left.view.shape)
        body: KernelBody = loops
        if kind == "matmul" and operand.packed:
            streams = float_streams(machine, tile, left, operand, loops.epilogue)
            body, tasks = by_rows(FEW_ROWS, streams, loops, tasks)
            choices += [str(streams)] * (body is not loops)
        return [Step(kind, body, [rest.out], tasks, choices, [rest.expr], flops)]
