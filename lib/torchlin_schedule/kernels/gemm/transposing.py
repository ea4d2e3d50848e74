"""Transposes an operand that is contiguous along K, so that vectors run along its columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchlin_ir.size import Size
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.vector import Vector, concat


def _interleaved(a: Vector, b: Vector, picks: Sequence[int]) -> list[Vector]:
    """Applies ``picks`` to the low half of each four lanes, and then to the high half."""
    lanes = [start + n for start in range(0, a.width, 4) for n in picks]
    return [a.shuffle([n + shift for n in lanes], b) for shift in (0, 2)]


def transposed_quads(quads: Sequence[Vector]) -> list[Vector]:
    """Transposes rows of four. The loads place them, so that no shuffle crosses 128 bits."""
    width = len(quads)
    rows = [concat(quads[n::4]) for n in range(4)]
    first, second = (_interleaved(rows[n], rows[n + 1], [0, width, 1, width + 1]) for n in (0, 2))
    pairs = zip(first, second, strict=True)
    return [x for a, b in pairs for x in _interleaved(a, b, [0, 1, width, width + 1])]


def transposed_steps(
    k: KernelBuilder, source: Memory, columns: Sequence[Size], stride: Size, steps: Size
) -> Iterator[tuple[Size, Vector]]:
    """Loops along K, and yields each step with its vector of 32-bit lanes.

    ``columns`` has the offset of each lane's column. They are about ``stride`` apart.
    """
    width = len(columns)
    for n in k.range(steps // 4):
        for lane in range(0, width, 4):  # Runs this short end before the hardware notices them.
            source.prefetch(columns[lane] + (width + n % 4) * stride + 4 * n)
        quads = [source.load(start + 4 * n, 4).widened(source.element) for start in columns]
        for i, x in enumerate(transposed_quads(quads)):
            yield 4 * n + i, x
    for n in k.range(steps // 4 * 4, steps):
        yield n, concat([source.load(start + n, 1).widened(source.element) for start in columns])
