"""PyTorch's scatters, scans, sorts and data-dependent sizes, against eager."""

import math

import pytest
import torch
from torch.export import Dim

import torchlin
from support.with_torch import assert_same, check

ANY = Dim.DYNAMIC
FULL = pytest.mark.full


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def with_specials(*shape):
    """Floats with many ties, both zeros, infinities and NaN."""
    values = torch.tensor([math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0, 1e-3, -2, 2, 7])
    return values[torch.randint(len(values), shape)]


def test_sort_is_stable_at_every_size():
    def fn(x):
        return x.sort(stable=True), x.sort(dim=0, descending=True, stable=True), x.cummax(1)

    compiled = check(fn, with_specials(3, 5), dynamic=[{0: ANY, 1: ANY}])
    for shape in (2, 2), (4, 16), (17, 33), (2, 50_000):
        x = with_specials(*shape)
        assert_same(compiled(x), fn(x))


@pytest.mark.parametrize(
    "dtype",
    [torch.uint8]
    + [
        pytest.param(t, marks=FULL)
        for t in (torch.bool, torch.bfloat16, torch.int64, torch.float64)
    ],
    ids=str,
)
def test_order_and_totals_in_other_types(dtype):
    x = (torch.randint(-200, 200, (2, 70)) * torch.randint(2, (2, 70))).to(dtype)
    check(lambda x: (x.sort(descending=True, stable=True), x.cumsum(1), x.cummin(0)), x)


def test_order_statistics():
    def fn(x, gaps, ties):
        chosen = x.topk(3), x.kthvalue(2, 1), gaps.median(1), gaps.nanmedian(1), ties.mode(1, True)
        edges = x[0].sort().values
        found = torch.bucketize(x, edges, right=True), torch.searchsorted(edges, 0.5)
        return chosen, found, x.logcumsumexp(1), x.cumprod(0), x.histc(4)

    x = torch.randn(3, 9)
    check(fn, x, x.where(x < 1, math.nan), torch.randint(3, (3, 9)))


@pytest.mark.parametrize("count", [pytest.param(5, marks=FULL), 40])
def test_scatter(count):
    def fn(x, i, new):
        rows = i[0]
        return (
            x.scatter(1, i, 2.5),
            x.scatter_add(1, i, new),
            x.scatter_reduce(1, i, new, "mean", include_self=False),
            x.scatter_reduce(1, i, new, "amin"),
            x.index_add(1, rows, new, alpha=2),
            x.index_put((rows % 3, rows - 7), new[0], accumulate=True),
        )

    x, i, new = torch.randn(3, 7), torch.randint(7, (2, count)), torch.randn(3, count)
    compiled = check(fn, x, i, new)
    with pytest.raises(torchlin.TorchlinError, match="out of range"):
        compiled(x, i - 7, new)


def test_assignments():
    def fn(x, mask, i):
        a, b, c, d = (x.clone() for _ in range(4))
        a[mask] = x[0, 0]
        b[mask] = x[mask] * 2
        c[i, :, i + 1] = x[1, :, 0]
        d[:, mask[0]] = 4
        return a, b, c, d, x.masked_scatter(mask[..., None], x.flip(0))

    mask = torch.tensor([[True, False, True], [False, False, True]])
    check(fn, torch.randn(2, 3, 4), mask, torch.tensor([1, 0]))


def test_sizes_that_depend_on_data():
    def fn(x):
        row = x.flatten()
        found = x.nonzero(), x[x > 1], row.repeat_interleave(row), row.bincount(minlength=2)
        return found, x.unique(return_inverse=True, return_counts=True), row.unique_consecutive()

    compiled = check(fn, torch.randint(4, (3, 5)), dynamic=[{1: ANY}])
    for x in torch.zeros(3, 2, dtype=torch.int64), torch.randint(9, (3, 700)):
        assert_same(compiled(x), fn(x))
