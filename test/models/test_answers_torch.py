"""Compositions of PyTorch ops that have one right answer, against eager."""

import pytest
import torch

from support.with_torch import check


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def test_product_minus_itself_is_zero():
    """Both products are rounded. Otherwise a rounding error would be left, and its root be NaN."""
    x = torch.rand(4, 40) * 1000
    check(lambda x, y: (x * x - y * y).sqrt(), x, x.clone())


def test_scaled_softmax_of_returned_logits():
    """The largest scaled score minus the maximum is zero, also in a row that is all padding."""

    def attend(q, k, mask):
        scores = q @ k.mT
        return scores, ((scores + mask) * 32**-0.5).softmax(-1)

    mask = torch.zeros(20, 20)
    mask[15:], mask[:, 15:] = -1e9, -1e9
    q, k = (torch.randint(-2, 3, (2, 20, 32)) / 2 for _ in range(2))
    check(attend, q, k, mask)


def test_rounding_by_large_constant():
    """Adding and subtracting 1.5 * 2**23 rounds the finished sum to a whole number."""
    w = torch.randint(-8, 9, (20, 24)) / 8
    check(lambda x: (x @ w + 12582912.0) - 12582912.0, torch.randint(-8, 9, (5, 20)) / 4)


def test_log_of_mask_plus_tiny():
    """The least float keeps the logarithm of a mask finite."""
    mask = (torch.rand(4, 20) < 0.6).float()
    mask[2] = 0
    check(lambda x, m: (x + (m + 1e-45).log()).log_softmax(-1), torch.randn(4, 20), mask)


def test_division_by_a_sum_plus_tiny():
    """A subnormal guard makes a row of zeros give zeros, and not NaN."""
    x = torch.rand(4, 40)
    x[2] = 0
    check(lambda x: x / (x.sum(-1, keepdim=True) + 1e-40), x)


def test_token_sums_viewed_and_shifted():
    """A reduction may be viewed in a higher rank, and then sliced."""
    check(lambda x: x.sum(-1).view(2, 6, 1)[:, :-1], torch.randn(12, 32))


def test_sums_that_are_used_without_being_stored():
    """Each use has a sum of its own, so that nothing else asks for that sum in memory."""

    def uses(a, b, c, d, e):
        return (
            a.sum(-1).view(3, 4)[1],
            b.sum(-1).view(3, 4).t()[::2],
            c.sum(-1) ** 0,
            d.sum(-1)[:, None].expand(12, 5)[2:, 1:],
            e.sum(-1).view(2, 6).flip(1) - e[:, :7].sum(-1).view(6, 2).t(),
        )

    check(uses, *torch.randn(5, 12, 32).unbind())
