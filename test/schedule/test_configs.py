"""A GEMM gives the same results with any config, and each chosen one fits in scratch memory."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given, settings
from hypothesis import strategies as st

import torchlin
from support.scheduled import MACHINES, dynamic, machines, plan_of, scheduled
from support.with_onnx import assert_same, model, node, reference
from support.with_torch import Function
from torchlin_ir import emit
from torchlin_ir.abi import SCRATCH_BYTES
from torchlin_ir.size import Dim
from torchlin_schedule.emitting.executables import distinct_steps, kernel_module
from torchlin_schedule.errors import ConfigError
from torchlin_schedule.kernels.gemm.blocking import KLoop
from torchlin_schedule.kernels.gemm.config import Form, GemmProblem, choose, scratch_bytes
from torchlin_schedule.machine import Machine

EVERY_KIND = [
    Machine.with_features(features.split())
    for features in (
        "avx512f avx512bw avx512vnni avx2",
        "avx512f avx512bw avx2",
        "avx2 avxvnni",
        "avx2",
        "sse4.1",
        "neon dotprod",
        "neon",
    )
]
forced = st.fixed_dictionaries(
    {},
    optional={
        "mr": st.integers(1, 7),
        "nr": st.sampled_from([16, 32, 48]),
        "mc": st.integers(1, 60),
        "nc": st.integers(1, 130),
        "kc": st.integers(1, 200),
    },
)
ODD = {"mr": 5, "nr": 32, "mc": 11, "nc": 70, "kc": 40}


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@given(machines, forced, st.booleans())
@example(MACHINES[0], ODD, True)
def test_no_config_changes_a_bit_of_a_product_with_constant_weights(machine, sizes, is_dynamic):
    """Nor does the number of rows: one of them goes to the GEMV."""
    x, constants = randn(53, 1100), {"w": randn(1100, 150), "b": randn(150)}
    nodes = [node("MatMul", "x w", "m"), node("Add", "m b")]
    proto = model(nodes, {"x": x}, constants, shapes=dynamic("x", x, [0], is_dynamic))
    compiled = scheduled(proto, machine, gemm=sizes)[0]
    assert_same(compiled(x), reference(proto, [x]), 1e-4, 1e-3)
    np.testing.assert_array_equal(compiled(x), scheduled(proto, machine)[0](x))
    if is_dynamic:
        np.testing.assert_array_equal(compiled(x[7:8]), compiled(x)[7:8])


def every_form():
    """A product with each source of A and of B."""
    codes = np.random.default_rng(0).integers(0, 256, (70, 8, 16), np.uint8)
    constants = {"w": randn(40, 24, 3, 2), "q": codes, "s": np.abs(randn(70 * 8)) / 9}
    constants |= {"v": randn(256, 200), "i": codes.view(np.int8).reshape(128, 70) // 2}
    inputs = {"image": randn(2, 24, 9, 8), "a": randn(45, 256), "b": randn(256, 150)}
    inputs |= {"t": randn(256, 140), "u": codes.reshape(70, 128)}
    n_bits = {"domain": "com.microsoft", "K": 256, "N": 70, "bits": 4, "block_size": 32}
    nodes = [
        node("Conv", "image w", "y0", strides=[2, 1]),
        node("MatMul", "a b", "y1"),
        node("Gemm", "t b", "y2", transA=1),
        node("Gemm", "a a", "y3", transB=1),
        node("MatMulNBits", "a q s", "y4", **n_bits),
        node("Relu", "a", "r"),
        node("MatMul", "r v", "y5"),
        node("MatMulInteger", "u i", "y6"),
        node("MatMulNBits", "a q s", "y7", **n_bits, accuracy_level=4),
    ]
    return model(nodes, inputs, constants, outputs="y0 y1 y2 y3 y4 y5 y6 y7"), [*inputs.values()]


@given(machines, forced)
@example(MACHINES[0], ODD)
@example(MACHINES[-1], {"nc": 130, "kc": 20, "mc": 7})
@settings(max_examples=max(settings().max_examples // 3, 1))
def test_every_source_of_operands_takes_any_config(machine, sizes):
    proto, inputs = every_form()
    got = scheduled(proto, machine, gemm=sizes)[0](*inputs)
    assert_same(got[:-1], reference(proto, inputs)[:-1], 1e-4, 1e-3)
    assert_same(got[-1], [scheduled(proto, machine)[0](*inputs)[-1]], 1e-5, 1e-4)


def test_a_forced_config_is_in_the_plan_and_a_wrong_one_is_refused():
    proto = model([node("MatMul", "x w")], {"x": randn(53, 300)}, {"w": randn(300, 150)})
    assert "fma 5x32  mc=15 nc=96 kc=40" in str(plan_of(proto, gemm=ODD))
    with pytest.raises(ConfigError, match="no size 'mk'"):
        plan_of(proto, gemm={"mk": 4})


widths = st.sampled_from([64, 128, 384, 576, 768, 1024, 1536, 3072, 4096, 11008, 30522, 151936])
rows = st.sampled_from([1, 5, 49, 128, 197, 512, 3072, 4096, 50176, None]) | widths


@given(
    st.sampled_from(EVERY_KIND),
    st.sampled_from(Form),
    st.sampled_from(["f32", "f64"]),
    st.tuples(rows, widths, widths | rows),
    st.booleans(),
)
@example(EVERY_KIND[0], Form.PACKED, "f32", (3072, 768, 512), True)
@settings(max_examples=400)
def test_a_chosen_config_fits(machine, form, element, sizes, is_transposed):
    m, n, k = (size or Dim.of(None) for size in sizes)
    unit = {Form.DEQUANTIZED: 8, Form.GROUPS: 32, Form.NONZEROS: 8}.get(form, 1)
    if form not in (Form.PACKED, Form.IN_PLACE):
        k = min(sizes[2] or 64, 5000 if form is Form.NONZEROS else 2**20)
    loops = (KLoop(k, m if is_transposed else 1, n),)
    types = [element if unit == 1 else "f32"] * 2
    problem = GemmProblem(
        form, 1, m, n, loops, *types, a_size=m * k, a_is_transposed=is_transposed, k_unit=unit
    )
    assert scratch_bytes(problem, choose(problem, machine, {})) <= SCRATCH_BYTES


def check_traces(function, inputs, machine, is_dynamic):
    """Plans a function and emits its kernels, which takes their scratch. None is compiled."""
    inputs = tuple(torch.empty(shape) for shape in inputs)
    sizes = (tuple({0: torch.export.Dim.AUTO} for _ in inputs),) if is_dynamic else None
    module = torchlin.lower(Function(function), inputs, dynamic_shapes=sizes, guards=False)
    schedule = torchlin.compiler.scheduling.planned(module.operation, machine)
    with emit.stage(module.context):
        for step in distinct_steps(schedule.functions):
            assert kernel_module(step.kind, step, machine).verify()
    return {step.kind for step in schedule.steps}


every_kind = st.sampled_from(EVERY_KIND)
hidden = st.sampled_from([384, 768, 1024, 3072, 4096])


@given(every_kind, st.sampled_from([512, 2, 197, 4096]), hidden, hidden, st.booleans())
@example(EVERY_KIND[0], 512, 768, 3072, False)
def test_a_real_layer_and_its_gradients_are_planned(kind, tokens, inputs, outputs, is_dynamic):
    constant = torch.ones(outputs, inputs)

    def layer(x, w, slopes):
        return F.linear(x.relu(), constant), F.linear(x, w), slopes @ w, slopes.T @ x

    shapes = (tokens, inputs), (outputs, inputs), (tokens, outputs)
    assert "matmul" in check_traces(layer, shapes, kind, is_dynamic)


@given(
    every_kind,
    st.sampled_from([(64, 56), (3, 224), (256, 14), (512, 7), (1280, 16), (128, 512)]),
    st.sampled_from([64, 256, 512, 1280]),
    st.sampled_from([3, 1, 7]),
    st.integers(1, 2),
    st.booleans(),
)
def test_a_real_convolution_and_its_gradients_are_planned(
    kind, image, filters, taps, stride, is_dynamic
):
    (channels, side), options = image, {"stride": stride, "padding": taps // 2}
    constant = torch.ones(filters, channels, taps, taps)

    def layer(x, w):
        y = F.conv2d(x, w, **options)
        gradients = torch.ops.aten.convolution_backward(
            y,
            x,
            w,
            None,
            [stride] * 2,
            [taps // 2] * 2,
            [1, 1],
            False,
            [0, 0],
            1,
            [True, True, False],
        )
        return F.conv2d(x.relu(), constant, **options), *gradients[:2]

    shapes = (2, channels, side, side), constant.shape
    assert "convolution" in check_traces(layer, shapes, kind, is_dynamic)


@given(
    every_kind,
    st.sampled_from([128, 1, 191, 1500, 8192]),
    st.sampled_from([128, 4096]),
    st.sampled_from([256, 64, 80, 128]),
    st.booleans(),
)
@example(EVERY_KIND[0], 191, 4096, 256, False)
def test_real_attention_and_its_gradients_are_planned(kind, queries, keys, features, is_dynamic):
    def attend(q, k, v, slopes, peaks):
        backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward
        y = F.scaled_dot_product_attention(q, k, v)
        return y, *backward(slopes, q, k, v, y, peaks[..., 0], 0.0, False)

    lengths = queries, keys, keys, queries
    shapes = [*((2, 12, n, features) for n in lengths), (2, 12, queries, 1)]
    kinds = check_traces(attend, shapes, kind, is_dynamic)
    assert {"attention", "attention_gradient"} <= kinds
