"""The products of a mixture of experts: each group of rows, columns or terms has its own."""

from typing import Any

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.gather import require_all
from torchlin_conversion.builders.reshape import squeeze, unsqueeze
from torchlin_conversion.builders.slicing import insert, narrow, pad
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import clamp
from torchlin_ir.size import Size


@lowers("aten._grouped_mm")
def grouped_product(
    a: Tensor, b: Tensor, ends: Tensor | None, bias: Tensor | None, _dtype: Any, site: Site
) -> Tensor:
    """A matrix is cut at ``ends``, and a batch has an item a group. What is in no group gives 0."""
    if bias is not None:
        raise Refusal("a bias is not supported, as in eager mode")
    if {a.rank, b.rank} - {2, 3} or (ends is None) != (a.rank == b.rank == 3):
        raise Refusal("it needs two batches of matrices, or a matrix and offsets")
    if ends is None:
        return matmul(a, b, site.dtype)
    same_size(a.shape[-1], b.shape[-2], "the inner sizes of the matrix product")
    count, rows, columns = ends.numel, a.shape[-2], b.shape[-1]
    for batch in (x for x in (a, b) if x.rank == 3):
        same_size(batch.shape[0], count, "the numbers of matrices and of offsets")
    total = rows if b.rank == 3 else columns if a.rank == 3 else a.shape[1]
    edges = pad(ends.to(I64), [1], [0])
    message = "the offsets fall, or are out of range"
    require_all(
        lambda x, y: (x <= y) & (y <= total),
        narrow(edges, 0, 0, count),
        ends.to(I64),
        message=message,
    )

    def step(group: Size, result: Tensor) -> list[Tensor]:
        first = clamp(edges[group], 0, total)
        start, length = first.size, clamp(edges[group + 1] - first, 0, -first + total).size

        def own(x: Tensor, axis: int) -> Tensor:
            return (
                squeeze(narrow(x, 0, group, 1), 0)
                if x.rank == 3
                else narrow(x, axis, start, length)
            )

        if a.rank == b.rank:
            product = matmul(own(a, 1), own(b, 0), site.dtype)
            return [insert(result, unsqueeze(product, 0), [group, 0, 0])]
        product = matmul(own(a, 0), own(b, 1), site.dtype)
        return [insert(result, product, [start, 0] if b.rank == 3 else [0, start])]

    shape = [count, rows, columns] if a.rank == b.rank else [rows, columns]
    return for_loop(count, [full(shape, 0, site.dtype)], step)[0]
