"""``quantize``: float weights that the schedule rounds, against NumPy in float64."""

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from support.emulated import CPUS
from support.scheduled import machines, plan_of, scheduled
from support.with_onnx import assert_same, model, node
from support.with_torch import Function
from torchlin_schedule.kernels.gemm.microkernels.dot_products import dot_product_for
from torchlin_schedule.machine import Machine

BITS = {"int8": 8, "int4": 4}
modes = pytest.mark.parametrize("quantize", BITS)


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def on_grid(rows, depth, bits, varies=True):
    """Rows that rounding leaves as they are: each group of 32 has its own power of two as step."""
    numbers = np.random.default_rng([rows, depth])
    most = 2 ** (bits - 1) - 1
    codes = numbers.integers(-most, most + 1, (rows, depth))
    codes[:, ::32] = -8 if bits == 4 else -127
    steps = numbers.choice([-1, 0.5, 2], (rows, depth if varies else 1)) / 2**bits
    return codes * (steps.repeat(32, 1)[:, :depth] if varies else steps)


def product(weights, rows="rows", dtype=np.float32):
    shapes = {"x": [rows, len(weights)]}
    x = {"x": np.zeros(1, dtype)}
    return model([node("MatMul", "x w")], x, {"w": weights.astype(dtype)}, shapes=shapes)


def check_exact(machine, quantize, depth, columns, rows, dtype, form):
    weights = on_grid(columns, depth, BITS[quantize], varies=quantize == "int4")
    is_transposed = form == "x transposed"
    gemm = {
        "plain": [node("Gemm", "x w", "p", transB=1)],
        "x transposed": [node("Gemm", "x w", "p", transA=1, transB=1)],
        "weights first": [node("Gemm", "w x", "t", transB=1), node("Transpose", "t", "p")],
    }[form]
    shapes = {"x": [rows or "rows", depth][:: -1 if is_transposed else 1]}
    inputs = {"x": np.zeros(1, dtype)}
    proto = model([*gemm, node("Relu", "p")], inputs, {"w": weights.astype(dtype)}, shapes=shapes)
    compiled, used = scheduled(proto, machine, quantize=quantize)
    is_native = dot_product_for(machine).is_native
    assert ("quantize" in used) == is_native
    if is_native or depth % 32 == 0:
        assert f"matmul_w{BITS[quantize]}" in used
    tolerance = max(2e-5, float(ml_dtypes.finfo(dtype).eps))
    for count in [rows] if rows else [0, 1, 2, 3, 13, 200]:
        x = on_grid(count, depth, 8)
        got = compiled(np.ascontiguousarray(x.T if is_transposed else x, dtype))
        assert_same(got, [np.maximum(x @ weights.T, 0).astype(dtype)], tolerance, tolerance)


@given(
    machines,
    st.sampled_from(list(BITS)),
    st.sampled_from([77, 64, 577, 1536, 2100]),
    st.sampled_from([43, 32, 200]),
    st.sampled_from([None, 1, 7, 200]),
    st.sampled_from([np.float32, ml_dtypes.bfloat16, np.float16]),
    st.sampled_from(["plain", "x transposed", "weights first"]),
)
def test_operands_on_the_grid_give_the_exact_product(
    machine, quantize, depth, columns, rows, dtype, form
):
    check_exact(machine, quantize, depth, columns, rows, dtype, form)


@pytest.mark.full
@modes
def test_arm_dot_products(quantize):
    check_exact(CPUS["neoverse-n1"], quantize, 77, 43, None, np.float32, "plain")


@modes
def test_the_error_is_that_of_rounding_and_stays_in_its_row(quantize):
    weights = randn(96, 40) * np.logspace(-20, 20, 40)
    weights[:, 7] = 0
    x = randn(20, 96) * np.logspace(-10, 10, 20, dtype=np.float32)[:, None]
    x[5] = 0
    compiled, _ = scheduled(product(weights), quantize=quantize)
    clean = compiled(x)
    of_x = np.abs(x).reshape(20, 3, 32).max(-1).repeat(32, 1) / 254
    of_w = np.abs(weights).max(0) / {"int8": 254, "int4": 7.7}[quantize] * np.ones((96, 1))
    bound = of_x @ np.abs(weights) + (np.abs(x) + of_x) @ of_w
    error = clean - x @ weights
    assert (np.abs(error) <= bound).all()
    sizes = np.outer(np.abs(x).max(1), np.abs(weights).max(0))
    assert np.std(error[sizes > 0] / sizes[sizes > 0]) < {"int8": 0.02, "int4": 0.15}[quantize]

    x[[1, 8, 19], [0, 50, 95]] = np.nan, np.inf, -np.inf
    is_finite = np.isfinite(x).all(1)
    np.testing.assert_array_equal(compiled(x)[is_finite], clean[is_finite])
    assert not np.isfinite(compiled(x)[~is_finite]).any()


@pytest.mark.parametrize(
    ("weights", "reason"),
    [
        (randn(200, 10), "200 by 10 weights are too few to gain"),
        (randn(16, 200), "16 by 200 weights are too few to gain"),
        (np.where(np.eye(64), np.inf, randn(64, 64)), "a weight is not finite"),
    ],
)
def test_some_products_stay_in_floats(weights, reason):
    plan = plan_of(product(weights), quantize="int8")
    assert [step.kind for step in plan.steps] == ["matmul"]
    assert f"(no int8 product: {reason})" in str(plan)


@modes
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_module_stores_only_codes_and_rounds_each_input_once(quantize, dtype):
    class Gated(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.gate = (torch.nn.Linear(256, 256, False, dtype=dtype) for _ in range(2))

        def forward(self, x):
            return self.up(x) * self.gate(x)

    x = torch.zeros(2, 5, 256, dtype=dtype)
    plan = plan_of(Gated(), Machine.with_features(["avx2"]), (x,), quantize=quantize)
    assert [step.kind for step in plan.steps] == ["quantize", *[f"matmul_w{BITS[quantize]}"] * 2]
    assert plan.weights.size <= 2 * 256 * 256 * (BITS[quantize] + 0.5) / 8


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_weights_from_torchao_keep_their_codes_and_meet_bytes(dtype, has_zeros):
    """Their rounding to 16 bits is dropped, but no other op on them is."""
    from torchao.quantization.quant_primitives import dequantize_affine

    codes = torch.randint(-8, 8, (40, 96)).to(torch.int8)
    zeros = torch.randint(-8, 8, (40, 3)).to(torch.int8) * has_zeros
    scales = (torch.rand(40, 3) / 8).to(dtype)

    def products(x):
        weights = dequantize_affine(codes, (1, 32), scales, zeros, torch.int8, output_dtype=dtype)
        return x @ weights.T, x @ (weights * weights).T

    x = torch.from_numpy(on_grid(5, 96, 8)).to(dtype)
    plan = plan_of(Function(products), Machine.with_features(["avx2"]), (x,), quantize="int8")
    first, second = (step.choices[0] for step in plan.steps if step.kind == "matmul_w4")
    assert "pmaddubsw" in first and "fma" in second
    tolerance = max(2 * torch.finfo(dtype).eps, 1e-5)
    got = torchlin.compile(Function(products), (x,), quantize="int8")(x)
    for ours, expected in zip(got, products(x), strict=True):
        assert (ours - expected).abs().max() <= tolerance * expected.abs().max()


@pytest.mark.parametrize("is_half", [True, False])
def test_only_a_model_in_16_bits_skips_rounding_its_dequantized_weights(is_half):
    """Two weights that are equal in bf16 cancel if they are rounded, and else leave their gap."""
    from torchao.quantization.quant_primitives import dequantize_affine

    codes = torch.zeros(32, 64, dtype=torch.int8)
    codes[:, 0], codes[:, 32] = 7, -4
    scales = torch.tensor([1 + 1 / 128, 1.765625]).bfloat16().repeat(32, 1)

    def product(x):
        weights = dequantize_affine(
            codes, (1, 32), scales, None, torch.int8, output_dtype=torch.bfloat16
        )
        return x @ weights.T.to(x.dtype)

    x = torch.ones(1, 64, dtype=torch.bfloat16 if is_half else torch.float32)
    assert (product(x) == 0).all()
    assert (torchlin.compile(Function(product), (x,))(x) == -is_half / 128).all()
