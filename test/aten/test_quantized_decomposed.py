"""PT2E's ``quantized_decomposed`` ops, and fake quantization, against eager PyTorch."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F

import torchlin
from support.quantized import accumulators, assert_within_one_step
from support.with_torch import Function, check

QD = torch.ops.quantized_decomposed
INT8, UINT8 = (-128, 127, torch.int8), (0, 255, torch.uint8)


def test_conversions_are_exact():
    torch.manual_seed(0)
    x = torch.cat([torch.randn(3, 16) * 3, torch.arange(-24, 24).reshape(3, 16) / 4], 1)
    scales, zeros = torch.tensor([0.5, 0.02, 0.1]), torch.tensor([3, 0, -5])

    def fn(x, scales, zeros):
        narrow, groups = (-8, 7, torch.int8), scales[:, None].repeat(1, 4)
        points = zeros[:, None].repeat(1, 4)
        a = QD.quantize_per_tensor(x, 0.5, 3, *narrow)
        b = QD.quantize_per_channel(x, scales.double(), zeros, 0, *INT8)
        c = QD.quantize_per_channel_group(x, groups, points, *narrow, 8)
        d = QD.quantize_per_token(x, scales[:, None], zeros[:, None], *INT8)
        e = QD.quantize_per_tensor(x.half(), 1e-4, 0, -(2**15), 2**15 - 1, torch.int16)
        return (
            a, b, c, d, e,
            QD.dequantize_per_tensor(a, 0.5, 3, *narrow, out_dtype=torch.float16),
            QD.dequantize_per_channel(b, scales, None, 0, *INT8),
            QD.dequantize_per_channel_group(c, groups, points, *narrow, 8, torch.float32),
            QD.dequantize_per_token(d, scales[:, None], zeros[:, None], *INT8, torch.float32),
            torch.fake_quantize_per_tensor_affine(x, 0.5, 3, 0, 255),
            torch.fake_quantize_per_tensor_affine(x, 0.001, 3, -1000, 1000),
            torch.fake_quantize_per_channel_affine(x, scales, zeros.int(), 0, -8, 7),
            torch._int_mm(a, b.t()),
            torch._weight_int8pack_mm(x, b, scales),
        )  # fmt: skip

    check(fn, x, scales, zeros)


@pytest.mark.full
def test_parameters_chosen_at_run_time():
    torch.manual_seed(0)
    weight = torch.randint(-128, 128, (5, 16), dtype=torch.int8)

    def fn(x):
        scale, zero = QD.choose_qparams.tensor(x, 0, 255, 1e-5, torch.uint8)
        ints = QD.quantize_per_tensor.tensor(x, scale, zero, *UINT8)
        real = QD.dequantize_per_tensor.tensor(ints, scale, zero, *UINT8)
        tokens = QD.choose_qparams_per_token_asymmetric(x, torch.int8)
        rows = QD.quantize_per_token(x, *tokens, *INT8)
        rows = QD.dequantize_per_token(rows, *tokens, *INT8, torch.float32)
        w = QD.dequantize_per_tensor(weight, 0.01, 0, *INT8)
        return (
            F.linear(real, w), F.linear(rows, w), scale, zero, *tokens,
            *QD.choose_qparams_symmetric.tensor(x, 0, 255, 1e-5, torch.uint8),
            QD.choose_qparams_per_token(x, torch.int8)[0].float(),
        )  # fmt: skip

    check(fn, torch.randn(4, 16) - 0.5, rtol=1e-4, atol=1e-4)


def test_a_maximum_equals_one_of_the_elements():
    """Folding the factor into the scale would round the maximum differently from the elements."""

    def fn(ints):
        x = QD.dequantize_per_tensor(ints, 0.0173, 140, *UINT8) * 0.37
        return x == x.amax(-1, keepdim=True), F.max_pool2d(x, 2, return_indices=True), x.argmax(1)

    torch.manual_seed(0)
    check(fn, torch.randint(0, 256, (1, 3, 8, 8), dtype=torch.uint8))


def test_layers_run_in_integers():
    torch.manual_seed(0)
    filters, rows = (torch.randint(-127, 128, s, dtype=torch.int8) for s in ((4, 3, 3, 3), (4, 8)))
    scales, bias = torch.rand(4) / 100 + 0.005, torch.randn(4)

    def fn(a, b):
        x, y = (
            QD.dequantize_per_tensor(a, 0.02, 140, *UINT8),
            QD.dequantize_per_tensor(b, 0.0313, -9, *INT8),
        )
        w, m = (QD.dequantize_per_channel(q, scales, None, 0, *INT8) for q in (filters, rows))
        results = (
            F.conv2d(x, w, bias, padding=1).relu(), F.linear(y, m, bias),
            F.hardtanh(x.add(y, alpha=2)), F.max_pool2d(x, 3, 2, 1),
            F.avg_pool3d(y[None], 3), F.adaptive_avg_pool2d(x, 1).flatten(1),
            torch.cat([x, y], 1), x.mean((2, 3), keepdim=True), y.mean(), x @ y.transpose(2, 3),
        )  # fmt: skip
        return [QD.quantize_per_tensor(r, 0.0713, 5, *INT8) for r in results]

    args = [
        torch.randint(low, high, (2, 3, 8, 8), dtype=dtype) for low, high, dtype in (UINT8, INT8)
    ]
    program = torch.export.export(Function(fn), tuple(args))
    assert set(accumulators(torchlin.lower(program))) == {"i32", "i8"}
    assert_within_one_step(torchlin.compile(program, threads=1)(*args), fn(*args))
