"""Quantized weights, as they are given and as they are packed.

A weight is an expression over a small integer, its *code*, and over parameters such as a scale,
which are the same for a block of codes along K. A strip is one vector of columns. It holds a
record for each block: words of 32 bits, with neighbouring codes from the low bits up, and then
the parameters.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Size, ceil_div, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.addresses import divided, stepped_back, weighted
from torchlin_schedule.graph.deferred import contiguous, filled_up, in_pieces, picked
from torchlin_schedule.graph.elements import BYTES, LINE_BYTES
from torchlin_schedule.graph.expression import Buffer, Expr, literal, load, nodes
from torchlin_schedule.graph.folding import fold
from torchlin_schedule.graph.layout import View
from torchlin_schedule.kernels.gemm.blocking import RegisterTile
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector, held_as

WORD_BITS = 32
WORD_BYTES = 4
#: The least normal f32. A smaller scale would be inexact, and slow.
LEAST_SCALE = 2.0**-126
#: The bytes that NumPy packs at a time, while they are in the cache.
_PIECE = 1 << 18


@dataclass(frozen=True)
class Formula:
    """``weight`` is an f32 expression over the "argument" nodes ``code`` and ``parameters``."""

    weight: Expr
    code: Expr
    parameters: tuple[Expr, ...]
    #: ``code`` stands for the unsigned number that is stored, plus this.
    offset: int

    def has_code(self, node: Expr) -> bool:
        return self.code in nodes(node)

    def factors(self) -> tuple[Expr, Expr | None]:
        """Splits the weight into the rest and the scale of its block, if it has one."""
        if self.weight.op == "arith.mulf":
            for rest, scale in self.weight.args, self.weight.args[::-1]:
                if not self.has_code(scale):
                    return rest, scale
        return self.weight, None

    def levels(self, bits: int) -> tuple[Expr, Array] | None:
        """Finds the last f32 node that only the code decides, and its value for each code."""
        for node in reversed(nodes(self.factors()[0])):
            arguments = [x for x in nodes(node) if x.op == "argument"]
            if node.element == "f32" and arguments == [self.code]:
                table = fold(node, {self.code.detail: np.arange(2**bits) + self.offset}, [2**bits])
                return None if table is None else (node, table)
        return None


@dataclass(frozen=True)
class QuantizedWeights:
    """The weights as the model has them."""

    formula: Formula
    #: [column, byte along K]. A byte holds ``each`` codes, from its low bits up.
    data: Array
    each: int
    #: A code is stored in ``bits``, after ``least`` is taken from it.
    bits: int
    least: int
    #: [column, block] for each parameter of the formula.
    parameters: Sequence[Array]
    block: int

    @property
    def k(self) -> int:
        return int(self.data.shape[1]) * self.each

    def _words(self, data: Array) -> Array:
        """Packs some columns of ``data`` as [column, word]."""
        data = data.view(np.uint8)
        data = data - np.uint8(self.least % 256) if self.least else data
        together = 8 // self.bits // self.each
        data = filled_up(data, 1, together * WORD_BYTES)
        joined = data[:, ::together]
        for n in range(1, together):
            joined = joined | data[:, n::together] * np.uint8(1 << n * self.bits)
        return contiguous(joined).view(np.uint32)

    def byte_at(self, packed: PackedCodes, address: Expr) -> Expr:
        """Reads an element of ``data``, in row-major order, from its packed copy."""
        together = 8 // self.bits // self.each
        column, place = divided(address, self.data.shape[1])
        strip, lane = divided(stepped_back(column, len(self.data), packed.columns), packed.columns)
        place, field = divided(place, together)
        block, place = divided(place, packed.words * WORD_BYTES)
        word, byte = divided(place, WORD_BYTES)
        shape = [packed.strips, packed.blocks, packed.words, packed.columns, WORD_BYTES]
        strides = [
            packed.blocks * packed.record,
            packed.record,
            packed.columns * WORD_BYTES,
            WORD_BYTES,
            1,
        ]
        source = load(packed.buffer, View.strided(shape, strides))
        found = Expr("extract", "i8", (strip, block, word, lane, byte), source)
        if together > 1:
            shift = Expr("arith.trunci", "i8", (weighted([(field, self.bits)]),))
            lowered = Expr("arith.shrui", "i8", (found, shift))
            found = Expr("arith.andi", "i8", (lowered, literal(2**self.bits - 1, "i8")))
        return Expr("arith.addi", "i8", (found, literal((self.least + 128) % 256 - 128, "i8")))

    def packed(self, width: int, parts: int = 1) -> PackedCodes:
        """Packs strips of ``width`` columns, which a kernel reads as ``parts`` vectors."""
        blocks = self.k // self.block
        numbers = np.array(RegisterTile(1, 1, width).column_numbers(len(self.data)))
        words = ceil_div(self.block * self.bits, WORD_BITS)
        record = width * (words * WORD_BYTES + sum(x.itemsize for x in self.parameters))
        count = len(numbers) // width

        def strips(part: slice) -> Array:
            chosen = numbers[part.start * width : part.stop * width]
            data, *parameters = (picked(x, chosen, 0) for x in (self.data, *self.parameters))
            fields = []
            for source in self._words(data), *parameters:
                by_block = source.reshape(-1, width, blocks, source.shape[1] // blocks)
                transposed = contiguous(by_block.transpose(0, 2, 3, 1))
                fields.append(transposed.reshape(len(by_block), blocks, -1).view(np.int8))
            return np.concatenate(fields, 2)

        out = in_pieces(strips, count, max(_PIECE // (blocks * record), 1), self.data)
        return PackedCodes(
            self.formula,
            Buffer.constant(out, "packed"),
            count,
            width // parts,
            self.bits,
            self.block,
            blocks,
            record,
            parts,
        )


class Record(NamedTuple):
    """Where a record starts, and the first of its columns that one vector takes."""

    start: Size
    column: Size


@dataclass(frozen=True)
class PackedCodes:
    """The weights as the kernels read them."""

    formula: Formula
    buffer: Buffer
    strips: int
    width: int
    bits: int
    #: The codes in a block, the blocks in a strip, and the bytes of one.
    block: int
    blocks: int
    record: int
    #: The vectors of ``width`` lanes in a strip. There are several if it is another CPU's.
    parts: int

    @property
    def columns(self) -> int:
        return self.parts * self.width

    @property
    def per_word(self) -> int:
        return WORD_BITS // self.bits

    @property
    def words(self) -> int:
        """Counts the words in a block. Only the last of a whole strip may be partly filled."""
        return ceil_div(self.block, self.per_word)

    def start(self, vector: Size, block: Size) -> Record:
        """Finds the record of a vector of columns. The last strip stands in for those past it."""
        strip = minimum(vector // self.parts, self.strips - 1)
        return Record((strip * self.blocks + block) * self.record, vector % self.parts * self.width)

    def word(self, k: KernelBuilder, record: Record, number: Size, ahead: int = 0) -> Vector:
        """Loads a vector of words. It prefetches this strip, or that of a vector ``ahead``."""
        memory = k.memory(self.buffer)
        offset = number * self.columns * WORD_BYTES
        first = record.start + offset + record.column * WORD_BYTES
        if ahead:
            memory.prefetch(first + ceil_div(ahead, self.parts) * self.blocks * self.record)
        elif not isinstance(offset, int) or offset % LINE_BYTES == 0:
            memory.prefetch(first + tuning.CODES_LEAD_BYTES, level=1)
        return memory.load(first, self.width * WORD_BYTES).bitcast("i32")

    def parameters(self, k: KernelBuilder, record: Record) -> dict[Expr, Vector]:
        """Loads the parameters of a record."""
        found = {}
        offset = record.start + self.words * self.columns * WORD_BYTES
        for node in self.formula.parameters:
            item = BYTES[node.element]
            stored = k.memory(self.buffer).load(offset + record.column * item, self.width * item)
            found[node] = stored.bitcast(held_as(node.element))
            offset += self.columns * item
        return found

    def evaluate(self, k: KernelBuilder, part: Expr, given: dict[Expr, Vector]) -> Vector:
        """Computes a part of the formula."""
        return k.evaluate(part, [], Lanes(0, self.width), given)
