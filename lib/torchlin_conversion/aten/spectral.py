"""Singular values, Hermitian eigenvalues, the pseudo-inverse and the matrix exponential.

Singular vectors and eigenvectors are refused: each has a sign that only LAPACK's own steps decide.
"""

from collections.abc import Callable

import numpy as np

from torchlin_conversion.builders import spectral as build
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise
from torchlin_conversion.builders.matrices import hermitian, stack, unstack
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F64
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import maximum


def _only_values(
    site: Site, values: Tensor, position: int, computed: bool, hint: str
) -> tuple[Tensor, ...]:
    """The op's results, with ``values`` at ``position``. The vectors must be unused."""
    results = []
    for n, (result, kind) in enumerate(zip(site.op.results, site.results, strict=True)):
        if n != position and computed and next(iter(result.uses), None) is not None:
            raise Refusal(
                "its vectors are only defined up to sign, so they would not match PyTorch's", hint
            )
        assert kind is not None
        shape = [size or 0 for size in kind.shape or ()]
        results.append(values.to(kind.dtype) if n == position else full(shape, 0, kind.dtype))
    return tuple(results)


@lowers("aten.linalg_svdvals")
def svdvals(a: Tensor, _driver: str | None, site: Site) -> Tensor:
    return unstack(build.singular_values(stack(a), a.dtype), a.shape[:-2], site.dtype)


@lowers("aten._linalg_svd")
def svd(
    a: Tensor, _full: bool, compute_uv: bool, _driver: str | None, site: Site
) -> tuple[Tensor, ...]:
    values = unstack(build.singular_values(stack(a), a.dtype), a.shape[:-2], F64)
    return _only_values(site, values, 1, compute_uv, "torch.linalg.svdvals and pinv are supported")


@lowers("aten.linalg_eigvalsh")
def eigvalsh(a: Tensor, uplo: str, site: Site) -> Tensor:
    require(uplo.upper() in ("L", "U"), f"the triangle {uplo!r} is not known")
    values = build.eigenvalues(hermitian(stack(a), uplo.upper() == "U"), a.dtype)
    return unstack(values, a.shape[:-2], site.dtype)


@lowers("aten._linalg_eigh")
def eigh(a: Tensor, uplo: str, compute_v: bool, site: Site) -> tuple[Tensor, ...]:
    return _only_values(
        site, eigvalsh(a, uplo, site), 0, compute_v, "torch.linalg.eigvalsh is supported"
    )


@lowers("aten.linalg_pinv.atol_rtol_tensor", compute=build.pseudo_inverse)
@lowers("aten.linalg_pinv.atol_rtol_float", compute=build.pseudo_inverse)
@lowers("aten.linalg_matrix_rank.atol_rtol_tensor", compute=build.rank)
@lowers("aten.linalg_matrix_rank.atol_rtol_float", compute=build.rank)
def pinv_or_rank(
    a: Tensor,
    atol: Tensor | None,
    rtol: Tensor | None,
    is_hermitian: bool,
    site: Site,
    *,
    compute: Callable[[Tensor, Tensor, Tensor], Tensor],
) -> Tensor:
    """The default ``rtol`` is epsilon times the longer side, or 0 where ``atol`` is positive."""
    batch, matrix = a.shape[:-2], hermitian(stack(a)) if is_hermitian else stack(a)
    atol = full([], 0, F64) if atol is None else atol.to(F64)
    if rtol is None:
        default = Scalar.of(maximum(*a.shape[-2:]), F64) * float(np.finfo(a.dtype.numpy).eps)
        rtol = elementwise(lambda given: where(given > 0, 0, default), atol)
    result = compute(matrix, broadcast_to(atol, batch), broadcast_to(rtol.to(F64), batch))
    return unstack(result, batch, site.dtype)


@lowers("aten.linalg_matrix_rank", "aten.linalg_matrix_rank.tol_tensor")
def matrix_rank(a: Tensor, tol: Tensor, is_hermitian: bool, site: Site) -> Tensor:
    return pinv_or_rank(a, tol, full([], 0, F64), is_hermitian, site, compute=build.rank)


@lowers("aten.linalg_matrix_exp")
def matrix_exp(a: Tensor) -> Tensor:
    return unstack(build.exponential(stack(a)), a.shape[:-2], a.dtype)
