"""Matrix products and determinants."""

from torchlin_conversion.builders.contraction import matmul, scaled_sum
from torchlin_conversion.builders.einsum import einsum
from torchlin_conversion.builders.factorization import determinant, lu_factor
from torchlin_conversion.builders.matrices import stack, unstack
from torchlin_conversion.builders.reshape import swap_axes
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F64
from torchlin_ir.errors import Misfit


@lowers("onnx.MatMul")
def mat_mul(a: Tensor, b: Tensor) -> Tensor:
    return matmul(a, b)


@lowers("onnx.Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Tensor:
    if b.rank != 2:
        raise Misfit(f"the second operand must be a matrix, not {b}")
    left = swap_axes(a, -1, -2) if transA and a.rank > 1 else a
    total = matmul(left, swap_axes(b, 0, 1) if transB else b, a.dtype.accumulator)
    if a.dtype.is_integer and not (alpha.is_integer() and beta.is_integer()):
        total = total.to(F64)
    return scaled_sum(total, alpha, c, beta, a.dtype)


@lowers("onnx.Einsum")
def einstein_sum(*operands: Tensor, equation: str) -> Tensor:
    return einsum(equation, operands)


@lowers("onnx.Det")
def det(x: Tensor) -> Tensor:
    return unstack(determinant(*lu_factor(stack(x))), x.shape[:-2], x.dtype)
