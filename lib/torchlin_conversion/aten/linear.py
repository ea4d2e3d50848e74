"""Matrix products."""

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.contraction import matmul, scaled_sum
from torchlin_conversion.builders.conversions import cast_with_rounding
from torchlin_conversion.builders.einsum import Term, einsum, sum_of_products
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reshape import reshape, swap_axes
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Ints, Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F8E4M3FN, F32, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Number
from torchlin_ir.size import Size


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


def _scale(scale: Tensor, shape: list[Size], name: str) -> Tensor:
    """One f32 for the whole matrix, or one for each of its rows or columns."""
    if scale.dtype is F32 and scale.numel == 1:
        return reshape(scale, [])
    if scale.dtype is not F32 or scale.rank != 2:
        raise Refusal(
            f"{name} is {scale}: scales of blocks, whose order varies by GPU, are not supported"
        )
    for given, wanted in zip(scale.shape, shape, strict=True):
        same_size(given, wanted, f"the sizes of {name} and of one scale for each row or column")
    return scale.sized(shape)


@lowers("aten._scaled_mm")
def scaled_product(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None,
    scale_result: Tensor | None,
    out_dtype: DType | None,
    _use_fast_accum: bool,
) -> Tensor:
    """Sums in f32, which a fast sum may also do. ``scale_result`` is only for an 8-bit result."""
    if (
        a.rank != 2
        or b.rank != 2
        or {(x.dtype.kind, x.dtype.bits) for x in (a, b)} != {("float", 8)}
    ):
        raise Refusal("it needs two matrices of 8-bit floats")
    if scale_result is not None and out_dtype is None:
        raise Refusal("PyTorch's kernels disagree on scale_result unless out_dtype is given")
    dtype, rows, columns = out_dtype or a.dtype, a.shape[0], b.shape[1]
    scales = _scale(scale_a, [rows, 1], "scale_a"), _scale(scale_b, [1, columns], "scale_b")
    total = elementwise(lambda x, s, t: x * (s * t), matmul(a.to(F32), b.to(F32)), *scales)
    if bias is not None:
        same_size(bias.numel, columns, "the numbers of biases and of columns")
        total = elementwise(lambda x, y: x + y, total, reshape(bias, [columns]).to(F32))
    if scale_result is not None and dtype.is_narrow:
        total = elementwise(lambda x, s: x / s, total, _scale(scale_result, [1, 1], "scale_result"))
    return cast_with_rounding(total, dtype, saturate=dtype is F8E4M3FN)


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
