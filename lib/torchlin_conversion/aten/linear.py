"""Matrix products."""

from torchlin_conversion.builders.contraction import matmul, scaled_sum
from torchlin_conversion.builders.einsum import Term, einsum, sum_of_products
from torchlin_conversion.builders.reshape import swap_axes
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Ints, Site
from torchlin_conversion.registry import lowers
from torchlin_ir.scalar import Number


@lowers("aten.matmul", "aten.mm", "aten.bmm", "aten.mv", "aten.dot")
def matrix_product(a: Tensor, b: Tensor, site: Site) -> Tensor:
    return matmul(a, b, site.dtype)


@lowers("aten.outer")
def outer(a: Tensor, b: Tensor, site: Site) -> Tensor:
    return einsum("i,j", [a.to(site.dtype), b.to(site.dtype)])


@lowers("aten.linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None, site: Site) -> Tensor:
    total = matmul(x, swap_axes(weight, 0, -1), site.dtype.accumulator)
    return scaled_sum(total, 1, bias, 1, site.dtype)


@lowers("aten.addmm", "aten.baddbmm", "aten.addmv")
def add_product(
    term: Tensor, a: Tensor, b: Tensor, beta: Number, alpha: Number, site: Site
) -> Tensor:
    return scaled_sum(matmul(a, b, site.dtype.accumulator), alpha, term, beta, site.dtype)


@lowers("aten.addbmm")
def add_summed_products(
    term: Tensor, a: Tensor, b: Tensor, beta: Number, alpha: Number, site: Site
) -> Tensor:
    total = einsum("bik,bkj->ij", [x.to(site.dtype.accumulator) for x in (a, b)])
    return scaled_sum(total, alpha, term, beta, site.dtype)


@lowers("aten.einsum")
def einstein_sum(equation: str, tensors: list[Tensor], _path: Ints | None, site: Site) -> Tensor:
    return einsum(equation, [x.to(site.dtype) for x in tensors])


@lowers("aten._trilinear")
def trilinear(
    a: Tensor,
    b: Tensor,
    c: Tensor,
    expand_a: Ints,
    expand_b: Ints,
    expand_c: Ints,
    summed: Ints,
    _unroll: int,
) -> Tensor:
    rank = a.rank + len(expand_a)

    def others(axes: Ints) -> Ints:
        return [n for n in range(rank) if n not in axes and n - rank not in axes]

    terms = [Term(a, others(expand_a)), Term(b, others(expand_b)), Term(c, others(expand_c))]
    return sum_of_products(terms, others(summed))
