"""Each microkernel that this CPU has, against NumPy. Those for integers are exact."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from support.emulated import CPUS
from support.host import HOST
from support.scheduled import MACHINES, dynamic, plan_of, scheduled, windows
from support.with_onnx import assert_same, model, node
from torchlin_schedule import tuning
from torchlin_schedule.kernels.gemm.microkernels.dot_products import DOT_PRODUCTS, dot_product_for
from torchlin_schedule.machine import Machine

BY_INSTRUCTION = {f"{dot_product_for(each).name}-{each.lanes}": each for each in MACHINES}
if HOST.has("avx512bw"):
    BY_INSTRUCTION["pmaddubsw-16"] = Machine.with_features(["avx512f", "avx512bw"])
WITH_HEADROOM = {name: each for name, each in BY_INSTRUCTION.items() if "pmaddubsw" in name}
machines = st.sampled_from(list(BY_INSTRUCTION.values()))
channels = st.sampled_from([20, 4, 6, 11, 16, 27, 48, 67])
dtypes = st.sampled_from([np.uint8, np.int8])


def inputs_of(dtype, *shape):
    """Half are the largest byte, which brings sums of 16 bits near their limit."""
    limits, numbers = np.iinfo(dtype), np.random.default_rng(shape)
    x = numbers.integers(limits.min, limits.max, shape, dtype, True)
    return np.where(numbers.random(shape) < 0.5, dtype(limits.max), x)


def weights_of(spread, *shape):
    """A bell, as trained weights are, with a few at each end of the range."""
    numbers = np.random.default_rng(shape)
    w = numbers.normal(0, spread, shape) + numbers.choice(
        [0, -300, 300], shape, p=[0.99, 0.005, 0.005]
    )
    return w.clip(-128, 127).astype(np.int8)


def with_kernel(proto, machine, kind):
    compiled, used = scheduled(proto, machine)
    assert kind in used
    return compiled


@given(
    machines,
    windows(3),
    channels,
    channels,
    st.integers(1, 2),
    dtypes,
    st.sampled_from([20, 6, 35, 100]),
    st.booleans(),
)
def test_convolution(machine, window, depth, filters, groups, dtype, spread, is_dynamic):
    attributes, sizes = window
    x = inputs_of(dtype, 2, depth * groups, *sizes)
    w = weights_of(spread, (filters - 2) * groups, depth, *attributes["kernel_shape"])
    nodes = [node("ConvInteger", "x w z", group=groups, **attributes)]
    shapes = dynamic("x", x, [0, 2, 3, 4], is_dynamic)
    proto = model(nodes, {"x": x}, {"w": w, "z": dtype(77)}, shapes=shapes)
    expected = torchlin.compile(proto, threads=1, schedule=False)(x)
    assert_same(with_kernel(proto, machine, "convolution_i8")(x), [expected])


@pytest.mark.parametrize("instruction", DOT_PRODUCTS, ids=str)
def test_each_instruction_for_bytes(instruction, request):
    emulated = CPUS.values() if request.config.getoption("--full") else ()
    offered = [*MACHINES, *BY_INSTRUCTION.values(), *emulated]
    able = [each for each in offered if dot_product_for(each) == instruction]
    if not able:
        pytest.skip(f"this CPU has no {instruction.name}")
    x, w = inputs_of(np.uint8, 13, 75), weights_of(40, 75, 37) // 2
    proto = model([node("MatMulInteger", "x w")], {"x": x}, {"w": w})
    expected = x.astype(np.int32) @ w.astype(np.int32)
    for machine in dict.fromkeys(able):
        assert plan_of(proto, machine).steps[-1].choices[0].startswith(instruction.name)
        np.testing.assert_array_equal(scheduled(proto, machine)[0](x), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@given(
    st.sampled_from(MACHINES),
    st.sampled_from([(37, 450, 70), (1, 90, 150), (3, 700, 300), (200, 33, 5)]),
    st.sampled_from(["constant", "straight", "transposed"]),
    st.booleans(),
)
def test_each_element_type(dtype, machine, sizes, form, is_dynamic):
    """Whole numbers, whose sums are exact in any order. Those of 64 bits need all of them."""
    m, k, n = sizes
    most = 100 if np.dtype(dtype).itemsize == 4 else 2**20
    x = np.random.default_rng(0).integers(-most, most, (m, k)).astype(dtype)
    w = np.random.default_rng(1).integers(-most, most, (k, n)).astype(dtype)
    nodes, inputs = [node("MatMul", "x w")], {"x": x, "w": w}
    if form == "transposed":
        nodes, inputs = [node("Transpose", "t", "w"), *nodes], {"x": x, "t": w.T.copy()}
    constants = {"w": inputs.pop("w")} if form == "constant" else {}
    proto = model(nodes, inputs, constants, shapes=dynamic("x", x, [0], is_dynamic))
    got = with_kernel(proto, machine, "matmul")(*inputs.values())
    np.testing.assert_array_equal(got, x @ w, strict=True)


@given(st.sampled_from(MACHINES), dtypes, dtypes, st.sampled_from([3, 70]), st.booleans())
def test_bytes_that_no_instruction_takes_are_widened(machine, left, right, k, is_constant):
    x, w = inputs_of(left, 13, k), inputs_of(right, k, 37)
    inputs, constants = ({"x": x}, {"w": w}) if is_constant else ({"x": x, "w": w}, {})
    proto = model([node("MatMulInteger", "x w")], inputs, constants)
    compiled, kinds = scheduled(proto, machine)
    assert {"matmul", "matmul_i8"} & set(kinds)
    expected = x.astype(np.int32) @ w.astype(np.int32)
    np.testing.assert_array_equal(compiled(*inputs.values()), expected, strict=True)


def check_matmul(machine, x, w):
    x[0], x[1] = np.iinfo(x.dtype).max, np.iinfo(x.dtype).min
    proto = model([node("MatMulInteger", "x w")], {"x": x}, {"w": w})
    got = with_kernel(proto, machine, "matmul_i8")(x)
    assert_same(got, [x.astype(np.int32) @ w.astype(np.int32)])


@pytest.mark.parametrize(
    "name", [*BY_INSTRUCTION, *(pytest.param(cpu, marks=pytest.mark.full) for cpu in CPUS)]
)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_matmul_at_the_ends_of_the_range(name, dtype):
    w = weights_of(100, 301, 37)
    w[:, 0], w[:, 1] = 127, -128
    machine = (BY_INSTRUCTION | CPUS)[name]
    check_matmul(machine, inputs_of(dtype, 13, 301), w)
    if name in CPUS:  # Too few columns for a pass that shifts the inputs.
        check_matmul(machine, inputs_of(dtype, 13, 301), w[:, :7])


@pytest.mark.parametrize("name", WITH_HEADROOM)
@pytest.mark.parametrize("chain", [2, 3, 4])
def test_each_length_of_chain(monkeypatch, name, chain):
    """Column 0 fills a chain to its limit, and the next two go one weight past it."""
    monkeypatch.setattr(tuning, "CHAINS", [chain])
    monkeypatch.setattr(tuning, "MAGNITUDES_COST", math.inf)
    w = weights_of(25, 3, 119, 37)
    w[..., :3] = np.array([64, 64, -64]) // chain
    w[:, ::7, 1:3] += np.int8([3, -3])
    check_matmul(WITH_HEADROOM[name], inputs_of(np.uint8, 3, 13, 119), w)


@pytest.mark.parametrize("name", WITH_HEADROOM)
@given(st.integers(1, 20), channels, st.integers(2, 40), dtypes)
def test_weights_without_headroom_go_by_their_magnitudes(name, rows, depth, columns, dtype):
    x, w = inputs_of(dtype, rows + 1, depth), weights_of(200, depth, columns)
    w[:, 0], w[:, 1] = 127, -128
    proto = model([node("MatMulInteger", "x w")], {"x": x}, {"w": w})
    assert plan_of(proto, WITH_HEADROOM[name]).steps[-1].choices[0].startswith("magnitudes")
    check_matmul(WITH_HEADROOM[name], x, w)
