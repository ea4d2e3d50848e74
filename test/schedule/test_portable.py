"""Batches that were flattened for ``linalg.batch_matmul`` are planned with their own axes."""

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

from support.with_torch import assert_same, check


def products(q, k):
    """Attention with grouped heads, and products between reshapes that merge with the batch's."""
    shared = k[:, :2]
    regrouped = q.reshape(-1, 2, 2, *q.shape[2:])
    return (
        F.scaled_dot_product_attention(q, shared, shared * 2, enable_gqa=True),
        (q @ k.mT).flatten(0, 1),
        (regrouped @ regrouped.mT).reshape(-1, 4, q.shape[2], q.shape[2]),
        q[:, :, :1] @ k.mT,
    )


@pytest.mark.parametrize("schedule", [True, pytest.param(False, marks=pytest.mark.full)])
def test_values_of_batched_products(schedule):
    torch.manual_seed(0)
    axes, close = {0: Dim.DYNAMIC, 2: Dim.DYNAMIC}, {"rtol": 1e-4, "atol": 1e-4}
    q, k = torch.randn(2, 4, 20, 16), torch.randn(2, 4, 9, 16)
    compiled = check(products, q, k, dynamic=[axes, axes], schedule=schedule, **close)
    q, k = torch.randn(3, 4, 5, 16), torch.randn(3, 4, 33, 16)
    assert_same(compiled(q, k), products(q, k), **close)
