"""Weights that a model unpacks by hand stay narrow, or at worst are folded."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from support.scheduled import plan_of
from support.with_onnx import assert_same, model, node, reference
from support.with_torch import Function

K, N = 256, 96
AWQ_ORDER = [0, 4, 1, 5, 2, 6, 3, 7]


def words(*shape):
    return torch.randint(-(2**31), 2**31, shape).int()


def scales_of(group, dtype=torch.float32):
    return (torch.rand(K // group, N) / 99).to(dtype)


def fields(packed, bits, axis):
    """Unpacks int32 words along an axis of a matrix."""
    shifts = torch.arange(0, 32, bits, dtype=torch.int32).view([-1, 1][: 2 - axis])
    codes = (packed.unsqueeze(axis + 1) >> shifts).to(torch.int16 if bits == 8 else torch.int8)
    return (codes & 2**bits - 1).flatten(axis, axis + 1)


def stacked(bits=4, group=32):
    codes, scales = (
        torch.randint(256, (N, K // 2), dtype=torch.uint8),
        scales_of(group).T[..., None],
    )

    def weights():
        nibbles = torch.stack([codes & 15, codes >> 4], -1).view(N, -1, group)
        return ((nibbles.float() - 8) * scales).flatten(1).T

    return weights


def halves_as_floats(bits=4, group=32):
    codes, scales = torch.randint(256, (K // 2, N), dtype=torch.uint8), scales_of(group)

    def weights():
        joined = torch.cat([(codes % 16).float(), (codes // 16).float()])
        return joined * scales.repeat_interleave(group, 0)

    return weights


def assigned(bits=4, group=32):
    packed, scales = words(K * bits // 32, N), scales_of(group)

    def weights():
        codes = torch.zeros(K, N, dtype=torch.int32)
        for n in range(32 // bits):
            codes[n :: 32 // bits] = (packed >> bits * n) & 2**bits - 1
        return ((codes - 2 ** (bits - 1)).view(-1, group, N) * scales[:, None]).view(K, N)

    return weights


def gptq(bits=4, group=32, is_shuffled=False, dtype=torch.float32):
    packed, zeros = words(K * bits // 32, N), words(K // group, N * bits // 32)
    scales = scales_of(group, dtype)
    groups = (torch.randperm(K) if is_shuffled else torch.arange(K)).int() // group

    def weights():
        codes = fields(packed, bits, 0) - (fields(zeros, bits, 1) + 1)[groups.long()]
        return scales[groups.long()] * codes

    return weights


def gptq_in_order_of_activations(bits=4, group=32):
    return gptq(bits, group, is_shuffled=True)


def gptq_in_halves(bits=4, group=32):
    return gptq(bits, group, dtype=torch.float16)


def awq(bits=4, group=32):
    packed, zeros, scales = words(K, N // 8), words(K // group, N // 8), scales_of(group)

    def weights():
        order = torch.arange(N, dtype=torch.int32).view(-1, 8)[:, AWQ_ORDER].view(-1)
        codes, offsets = (fields(x, 4, 1)[:, order] for x in (packed, zeros))
        return (codes - offsets.repeat_interleave(group, 0)) * scales.repeat_interleave(group, 0)

    return weights


def codebook():
    packed, table = words(K // 8, N), torch.randn(16)
    return lambda: table[fields(packed, 4, 0).long()]


def steps_of_product(weights, rows=1):
    """Checks the values, and that no call makes a tensor of the weights' size."""
    x = torch.randn(rows, K).to(weights().dtype)
    module = Function(lambda x: x @ weights())
    plan = plan_of(module, args=(x,))
    assert all(step.flops < K * N or "matmul" in step.kind for step in plan.steps), str(plan)
    assert all(x.buffer.size < K * N for step in plan.steps for x in step.writes), str(plan)
    expected = (x.double() @ weights().double()).to(x.dtype)
    tolerance = 1e-4 if x.dtype is torch.float32 else 2e-3
    got = torchlin.compile(module, (x,))(x)
    torch.testing.assert_close(got, expected, rtol=tolerance, atol=tolerance)
    return [step.kind for step in plan.steps], plan


@pytest.mark.parametrize(
    "spelling",
    [stacked, halves_as_floats, assigned, gptq, gptq_in_order_of_activations, gptq_in_halves, awq],
)
def test_nibbles_stay_nibbles(spelling):
    torch.manual_seed(0)
    kinds, plan = steps_of_product(spelling())
    assert "matmul_w4" in kinds and plan.weights.size < K * N, str(plan)


@given(
    st.sampled_from([gptq_in_order_of_activations, gptq, assigned]),
    st.sampled_from([2, 8, 4]),
    st.sampled_from([K, 16, 64]),
    st.integers(1, 20),
)
def test_any_bits_and_groups(spelling, bits, group, rows):
    torch.manual_seed(0)
    kinds, plan = steps_of_product(spelling(bits, group), rows)
    assert f"matmul_w{bits}" in kinds, str(plan)


def test_a_codebook_is_folded():
    assert "matmul" in steps_of_product(codebook())[0]


def test_groups_of_unequal_sizes_are_not_widened_in_each_call():
    rng = np.random.default_rng(0)
    inputs = {"x": rng.standard_normal((1, K), np.float32)}
    constants = {"codes": rng.integers(256, size=(N, K // 32, 16), dtype=np.uint8)}
    constants["scales"] = rng.random((N, K // 32), np.float32)
    constants["groups"] = rng.integers(K // 32, size=K, dtype=np.int32)
    sizes = {"K": K, "N": N, "bits": 4, "block_size": 32}
    nodes = [node("MatMulNBits", "x codes scales _ groups", domain="com.microsoft", **sizes)]
    proto = model(nodes, inputs, constants)
    plan = plan_of(proto)
    assert all(x.buffer.size < K * N for step in plan.steps for x in step.writes), str(plan)
    assert_same(torchlin.compile(proto)(inputs["x"]), reference(proto, [inputs["x"]]), 1e-3)
