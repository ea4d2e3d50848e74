"""A bool is true if its byte is anything but 0, as in a mask of 0 and 255 viewed as bools."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import torchlin
from support.with_mlir import compile_text


def odd_mask(count):
    return torch.tensor([0, 1, 2, 255] * (count // 4), dtype=torch.uint8).view(torch.bool)


class Masks(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("few", odd_mask(4))
        self.register_buffer("many", odd_mask(400))

    def forward(self, x, given):
        masks = torch.cat([self.few, self.many]), self.few.repeat(101), given
        picked = [torch.where(mask, x, 0.0) for mask in masks]
        return *picked, self.many.float() + x[4:], self.many.sum(), given.sum(), ~given


@pytest.mark.parametrize("schedule", [True, False])
def test_inputs_and_constants(schedule):
    given = torch.ones(404), odd_mask(404)
    module = Masks()
    compiled = torchlin.compile(module, given, schedule=schedule)
    module.few, module.many = (x.view(torch.uint8) != 0 for x in (module.few, module.many))
    for _ in range(20):
        assert_close(compiled(*given), module(given[0], given[1].view(torch.uint8) != 0))


@pytest.mark.parametrize("schedule", [True, False])
def test_a_scalar(schedule):
    text = """func.func @main(%b: i1) -> i64 {
      %n = arith.extui %b : i1 to i64
      return %n : i64
    }"""
    compiled = compile_text(text, schedule=schedule)
    assert [compiled(np.array(n, np.uint8).view(bool)) for n in (0, 1, 2, 255)] == [0, 1, 1, 1]


def test_under_torch_compile():
    def pick(mask):
        return torch.where(mask, 1.0, 0.0)

    assert torch.compile(pick, backend="torchlin")(odd_mask(4)).tolist() == [0, 1, 1, 1]
