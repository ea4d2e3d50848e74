"""Bytes times narrow weights, for a model that rounds its left operand to bytes in groups.

The products of a group are summed as integers, which is exact, and then scaled::

    (sum(code * byte) - zero * sum(byte)) * scale of the bytes * scale of the weights
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from torchlin_ir import emit
from torchlin_ir.size import Size, ceil_div, maximum, minimum, product
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Expr, Load, literal, nodes
from torchlin_schedule.kernels.dots.integer_dot import ByteDot, Vnni
from torchlin_schedule.kernels.dots.tile import Tile
from torchlin_schedule.kernels.narrow.weights import WORD_BITS, WORD_BYTES, Formula, Packed
from torchlin_schedule.kernels.tasks import share

#: So many products of a byte and four bits fit in 16 bits, in each half of a lane.
LARGEST_GROUP = 32
#: After the bytes of a group come their scale and their sum, as f32.
RECORD_TAIL = 8
#: The rows of a tile. The last one may reach past the rows that there are, which no result sees.
TILE_ROWS = 4
#: Magnitudes, and NaN above them, are in the order of their bits.
_LARGEST_MAGNITUDE = ("arith.maximumf", "math.absf", "f32")


def _as_float(x: Expr) -> Expr:
    return x if x.element == "f32" else Expr("arith.sitofp", "f32", (x,))


def addend_of(formula: Formula) -> Expr | None:
    """The ``a`` for which a weight is ``(stored code + a) * scale``, if it is of that form."""
    node, offset = formula.factors()[0], literal(float(formula.offset))
    node = node.args[0] if node.op == "arith.sitofp" and node.args[0].element == "i32" else node
    if node is formula.code:
        return offset
    if node.op not in ("arith.subi", "arith.subf") or formula.has_code(zero := node.args[1]):
        return None
    code = node.args[0].args[0] if node.args[0].op == "arith.sitofp" else node.args[0]
    return Expr("arith.subf", "f32", (offset, _as_float(zero))) if code is formula.code else None


def _to_floats(x: Vector) -> Vector:
    return emit.value("arith.sitofp", vector.vector_type(vector.width_of(x)), x)


@dataclass(frozen=True)
class Grouping:
    """Computes the bytes and the scale of each group, and lays them out for ``IntegerProduct``."""

    #: Over [row, group, element]. Their "reduce" nodes combine the elements.
    numbers: Expr
    scale: Expr
    rows: Size
    #: [group, row, byte of the record], with rows for whole tiles.
    out: Load
    #: Those of the weights, which decide the order of the bytes.
    bits: int
    tasks: Size

    def _totals(self, kernel: Kernel, index: list[Size], lanes: Lanes) -> dict[Expr, Vector]:
        given: dict[Expr, Vector] = {}
        for node in dict.fromkeys([*nodes(self.numbers), *nodes(self.scale)]):
            if node.op == "reduce":
                terms = kernel.evaluate(node.args[0], index, lanes, given)
                if (node.detail, node.args[0].op, node.element) == _LARGEST_MAGNITUDE:
                    bits = vector.across("arith.maxsi", vector.bitcast(terms, "i32"))
                    total = vector.bitcast(bits, "f32")
                else:
                    total = vector.across(node.detail, terms)
                given[node] = vector.shuffle(total, [0] * lanes.width)
        return given

    def task(self, kernel: Kernel) -> None:
        groups, tiled, record = self.out.view.shape
        size, out, each = int(record) - RECORD_TAIL, kernel.memory(self.out.buffer), 8 // self.bits
        # The codes that one mask takes from a word are those of every second or fourth element.
        order = sorted(range(size), key=lambda k: (k // (WORD_BITS // self.bits), k % each))

        def group(row: Size, number: Size) -> None:
            index, lanes = [row, number], Lanes(0, size)
            given = self._totals(kernel, index, lanes)
            numbers, scale = kernel.evaluate_all([self.numbers, self.scale], index, lanes, given)
            wide = emit.value("arith.extsi", vector.vector_type(size, "i32"), numbers)
            total, at = _to_floats(vector.across("arith.addi", wide)), [number, row, 0]
            first = self.out.view.address(at)
            out.store(first, vector.shuffle(numbers, order))
            out.store(first + size, vector.bitcast(vector.shuffle(scale, [0]), "i8"))
            out.store(first + size + 4, vector.bitcast(total, "i8"))

        def blank(row: Size, number: Size) -> None:
            """Stale memory may hold subnormal scales, which are slow."""
            zeros = vector.splat(0, RECORD_TAIL, "i8")
            out.store(self.out.view.address([number, row, size]), zeros)

        def each_row(step: Callable[[Size, Size], None], first: Size, stop: Size) -> None:
            kernel.loop(first, stop, lambda row: kernel.loop(0, groups, partial(step, row)))

        first, stop = share(kernel, tiled, self.tasks)
        each_row(group, first, minimum(stop, self.rows))
        each_row(blank, maximum(first, self.rows), stop)


@dataclass(frozen=True)
class IntegerProduct:
    #: What ``Grouping`` wrote.
    left: Load
    weights: Packed
    dot: ByteDot
    tile: Tile

    #: Up to this many rows unpack the weights anew, and a task takes up to this many.
    few_rows, most_rows = 2, 64

    def __str__(self) -> str:
        return f"{self.dot.name} {self.tile}"

    @property
    def _group(self) -> int:
        return int(self.left.view.shape[2]) - RECORD_TAIL

    @property
    def _nest(self) -> list[int]:
        """The blocks, and the groups in one."""
        return [self.weights.blocks, self.weights.block // self._group]

    @property
    def _shifts(self) -> list[int]:
        """Only VNNI multiplies by a whole unsigned byte exactly. The others take it in halves."""
        return [0, 4] if self.weights.bits == 8 and not isinstance(self.dot, Vnni) else [0]

    def _codes(
        self, kernel: Kernel, starts: Sequence[Size], group: Size, shift: int, ahead: int
    ) -> Iterator[list[Vector]]:
        """For each step of a group, and each panel: four codes in every lane, in a byte each."""
        w, count = self.weights, self._group // self.weights.per_word
        mask = int.from_bytes(bytes([2 ** (w.bits // len(self._shifts)) - 1]) * 4, signed=True)
        for n in range(count):
            words = [w.word(kernel, start, group * count + n, ahead) for start in starts]
            for low in range(shift, 8, w.bits):
                lowered = (vector.apply("arith.shrui", word, low) for word in words)
                yield [vector.apply("arith.andi", x, mask) for x in lowered]

    def _parameters(self, kernel: Kernel, start: Size, shift: int) -> tuple[Vector, Vector]:
        """What is added to each code, and the scale."""
        w, addend = self.weights, addend_of(self.weights.formula)
        assert addend is not None
        given = w.parameters(kernel, start)
        scale = w.evaluate(kernel, w.formula.factors()[1] or literal(1.0), given)
        if shift:
            return vector.like(scale, 0), vector.multiply(scale, float(1 << shift))
        return w.evaluate(kernel, addend, given), scale

    def _spread(self, kernel: Kernel, at: Size, element: str) -> Vector:
        """Four bytes of ``left`` in every lane."""
        one = vector.bitcast(kernel.memory(self.left.buffer).load(at, WORD_BYTES), element)
        return vector.shuffle(one, [0] * self.weights.width)

    def _step(
        self,
        kernel: Kernel,
        rows: Sequence[Size],
        codes: Sequence[Vector],
        chains: Sequence[Vector],
    ) -> list[Vector]:
        """``rows`` are offsets into ``left``. ``chains`` are listed row by row, or yet to start."""
        earlier, result = iter(chains), []
        for row in rows:
            numbers = vector.bitcast(self._spread(kernel, row, "i32"), "i8")
            pairs = ((vector.bitcast(x, "i8"), numbers) for x in codes)
            result += [self.dot.chained(next(earlier, None), *pair) for pair in pairs]
        return result

    def _scaled(
        self, kernel: Kernel, row: Size, chain: Vector, parameters: Sequence[Vector], total: Vector
    ) -> Vector:
        """Adds one group's products to ``total``."""
        scale, numbers = (self._spread(kernel, row + self._group + n, "f32") for n in (0, 4))
        exact = vector.fma(parameters[0], numbers, _to_floats(self.dot.sum_of(chain)))
        return vector.fma(vector.multiply(exact, scale), parameters[1], total)

    def row_sums(
        self, kernel: Kernel, _batch: Size, row: Size, panels: Sequence[Size]
    ) -> list[Vector]:
        def group(n: Size, sums: list[Vector]) -> list[Vector]:
            (block, part), at = (
                kernel.coordinates(n, self._nest),
                self.left.view.address([n, row, 0]),
            )
            starts = [self.weights.start(panel, block) for panel in panels]
            for shift in self._shifts:
                chains: list[Vector] = []
                for k, codes in enumerate(self._codes(kernel, starts, part, shift, 0)):
                    chains = self._step(kernel, [at + k * WORD_BYTES], codes, chains)
                sums = [
                    self._scaled(kernel, at, chain, self._parameters(kernel, start, shift), total)
                    for chain, start, total in zip(chains, starts, sums, strict=True)
                ]
            return sums

        zeros = [vector.splat(0, self.weights.width)] * len(panels)
        return kernel.fold(0, product(self._nest), zeros, group)

    @property
    def scratch(self) -> int:
        """The codes of a group, and its two parameters."""
        return (self._group // WORD_BYTES + 2) * self.tile.columns

    def add_tiles(
        self, kernel: Kernel, panel: Size, first: Size, count: Size, sums: Memory, work: Memory
    ) -> None:
        tile, steps = self.tile, self._group // WORD_BYTES

        def unpack(n: Size, shift: int) -> None:
            block, part = kernel.coordinates(n, self._nest)
            starts = [self.weights.start(panel + v, block) for v in range(tile.vectors)]
            for k, codes in enumerate(self._codes(kernel, starts, part, shift, tile.vectors)):
                tile.set_row(work, k, [vector.bitcast(x, "f32") for x in codes])
            parameters = [self._parameters(kernel, start, shift) for start in starts]
            for k, line in enumerate(zip(*parameters, strict=True), steps):
                tile.set_row(work, k, line)

        def multiply(n: Size, number: Size) -> None:
            each = [number * tile.rows + i for i in range(tile.rows)]
            rows = [self.left.view.address([n, first + i, 0]) for i in each]

            def step(k: Size, chains: list[Vector]) -> list[Vector]:
                return self._step(
                    kernel, [x + k * WORD_BYTES for x in rows], tile.row(work, k), chains
                )

            found: list[Vector] = []
            for k in range(steps):
                found = step(k, found)
            chains = iter(found)
            for i, row in zip(each, rows, strict=True):
                given = zip(tile.row(work, steps), tile.row(work, steps + 1), strict=True)
                pairs = zip(given, tile.row(sums, i), strict=True)
                tile.set_row(sums, i, [self._scaled(kernel, row, next(chains), *x) for x in pairs])

        def group(n: Size) -> None:
            for shift in self._shifts:
                unpack(n, shift)
                kernel.loop(0, ceil_div(count, tile.rows), partial(multiply, n))

        kernel.loop(0, product(self._nest), group)
