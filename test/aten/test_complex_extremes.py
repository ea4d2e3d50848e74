"""Complex arithmetic on zeros, infinities, NaN and parts that nearly overflow."""

import math

import pytest
import torch

import torchlin
from support.with_torch import Function, assert_same


@pytest.mark.parametrize(
    ("dtype", "large", "exponent"), [(torch.complex64, 3e38, 89), (torch.complex128, 1e308, 710)]
)
def test_each_part_is_as_in_pytorch(dtype, large, exponent):
    def fn(a, b):
        return [torch.view_as_real(z) for z in (a * b, a / b, a.exp())] + [a.abs()]

    parts = [0, 1, -2, exponent, math.inf, -math.inf, math.nan]
    z = torch.tensor([complex(x, y) for x in parts for y in parts] + [large], dtype=dtype)
    a, b = z.repeat_interleave(len(z)), z.repeat(len(z))
    assert_same(torchlin.compile(Function(fn), (a, b), threads=1)(a, b), fn(a, b))
