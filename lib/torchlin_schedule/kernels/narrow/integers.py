"""Bytes times narrow weights, for a model that rounds its left operand to bytes in groups.

The products of a group are summed as integers, which is exact, and then scaled::

    (sum(code * byte) - zero * sum(byte)) * scale of the bytes * scale of the weights
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from torchlin_ir import emit
from torchlin_ir.size import Size, product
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
    #: [group, row, byte of the record]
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
        groups, rows, record = self.out.view.shape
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

        kernel.loop(
            *share(kernel, rows, self.tasks),
            lambda row: kernel.loop(0, groups, partial(group, row)),
        )


#: Magnitudes, and NaN above them, are in the order of their bits.
_LARGEST_MAGNITUDE = ("arith.maximumf", "math.absf", "f32")


class _Plane(NamedTuple):
    """Some bits of a panel's codes in one group, as bytes, with what scales their sum."""

    codes: list[Vector]
    addend: Vector | None
    scale: Vector


@dataclass(frozen=True)
class IntegerProduct:
    #: What ``Grouping`` wrote.
    left: Load
    weights: Packed
    dot: ByteDot
    #: Its vectors are those whose weights the registers hold, and its one row is a loop.
    held: int
    tile: Tile

    few_rows, most_rows, scratch = 1, 64, 0

    def __str__(self) -> str:
        return self.dot.name

    @property
    def _group(self) -> int:
        return int(self.left.view.shape[2]) - RECORD_TAIL

    @property
    def _shifts(self) -> list[int]:
        """The lowest bit of each plane. Only VNNI multiplies by a whole unsigned byte exactly."""
        return [0, 4] if self.weights.bits == 8 and not isinstance(self.dot, Vnni) else [0]

    def _plane(self, kernel: Kernel, start: Size, group: Size, shift: int, ahead: int) -> _Plane:
        w, count = self.weights, self._group // self.weights.per_word
        mask = int.from_bytes(bytes([2 ** (w.bits // len(self._shifts)) - 1]) * 4, signed=True)
        codes = [
            vector.apply("arith.andi", vector.apply("arith.shrui", word, low + shift), mask)
            for word in [w.word(kernel, start, group * count + n, ahead) for n in range(count)]
            for low in range(0, 8, w.bits)
        ]
        given, addend = w.parameters(kernel, start), addend_of(w.formula)
        assert addend is not None
        scale = w.evaluate(kernel, w.formula.factors()[1] or literal(1.0), given)
        if shift:
            return _Plane(codes, None, vector.multiply(scale, float(1 << shift)))
        return _Plane(codes, w.evaluate(kernel, addend, given), scale)

    def _add(
        self, kernel: Kernel, at: Size, planes: Sequence[_Plane], sums: Sequence[Vector]
    ) -> list[Vector]:
        """Adds the products with the record of ``left`` that starts ``at``."""
        width, left = self.weights.width, kernel.memory(self.left.buffer)
        *numbers, scale, total = (
            vector.shuffle(vector.bitcast(left.load(at + n, WORD_BYTES), "i32"), [0] * width)
            for n in range(0, self._group + RECORD_TAIL, WORD_BYTES)
        )
        scale, total = vector.bitcast(scale, "f32"), vector.bitcast(total, "f32")
        result = []
        for plane, earlier in zip(planes, sums, strict=True):
            pairs = [
                pair
                for codes, x in zip(plane.codes, numbers, strict=True)
                for pair in zip(
                    self.dot.factors(codes, False), self.dot.factors(x, True), strict=True
                )
            ]
            found = _to_floats(self.dot.add_products(vector.splat(0, width, "i32"), pairs))
            found = found if plane.addend is None else vector.fma(plane.addend, total, found)
            result.append(vector.fma(vector.multiply(found, scale), plane.scale, earlier))
        return result

    @property
    def _nest(self) -> list[int]:
        """The blocks, and the groups in one."""
        return [self.weights.blocks, self.weights.block // self._group]

    def row_sums(
        self, kernel: Kernel, _batch: Size, row: Size, panels: Sequence[Size]
    ) -> list[Vector]:
        def group(n: Size, sums: list[Vector]) -> list[Vector]:
            block, part = kernel.coordinates(n, self._nest)
            at, starts = (
                self.left.view.address([n, row, 0]),
                [self.weights.start(panel, block) for panel in panels],
            )
            for shift in self._shifts:
                sums = [
                    self._add(kernel, at, [self._plane(kernel, start, part, shift, 0)], [total])[0]
                    for start, total in zip(starts, sums, strict=True)
                ]
            return sums

        zeros = [vector.splat(0, self.weights.width)] * len(panels)
        return kernel.fold(0, product(self._nest), zeros, group)

    def add_tiles(
        self, kernel: Kernel, panel: Size, first: Size, count: Size, sums: Memory, _work: Memory
    ) -> None:
        w, tile = self.weights, self.tile

        def rows(n: Size, shift: int, turn: Size) -> None:
            block, part = kernel.coordinates(n, self._nest)
            parts = [turn * self.held + v for v in range(self.held)]
            planes = [
                self._plane(kernel, w.start(panel + v, block), part, shift, tile.vectors)
                for v in parts
            ]

            def one(row: Size) -> None:
                at = self.left.view.address([n, first + row, 0])
                places = [row * tile.columns + v * w.width for v in parts]
                found = self._add(kernel, at, planes, [sums.load(x, w.width) for x in places])
                for place, x in zip(places, found, strict=True):
                    sums.store(place, x)

            kernel.loop(0, count, one)

        def group(n: Size) -> None:
            for shift in self._shifts:
                kernel.loop(0, tile.vectors // self.held, partial(rows, n, shift))

        kernel.loop(0, product(self._nest), group)
