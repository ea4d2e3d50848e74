"""A as lists of its nonzeros, for the products that follow a ReLU, and the microkernel for them.

A tile is one row by many vectors, and a block of B stays in L1 while the rows pass:

    for each (value, k) in the list of this row and this block of K:
        acc[n] += value * B[k, n]

The terms are added in the order of a dense product with prepacked weights, so the bits are its.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Size, ceil_div
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.kernels.gemm.blocking import KBlock, KBlocks, KLoop, KRange, RowTile
from torchlin_schedule.kernels.gemm.config import LISTING_WIDTH, GemmConfig
from torchlin_schedule.kernels.gemm.microkernels.base import (
    Accumulators,
    ATile,
    BPanel,
    Microkernel,
)
from torchlin_schedule.kernels.gemm.operands import ABlock, ASource, GemmTask
from torchlin_schedule.kernels.gemm.prefetch import Prefetcher
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.vector import fma, intrinsic, zeros

_LINE = per_line("f32")


@functools.cache
def permutation_table() -> Array:
    """Lists, for each mask of lanes, the numbers of its lanes at the front."""
    masks = np.arange(2**LISTING_WIDTH)[:, np.newaxis] >> np.arange(LISTING_WIDTH) & 1
    return np.argsort(-masks, stable=True).astype(np.int32)


class _Lists(NamedTuple):
    """The nonzeros in one block of rows and of K."""

    values: Memory
    #: For each value, the offset of its step in a block of B.
    places: Memory
    #: Where the entries of each row start, and then where those of the last row end.
    starts: Memory

    @staticmethod
    def at(memory: Memory, number: Size, config: GemmConfig) -> _Lists:
        values = memory.after(number * config.list_pitch)
        places, starts = (values.as_type("i32", n * config.list_size) for n in (1, 2))
        return _Lists(values, places, starts)


@dataclass(frozen=True)
class _RowOfNonzeros(ATile):
    lists: _Lists


@dataclass
class _BlockOfNonzeros(ABlock):
    lists: _Lists
    first_row: Size
    strides: Sequence[Size]

    def tile(self, k: KernelBuilder, rows: RowTile) -> ATile:
        return _RowOfNonzeros(self.lists.values, [rows.number - self.first_row], self.lists)


@dataclass(frozen=True)
class NonzerosA(ASource):
    """If the config packs A, each task lists its own rows. Else ``ListNonzeros`` has done so."""

    permutations: Buffer
    #: As [block of rows, block of K]. It only stands for scratch memory if the config packs A.
    lists: Buffer

    def begin(self, k: KernelBuilder, task: GemmTask) -> None:
        config = task.config
        if config.packs_a:
            memory = k.scratch("f32", int(task.k_blocks.count), config.list_pitch).memory
            k.bind(self.lists, memory)
            for block in task.k_blocks.each(k):
                lists = _Lists.at(memory, block.number, config)
                self.list_block(k, config, task.k_blocks, task.tiles, block, lists)

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock:
        number = block.number
        if not task.config.packs_a:
            number += task.tiles.number * task.k_blocks.count
        lists = _Lists.at(k.memory(self.lists), number, task.config)
        return _BlockOfNonzeros(lists, task.tiles.start, [loop.a for loop in block.span.loops])

    def list_block(
        self,
        k: KernelBuilder,
        config: GemmConfig,
        k_blocks: KBlocks,
        rows: Span,
        block: KBlock,
        lists: _Lists,
    ) -> None:
        """Lists the nonzeros of ``rows`` along ``block``, whose elements are contiguous."""
        assert config.kc is not None
        source = k.tensor(self.tensor)[0]
        shortest = (int(k_blocks.loops[-1].size) - 1) % config.kc + 1
        end = k.var(zeros(1, "i32"))
        lists.starts.store(0, end.value)
        for row in k.range(rows.size):
            first = k.pin(source[rows.start + row].view.offset + block.span.start.a)
            for step in range(0, config.kc, LISTING_WIDTH):
                if step % _LINE == 0:
                    source.memory.prefetch(first + config.kc + step)
                active = None if step + LISTING_WIDTH <= shortest else block.span.terms - step
                x = source.memory.load(first + step, LISTING_WIDTH, active)
                mask = x.differs_from(0).bitcast("i8").cast("extui", "i32")
                entry = k.as_index(mask) * LISTING_WIDTH
                lanes = k.memory(self.permutations).load(entry, LISTING_WIDTH)
                place = k.as_index(end.value)
                moved = intrinsic("llvm.x86.avx2.permps", LISTING_WIDTH, "f32", x, lanes)
                lists.values.store(place, moved)
                lists.places.store(place, (lanes + step) * config.nr)
                end.value += mask.apply("math.ctpop")
            lists.starts.store(row + 1, end.value)


@dataclass(frozen=True)
class ListNonzeros(Kernel):
    """Makes all the lists in a step of its own, where the tasks of a GEMM share their rows."""

    config: GemmConfig
    a: NonzerosA
    loops: tuple[KLoop, ...]

    def task(self, k: KernelBuilder) -> None:
        config = self.config
        m = self.a.tensor.view.shape[1]
        k_blocks = KBlocks(self.loops, config.kc)
        for down, along in k.share_grid([ceil_div(m, config.mc), k_blocks.count]):
            lists = _Lists.at(k.memory(self.a.lists), down * k_blocks.count + along, config)
            rows = k.block(down, config.mc, m)
            self.a.list_block(k, config, k_blocks, rows, k_blocks.block(k, along), lists)


@dataclass(frozen=True)
class SparseFma(Microkernel):
    #: The elements in a block of B, and the rows that share out the fetching of the next.
    block_size: int
    rows: int

    def accumulate(
        self,
        k: KernelBuilder,
        acc: Accumulators,
        a: ATile,
        b: BPanel,
        span: KRange,
        prefetchers: Sequence[Prefetcher] = (),
    ) -> None:
        assert isinstance(a, _RowOfNonzeros)
        (row,) = a.rows
        weights = b.memory.after(b.start)
        lines = ceil_div(self.block_size, _LINE * self.rows)
        for line in range(lines):
            weights.prefetch(self.block_size + (row * lines + line) * _LINE)
        first, stop = (k.as_index(a.lists.starts.load(row + n, 1)) for n in (0, 1))
        for entry in k.range(first, stop):
            x = a.lists.values.broadcast(entry, b.lanes[0].width)
            step = weights.after(k.as_index(a.lists.places.load(entry, 1)))
            for n, lanes in enumerate(b.lanes):
                acc[0, n] = fma(x, step.load(lanes.start, lanes.width), acc[0, n])

    def __str__(self) -> str:
        return "skips zeros"
