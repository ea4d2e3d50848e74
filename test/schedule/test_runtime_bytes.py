"""Products of bytes where neither operand is constant. They are exact for any data."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from support.emulated import CPUS, RECENT_CPUS
from support.host import HOST
from support.scheduled import MACHINES, dynamic, scheduled
from support.with_onnx import assert_same, model, node
from torchlin_schedule.kernels.gemm.microkernels.dot_products import dot_product_for
from torchlin_schedule.machine import Machine

WITHOUT_VNNI = [Machine.with_features(["avx512f", "avx512bw"])] * HOST.has("avx512bw")
KINDS = list(itertools.product([np.uint8, np.int8], repeat=2))


def bytes_of(dtype, *shape):
    """Most are at an end of the range, where a sum in 16 bits would saturate."""
    limits = np.iinfo(dtype)
    numbers = np.random.default_rng(shape).integers(-400, 400, shape)
    return numbers.clip(limits.min, limits.max).astype(dtype)


def check(machine, kinds, sizes, transposes, is_dynamic):
    """[2, M, K] times [2, K, N]. A dynamic model also gets other sizes, down to 0."""

    def operands(m, depth, n):
        return bytes_of(kinds[0], 2, m, depth), bytes_of(kinds[1], 2, depth, n)

    def given_as(*arrays):
        pairs = zip(arrays, transposes, strict=True)
        return [np.ascontiguousarray(x.swapaxes(1, 2)) if turns else x for x, turns in pairs]

    inputs = dict(zip("ab", given_as(*operands(*sizes)), strict=True))
    nodes = [
        node("Transpose", name, name * 2, perm=[0, 2, 1] if turns else [0, 1, 2])
        for name, turns in zip("ab", transposes, strict=True)
    ]
    shapes = {}
    for name, x in inputs.items():
        shapes |= dynamic(name, x, [1, 2], is_dynamic)
    zeros = {"za": kinds[0](3), "zb": kinds[1](101)}
    proto = model([*nodes, node("MatMulInteger", "aa bb za zb")], inputs, zeros, shapes=shapes)
    compiled, used = scheduled(proto, machine)
    assert ("matmul_i8" in used) == dot_product_for(machine).is_native
    others = [(1, 1, 1), (3, 0, 5), (0, 4, 20), (9, 1603, 70)] if is_dynamic else []
    for each in sizes, *others:
        a, b = operands(*each)
        expected = (a.astype(np.float64) - 3) @ (b.astype(np.float64) - 101)
        assert_same(compiled(*given_as(a, b)), [expected.astype(np.int32)])


@given(
    st.sampled_from(MACHINES + WITHOUT_VNNI),
    st.sampled_from(KINDS),
    st.tuples(
        st.sampled_from([13, 1, 2, 130]),
        st.sampled_from([67, 1, 2, 3, 64, 1601, 9001]),
        st.sampled_from([43, 16, 64, 150]),
    ),
    st.tuples(st.booleans(), st.booleans()),
    st.booleans(),
)
def test_any_sizes_and_layouts(machine, kinds, sizes, transposes, is_dynamic):
    check(machine, kinds, sizes, transposes, is_dynamic)


@pytest.mark.parametrize("kinds", KINDS)
@pytest.mark.parametrize(
    "machine",
    [HOST, pytest.param(CPUS["neoverse-n1"], marks=pytest.mark.full)],
    ids=["host", "arm"],
)
def test_each_signedness(machine, kinds):
    check(machine, kinds, (13, 71, 43), (False, kinds[0] is np.int8), is_dynamic=False)


@pytest.mark.full
@pytest.mark.parametrize("kinds", KINDS)
def test_arm_matrix_instructions(kinds):
    transposes = False, kinds[0] is np.int8
    check(RECENT_CPUS["neoverse-v1"], kinds, (13, 75, 43), transposes, kinds[0] is kinds[1])


def test_int_mm():
    class Product(torch.nn.Module):
        def forward(self, x, w):
            return torch._int_mm(x, w.t())

    x, w = (torch.from_numpy(bytes_of(np.int8, rows, 200)) for rows in (24, 40))
    assert torch.equal(torchlin.compile(Product(), (x, w))(x, w), x.int() @ w.int().t())
