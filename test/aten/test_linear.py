import pytest
import torch

import torchlin
from support.with_torch import Function, check
from torchlin.errors import LoweringError

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def test_scaled_products_of_8_bit_floats():
    torch.manual_seed(0)
    a, b = (torch.randint(-4, 5, (16, 32)).float() for _ in range(2))

    def products(a, b, one, rows, columns, bias):
        small, other = a.to(E4M3), b.to(E4M3).t()
        return [
            torch._scaled_mm(small, other, one, one, bias, one, out_dtype=torch.float32),
            torch._scaled_mm(small, other, rows, columns, out_dtype=torch.bfloat16),
            torch._scaled_mm(small, other, one, one, None, one, E4M3).float(),
            torch._scaled_mm(small, other, one * 8, one).float(),
            torch._scaled_mm(a.to(E5M2), other, one, one, out_dtype=torch.float16),
        ]

    powers = 2.0 ** torch.randint(-2, 3, (2, 16))
    check(products, a, b, torch.tensor(2.0), powers[0, :, None], powers[1:], torch.randn(16))


def test_scales_of_blocks_are_refused():
    def product(a, scale):
        blocks = scale.to(torch.float8_e8m0fnu)
        return torch._scaled_mm(a.to(E4M3), a.to(E4M3).t(), blocks, blocks, None, None, torch.half)

    with pytest.raises(LoweringError, match="scales of blocks"):
        torchlin.lower(Function(product), (torch.ones(128, 128), torch.ones(512)))
