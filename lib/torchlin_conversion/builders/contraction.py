"""Matrix products."""

from __future__ import annotations

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.elementwise import broadcast_access, broadcast_shapes
from torchlin_conversion.builders.reduce import SUM
from torchlin_conversion.builders.reshape import reshape, squeeze, unsqueeze
from torchlin_conversion.builders.structured import generic, named
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import product


def multiply_add(a: Scalar, b: Scalar, total: Scalar) -> Scalar:
    """The body of every contraction: operands are extended to the accumulator's type."""
    a, b = a.to(total.dtype), b.to(total.dtype)
    return total + a * b


def has_named_form(a: Tensor, b: Tensor) -> bool:
    """Linalg's named contractions extend their operands as signed numbers."""
    return all(x.dtype.kind in ("float", "int") and not x.dtype.is_narrow for x in (a, b))


def matmul(a: Tensor, b: Tensor, dtype: DType | None = None) -> Tensor:
    """NumPy's ``matmul``, summed in the accumulator type of ``dtype`` (by default ``a``'s)."""
    dtype = dtype or a.dtype
    if not a.rank or not b.rank:
        raise Refusal("a matrix product needs operands of rank 1 or more")
    if a.rank == 1:
        return squeeze(matmul(unsqueeze(a, 0), b, dtype), -2 if b.rank > 1 else -1)
    if b.rank == 1:
        return squeeze(matmul(a, unsqueeze(b, 1), dtype), -1)
    depth = same_size(a.shape[-1], b.shape[-2], "the inner sizes of the matrix product")
    rows, columns = a.shape[-2], b.shape[-1]
    a, b = a.sized([*a.shape[:-1], depth]), b.sized([*b.shape[:-2], depth, columns])
    if a.rank > 2 and b.rank == 2:
        flat = matmul(reshape(a, [product(a.shape[:-1]), depth]), b, dtype)
        return reshape(flat, [*a.shape[:-1], columns])
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    n = len(batch)
    start = SUM.start([*batch, rows, columns], dtype.accumulator)
    if n <= 1 and a.shape[:-2] == b.shape[:-2] and has_named_form(a, b):
        return named("batch_matmul" if n else "matmul", [a, b], start, multiply_add).to(dtype)
    a, of_a = broadcast_access(a, [*batch, rows, depth])
    b, of_b = broadcast_access(b, [*batch, depth, columns])
    inputs = [(a, [*of_a[:-2], n, n + 2]), (b, [*of_b[:-2], n + 2, n + 1])]
    return generic(n + 3, inputs, [(start, range(n + 2))], multiply_add)[0].to(dtype)
