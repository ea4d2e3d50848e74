"""Weights of four and eight bits give eager's results, and stay that narrow in the IR."""

import re

import pytest
import torch

import torchlin
from support.scheduled import plan_of
from support.with_torch import Function, check, check_module

aten = torch.ops.aten


def largest_constant(module, *args):
    """Its number of elements, and their type."""
    found = re.findall(
        r"arith.constant .* : tensor<([\dx]+)x(\w+)>", str(torchlin.lower(module, args))
    )
    return max((torch.tensor([*map(int, s.split("x"))]).prod().item(), kind) for s, kind in found)


def test_pytorchs_product_of_four_bits():
    """80 rows are whole panels and a rest, on every CPU."""
    packed = aten._convert_weight_to_int4pack_for_cpu(torch.randint(16, (80, 64)).int(), 1)
    parameters, x = torch.rand(2, 80, 2) / 10, torch.randn(3, 64)

    def product(x, weights=packed):
        return aten._weight_int4pack_mm_for_cpu(x, weights, 32, parameters)

    check(lambda x, given: (product(x), product(x, given)), x, packed.clone(), rtol=1e-4, atol=1e-4)
    assert largest_constant(Function(product), x) == (80 * 32, "i8")
    assert "matmul_w4" in str(plan_of(Function(product), args=(x,)))


def _layers(*configurations):
    from torchao.quantization import quantize_

    layers = [torch.nn.Sequential(torch.nn.Linear(64, 64)) for _ in configurations]
    for layer, configuration in zip(layers, configurations, strict=True):
        quantize_(layer, configuration)
    return torch.nn.Sequential(*layers).eval()


@pytest.mark.parametrize(("bits", "size"), [(4, 64 * 32), (8, 64 * 64)])
def test_torchaos_weight_only_forms(bits, size):
    from torchao import quantization as ao
    from torchao.prototype.quantization.int4 import PrototypeInt4WeightOnlyConfig

    groups, skewed = ao.PerGroup(32), ao.MappingType.ASYMMETRIC
    if bits == 4:
        first = ao.IntxWeightOnlyConfig(torch.int4, groups, skewed)
        model = _layers(first, PrototypeInt4WeightOnlyConfig(32, set_inductor_config=False))
    else:
        options = [{}, {"granularity": groups}]
        model = _layers(*(ao.Int8WeightOnlyConfig(set_inductor_config=False, **x) for x in options))
    x = torch.randn(3, 64)
    check_module(model, x, rtol=1e-4, atol=1e-4)
    assert largest_constant(model, x) == (size, "i8")
    assert [step.kind for step in plan_of(model, args=(x,)).steps].count(f"matmul_w{bits}") == 2


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_weights_of_16_bit_floats_are_rounded_as_written(dtype):
    """A row of the identity picks one weight in each column, so the sums are exact."""
    from torchao.quantization.quant_primitives import dequantize_affine

    numbers, scale = torch.randint(-8, 8, (32, 64)).to(torch.int8), torch.rand(32, 2).to(dtype)

    def fn(one, many):
        weights = dequantize_affine(numbers, (1, 32), scale, None, torch.int8, output_dtype=dtype)
        return one @ weights.T, many @ weights.T, many @ numbers.T.to(dtype)

    args = torch.eye(64, dtype=dtype)[5:6], torch.eye(64, dtype=dtype)
    check(fn, *args, rtol=0, atol=0)
    assert [step.kind for step in plan_of(Function(fn), args=args).steps].count("matmul_w4") == 3


def test_blocks_along_several_axes():
    from torchao.quantization.quant_primitives import dequantize_affine

    def fn(numbers, scale, zero):
        return dequantize_affine(numbers, (2, 3), scale, zero, torch.int8)

    numbers, zero = (torch.randint(-99, 99, shape).to(torch.int8) for shape in ((4, 6), (2, 2)))
    check(fn, numbers, torch.rand(2, 2), zero)
