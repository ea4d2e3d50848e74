"""A CPU kernel for the composite ``linear_relu``.

for each tile of MR rows by two vectors of columns, of this task:
    accumulators = bias + x[rows, :] @ weight[:, columns]
    out[rows, columns] = max(accumulators, 0)
"""

import torchlin
from torchlin import tiles as t

MR = 6


@torchlin.kernel("linear_relu", tasks=8)
def tiled(k: t.KernelBuilder, x: t.Tensor, weight: t.Tensor, bias: t.Tensor, out: t.Tensor) -> None:
    if x.element != "f32" or bias.shape != weight.shape[1:]:
        raise t.Decline("it takes f32, and a bias for each column")
    x, out = t.rows(x), t.rows(out)
    m, n = out.shape
    width = k.machine.lanes
    for j, i in k.share_grid([t.ceil_div(n, 2 * width), t.ceil_div(m, MR)]):
        # The last tile repeats the last row, and masks the columns that do not exist.
        rows = [t.minimum(i * MR + r, m - 1) for r in range(MR)]
        starts = [(2 * j + v) * width for v in range(2)]
        columns = [t.Lanes(start, width, n - start) for start in starts]
        initial = [[bias.load(lanes) for lanes in columns]] * MR
        tile = t.matmul(k, x, rows, weight, columns, initial=initial)
        for row, vectors in zip(rows, tile, strict=True):
            for lanes, y in zip(columns, vectors, strict=True):
                out[row].store(lanes, t.at_least(y, 0.0))
