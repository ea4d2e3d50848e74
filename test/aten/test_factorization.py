"""Factorizations, linear systems, singular values and the matrix exponential."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import linalg
from torch.export import Dim

import torchlin
from support.with_torch import Function, assert_same, check

FULL = pytest.mark.full
DYNAMIC = dict.fromkeys(range(3), Dim.AUTO)


def systems(a, b):
    return linalg.solve(a, b), linalg.slogdet(a), linalg.det(a)


def more_systems(a, b):
    lu = linalg.lu_factor(a)
    solved = linalg.lu_solve(*lu, b.mT, left=False), linalg.solve(a, b[0, :, 0])
    return solved, linalg.inv(a), linalg.lu(b), torch.lu_unpack(*lu), linalg.lu_factor(b.mT)


def triangles(a, b):
    factor = linalg.cholesky(a @ a.mH + torch.eye(a.shape[-1]), upper=True)
    unit = linalg.solve_triangular(a, b.mT, upper=False, left=False, unitriangular=True)
    return factor, torch.cholesky_solve(b, factor, upper=True), unit


def reflections(a, b):
    return linalg.qr(b, "complete"), linalg.qr(b.mT)


def spectra(a, b):
    return linalg.svdvals(b), linalg.eigvalsh(a, "U"), linalg.matrix_exp(a)


def inverses(a, b):
    return linalg.pinv(b @ b.mH, rtol=1e-5), linalg.matrix_rank(b @ b.mH), linalg.pinv(b.mT)


@pytest.mark.parametrize(
    ("dtype", "dynamic"),
    [
        (torch.float32, None),
        pytest.param(torch.complex64, None, marks=FULL),
        pytest.param(torch.float64, [DYNAMIC] * 2, marks=FULL),
    ],
)
@pytest.mark.parametrize(
    "fn",
    [systems, spectra]
    + [pytest.param(fn, marks=FULL) for fn in (more_systems, triangles, reflections, inverses)],
)
def test_against_lapack(fn, dtype, dynamic):
    torch.manual_seed(0)
    a, b = torch.randn(2, 5, 5, dtype=dtype), torch.randn(2, 5, 3, dtype=dtype)
    tolerance = 1e-11 if dtype is torch.float64 else 1e-4
    check(fn, a, b, dynamic=dynamic, rtol=tolerance, atol=tolerance)


@FULL
def test_any_size_and_rank():
    def fn(a):
        return linalg.svdvals(a), linalg.pinv(a, rtol=1e-10), linalg.matrix_rank(a, rtol=1e-10)

    sizes = {n: Dim(f"n{n}", min=1) for n in range(3)}
    compiled = check(fn, torch.randn(2, 4, 3, dtype=torch.float64), dynamic=[sizes])

    @given(*[st.integers(1, 30)] * 2, st.integers(0, 30), st.sampled_from([1, 1e-200, 1e200]))
    def agrees(rows, columns, rank, scale):
        torch.manual_seed(0)
        a = torch.randn(2, rows, rank).double() @ torch.randn(2, rank, columns).double() * scale
        for got, expected in zip(compiled(a), fn(a), strict=True):
            assert_same(got, expected, rtol=1e-9, atol=1e-9 * expected.abs().max().item())

    agrees()


@FULL
def test_bad_matrices_are_errors():
    def fn(a, b):
        return linalg.inv(a), linalg.cholesky(b), linalg.det(b - 1)

    good, swap = torch.tensor([[2.0, 1], [1, 2]]), torch.tensor([[0.0, 1], [1, 0]])
    compiled = check(fn, swap, good)
    with pytest.raises(torchlin.TorchlinError, match="singular"):
        compiled(torch.ones(2, 2), good)
    with pytest.raises(torchlin.TorchlinError, match="positive definite"):
        compiled(good, swap)


@pytest.mark.parametrize("fn", [linalg.svd, linalg.eigh])
def test_vectors_without_a_unique_sign_are_refused(fn):
    with pytest.raises(torchlin.TorchlinError, match="up to sign"):
        torchlin.lower(Function(lambda a: tuple(fn(a))), (torch.eye(3),))
