"""The block-level product, for kernels that have loops of their own around it."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_ir.size import Size
from torchlin_schedule.graph.expression import widened_element
from torchlin_schedule.kernels.gemm.blocking import KLoop, KRange
from torchlin_schedule.kernels.gemm.microkernels.base import (
    Accumulators,
    ATile,
    BPanel,
    Microkernel,
)
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
from torchlin_schedule.kernels.gemm.prefetch import Prefetcher
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, zeros


def matmul(
    k: KernelBuilder,
    a: Tensor,
    rows: Sequence[Size],
    b: Tensor,
    columns: Sequence[Lanes],
    *,
    initial: Sequence[Sequence[Vector]] | None = None,
    prefetchers: Sequence[Prefetcher] = (),
    microkernel: Microkernel | None = None,
) -> list[list[Vector]]:
    """Multiplies ``rows`` of A[M, K] by ``columns`` of B[K, N], in one register tile.

    K is B's. It gives the vectors of each row, which start from ``initial``, or else from 0.
    """
    microkernel = microkernel or Fma(widened_element(a.element))
    if initial is None:
        initial = [[zeros(columns[0].width, microkernel.accumulator)] * len(columns)] * len(rows)
    acc = Accumulators(k, initial)
    a_tile = ATile(a.memory, [a[row].view.offset for row in rows])
    b_panel = BPanel(b.memory, b.view.offset, columns, b.view.stride(1))
    span = KRange((KLoop(b.shape[0], a.view.stride(1), b.view.stride(0)),))
    microkernel.accumulate(k, acc, a_tile, b_panel, span, prefetchers)
    return microkernel.results(acc, a_tile, b_panel, span)
