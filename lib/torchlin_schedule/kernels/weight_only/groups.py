"""A in quantized groups times quantized weights, with the instructions for bytes.

The products of a group are summed as integers, which is exact, and then scaled:

    for each group along K:
        acc += (sum(code * byte) + addend * sum(byte)) * scale of the bytes * scale of the weights

A GEMM unpacks each group of B to bytes in L1, and a GEMV does so in registers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchlin_ir.size import Size
from torchlin_schedule.graph.expression import Expr, Load, literal
from torchlin_schedule.kernels.gemm.blocking import KBlock, KRange, RowTile
from torchlin_schedule.kernels.gemm.gemv import GemvOperands
from torchlin_schedule.kernels.gemm.microkernels.base import (
    Accumulators,
    ATile,
    BPanel,
    Microkernel,
)
from torchlin_schedule.kernels.gemm.microkernels.dot_products import DotProduct
from torchlin_schedule.kernels.gemm.operands import ABlock, ASource, BBlock, BSource, GemmTask
from torchlin_schedule.kernels.gemm.prefetch import Prefetcher
from torchlin_schedule.kernels.weight_only.weights import WORD_BYTES, Formula, PackedCodes
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, fma, zeros

#: So many products of a byte and four bits fit in 16 bits, in each half of a lane.
LARGEST_GROUP = 32


def addend_of(formula: Formula) -> Expr | None:
    """Finds the ``a`` for which a weight is ``(stored code + a) * scale``, if it has that form."""
    node, _ = formula.factors()
    offset = literal(float(formula.offset))
    node = node.args[0] if node.op == "arith.sitofp" and node.args[0].element == "i32" else node
    if node is formula.code:
        return offset
    if node.op not in ("arith.subi", "arith.subf") or formula.has_code(zero := node.args[1]):
        return None
    code = node.args[0].args[0] if node.args[0].op == "arith.sitofp" else node.args[0]
    zero = zero if zero.element == "f32" else Expr("arith.sitofp", "f32", (zero,))
    return Expr("arith.subf", "f32", (offset, zero)) if code is formula.code else None


@dataclass(frozen=True)
class Groups:
    """The weights in groups of ``size`` along K, and the arithmetic on one group."""

    weights: PackedCodes
    size: int
    instruction: DotProduct

    @property
    def steps(self) -> int:
        """Counts the instructions along a group, each of which takes four bytes."""
        return self.size // WORD_BYTES

    @property
    def shifts(self) -> list[int]:
        """Lists the parts of a code: most instructions must take one of 8 bits in halves."""
        return [0, 4] if self.weights.bits == 8 and not self.instruction.takes_full_bytes else [0]

    def find(
        self, k: KernelBuilder, strips: Sequence[Size], group: Size
    ) -> tuple[list[Size], Size]:
        """Gives the record of ``group`` in each strip, and the group's number inside it."""
        w = self.weights
        block, inside = k.coordinates(group, [w.blocks, w.block // self.size])
        return [w.start(strip, block) for strip in strips], inside

    def codes(
        self, k: KernelBuilder, starts: Sequence[Size], group: Size, shift: int, ahead: int
    ) -> Iterator[list[Vector]]:
        """Yields, for each step and each record, four codes in every lane: one in each byte."""
        w = self.weights
        count = self.size // w.per_word
        mask = int.from_bytes(bytes([2 ** (w.bits // len(self.shifts)) - 1]) * 4, signed=True)
        for n in range(count):
            words = [w.word(k, start, group * count + n, ahead) for start in starts]
            for low in range(shift, 8, w.bits):
                yield [word.shift_right_unsigned(low) & mask for word in words]

    def parameters(self, k: KernelBuilder, start: Size, shift: int) -> tuple[Vector, Vector]:
        """Computes what is added to each code of a record, and the scale."""
        w = self.weights
        addend = addend_of(w.formula)
        assert addend is not None
        given = w.parameters(k, start)
        scale = w.evaluate(k, w.formula.factors()[1] or literal(1.0), given)
        if shift:
            return scale.like(0), scale * float(1 << shift)
        return w.evaluate(k, addend, given), scale

    def _four_bytes(self, memory: Memory, offset: Size, element: str) -> Vector:
        return memory.load(offset, WORD_BYTES).bitcast(element).broadcast(self.weights.width)

    def extend(
        self, chains: Sequence[Vector | None], a: ATile, row: int, step: int, codes: list[Vector]
    ) -> list[Vector]:
        """Adds one step of a row times each vector of ``codes`` to that vector's chain."""
        x = self._four_bytes(a.memory, a.rows[row] + step * WORD_BYTES, "i32").bitcast("i8")
        pairs = zip(chains, codes, strict=True)
        return [self.instruction.extend_chain(chain, y.bitcast("i8"), x) for chain, y in pairs]

    def scaled(
        self, total: Vector, a: ATile, row: int, chain: Vector, addend: Vector, scale: Vector
    ) -> Vector:
        """Adds the products of a whole group to ``total``."""
        tail = a.rows[row] + self.size
        scale_of_a, sum_of_a = (self._four_bytes(a.memory, tail + n, "f32") for n in (0, 4))
        products = self.instruction.end_chain(chain).cast("sitofp", "f32")
        return fma(fma(addend, sum_of_a, products) * scale_of_a, scale, total)


@dataclass
class _GroupOfRows(ABlock):
    records: Tensor
    strides: Sequence[Size] = (1,)

    def tile(self, k: KernelBuilder, rows: RowTile) -> ATile:
        """Reads on past the last row: ``Quantize`` has filled the last tile."""
        each = (self.records[rows.rows[0] + n] for n in range(len(rows.rows)))
        return ATile(self.records.memory, [record.view.offset for record in each])


@dataclass(frozen=True)
class GroupedA(ASource):
    """Its tensor is what ``Quantize`` has written. A block of K is one group."""

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock:
        return _GroupOfRows(k.tensor(self.tensor)[block.number])


@dataclass(frozen=True)
class UnpackedB(BSource):
    """For each part of a code, a panel holds the steps of a group, the addend and the scale."""

    groups: Groups

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock, panels: Span) -> BBlock:
        groups = self.groups
        tile = task.config.tile
        shape = len(groups.shifts), groups.steps + 2, tile.nr
        words = k.scratch("i32", task.config.panels, *shape)
        floats = Tensor(words.memory.as_type("f32"), words.view)
        for panel in k.range(panels.size):
            strips = [(panels.start + panel) * tile.vectors + n for n in range(tile.vectors)]
            starts, group = groups.find(k, strips, block.number)
            for part, shift in enumerate(groups.shifts):
                for step, codes in enumerate(groups.codes(k, starts, group, shift, tile.vectors)):
                    words[panel, part, step].store_all(tile.packed_lanes, codes)
                parameters = [groups.parameters(k, start, shift) for start in starts]
                for step, row in enumerate(zip(*parameters, strict=True), groups.steps):
                    floats[panel, part, step].store_all(tile.packed_lanes, row)
        return BBlock(words.memory, 0, [tile.nr], words.view.stride(0))


@dataclass(frozen=True)
class GroupMicrokernel(Microkernel):
    groups: Groups

    def accumulate(
        self,
        k: KernelBuilder,
        acc: Accumulators,
        a: ATile,
        b: BPanel,
        span: KRange,
        prefetchers: Sequence[Prefetcher] = (),
    ) -> None:
        groups = self.groups
        rows = range(len(a.rows))
        nr = span.loops[0].b
        floats = BPanel(b.memory.as_type("f32"), b.start, b.lanes)
        for part in range(len(groups.shifts)):
            first = part * (groups.steps + 2)
            chains: list[Sequence[Vector | None]] = [[None] * len(b.lanes) for _ in rows]
            for step in range(groups.steps):
                codes = b.load((first + step) * nr)
                chains = [groups.extend(chains[row], a, row, step, codes) for row in rows]
            for row in rows:
                addends, scales = (floats.load((first + groups.steps + n) * nr) for n in (0, 1))
                for n, chain in enumerate(chains[row]):
                    assert chain is not None
                    acc[row, n] = groups.scaled(acc[row, n], a, row, chain, addends[n], scales[n])

    def __str__(self) -> str:
        return self.groups.instruction.name


@dataclass(frozen=True)
class GroupOperands(GemvOperands):
    #: What ``Quantize`` has written.
    a: Load
    groups: Groups

    def multiply(
        self, k: KernelBuilder, batch: Size, rows: Size, panels: Sequence[Size], sums: Tensor
    ) -> None:
        groups = self.groups
        records = k.tensor(self.a)
        for row in k.range(rows):
            totals = k.vars([zeros(self.tile.width)] * len(panels))
            for number in k.range(records.shape[0]):
                a = ATile(records.memory, [records[number, row].view.offset])
                starts, group = groups.find(k, panels, number)
                for shift in groups.shifts:
                    chains: Sequence[Vector | None] = [None] * len(panels)
                    for step, codes in enumerate(groups.codes(k, starts, group, shift, 0)):
                        chains = groups.extend(chains, a, 0, step, codes)
                    for total, chain, start in zip(totals, chains, starts, strict=True):
                        assert chain is not None
                        parameters = groups.parameters(k, start, shift)
                        total.value = groups.scaled(total.value, a, 0, chain, *parameters)
            for stream, total in enumerate(totals):
                sums[row, stream].store(Lanes(0, self.tile.width), total.value)
