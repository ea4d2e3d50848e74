"""A in quantized groups times quantized weights, with the instructions for bytes.

The products of a group are summed as integers, which is exact, and then scaled:

    for each group along K:
        acc += (sum(code * byte) + addend * sum(byte)) * scale of the bytes * scale of the weights

A GEMM unpacks each block of B to bytes in L1, and a GEMV does so in registers.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from torchlin_ir.size import Size
from torchlin_schedule.graph.expression import Expr, Load, literal
from torchlin_schedule.kernels.gemm.blocking import KBlock, KRange
from torchlin_schedule.kernels.gemm.gemv import GemvOperands
from torchlin_schedule.kernels.gemm.microkernels.base import (
    Accumulators,
    ATile,
    BPanel,
    Microkernel,
)
from torchlin_schedule.kernels.gemm.microkernels.dot_products import TOP_BITS, DotProduct
from torchlin_schedule.kernels.gemm.operands import BBlock, BSource, GemmTask
from torchlin_schedule.kernels.gemm.prefetch import Prefetcher
from torchlin_schedule.kernels.weight_only.weights import WORD_BYTES, Formula, PackedCodes, Record
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, fma, zeros

#: So many products of a byte and four bits fit in 16 bits, in each half of a lane.
LARGEST_GROUP = 32


def addend_of(formula: Formula, lost: int = 0) -> Expr | None:
    """Finds the ``a`` for which a weight is ``(stored code - lost + a) * scale``, if any."""
    node, _ = formula.factors()
    offset = literal(float(formula.offset + lost))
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
    def _is_signed(self) -> bool:
        """Tells whether codes of 8 bits lose 128, for an instruction that reads them as signed."""
        return self.weights.bits == 8 and self.instruction.reads_signed

    @property
    def shifts(self) -> list[int]:
        """Lists the parts of a code: an instruction that could saturate takes 8 bits in halves."""
        is_whole = self.weights.bits < 8 or self.instruction.takes_full_bytes or self._is_signed
        return [0] if is_whole else [0, 4]

    @functools.cached_property
    def _addend(self) -> Expr:
        addend = addend_of(self.weights.formula, 128 * self._is_signed)
        assert addend is not None
        return addend

    @property
    def _scale(self) -> Expr | None:
        return self.weights.formula.factors()[1]

    @property
    def varying(self) -> list[Expr]:
        """Lists those of the addend and the scale that each record has its own of."""
        addends = [] if self._addend.op == "literal" else [self._addend]
        return addends if self._scale is None else [*addends, self._scale]

    def find(
        self, k: KernelBuilder, strips: Sequence[Size], group: Size
    ) -> tuple[list[Record], Size]:
        """Gives the record of ``group`` in each strip, and the group's number inside it."""
        w = self.weights
        block, inside = k.coordinates(group, [w.blocks, w.block // self.size])
        return [w.start(strip, block) for strip in strips], inside

    def codes(
        self, k: KernelBuilder, starts: Sequence[Record], group: Size, shift: int, ahead: int
    ) -> Iterator[list[Vector]]:
        """Yields, for each step and each record, four codes in every lane: one in each byte."""
        w = self.weights
        count = self.size // w.per_word
        mask = int.from_bytes(bytes([2 ** (w.bits // len(self.shifts)) - 1]) * 4, signed=True)
        for n in range(count):
            words = [w.word(k, start, group * count + n, ahead) for start in starts]
            words = [word ^ TOP_BITS for word in words] if self._is_signed else words
            for low in range(shift, 8, w.bits):
                yield [word.shift_right_unsigned(low) & mask for word in words]

    def parameters(self, k: KernelBuilder, start: Record) -> dict[Expr, Vector]:
        """Computes each of ``varying`` for a record."""
        given = self.weights.parameters(k, start)
        return {part: self.weights.evaluate(k, part, given) for part in self.varying}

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
        self,
        totals: Sequence[Vector],
        a: ATile,
        row: int,
        chains: Sequence[Vector | None],
        shift: int,
        parameters: Sequence[Mapping[Expr, Vector]],
    ) -> Iterator[Vector]:
        """Adds the products of a whole group to each of ``totals``."""
        scale_of_a = self._four_bytes(a.memory, a.rows[row] + self.size, "f32")
        sum_of_a = self._four_bytes(a.memory, a.rows[row] + self.size + 4, "i32")
        for total, chain, given in zip(totals, chains, parameters, strict=True):
            assert chain is not None
            sums = self.instruction.end_chain(chain)
            if shift:
                products = (sums << shift).cast("sitofp", "f32")
            elif self._addend in given:
                products = sums.cast("sitofp", "f32")
                products = fma(given[self._addend], sum_of_a.cast("sitofp", "f32"), products)
            else:
                products = (sums + sum_of_a * int(self._addend.detail)).cast("sitofp", "f32")
            if self._scale is None:
                yield fma(products, scale_of_a, total)
            else:
                yield fma(products * scale_of_a, given[self._scale], total)


@dataclass(frozen=True)
class UnpackedB(BSource):
    """For each group, a panel holds the steps of each part of a code, and then its parameters."""

    groups: Groups

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock, panels: Span) -> BBlock:
        groups = self.groups
        tile = task.config.tile
        most = task.k_blocks.turns
        steps = len(groups.shifts) * groups.steps
        words = k.scratch("i32", task.config.panels, most, steps + len(groups.varying), tile.nr)
        floats = Tensor(words.memory.as_type("f32"), words.view)
        for panel, n in k.grid([panels.size, block.span.sizes[0]]):
            strips = [(panels.start + panel) * tile.vectors + i for i in range(tile.vectors)]
            starts, group = groups.find(k, strips, block.number * most + n)
            for part, shift in enumerate(groups.shifts):
                each = groups.codes(k, starts, group, shift, tile.vectors)
                for step, codes in enumerate(each, part * groups.steps):
                    words[panel, n, step].store_all(tile.packed_lanes, codes)
            parameters = [groups.parameters(k, start) for start in starts]
            for step, node in enumerate(groups.varying, steps):
                floats[panel, n, step].store_all(tile.packed_lanes, [x[node] for x in parameters])
        return BBlock(words.memory, 0, [words.view.stride(1), tile.nr], words.view.stride(0))


@dataclass(frozen=True)
class GroupMicrokernel(Microkernel):
    """Its K has two loops: over the groups, and inside one."""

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
        outer, inner = span.loops
        for n in k.range(outer.size):
            records = ATile(a.memory, [row + n * outer.a for row in a.rows])
            self._add_group(acc, records, replace(b, start=b.start + n * outer.b), inner.b)

    def _add_group(self, acc: Accumulators, a: ATile, b: BPanel, nr: Size) -> None:
        groups = self.groups
        rows = range(len(a.rows))
        floats = replace(b, memory=b.memory.as_type("f32"))
        for part, shift in enumerate(groups.shifts):
            chains: list[Sequence[Vector | None]] = [[None] * len(b.lanes) for _ in rows]
            for step in range(groups.steps):
                codes = b.load((part * groups.steps + step) * nr)
                chains = [groups.extend(chains[row], a, row, step, codes) for row in rows]
            places = enumerate(groups.varying, len(groups.shifts) * groups.steps)
            stored = {node: floats.load(step * nr) for step, node in places}
            given = [{node: x[n] for node, x in stored.items()} for n in range(len(b.lanes))]
            for row in rows:
                for n, x in enumerate(
                    groups.scaled(acc.row(row), a, row, chains[row], shift, given)
                ):
                    acc[row, n] = x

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
            for number in k.range(records.shape[1]):
                a = ATile(records.memory, [records[row, number].view.offset])
                starts, group = groups.find(k, panels, number)
                for shift in groups.shifts:
                    chains: Sequence[Vector | None] = [None] * len(panels)
                    for step, codes in enumerate(groups.codes(k, starts, group, shift, 0)):
                        chains = groups.extend(chains, a, 0, step, codes)
                    given = [groups.parameters(k, start) for start in starts]
                    found = groups.scaled([x.value for x in totals], a, 0, chains, shift, given)
                    for total, x in zip(totals, found, strict=True):
                        total.value = x
            for stream, total in enumerate(totals):
                sums[row, stream].store(Lanes(0, self.tile.width), total.value)
