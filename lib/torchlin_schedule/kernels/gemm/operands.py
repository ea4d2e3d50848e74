"""Where a GEMM's operands come from. A source gives one block at a time, and may pack it first.

The sources for nonzeros are in ``nonzeros``, and those for quantized weights in ``weight_only``.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torchlin_ir.constants import Array
from torchlin_ir.size import Size, ceil_div, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Buffer, Load, load, widened_element
from torchlin_schedule.graph.layout import View
from torchlin_schedule.kernels.gemm.blocking import (
    KBlock,
    KBlocks,
    RowTile,
    RowTiles,
    dense_strides,
    one_per_line,
)
from torchlin_schedule.kernels.gemm.config import GemmConfig
from torchlin_schedule.kernels.gemm.microkernels.base import ATile, BPanel
from torchlin_schedule.kernels.gemm.transposing import transposed_steps
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.tensor import Lanes, Tensor


class GemmTask(NamedTuple):
    """The part of C that one task computes: some tiles of rows and some panels of one batch."""

    config: GemmConfig
    row_tiles: RowTiles
    k_blocks: KBlocks
    n: Size
    batch: Size
    tiles: Span
    panels: Span


# A


class ABlock(ABC):
    """The rows of a task, along one block of K."""

    #: Along each loop of that block.
    strides: Sequence[Size]

    @abstractmethod
    def tile(self, k: KernelBuilder, rows: RowTile) -> ATile: ...

    def prefetch(self, row: Size, panel: Size) -> None:  # noqa: B027
        """Fetches the part of ``row`` that goes with one panel, unless it is in scratch memory."""


@dataclass(frozen=True)
class ASource(ABC):
    #: As [batch, M, anything], at the start of K.
    tensor: Load

    def begin(self, k: KernelBuilder, task: GemmTask) -> None:  # noqa: B027
        """Does the work that serves all blocks of a task. Most sources have none."""

    @abstractmethod
    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock: ...


@dataclass
class RowsInPlace(ABlock):
    """Rows whose block of K begins at ``start``."""

    matrix: Tensor
    start: Size
    strides: Sequence[Size]
    config: GemmConfig

    def tile(self, k: KernelBuilder, rows: RowTile) -> ATile:
        offsets = [self.matrix[row].view.offset for row in rows.rows]
        if len(self.matrix.view.axes[0]) > 1:  # A convolution's rows take divisions to find.
            offsets = [k.pin(offset) for offset in offsets]
        return ATile(self.matrix.memory, [offset + self.start for offset in offsets])

    def prefetch(self, row: Size, panel: Size) -> None:
        if self.strides != [1] or len(self.matrix.view.axes[0]) != 1 or self.config.kc is None:
            return
        line = per_line(self.matrix.element)
        lines = ceil_div(self.config.kc, line * self.config.panels)
        first = self.matrix[row].view.offset + self.start + panel * lines * line
        for n in range(min(lines, tuning.MOST_LINES_OF_A_ROW)):
            self.matrix.memory.prefetch(first + n * line)


@dataclass(frozen=True)
class StridedA(ASource):
    """A is broadcast from where it lies. A convolution's is a view whose rows overlap."""

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock:
        strides = [loop.a for loop in block.span.loops]
        matrix = k.tensor(self.tensor)[task.batch]
        return RowsInPlace(matrix, block.span.start.a, strides, task.config)


@dataclass
class _PackedRows(ABlock):
    packed: Tensor
    first_tile: Size
    strides: Sequence[Size]

    def tile(self, k: KernelBuilder, rows: RowTile) -> ATile:
        start = self.packed[rows.number - self.first_tile].view.offset
        return ATile(self.packed.memory, [start + n for n in range(len(rows.rows))])


@dataclass(frozen=True)
class PackedA(ASource):
    """A transposed A is packed as [tile, K, MR]. In place, each step would touch another line."""

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock:
        config = task.config
        assert config.kc is not None
        source = k.tensor(self.tensor)[task.batch]
        pitch = config.pitch(config.mr, source.element)
        packed = k.scratch(source.element, config.tiles, config.kc, config.mr, pitch=pitch)
        ahead = tuning.PACKING_LEAD * block.span.loops[-1].a
        for step in block.span.steps(k):
            for tile in task.row_tiles.each(k, task.tiles):
                first = source[tile.rows[0]].view.offset + step.a
                x = source.memory.load(first, len(tile.rows))
                source.memory.prefetch(first + ahead)
                packed[tile.number - task.tiles.start, step.number].store(Lanes(0, x.width), x)
        return _PackedRows(packed, task.tiles.start, dense_strides(block.span.sizes, config.mr))


# B


@dataclass(frozen=True)
class BBlock:
    """Some packed panels of B, along one block of K. They are ``pitch`` apart."""

    memory: Memory
    start: Size
    #: Along each loop of that block.
    strides: Sequence[Size]
    pitch: Size
    #: That of the first panel, among the packed panels of all batches.
    number: Size = 0

    def panel(self, n: Size, columns: Sequence[Lanes]) -> BPanel:
        """Gives panel ``n`` of the block, which holds ``columns``."""
        lanes = [Lanes(i * x.width, x.width) for i, x in enumerate(columns)]
        return BPanel(self.memory, self.start + n * self.pitch, lanes, number=self.number + n)


class _ColumnsInPlace(BBlock):
    """Columns of B as they lie, which are ``pitch`` apart."""

    def panel(self, n: Size, columns: Sequence[Lanes]) -> BPanel:
        return BPanel(self.memory, self.start, columns, self.pitch)


class BSource(ABC):
    @abstractmethod
    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock, panels: Span) -> BBlock: ...

    def ready_bytes(self) -> int | None:
        """Counts the bytes of B, if it is constant and a block of it takes no work."""
        return None


@dataclass(frozen=True)
class PrepackedB(BSource):
    """Constant weights, in the order in which the microkernel reads them."""

    #: As [batch, panel, element of the panel].
    tensor: Load

    @staticmethod
    def of(panels: Array) -> PrepackedB:
        buffer = Buffer.constant(panels, "packed")
        view = View.dense([*panels.shape[:2], panels[0, 0].size])
        return PrepackedB(load(buffer, view))

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock, panels: Span) -> BBlock:
        _, count, pitch = self.tensor.view.shape
        first = k.tensor(self.tensor)[task.batch, panels.start]
        start = first.view.offset + block.span.start.b
        strides = [loop.b for loop in block.span.loops]
        return BBlock(first.memory, start, strides, pitch, task.batch * count + panels.start)

    def ready_bytes(self) -> int:
        return int(self.tensor.buffer.bytes)


@dataclass(frozen=True)
class InPlaceB(BSource):
    """A run-time B that is read where it lies, since it is small or has few rows to serve."""

    #: As [batch, anything, N], at the start of K.
    tensor: Load

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock, panels: Span) -> BBlock:
        row = k.tensor(self.tensor)[task.batch, 0]
        start = row.view.offset + block.span.start.b
        strides = [loop.b for loop in block.span.loops]
        return _ColumnsInPlace(row.memory, start, strides, row.view.stride(0))


@dataclass(frozen=True)
class PackedB(BSource):
    """A run-time B, of which each block is packed into L2. No copy of it outlives the task."""

    #: As [batch, anything, N], at the start of K.
    tensor: Load

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock, panels: Span) -> BBlock:
        config = task.config
        assert config.kc is not None
        element = widened_element(self.tensor.element)
        pitch = config.pitch(config.nr, element)
        packed = k.scratch(element, config.panels, config.kc, config.nr, pitch=pitch)
        is_transposed = self.tensor.view.stride(2) not in (0, 1)
        is_contiguous = [loop.b for loop in block.span.loops] == [1]
        if is_transposed and is_contiguous and config.width == k.machine.lanes:
            row = k.tensor(self.tensor)[task.batch, 0]
            first = Tensor(row.memory, View(row.view.axes, row.view.offset + block.span.start.b))
            pack_transposed(k, task, first, block.span.terms, panels, packed)
        else:
            self._copy(k, task, block, panels, packed)
        return BBlock(packed.memory, 0, dense_strides(block.span.sizes, config.nr), pitch)

    def _copy(
        self, k: KernelBuilder, task: GemmTask, block: KBlock, panels: Span, packed: Tensor
    ) -> None:
        tile = task.config.tile
        row = k.tensor(self.tensor)[task.batch, 0]
        start = k.pin(row.view.offset)
        stride = row.view.stride(0)
        ahead = tuning.PACKING_LEAD * block.span.loops[-1].b
        for step in block.span.steps(k):
            for n in k.range(panels.size):
                columns = tile.lanes(k, panels.start + n, task.n)
                for x in one_per_line(columns, row.element) if stride == 1 else ():
                    row.memory.prefetch(start + step.b + x.start + ahead)
                vectors = BPanel(row.memory, start, columns, stride).load(step.b)
                packed[n, step.number].store_all(tile.packed_lanes, vectors)


def pack_transposed(
    k: KernelBuilder, task: GemmTask, first: Tensor, steps: Size, panels: Span, packed: Tensor
) -> None:
    """Packs a block of a B that is contiguous along K. ``first`` is its first step, along N."""
    tile = task.config.tile
    start = k.pin(first.view.offset)
    stride = first.view.stride(0)
    for n, vector in k.grid([panels.size, tile.vectors]):
        lanes = Lanes(vector * tile.width, tile.width)
        left = Lanes.at((panels.start + n) * tile.nr + lanes.start, task.n, tile.width).start
        each = (minimum(left + lane, task.n - 1) for lane in range(tile.width))
        columns = [k.pin(start + column * stride) for column in each]
        for step, x in transposed_steps(k, first.memory, columns, stride, steps):
            packed[n, step].store(lanes, x)
