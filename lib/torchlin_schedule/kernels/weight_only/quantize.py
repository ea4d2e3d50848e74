"""Rounds A to bytes in groups along K, where a model asks for that, and lays them out for a GEMM.

for each row and group:
    record = the bytes, then their scale and their sum as f32
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size, maximum, minimum
from torchlin_schedule.graph.expression import Expr, Load, nodes
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.kernels.weight_only.weights import WORD_BITS
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector, zeros

#: The bytes of a record after its group.
RECORD_TAIL = 8
#: Magnitudes, and NaN above them, are in the order of their bits.
_LARGEST_MAGNITUDE = ("arith.maximumf", "math.absf", "f32")


@dataclass(frozen=True)
class Quantize(Kernel):
    #: Over [row, group, element]. Their "reduce" nodes combine the elements.
    numbers: Expr
    scale: Expr
    rows: Size
    #: As [group, row, byte of the record], with rows for whole tiles.
    records: Load
    #: Those of the weights, which decide the order of the bytes.
    bits: int

    def task(self, k: KernelBuilder) -> None:
        records = k.tensor(self.records)
        groups, padded_rows, record_size = records.shape
        size = int(record_size) - RECORD_TAIL
        lanes = Lanes(0, size)
        # The codes that one mask takes from a word are those of every second or fourth element.
        per_word = WORD_BITS // self.bits
        order = [
            n for _, _, n in sorted((n // per_word, n % (per_word // 4), n) for n in range(size))
        ]

        first, stop = k.share_of(padded_rows)
        for row in k.range(first, minimum(stop, self.rows)):
            for group in k.range(groups):
                totals = self._reductions(k, [row, group], lanes)
                roots = [self.numbers, self.scale]
                numbers, scale = k.evaluate_all(roots, [row, group], lanes, totals)
                total = numbers.cast("extsi", "i32").sum().cast("sitofp", "f32")
                record = records[group, row]
                record.store(lanes, numbers.shuffle(order))
                record.store(Lanes(size, 4), scale.shuffle([0]).bitcast("i8"))
                record.store(Lanes(size + 4, 4), total.bitcast("i8"))
        # The rows that fill the last tile must not hold stale subnormal scales, which are slow.
        for row in k.range(maximum(first, self.rows), stop):
            for group in k.range(groups):
                records[group, row].store(Lanes(size, RECORD_TAIL), zeros(RECORD_TAIL, "i8"))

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
