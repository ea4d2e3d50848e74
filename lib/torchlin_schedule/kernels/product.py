"""Matrix products and direct convolutions, in f32 and in 8-bit integers.

To this kernel a convolution is a matrix product whose rows are output positions, and whose left
operand is a view of the padded input in which neighbouring rows overlap.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Dim, product
from torchlin_schedule.emitting.executables import PackedMatrix, Program
from torchlin_schedule.graph.expression import Buffer, Expr, Load, literal, load
from torchlin_schedule.graph.job import Epilogue, Job
from torchlin_schedule.graph.layout import (
    Axis,
    Shape,
    View,
    common_runs,
    estimate,
    merged,
    nesting,
    refined,
)
from torchlin_schedule.kernels.dots.integer_packing import (
    GROUP,
    choose_chain,
    integer_operand,
    needs,
)
from torchlin_schedule.kernels.dots.packing import Operand, float_operand, pack
from torchlin_schedule.kernels.dots.tile import Depth, Tile, choose_tile
from torchlin_schedule.kernels.elementwise import Part, emit_parts
from torchlin_schedule.kernels.product_loops import Loops, choose_blocks
from torchlin_schedule.planning.storage import new_tensor, with_unit_stride

#: The products that each signed byte must take part in, for a pass of its own to pay.
_WORTH_FLIPPING = 32


def _flipped(program: Program, source: Load) -> Load:
    """Signed bytes plus 128, in a copy of their whole buffer."""
    whole = load(source.buffer, View.dense([source.buffer.size]))
    out = new_tensor("i8", whole.view)
    flipped = Expr("arith.xori", "i8", (whole, literal(-128, "i8")))
    emit_parts(program, "elementwise", [Part(flipped, out)])
    return out.through(source.view)


class Product(Job):
    """``left`` and ``right`` are views of the result's axes followed by the reduced ones.

    The last axis in ``order`` is the columns: ``left`` does not vary along it.
    """

    def __init__(
        self,
        shape: Shape,
        order: Sequence[int],
        left: Load,
        right: Load,
        signed: tuple[bool, bool] = (True, True),
    ) -> None:
        super().__init__(shape, order, "f32" if left.element == "f32" else "i32")
        self.left, self.right, self.signed = left, right, signed
        *outer, self.column = order
        self.batch = [axis for axis in outer if right.view.varies(axis)]
        self.rows = [axis for axis in outer if axis not in self.batch]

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

    def _variable_operand(self, program: Program) -> Operand:
        self.right = with_unit_stride(program, self.right, self.column)
        left, right = self._depth()
        depth = [
            Depth(size, left.stride(n), right.stride(n))
            for n, size in enumerate(left.shape)
            if size != 1
        ]
        return Operand(self.right.buffer, self._grouped(self.right.view), depth)

    def _constant_operand(
        self, program: Program, weights: Array, tile: Tile, chain: int, epilogue: Epilogue
    ) -> tuple[Operand, Buffer | None, Epilogue]:
        """Packs the weights, and folds what it can of the epilogue into them and the first sums."""
        is_float, spread = self.element == "f32", (*weights.shape[:-2], weights.shape[-1])
        scales = self.right.element == "f32"  # Narrower weights would be rounded again.
        scale, bias, epilogue = epilogue.split_affine([*self.batch, self.column], scales)
        scale, bias = (np.broadcast_to(x, spread).reshape(-1, spread[-1]) for x in (scale, bias))
        weights = weights.reshape(-1, *weights.shape[-2:])
        if is_float:
            operand = float_operand(pack(weights, tile, scale), self._runs())
            if scales and len(weights) == len(operand.depth) == 1 and (scale == 1).all():
                program.matrices.append(
                    PackedMatrix(weights[0], operand.buffer, tile.width, tile.columns)
                )
        else:
            operand = integer_operand(pack(weights, tile), self._runs(), program.machine, chain)
            if self.signed[0]:
                bias = bias - 128 * weights.sum(1, dtype=np.int64)
        start = (
            Buffer.constant(bias.astype(np.float32 if is_float else np.int32))
            if bias.any()
            else None
        )
        return operand, start, epilogue

    def _flips_ahead(self, program: Program) -> bool:
        """Whether a pass that makes ``left`` unsigned costs less than doing so in each tile."""
        uses = estimate(product(self.left.view.shape)) / max(estimate(self.left.buffer.size), 1)
        return program.machine.integer_dot == "pmaddubsw" and uses >= _WORTH_FLIPPING

    def emit(self, program: Program, epilogue: Epilogue) -> None:
        machine, is_float, weights = program.machine, self.element == "f32", self._weights()
        left = self.left.through(self._grouped(self.left.view))
        _, rows, columns = left.view.shape
        chain, signed = 1, self.signed[0]
        if is_float:
            tile = choose_tile(machine, rows, columns)
        else:
            assert weights is not None
            chain = choose_chain(machine, weights, self._runs())
            tile = choose_tile(machine, rows, columns, needs(machine, chain))
            if signed and self._flips_ahead(program):
                left, signed = _flipped(program, left), False
        if weights is None:
            operand, start = self._variable_operand(program), None
        else:
            operand, start, epilogue = self._constant_operand(
                program, weights, tile, chain, epilogue
            )
        blocks = choose_blocks(machine, tile, left, operand)
        loops = Loops(tile, blocks, left, operand, start, epilogue.viewed(self._grouped), signed)
        kind = "convolution" if len(self.left.view.axes) > len(self.shape) + 1 else "matmul"
        flops = 2 * product(self.left.view.shape)
        program.run(
            kind if is_float else f"{kind}_i8",
            product(loops.tasks),
            epilogue.out.buffer,
            loops.task,
            flops,
        )
