"""Matrix products."""

from __future__ import annotations

import operator

from torch_mlir import ir

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.conversions import complex_parts
from torchlin_conversion.builders.derived import fusible
from torchlin_conversion.builders.elementwise import broadcast_access, broadcast_shapes, elementwise
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import reshape, squeeze, unsqueeze, with_batch
from torchlin_conversion.builders.structured import generic, loop, named, transposed
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_conversion.builders.weights import stays_transposed
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Misfit
from torchlin_ir.scalar import Number, Scalar, make_complex, where
from torchlin_ir.size import Dim, product


def multiply_add(a: Scalar, b: Scalar, total: Scalar) -> Scalar:
    """The body of every contraction: operands are extended to the accumulator's type."""
    a, b = a.to(total.dtype), b.to(total.dtype)
    return total + a * b


def has_named_form(a: Tensor, b: Tensor) -> bool:
    """Linalg's named contractions extend their operands as signed numbers."""
    return all(x.dtype.kind in ("float", "int") and not x.dtype.is_narrow for x in (a, b))


def named_product(a: Tensor, b: Tensor, start: Tensor) -> Tensor:
    """``start + a @ b`` as ``linalg.matmul``, or at rank 3 as ``linalg.batch_matmul``."""
    n = a.rank - 2
    result = named("batch_matmul" if n else "matmul", [a, b], start, multiply_add)
    if result is not start:
        # The default maps, spelled out, since MLIR's bytecode does not restore them.
        accesses = [[*range(n), n + i, n + j] for i, j in ((0, 2), (2, 1), (0, 1))]
        maps = [ir.AffineMap.get(n + 3, 0, list(map(loop, access))) for access in accesses]
        attribute = ir.ArrayAttr.get(list(map(ir.AffineMapAttr.get, maps)))
        result.value.owner.attributes["indexing_maps"] = attribute
    return result


def _can_be_joined(batch: Shape) -> bool:
    """``tensor.expand_shape`` could not take two dynamic axes apart again."""
    return sum(isinstance(size, Dim) for size in batch) < 2


def _by_parts(a: Tensor, b: Tensor) -> Tensor:
    """Multiplies complex matrices by four real products."""
    a_real, a_imag = complex_parts(a)
    b_real, b_imag = complex_parts(b)
    real = elementwise(operator.sub, matmul(a_real, b_real), matmul(a_imag, b_imag))
    imag = elementwise(operator.add, matmul(a_real, b_imag), matmul(a_imag, b_real))
    return elementwise(make_complex, real, imag)


def as_stored(matrices: Tensor) -> Tensor:
    """Spares constant weights a transposed copy. Back ends fold the transpose into the product."""
    if not matrices.is_constant or not stays_transposed(matrices.array):
        return matrices
    *batch, rows, columns = range(matrices.rank)
    return transposed(Tensor.constant(matrices.array.mT, matrices.dtype), [*batch, columns, rows])


@fusible
def matmul(a: Tensor, b: Tensor, dtype: DType | None = None) -> Tensor:
    """NumPy's ``matmul``, summed in the accumulator type of ``dtype`` (by default ``a``'s)."""
    dtype = dtype or a.dtype
    if not a.rank or not b.rank:
        raise Misfit("a matrix product needs operands of rank 1 or more")
    if dtype.is_complex:
        return _by_parts(a.to(dtype), b.to(dtype))
    if a.rank == b.rank == 1:
        length = same_size(a.shape[0], b.shape[0], "the lengths of the vectors")
        a, b = (x.sized([length]).to(dtype.accumulator) for x in (a, b))
        return reduce(elementwise(operator.mul, a, b), None, SUM, dtype=dtype)
    if a.rank == 1:
        return squeeze(matmul(unsqueeze(a, 0), b, dtype), -2)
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
    if a.shape[:-2] == b.shape[:-2] and has_named_form(a, b) and _can_be_joined(batch):
        joined = [product(batch)] if batch else []
        a, b = with_batch(a, joined), with_batch(b, joined)
        b = b if n else as_stored(b)
        sums = named_product(a, b, SUM.start([*joined, rows, columns], dtype.accumulator))
        return with_batch(sums, batch).to(dtype)
    start = SUM.start([*batch, rows, columns], dtype.accumulator)
    a, of_a = broadcast_access(a, [*batch, rows, depth])
    b, of_b = broadcast_access(b, [*batch, depth, columns])
    inputs = [(a, [*of_a[:-2], n, n + 2]), (b, [*of_b[:-2], n + 2, n + 1])]
    return generic(n + 3, inputs, [(start, range(n + 2))], multiply_add)[0].to(dtype)


def scaled_sum(
    total: Tensor, alpha: Number, term: Tensor | None, beta: Number, dtype: DType
) -> Tensor:
    """``total * alpha + term * beta``, as in BLAS: a ``beta`` of 0 hides NaN in ``term``."""
    first, second = (Scalar.of(factor, total.dtype) for factor in (alpha, beta))
    if second.is_constant and second.known == 0:
        term = None
    if term is not None and term.rank > total.rank:
        raise Misfit(f"{term} cannot be broadcast to the product, {total}")
    if term is None and first.is_constant and first.known == 1:
        return total.to(dtype)

    def times(a: Scalar, factor: Scalar) -> Scalar:
        return a if factor.is_constant and factor.known == 1 else a * factor

    def combine(a: Scalar, b: Scalar | None) -> Scalar:
        a = times(a, first)
        return a if b is None else a + where(second == 0, 0, times(b.to(a.dtype), second))

    return elementwise(combine, total, term, dtype=dtype)
