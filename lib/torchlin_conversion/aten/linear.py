"""Matrix products."""

from torchlin_conversion.builders.contraction import matmul, scaled_sum
from torchlin_conversion.builders.reshape import swap_axes
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.scalar import Number


@lowers("aten.matmul", "aten.mm", "aten.bmm", "aten.mv", "aten.dot", "aten._int_mm")
def matrix_product(a: Tensor, b: Tensor, site: Site) -> Tensor:
    return matmul(a, b, site.dtype)


@lowers("aten.linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None, site: Site) -> Tensor:
    total = matmul(x, swap_axes(weight, 0, -1), site.dtype.accumulator)
    return scaled_sum(total, 1, bias, 1, site.dtype)


@lowers("aten.addmm", "aten.baddbmm", "aten.addmv")
def add_product(
    term: Tensor, a: Tensor, b: Tensor, beta: Number, alpha: Number, site: Site
) -> Tensor:
    return scaled_sum(matmul(a, b, site.dtype.accumulator), alpha, term, beta, site.dtype)
