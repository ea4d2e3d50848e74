"""The products of a mixture of experts: each group of rows, columns or terms has its own."""

from typing import Any

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.experts import grouped_matmul, span_of_group
from torchlin_conversion.builders.gather import require_all
from torchlin_conversion.builders.reshape import swap_axes, unsqueeze
from torchlin_conversion.builders.slicing import insert, narrow, pad
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import I64, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.size import Size


def _checked_ends(ends: Tensor, total: Size) -> Tensor:
    if ends.rank != 1:
        raise Refusal(f"the offsets must be a vector, not {ends}")
    ends = ends.to(I64)
    starts = narrow(pad(ends, [1], [0]), 0, 0, ends.numel)
    message = "the offsets fall, or are out of range"
    require_all(lambda start, end: (start <= end) & (end <= total), starts, ends, message=message)
    return ends


def _by_terms(a: Tensor, b: Tensor, ends: Tensor, dtype: DType) -> Tensor:
    """Gives a product for each group along K."""
    edges = pad(ends, [1], [0])

    def step(group: Size, result: Tensor) -> list[Tensor]:
        span = span_of_group(edges, group, a.shape[1])
        product = matmul(narrow(a, 1, *span), narrow(b, 0, *span), dtype)
        return [insert(result, unsqueeze(product, 0), [group, 0, 0])]

    return for_loop(ends.numel, [full([ends.numel, a.shape[0], b.shape[1]], 0, dtype)], step)[0]


def _by_rows(a: Tensor, b: Tensor, ends: Tensor, dtype: DType) -> Tensor:
    count = same_size(b.shape[0], ends.numel, "the numbers of matrices and of offsets")
    depth = same_size(a.shape[1], b.shape[1], "the inner sizes of the matrix product")
    a, b = a.sized([a.shape[0], depth]), b.sized([count, depth, b.shape[2]])
    return grouped_matmul(a, b, _checked_ends(ends, a.shape[0]).sized([count])).to(dtype)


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
    if b.rank == 3:
        return _by_rows(a, b, ends, site.dtype)
    if a.rank == 3:
        return swap_axes(_by_rows(swap_axes(b, 0, 1), swap_axes(a, 1, 2), ends, site.dtype), 0, 1)
    same_size(a.shape[1], b.shape[0], "the inner sizes of the matrix product")
    return _by_terms(a, b, _checked_ends(ends, a.shape[1]), site.dtype)


@lowers("transformers.grouped_mm_fallback")
def experts_product(x: Tensor, weights: Tensor, ends: Tensor, site: Site) -> Tensor:
    """The op in which transformers hides its loop over the experts from a tracer."""
    return grouped_product(x, weights, ends, None, None, site)


@lowers("transformers.grouped_mm_fallback_backward")
def experts_product_gradients(
    x: Tensor, weights: Tensor, ends: Tensor, gradient: Tensor
) -> tuple[Tensor, Tensor]:
    of_x = _by_rows(gradient, swap_axes(weights, 1, 2), ends, x.dtype)
    checked = _checked_ends(ends, x.shape[0])
    return of_x, _by_terms(swap_axes(x, 0, 1), gradient, checked, weights.dtype)
