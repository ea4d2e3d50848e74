"""ONNX Runtime's own ops that fuse nothing. Most of them became part of ONNX later."""

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.distance import power_sum, vector_norm
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.factorization import lu_factor, lu_solve
from torchlin_conversion.builders.matrices import identity_like, square, stack, unstack
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.onnx.creation import range_
from torchlin_conversion.onnx.gather import gather_nd
from torchlin_conversion.onnx.rearranging import trilu
from torchlin_conversion.onnx.sampling import grid_sample
from torchlin_conversion.onnx.views import unsqueeze
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Misfit, Refusal

lowers("com.microsoft.GatherND")(gather_nd)
lowers("com.microsoft.GridSample")(grid_sample)
lowers("com.microsoft.Trilu")(trilu)


@lowers("com.microsoft.Range")
def range_with_optional_step(start: Tensor, limit: Tensor, delta: Tensor | None = None) -> Tensor:
    return range_(start, limit, Tensor.constant(1, start.dtype) if delta is None else delta)


@lowers("com.microsoft.ExpandDims")
def expand_dims(x: Tensor, axis: Tensor) -> Tensor:
    return unsqueeze(x, [axis.item().size])


@lowers("com.microsoft.CDist")
def cdist(a: Tensor, b: Tensor, *, metric: str = "sqeuclidean") -> Tensor:
    if metric not in ("euclidean", "sqeuclidean"):
        raise Refusal(f"the metric {metric!r} is not supported")
    if a.rank != 2 or b.rank != 2:
        raise Misfit(f"the operands must be matrices, not {a} and {b}")
    same_size(a.shape[1], b.shape[1], "the lengths of the rows")
    gaps = elementwise(lambda p, q: p - q, unsqueeze(a, [1]), b, dtype=a.dtype.accumulator)
    measure = vector_norm if metric == "euclidean" else power_sum
    return measure(gaps, 2, [2]).to(a.dtype)


@lowers("com.microsoft.Inverse")
def inverse(x: Tensor) -> Tensor:
    """A singular matrix gives infinities or NaN, as in ONNX Runtime."""
    factors, pivots = lu_factor(square(stack(x)))
    return unstack(lu_solve(factors, pivots, identity_like(factors)), x.shape[:-2], x.dtype)
