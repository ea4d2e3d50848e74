"""LU, Cholesky and QR factors, determinants, and linear systems."""

from torchlin_conversion.builders import factorization as build
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.distance import magnitude
from torchlin_conversion.builders.elementwise import broadcast_shapes, broadcast_to, elementwise
from torchlin_conversion.builders.gather import checked_indices
from torchlin_conversion.builders.matrices import (
    adjoint,
    identity,
    identity_like,
    solve_triangular,
    square,
    stack,
    triangle,
    unstack,
)
from torchlin_conversion.builders.reduce import PRODUCT, SUM, any_true, reduce
from torchlin_conversion.builders.reshape import reshape, squeeze, swap_axes, unsqueeze
from torchlin_conversion.builders.tensor import Shape, Tensor, full
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import I32, I64
from torchlin_ir.errors import Refusal
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Size, minimum, product

_SINGULAR = "a matrix is singular"


def _results(site: Site, batch: Shape, *stacks: Tensor) -> tuple[Tensor, ...]:
    """As many of ``stacks`` as the op has results, in their element types."""
    pairs = zip(stacks, site.results, strict=False)
    return tuple(unstack(x, batch, kind.dtype if kind else x.dtype) for x, kind in pairs)


def _stacks(a: Tensor, b: Tensor) -> tuple[list[Size], Tensor, Tensor]:
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return batch, stack(a, batch), stack(b, batch)


def _from_one(pivots: Tensor) -> Tensor:
    return elementwise(lambda p: p + 1, pivots, dtype=I32)


def _from_zero(pivots: Tensor, batch: Shape, rows: Size) -> Tensor:
    """LAPACK's pivots, checked, as the builders take them."""
    pivots = checked_indices(elementwise(lambda p: p - 1, pivots), rows, negative=False)
    steps = pivots.shape[-1]
    return reshape(broadcast_to(pivots, [*batch, steps]), [product(batch), steps])


def _factored(a: Tensor, check: bool, pivot: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    if not pivot:
        raise Refusal("LU without pivoting is not supported, as in PyTorch on the CPU")
    factors, pivots = build.lu_factor(a)
    info = build.first_failure(factors, lambda d: d == 0)
    if check:
        require(~any_true(info), _SINGULAR)
    return factors, pivots, info


@lowers("aten._linalg_check_errors")
def check_errors(info: Tensor, api_name: str, _is_matrix: bool) -> tuple[()]:
    require(~any_true(info), f"{api_name}: a matrix is singular or not positive definite")
    return ()


@lowers("aten.linalg_lu_factor_ex")
@lowers("aten.linalg_lu_factor", check_errors=True)
def lu_factor(a: Tensor, pivot: bool, check_errors: bool, site: Site) -> tuple[Tensor, ...]:
    factors, pivots, info = _factored(stack(a), check_errors, pivot)
    return _results(site, a.shape[:-2], factors, _from_one(pivots), info)


def _unpacked(factors: Tensor, pivots: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    count, rows, columns = factors.shape
    side = minimum(rows, columns)
    return (
        build.swapped_rows(pivots, identity(count, rows, rows, factors.dtype), undo=True),
        triangle(factors, rows, side, upper=False, unit=True),
        triangle(factors, side, columns, upper=True),
    )


@lowers("aten.linalg_lu")
def lu(a: Tensor, pivot: bool, site: Site) -> tuple[Tensor, ...]:
    return _results(site, a.shape[:-2], *_unpacked(*_factored(stack(a), False, pivot)[:2]))


@lowers("aten.lu_unpack")
def lu_unpack(
    factors: Tensor, pivots: Tensor, unpack_data: bool, unpack_pivots: bool, site: Site
) -> tuple[Tensor, ...]:
    batch, rows = factors.shape[:-2], factors.shape[-2]
    swaps = _from_zero(pivots, batch, rows) if unpack_pivots else full([product(batch), 0], 0, I64)
    require(Scalar.of(swaps.shape[1]) <= rows, "there are more pivots than rows")
    parts = _results(site, batch, *_unpacked(stack(factors), swaps))
    pairs = zip(parts, (unpack_pivots, unpack_data, unpack_data), strict=True)
    return tuple(part if wanted else full([0], 0, part.dtype) for part, wanted in pairs)


def _lu_solve(factors: Tensor, pivots: Tensor, b: Tensor, left: bool, by_adjoint: bool) -> Tensor:
    if left:
        return build.lu_solve(factors, pivots, b, by_adjoint)
    return adjoint(build.lu_solve(factors, pivots, adjoint(b), not by_adjoint))


@lowers("aten.linalg_lu_solve")
def lu_solve(factors: Tensor, pivots: Tensor, b: Tensor, left: bool, by_adjoint: bool) -> Tensor:
    batch, packed, sides = _stacks(factors, b)
    swaps = _from_zero(pivots, batch, factors.shape[-2])
    return unstack(_lu_solve(packed, swaps, sides, left, by_adjoint), batch, b.dtype)


@lowers("aten._linalg_solve_ex")
@lowers("aten.linalg_solve", check_errors=True)
def solve(a: Tensor, b: Tensor, left: bool, check_errors: bool, site: Site) -> tuple[Tensor, ...]:
    """``b`` holds vectors if the result has fewer axes than ``a``."""
    declared = site.results[0].shape if site.results[0] else None
    vectors = b.rank == 1 or (declared is not None and len(declared) < a.rank)
    factors, pivots, info = _factored(square(stack(a)), check_errors)
    others = (
        unstack(factors, a.shape[:-2], factors.dtype),
        unstack(_from_one(pivots), a.shape[:-2], I32),
    )
    x = lu_solve(*others, unsqueeze(b, -1) if vectors else b, left, False)
    return (
        squeeze(x, -1) if vectors else x,
        others[0].to(a.dtype),
        others[1],
        unstack(info, a.shape[:-2], I32),
    )


@lowers("aten.linalg_inv_ex")
@lowers("aten.linalg_inv", check_errors=True)
def inverse(a: Tensor, check_errors: bool, site: Site) -> tuple[Tensor, ...]:
    factors, pivots, info = _factored(square(stack(a)), check_errors)
    x = build.lu_solve(factors, pivots, identity_like(factors))
    return _results(site, a.shape[:-2], x, info)


@lowers("aten._linalg_det", "aten.linalg_det")
def det(a: Tensor, site: Site) -> tuple[Tensor, ...]:
    factors, pivots = build.lu_factor(stack(a))
    result = build.determinant(factors, pivots)
    return _results(site, a.shape[:-2], result, factors, _from_one(pivots))


@lowers("aten._linalg_slogdet", "aten.linalg_slogdet")
def slogdet(a: Tensor, site: Site) -> tuple[Tensor, ...]:
    factors, pivots = build.lu_factor(stack(a))
    diagonal = build.signed_diagonal(factors, pivots)
    signs = elementwise(lambda d: where(d == 0, 0, d / magnitude(d).to(d.dtype)), diagonal)
    logs = elementwise(lambda d: functions.log(magnitude(d)), diagonal)
    results = reduce(signs, [1], PRODUCT), reduce(logs, [1], SUM)
    return _results(site, a.shape[:-2], *results, factors, _from_one(pivots))


@lowers("aten.linalg_solve_triangular")
def triangular_system(a: Tensor, b: Tensor, upper: bool, left: bool, unit: bool) -> Tensor:
    batch, matrix, sides = _stacks(a, b)
    if left:
        return unstack(solve_triangular(matrix, sides, upper, unit), batch, b.dtype)
    x = solve_triangular(adjoint(matrix), adjoint(sides), not upper, unit)
    return unstack(adjoint(x), batch, b.dtype)


@lowers("aten.triangular_solve")
def triangular_solve(
    b: Tensor, a: Tensor, upper: bool, transpose: bool, unit: bool
) -> tuple[Tensor, Tensor]:
    x = triangular_system(
        swap_axes(a, -1, -2) if transpose else a, b, upper != transpose, True, unit
    )
    return x, broadcast_to(a, [*x.shape[:-2], *a.shape[-2:]])


@lowers("aten.linalg_cholesky_ex")
@lowers("aten.linalg_cholesky", "aten.cholesky", check_errors=True)
def cholesky(a: Tensor, upper: bool, check_errors: bool, site: Site) -> tuple[Tensor, ...]:
    lower, info = build.cholesky(adjoint(stack(a)) if upper else stack(a))
    if check_errors:
        require(~any_true(info), "a matrix is not positive definite")
    return _results(site, a.shape[:-2], adjoint(lower) if upper else lower, info)


def _cholesky_solve(factor: Tensor, b: Tensor, upper: bool) -> Tensor:
    first, second = (adjoint(factor), factor) if upper else (factor, adjoint(factor))
    return solve_triangular(second, solve_triangular(first, b, upper=False), upper=True)


@lowers("aten.cholesky_solve")
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    batch, matrix, sides = _stacks(factor, b)
    return unstack(_cholesky_solve(matrix, sides, upper), batch, b.dtype)


@lowers("aten.cholesky_inverse")
def cholesky_inverse(factor: Tensor, upper: bool) -> Tensor:
    matrix = stack(factor)
    require(~any_true(build.first_failure(matrix, lambda d: d == 0)), _SINGULAR)
    x = _cholesky_solve(matrix, identity_like(matrix), upper)
    return unstack(x, factor.shape[:-2], factor.dtype)


@lowers("aten.geqrf")
def geqrf(a: Tensor, site: Site) -> tuple[Tensor, ...]:
    return _results(site, a.shape[:-2], *build.householder(stack(a), a.dtype))


@lowers("aten.linalg_qr")
def qr(a: Tensor, mode: str, site: Site) -> tuple[Tensor, ...]:
    require(mode in ("reduced", "complete", "r"), f"the mode {mode!r} is not known")
    matrices = stack(a)
    side = matrices.shape[1] if mode == "complete" else minimum(*matrices.shape[1:])
    q, r = _results(site, a.shape[:-2], *build.qr(matrices, a.dtype, side))
    return full([0], 0, a.dtype) if mode == "r" else q, r


def _taus(tau: Tensor, batch: Shape) -> Tensor:
    return squeeze(stack(unsqueeze(tau, -1), batch), 2)


@lowers("aten.linalg_householder_product")
def householder_product(a: Tensor, tau: Tensor) -> Tensor:
    batch, reflectors = a.shape[:-2], stack(a)
    start = identity_like(reflectors)
    return unstack(build.times_q(reflectors, _taus(tau, batch), start), batch, a.dtype)


@lowers("aten.ormqr")
def ormqr(a: Tensor, tau: Tensor, c: Tensor, left: bool, transpose: bool) -> Tensor:
    batch, reflectors, other = _stacks(a, c)
    if left:
        x = build.times_q(reflectors, _taus(tau, batch), other, transpose)
    else:
        x = adjoint(build.times_q(reflectors, _taus(tau, batch), adjoint(other), not transpose))
    return unstack(x, batch, c.dtype)
