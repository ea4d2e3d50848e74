"""Rounds A to bytes in groups along K, where that is asked for, and lays them out for a GEMM.

for each row and group:
    record = the bytes, then their scale as f32 and their sum as i32
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size
from torchlin_schedule.graph.expression import Expr, Load, literal, nodes
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.kernels.weight_only.weights import LEAST_SCALE, WORD_BITS
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector

#: The bytes of a record after its group.
RECORD_TAIL = 8
#: Magnitudes, and NaN above them, are in the order of their bits.
_LARGEST_MAGNITUDE = ("arith.maximumf", "math.absf", "f32")

#: Of ``arith.cmpf``, the predicate "neither is NaN".
_ORDERED = 7


def rounded_in_groups(x: Expr) -> tuple[Expr, Expr]:
    """Gives ``x`` as bytes, and their scale: NaN for a group that is not finite."""

    def op(name: str, *args: Expr) -> Expr:
        return Expr(name, "f32", args)

    peak = Expr("reduce", "f32", (op("math.absf", x),), "arith.maximumf")
    step = op("arith.addf", op("arith.mulf", peak, literal(1 / 127)), op("arith.subf", peak, peak))
    step = op("arith.maximumf", step, literal(LEAST_SCALE))
    steps = op("arith.divf", x, step)
    steps = op(
        "arith.select", Expr("arith.cmpf", "i1", (steps, steps), _ORDERED), steps, literal(0.0)
    )
    whole = Expr("arith.fptosi", "i32", (op("math.roundeven", steps),))
    return Expr("arith.trunci", "i8", (whole,)), step


@dataclass(frozen=True)
class Quantize(Kernel):
    #: Over [row, group, element]. Their "reduce" nodes combine the elements.
    numbers: Expr
    scale: Expr
    #: The elements of a row. The last group may be short: its other bytes meet weights of 0.
    depth: int
    #: As [row, group, byte of the record].
    records: Load
    #: Those of the weights, which decide the order of the bytes.
    bits: int

    def task(self, k: KernelBuilder) -> None:
        rows, groups, record_size = self.records.view.shape
        size = int(record_size) - RECORD_TAIL
        whole, rest = divmod(self.depth, size)
        for row in k.share(rows):
            for group in k.range(whole):
                self._write_record(k, [row, group], Lanes(0, size))
            for group in k.range(whole, groups):
                self._write_record(k, [row, group], Lanes(0, size, rest))

    def _write_record(self, k: KernelBuilder, index: list[Size], lanes: Lanes) -> None:
        size = lanes.width
        # The codes that one mask takes from a word are those of every second or fourth element.
        per_word = WORD_BITS // self.bits
        order = [
            n for _, _, n in sorted((n // per_word, n % (per_word // 4), n) for n in range(size))
        ]
        totals = self._reductions(k, index, lanes)
        numbers, scale = k.evaluate_all([self.numbers, self.scale], index, lanes, totals)
        record = k.tensor(self.records)[index]
        record.store(Lanes(0, size), numbers.shuffle(order))
        record.store(Lanes(size, 4), scale.shuffle([0]).bitcast("i8"))
        record.store(Lanes(size + 4, 4), numbers.cast("extsi", "i32").sum().bitcast("i8"))

    def _reductions(self, k: KernelBuilder, index: list[Size], lanes: Lanes) -> dict[Expr, Vector]:
        """Computes each "reduce" node over one group, in all lanes."""
        totals: dict[Expr, Vector] = {}
        for node in dict.fromkeys([*nodes(self.numbers), *nodes(self.scale)]):
            if node.op == "reduce":
                terms = k.evaluate(node.args[0], index, lanes, totals)
                if (node.detail, node.args[0].op, node.element) == _LARGEST_MAGNITUDE:
                    total = terms.bitcast("i32").reduce("arith.maxsi").bitcast("f32")
                else:
                    total = terms.reduce(node.detail)
                totals[node] = total.broadcast(lanes.width)
        return totals
