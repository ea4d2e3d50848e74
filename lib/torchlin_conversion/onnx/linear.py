"""Matrix products."""

from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reshape import swap_axes
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.scalar import Scalar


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
    def combine(total: Scalar, term: Scalar | None) -> Scalar:
        total = total if alpha == 1 else total * alpha
        return total if term is None or beta == 0 else total + (term if beta == 1 else term * beta)

    left, right = swap_axes(a, 0, 1) if transA else a, swap_axes(b, 0, 1) if transB else b
    return elementwise(combine, matmul(left, right, a.dtype.accumulator), c, dtype=a.dtype)
