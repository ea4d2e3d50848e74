"""Floats times narrow weights. Each weight is computed as the model writes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from torchlin_ir.size import Size, minimum
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Expr, Load
from torchlin_schedule.kernels.dots.tile import (
    PARTIAL_SUM,
    Depth,
    Rows,
    Tile,
    accumulate,
    float_step,
)
from torchlin_schedule.kernels.narrow.weights import WORD_BITS, Packed

#: The bytes of widened weights that stay in the first-level cache while the rows pass.
_WIDENED_BYTES = 16384


@dataclass(frozen=True)
class FloatProduct:
    #: [row, depth], with one stride along the depth.
    left: Load
    weights: Packed
    tile: Tile

    #: Up to this many rows widen the weights anew, and a task takes up to this many.
    few_rows, most_rows = 3, 192

    def __str__(self) -> str:
        return f"fma {self.tile}"

    def _code(self, word: Vector, number: int) -> Vector:
        bits, offset = self.weights.bits, self.weights.formula.offset
        if offset == -(1 << bits - 1):  # Two shifts extend a sign.
            signs = sum(1 << n - 1 for n in range(bits, WORD_BITS + 1, bits)) - (1 << WORD_BITS)
            flipped = vector.apply("arith.xori", word, signs)
            raised = vector.apply("arith.shli", flipped, WORD_BITS - (number + 1) * bits)
            return vector.apply("arith.shrsi", raised, WORD_BITS - bits)
        lowered = vector.apply("arith.shrui", word, number * bits)
        return vector.apply("arith.addi", vector.apply("arith.andi", lowered, 2**bits - 1), offset)

    def _widened(
        self, kernel: Kernel, part: Expr, word: Vector, number: int, given: dict[Expr, Vector]
    ) -> Vector:
        code = {self.weights.formula.code: self._code(word, number)}
        return self.weights.evaluate(kernel, part, given | code)

    def row_sums(
        self, kernel: Kernel, _batch: Size, row: Size, panels: Sequence[Size]
    ) -> list[Vector]:
        w, left, stride = self.weights, kernel.memory(self.left.buffer), self.left.view.stride(1)
        (unscaled, scale), first = w.formula.factors(), kernel.pin(self.left.view.address([row, 0]))
        zeros = [vector.splat(0, w.width)] * len(panels)
        whole, rest = divmod(w.block, w.per_word)

        def block(n: Size, totals: list[Vector]) -> list[Vector]:
            starts = [w.start(panel, n) for panel in panels]
            given = [w.parameters(kernel, start) for start in starts]

            def word(count: int, number: Size, sums: list[Vector]) -> list[Vector]:
                words = [w.word(kernel, start, number) for start in starts]
                for k in range(count):
                    place = n * w.block + number * w.per_word + k
                    x = left.load(first + place * stride, w.width, stride=0)
                    sums = [
                        vector.fma(x, self._widened(kernel, unscaled, codes, k, known), total)
                        for codes, known, total in zip(words, given, sums, strict=True)
                    ]
                return sums

            step, most = partial(word, w.per_word), PARTIAL_SUM // w.per_word
            if whole > most:
                sums = kernel.sum(whole, zeros, step, most)
            else:
                sums = kernel.fold(0, whole, zeros, step)
            sums = word(rest, whole, sums) if rest else sums
            if scale is None:
                return list(map(vector.add, sums, totals))
            scales = (w.evaluate(kernel, scale, known) for known in given)
            return list(map(vector.fma, sums, scales, totals))

        return kernel.fold(0, w.blocks, zeros, block)

    @property
    def _chunk(self) -> int:
        """The words that are widened at a time."""
        w = self.weights
        return min(max(_WIDENED_BYTES // (4 * self.tile.columns), 128) // w.per_word, self._words)

    @property
    def _words(self) -> int:
        return self.weights.words * self.weights.blocks

    @property
    def scratch(self) -> int:
        return self._chunk * self.weights.per_word * self.tile.columns

    def add_tiles(
        self, kernel: Kernel, panel: Size, first: Size, count: Size, sums: Memory, work: Memory
    ) -> None:
        w, tile, left = self.weights, self.tile, kernel.memory(self.left.buffer)
        rows, length = Rows(count, tile.rows, overlap=False), self._chunk * w.per_word

        def widen(chunk: Size, part: Size, n: Size) -> None:
            block, number = kernel.coordinates(chunk * self._chunk + n, [w.blocks, w.words])
            start = w.start(panel + part, block)
            word, given = w.word(kernel, start, number, tile.vectors), w.parameters(kernel, start)
            for k in range(w.per_word):
                weight = self._widened(kernel, w.formula.weight, word, k, given)
                work.store((n * w.per_word + k) * tile.columns + part * w.width, weight)

        def multiply(chunk: Size, _: Size, each: list[Size]) -> None:
            starts = [kernel.pin(self.left.view.address([first + n, chunk * length])) for n in each]
            step = float_step(left, starts, partial(tile.vectors_at, work))
            size = minimum(length, w.block * w.blocks - chunk * length)
            depth = [Depth(size, self.left.view.stride(1), tile.columns)]
            zeros = [vector.splat(0, w.width)] * (len(each) * tile.vectors)
            found = iter(accumulate(kernel, depth, zeros, step))
            lines = [[vector.add(x, next(found)) for x in tile.row(sums, n)] for n in each]
            for n, line in zip(each, lines, strict=True):  # A row may come twice.
                tile.set_row(sums, n, line)

        def each_chunk(chunk: Size) -> None:
            words = minimum(self._chunk, self._words - chunk * self._chunk)
            kernel.loop(0, tile.vectors, lambda n: kernel.loop(0, words, partial(widen, chunk, n)))
            rows.visit(kernel, 0, rows.tiles, partial(multiply, chunk))

        kernel.loop(0, -(-self._words // self._chunk), each_chunk)
