"""Packs an operand that is contiguous along the depth, so that vectors run along its columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchlin_ir import emit
from torchlin_ir.size import Size
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Buffer


def _mixed(a: Vector, b: Vector, lanes: Sequence[int]) -> Vector:
    return emit.value("vector.shuffle", vector.vector_type(len(lanes)), a, b, mask=emit.i64s(lanes))


def _joined(parts: Sequence[Vector]) -> Vector:
    while len(parts) > 1:
        lanes = range(2 * vector.width_of(parts[0]))
        parts = [_mixed(a, b, lanes) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _columns_of(quads: Sequence[Vector]) -> list[Vector]:
    """Transposes rows of four. The loads place them, so that no shuffle crosses 128 bits."""
    width = len(quads)

    def both(a: Vector, b: Vector, picks: Sequence[int]) -> list[Vector]:
        lanes = [start + n for start in range(0, width, 4) for n in picks]
        return [_mixed(a, b, [n + shift for n in lanes]) for shift in (0, 2)]

    rows = [_joined(quads[n::4]) for n in range(4)]
    first, second = (both(rows[n], rows[n + 1], [0, width, 1, width + 1]) for n in (0, 2))
    return [
        x for pair in zip(first, second, strict=True) for x in both(*pair, [0, 1, width, width + 1])
    ]


def turn(
    kernel: Kernel,
    buffer: Buffer,
    starts: Sequence[Size],
    stride: Size,
    steps: Size,
    store: Callable[[Size, Vector], None],
) -> None:
    """Stores a vector for each step along the columns at ``starts``, which are ``stride`` apart."""
    source, width = kernel.memory(buffer), len(starts)

    def read(k: Size, count: int) -> list[Vector]:
        return [vector.widen(source.load(x + k, count), buffer.element) for x in starts]

    def four(k: Size) -> None:
        for i in range(0, width, 4):  # Runs this short end before the hardware notices them.
            source.prefetch(starts[i] + (width + k % 4) * stride + 4 * k)
        for i, x in enumerate(_columns_of(read(4 * k, 4))):
            store(4 * k + i, x)

    kernel.loop(0, steps // 4, four)
    kernel.loop(steps // 4 * 4, steps, lambda k: store(k, _joined(read(k, 1))))
