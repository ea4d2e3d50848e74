"""Products with narrow weights, and products of few rows, against NumPy in float64."""

import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from onnx import helper
from support.emulated import CPUS
from support.host import HOST
from support.scheduled import machines, plan_of, scheduled
from support.with_onnx import assert_same, model, node
from torchlin_schedule.kernels.gemm.microkernels.dot_products import Vnni, Widening
from torchlin_schedule.machine import Machine

ROWS = [1, 2, 3, 4, 13, 200]
columns_ = st.sampled_from([43, 16, 17, 64, 100])


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def in_bytes(codes, bits):
    padded = np.pad(codes, [(0, 0), (0, -codes.shape[1] % (8 // bits))])
    fields = padded.reshape(len(codes), -1, 8 // bits) << np.arange(0, 8, bits)
    return fields.sum(-1).astype(np.uint8)


def rounded(x, size):
    """What ``accuracy_level`` 4 makes of the left operand."""
    groups = np.pad(x, [(0, 0), (0, -x.shape[1] % size)]).reshape(len(x), -1, size)
    step = np.abs(groups).max(-1, keepdims=True) / np.float32(127)
    return (np.rint(groups / step) * step).reshape(len(x), -1)[:, : x.shape[1]]


def n_bits(depth, columns, bits=4, block=32, zeros=None, level=0, codes=None, source="x"):
    """A MatMulNBits node, its constants, and its [depth, column] weights."""
    numbers, blocks = np.random.default_rng([depth, columns]), -(-depth // block)
    if codes is None:
        codes = numbers.integers(0, 2**bits, (columns, blocks * block))
    scales = randn(columns, blocks) / 2**bits / 4
    constants = {"q": in_bytes(codes, bits).reshape(columns, blocks, -1), "s": scales}
    zero = np.full(scales.shape, 2 ** (bits - 1))
    if zeros == "bytes":
        zero = numbers.integers(0, 2**bits, scales.shape)
        constants["z"] = in_bytes(zero, bits)
    elif zeros == "floats":
        zero = constants["z"] = (numbers.random(scales.shape) * 2**bits).astype(np.float32)
    weights = (codes - zero.repeat(block, 1)) * scales.astype(np.float64).repeat(block, 1)
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
    inputs = " ".join([source, *constants])
    return (
        node("MatMulNBits", inputs, "p", domain="com.microsoft", **sizes),
        constants,
        weights.T[:depth],
    )


def check(machine, nodes, constants, depth, expected, kinds, rows=None, dtype=np.float32):
    """For each of ``ROWS`` in one compiled model, or for a static number of ``rows``."""
    shapes = {"x": [rows or "rows", depth]}
    proto = model(nodes, {"x": np.zeros(1, dtype)}, constants, shapes=shapes)
    compiled, used = scheduled(proto, machine)
    assert set(kinds) <= set(used), used
    for count in [rows] if rows else ROWS:
        x = randn(count, depth).astype(dtype)
        tolerance = max(2e-5, float(ml_dtypes.finfo(dtype).eps))
        assert_same(compiled(x), [expected(x).astype(dtype)], tolerance, tolerance)
    return used


def check_n_bits(machine, depth, columns, bits, block, zeros, level, rows=None):
    product, constants, weights = n_bits(depth, columns, bits, block, zeros, level)
    constants["b"] = randn(columns)

    def expected(x):
        x = rounded(x, math.gcd(block, 32)) if level == 4 else x
        return np.maximum(x @ weights + constants["b"], 0)

    nodes = [product, node("Add", "p b", "a"), node("Relu", "a")]
    return check(machine, nodes, constants, depth, expected, [f"matmul_w{bits}"], rows)


@given(
    machines,
    st.integers(65, 600),
    columns_,
    st.sampled_from([4, 8, 2]),
    st.sampled_from([32, 16, 128]),
    st.sampled_from([None, "bytes", "floats"]),
    st.sampled_from([4, 0]),
    st.sampled_from([None, 1, 7, 70, 200]),
)
def test_blocks(machine, depth, columns, bits, block, zeros, level, rows):
    check_n_bits(machine, depth, columns, bits, block, zeros, level, rows)


@pytest.mark.parametrize(
    ("bits", "block", "zeros", "level"),
    [(4, 128, "bytes", 4), (2, 16, "floats", 4), (4, 32, "bytes", 0)],
)
def test_one_model_serves_any_number_of_rows(bits, block, zeros, level):
    used = check_n_bits(HOST, 384, 300, bits, block, zeros, level)
    assert level == 4 or "quantize" not in used


@pytest.mark.parametrize("bits", [4, 8])
def test_the_largest_sums_do_not_saturate(bits):
    product, constants, weights = n_bits(
        64, 16, bits, level=4, codes=np.full((16, 64), 2**bits - 1)
    )
    x = np.float32([[1], [-1], [0], [np.inf], [np.nan]]).repeat(64, 1)
    compiled = torchlin.compile(
        model([product], {"x": x}, constants, outputs="p", shapes={"x": ["n", 64]})
    )
    expected = np.where(np.isfinite(x), x, np.nan) @ weights
    assert_same(compiled(x), [expected.astype(np.float32)])
    for rows in slice(1, 2), slice(0):
        assert_same(compiled(x[rows]), [expected[rows].astype(np.float32)])


@pytest.mark.full
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_arm_dot_products(bits):
    assert "quantize" in check_n_bits(CPUS["neoverse-n1"], 128, 43, bits, 32, "bytes", 4)


@pytest.mark.parametrize("bits", [4, 8])
def test_vnni_and_wide_vectors(monkeypatch, bits):
    """With plain arithmetic in place of the one instruction, so that any CPU runs the rest."""

    def add_products(_, total, pairs):
        plain = Widening()
        for unsigned, signed in pairs:
            factors = plain.factors(unsigned, False), plain.factors(signed, True)
            total = plain.add_products(total, list(zip(*factors, strict=True)))
        return total

    monkeypatch.setenv("TORCHLIN_CACHE", "off")
    monkeypatch.setattr(Vnni, "add_products", add_products)
    machine = Machine(16, 32, ("avx512vnni", *["neon"] * HOST.is_arm))
    assert "quantize" in check_n_bits(machine, 128, 150, bits, 16, "bytes", 4)


def test_rounding_to_bytes_is_in_the_linalg():
    product, constants, weights = n_bits(80, 20, level=4)
    x = randn(3, 80)
    compiled = torchlin.compile(model([product], {"x": x}, constants, outputs="p"), schedule=False)
    assert_same(compiled(x), [(rounded(x, 32) @ weights).astype(np.float32)])


def dequantized(depth, columns, dtype, block, has_zeros, is_transposed=False):
    """DequantizeLinear in blocks along the depth, or for each column, and a product with it."""
    limits, numbers = ml_dtypes.iinfo(dtype), np.random.default_rng([depth, columns])
    shape = (-(-depth // block), columns) if block else (columns,)
    codes, zero = (
        numbers.integers(limits.min, limits.max + 1, s) for s in ((depth, columns), shape)
    )
    scales = randn(*shape) / limits.max / 8

    def spread(x):
        return x.repeat(block, 0)[:depth] if block else x

    weights = (codes - spread(zero) * has_zeros) * spread(scales).astype(np.float64)
    constants = {
        "q": codes.astype(dtype),
        "s": scales,
        **({"z": zero.astype(dtype)} if has_zeros else {}),
    }
    constants = {name: x.T if is_transposed else x for name, x in constants.items()}
    axis = int(is_transposed == bool(block))
    nodes = [node("DequantizeLinear", " ".join(constants), "w", axis=axis, block_size=block)]
    return [*nodes, node("Gemm", "x w", transB=is_transposed)], constants, weights


@given(
    machines,
    st.sampled_from([(77, 0), (128, 32), (576, 128), (2333, 0), (96, 16)]),
    columns_,
    st.sampled_from([ml_dtypes.int4, np.int8, np.uint8, ml_dtypes.uint4]),
    st.booleans(),
    st.booleans(),
)
def test_dequantize_before_a_product(machine, sizes, columns, dtype, has_zeros, is_transposed):
    nodes, constants, w = dequantized(sizes[0], columns, dtype, sizes[1], has_zeros, is_transposed)
    kinds = [f"matmul_w{ml_dtypes.iinfo(dtype).bits}"]
    check(machine, nodes, constants, sizes[0], lambda x: x @ w, kinds)


def test_weights_on_the_left_and_in_a_loop():
    (dequantize, _), constants, weights = dequantized(48, 48, np.int8, 16, True)
    x, steps = randn(48, 5), [node("MatMul", "t old", "new"), node("Identity", "going", "still")]
    given = [
        helper.make_tensor_value_info(*x)
        for x in [("n", 7, []), ("going", 9, []), ("old", 1, [48, 5])]
    ]
    results = list(map(helper.make_empty_tensor_value_info, ["still", "new"]))
    loop = node("Loop", "twice _ x", body=helper.make_graph(steps, "step", given, results))
    proto = model(
        [dequantize, node("Transpose", "w", "t"), loop], {"x": x}, constants | {"twice": 2}
    )
    compiled, used = scheduled(proto)
    assert "matmul_w8" in used
    assert_same(compiled(x), [(weights.T @ weights.T @ x).astype(np.float32)])


def test_what_no_kernel_takes_is_widened_beforehand():
    nodes, constants, weights = dequantized(64, 40, np.int8, 2, True)
    check(HOST, nodes, constants, 64, lambda x: x @ weights, ["matmul"], rows=5)
    plan = str(plan_of(model(nodes, {"x": randn(5, 64)}, constants)))
    assert "(no weight-only product: blocks of 2)" in plan


def test_products_of_one_operand_round_it_once():
    first, constants, weights = n_bits(64, 32, level=4, source="h")
    second, third = (n_bits(64, 32, level=4, source=name)[0] for name in "hx")
    second.output[0], third.output[0] = "r", "t"
    second.input[2], constants["twice"] = "twice", 2 * constants["s"]
    nodes = [node("Softsign", "x", "h"), first, second, third, node("Sum", "p r t")]

    def expected(x):
        return (3 * rounded(x / (1 + np.abs(x)), 32) + rounded(x, 32)) @ weights

    used = check(HOST, nodes, constants, 64, expected, [], rows=3)
    assert used.count("quantize") + used.count("reduce") == 2
    proto = model(nodes, {"x": randn(3, 64)}, constants)
    kinds = [step.kind for step in plan_of(proto, Machine.with_features(["avx2"])).steps]
    assert kinds.count("quantize") == 2 and "reduce" not in kinds


@pytest.mark.parametrize(
    ("scale", "size"), [(np.float32, 4), (np.float16, 2), (ml_dtypes.bfloat16, 2)]
)
def test_the_file_holds_the_codes_and_exact_scales(scale, size):
    product, constants, weights = n_bits(256, 64, level=4)
    exact, constants["s"] = constants["s"], constants["s"].astype(scale).astype(np.float32)
    weights *= (constants["s"].astype(np.float64) / exact).repeat(32, 1).T
    nodes = [product, node("Neg", "p")]
    assert plan_of(model(nodes, {"x": randn(1, 256)}, constants)).weights.size == 64 * 8 * (
        16 + size
    )
    check(HOST, nodes, constants, 256, lambda x: -rounded(x, 32) @ weights, [], rows=1)


@given(
    machines,
    st.integers(1, 300),
    st.sampled_from([300, 2, 17, 77, 1000]),
    st.sampled_from([np.float32, ml_dtypes.bfloat16, np.float16]),
    st.sampled_from([None, 1, 2]),
)
def test_few_rows_of_floats(machine, depth, columns, dtype, rows):
    weights = (randn(depth, columns) / 16).astype(dtype)
    nodes, wide = [node("MatMul", "x w", "p"), node("Neg", "p")], weights.astype(np.float64)
    check(
        machine,
        nodes,
        {"w": weights},
        depth,
        lambda x: -x.astype(np.float64) @ wide,
        ["matmul"],
        rows,
        dtype,
    )


def test_a_row_for_each_of_several_matrices():
    x, w = randn(3, 1, 200), randn(3, 200, 150) / 16
    compiled, _ = scheduled(model([node("MatMul", "x w")], {"x": x}, {"w": w}))
    assert_same(compiled(x), [x @ w])


TOKENS = np.array([0, 991, 992, 1002, 517])


def check_tied(nodes, constants, weights, bits):
    """``nodes`` look rows up as "h", and multiply them by the same table."""
    proto = model(nodes, {"tokens": TOKENS}, constants, outputs="h p", shapes={"tokens": ["n"]})
    rows = weights.T[TOKENS]
    assert_same(scheduled(proto)[0](TOKENS), [x.astype(np.float32) for x in (rows, rows @ weights)])
    assert plan_of(proto).weights.size < weights.size * (bits / 8 + 0.25)


def test_a_tied_table_of_packed_codes_is_stored_once():
    product, constants, weights = n_bits(256, 1003, block=64, source="h")
    look_up = node("GatherBlockQuantized", "e tokens s", "h", domain="com.microsoft", block_size=64)
    nodes = [node("Reshape", "q shape", "e"), look_up, product]
    check_tied(nodes, constants | {"shape": [1003, 128]}, weights, 4)


@pytest.mark.parametrize(("dtype", "block"), [(ml_dtypes.int4, 64), (np.uint8, 0)])
def test_a_dequantized_table_stays_narrow_and_is_stored_once(dtype, block):
    (dequantize, _), constants, weights = dequantized(128, 1003, dtype, block, True, True)
    nodes = [dequantize, node("Gather", "w tokens", "h"), node("Gemm", "h w", "p", transB=1)]
    check_tied(nodes, constants, weights, ml_dtypes.iinfo(dtype).bits)
