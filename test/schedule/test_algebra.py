"""The kernels of linear algebra, against eager PyTorch and against their portable bodies."""

import functools
import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import linalg
from torch.utils._pytree import tree_leaves

import torchlin
from support.scheduled import by_portable_bodies, machines, scheduled_function
from support.with_torch import assert_same

FULL = pytest.mark.full
#: On both sides of a block, of a strip and of a panel.
SIDES = [33, 2, 3, 7, 8, 25, 130, 270]


def systems(a, b):
    """``a`` is square, and ``b`` has as many rows."""
    definite = a @ a.mH + torch.eye(a.shape[-1])
    garbage = torch.full_like(a, torch.nan).triu(1)
    return linalg.solve(a, b), linalg.cholesky(definite + garbage), linalg.lu_factor(b)


def reflections(a, b):
    return linalg.qr(b, "complete"), torch.ormqr(a / 16, a[:, 0] / 4, b, transpose=True)


def spectra(a, b):
    return linalg.eigvalsh(a), linalg.svdvals(b), linalg.pinv(b)


KERNELS = {
    systems: {"lu", "swap_rows", "solve_triangular", "cholesky"},
    reflections: {"householder", "times_q"},
    spectra: {"eigenvalues", "singular_values", "orthogonalize"},
}


def operands(count, rows, columns, dtype):
    torch.manual_seed(rows)
    return tuple(torch.randn(count, rows, size, dtype=dtype) for size in (rows, columns))


def assert_close(got, expected, tolerance=1e-10):
    for x, y in zip(tree_leaves(got), tree_leaves(expected), strict=True):
        assert_same(x, y, rtol=0, atol=tolerance * y.abs().max().item())


@functools.cache
def of_any_size(fn, machine, dtype, is_wide):
    """PyTorch exports some of the ops either for tall matrices or for wide ones."""
    example = operands(2, 5, 7 if is_wide else 3, dtype)
    compiled, kinds = scheduled_function(fn, example, machine, [range(3)] * 2)
    assert KERNELS[fn] <= set(kinds)
    return compiled


@pytest.mark.parametrize(
    ("dtype", "is_wide"),
    [
        (torch.float64, False),
        pytest.param(torch.float64, True, marks=FULL),
        pytest.param(torch.complex128, False, marks=FULL),
    ],
)
@pytest.mark.parametrize("fn", [systems, reflections, pytest.param(spectra, marks=FULL)])
@given(
    machine=machines, sides=st.lists(st.sampled_from(SIDES), min_size=2, max_size=2, unique=True)
)
def test_blocks(fn, dtype, is_wide, machine, sides):
    args = operands(2, *sorted(sides, reverse=not is_wide), dtype)
    assert_close(of_any_size(fn, machine, dtype, is_wide)(*args), fn(*args))


@FULL
@pytest.mark.parametrize("fn", KERNELS)
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((19, 4, 3), torch.complex128),
        ((8, 2, 3), torch.float64),
        ((5, 9, 16), torch.float64),
        ((2, 17, 29), torch.complex128),
    ],
)
def test_static_sizes_and_portable_bodies(fn, dtype, shape):
    args = operands(*shape, dtype)
    compiled, kinds = scheduled_function(fn, args)
    assert KERNELS[fn] <= set(kinds)
    assert_close(compiled(*args), fn(*args))
    assert_close(compiled(*args), by_portable_bodies(fn, args=args)(*args))


@FULL
@given(
    machines,
    st.sampled_from([torch.float64, torch.complex128]),
    st.sampled_from([37, 32, 1, 150]),
    st.sampled_from([1, 2]),
    st.booleans(),
)
def test_few_right_hand_sides(machine, dtype, side, columns, unit):
    def fn(a, b):
        triangles = itertools.product([a, a.mT], [False, True])
        return [linalg.solve_triangular(t, b, upper=up, unitriangular=unit) for t, up in triangles]

    a, b = operands(1, side, columns, dtype)
    a = a / side + torch.eye(side) * 2
    compiled, kinds = scheduled_function(fn, (a, b), machine, [[1, 2], [1]] if side == 37 else None)
    assert "solve_few_columns" in kinds
    assert_close(compiled(a, b), fn(a, b))


@FULL
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_long_matrices_of_any_scale_and_rank(scale):
    def fn(a, b):
        return linalg.qr(a), linalg.svdvals(a.mT), linalg.pinv(a), linalg.pinv(b.mT, rtol=1e-10)

    _, a = operands(2, 90, 20, torch.float64)
    args = a * scale, a[..., :7] @ a[:, :7] * scale
    assert_close(scheduled_function(fn, args)[0](*args), fn(*args))


def test_matrices_in_one_vector_stay_apart():
    def fn(a):
        return linalg.inv_ex(a)[0], linalg.svdvals(a)

    a, _ = operands(21, 5, 1, torch.float64)
    a *= torch.logspace(-200, 200, 21, dtype=torch.float64)[:, None, None]
    compiled, _ = scheduled_function(fn, (a,), dynamic=[[0]])
    expected = fn(a)
    a[3] = torch.nan
    for got, wanted in zip(compiled(a), expected, strict=True):
        assert got[3].isnan().all()
        assert_close([x for n, x in enumerate(got) if n != 3], [*wanted[:3], *wanted[4:]])


@pytest.mark.parametrize("dynamic", [[0], pytest.param([0, 1, 2], marks=FULL)], ids=str)
def test_exact_failures_are_found(dynamic):
    def fn(a, b):
        return linalg.inv_ex(a)[1], linalg.cholesky_ex(b)[1]

    singular = [[[3, 6], [1, 2]], [[49, 49], [49, 49]], [[0, 1], [0, 2]], [[1, 2], [3, 4]]]
    indefinite = [[[2, 2], [2, 2]], [[0, 0], [0, 1]], [[1, 2], [2, 1]], [[2, 1], [1, 2]]]
    args = torch.tensor(singular).float(), torch.tensor(indefinite).float()
    compiled, _ = scheduled_function(fn, args, dynamic=[dynamic] * 2)
    assert [info.tolist() for info in compiled(*args)] == [[2, 2, 1, 0], [2, 1, 2, 0]]


@FULL
def test_a_repeated_row_of_a_large_matrix_is_an_error():
    a, b = operands(1, 300, 2, torch.float64)
    a[0, 290] = a[0, 11]
    with pytest.raises(torchlin.TorchlinError, match="singular"):
        scheduled_function(linalg.solve, (a, b))[0](a, b)


@FULL
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_values_on_a_diagonal_are_exact(dtype):
    def fn(a):
        return linalg.eigvalsh(a), linalg.svdvals(a), linalg.eigvalsh(a * 0)

    values = torch.tensor([-3, -(2.0**-70), 0, 0, 2.0**-100, 1, 1, 1, 5], dtype=dtype)
    a = values.roll(4).diag()
    expected = values, values.abs().sort(descending=True)[0], values * 0
    assert_same(scheduled_function(fn, (a,))[0](a), expected, rtol=0, atol=0)
