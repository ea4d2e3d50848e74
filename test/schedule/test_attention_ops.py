"""Attention as an op gets the flash kernels at any size, type and mask: against PyTorch in f64."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import torchlin
from support.scheduled import MACHINES, compiled_for, machines, plan_of
from support.with_torch import Function
from torchlin.compiler.scheduling import planned

aten = torch.ops.aten
DYNAMIC = torch.export.Dim.DYNAMIC
pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")


def run(machine, function, inputs, axes=()):
    """Gives the results and the plan. ``axes`` has the dynamic ones of each input."""
    shapes = (tuple(dict.fromkeys(each, DYNAMIC) for each in axes),) if axes else None
    lowered = torchlin.lower(Function(function), tuple(inputs), dynamic_shapes=shapes, guards=False)
    schedule = planned(lowered.operation, machine)
    kinds = [step.kind for step in schedule.steps]
    assert "attention" in kinds and "matmul" not in kinds, str(schedule)
    results = compiled_for(machine, lowered, schedule)(*(x.numpy() for x in inputs))
    return [*map(torch.tensor, results if isinstance(results, tuple) else [results])], schedule


def assert_close(got, expected, dtype=torch.float32):
    tolerance = 1e-12 if dtype is torch.float64 else 1e-4
    torch.testing.assert_close(got, [x.to(dtype) for x in expected], rtol=tolerance, atol=tolerance)


@given(
    machines,
    st.tuples(st.integers(2, 150), st.integers(2, 150)),
    st.tuples(*[st.sampled_from([24, 1, 3, 8, 300])] * 2),
    st.sampled_from([torch.float32, torch.float64]),
    st.booleans(),
)
@example(MACHINES[0], (70, 131), (3, 300), torch.float32, False)
@example(MACHINES[0], (3, 131), (300, 5), torch.float64, False)
@example(MACHINES[0], (37, 70), (21, 37), torch.float32, True)
@example(MACHINES[-1], (2, 70), (21, 37), torch.float64, True)
def test_any_head_and_type(machine, lengths, features, dtype, is_dynamic):
    torch.manual_seed(0)
    q, k = (torch.randn(2, 2, n, features[0], dtype=dtype) for n in lengths)
    v = torch.randn(2, 1, lengths[1], features[1], dtype=dtype)
    mask = torch.ones(lengths, dtype=torch.bool).tril(9)
    mask[1] = False
    axes = [[2, 3], [2, 3], [2, 3], [0, 1]] if is_dynamic and 1 not in features else ()
    got, _ = run(machine, F.scaled_dot_product_attention, [q, k, v, mask], axes)
    expected = F.scaled_dot_product_attention(q.double(), k.double(), v.double(), mask)
    assert_close(got, [expected], dtype)


@given(machines, st.integers(2, 150), st.integers(2, 150), st.booleans())
@example(MACHINES[0], 67, 90, False)
@example(MACHINES[0], 3, 90, True)
def test_the_log_of_each_total(machine, queries, keys, is_dynamic):
    def attend(q, k, v, mask):
        return aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, attn_mask=mask)

    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, n, 16) for n in (queries, keys, keys)] + [
        torch.randn(queries, keys)
    ]
    inputs[3][1] = -math.inf
    got, _ = run(machine, attend, inputs, [[2], [2], [2], [0, 1]] * is_dynamic)
    assert_close(got, attend(*(x.double() for x in inputs)))


@pytest.mark.parametrize("queries", [300, 2])
def test_flex_attention_reads_no_hidden_block(queries):
    documents = torch.arange(400) // 150

    def sees(batch, head, i, j):
        return (documents[i] == documents[j]) & (j < 256) & (i != 1)

    def attend(q, k, v, bias):
        def biased(score, batch, head, i, j):
            return score.tanh() * 9 + bias[head, i - j + 400]

        return flex_attention(q, k, v, biased, blocks, enable_gqa=True, return_lse=True)

    torch.manual_seed(0)
    blocks = create_block_mask(sees, None, None, queries, 400, "cpu", BLOCK_SIZE=64)
    q, (k, v), bias = (
        torch.randn(2, 4, queries, 16),
        torch.randn(2, 2, 2, 400, 16),
        torch.randn(4, 800),
    )
    i, j = torch.arange(queries)[:, None], torch.arange(400)
    dots = q.double() @ k.double().repeat_interleave(2, 1).mT / 4
    scores = torch.where(sees(0, 0, i, j), dots.tanh() * 9 + bias[:, i - j + 400], -math.inf)
    y = scores.softmax(-1).nan_to_num() @ v.double().repeat_interleave(2, 1)
    v[:, :, 330:] = math.nan
    got, schedule = run(MACHINES[0], attend, [q, k, v, bias])
    assert "skips hidden blocks" in str(schedule)
    assert_close(got, [y, scores.logsumexp(-1)])


def test_a_slice_of_a_few_queries_moves_up_past_attention():
    weight = torch.randn(32, 32)

    def first(x, mask):
        return F.scaled_dot_product_attention(x @ weight, x, x, mask)[:, :, 0]

    inputs = torch.randn(2, 3, 80, 32), torch.randn(2, 1, 1, 80)
    steps = plan_of(Function(first), args=inputs).steps
    assert max(step.flops for step in steps) <= 4 * 2 * 3 * 80 * 32
    torch.testing.assert_close(
        torchlin.compile(Function(first), inputs)(*inputs), first(*inputs), rtol=1e-4, atol=1e-4
    )


def test_flex_attention_under_torch_compile_with_dynamic_sizes():
    def attend(q, k, v, blocks):
        return flex_attention(q, k, v, lambda score, b, h, i, j: score + (j - i) * h / 99, blocks)

    compiled = torch.compile(attend, backend="torchlin", dynamic=True, fullgraph=True)
    for length, size in (300, 128), (200, 128), (200, 32):
        near = create_block_mask(_is_near, None, None, length, length, "cpu", BLOCK_SIZE=size)
        inputs = *torch.randn(3, 2, 3, length, 16), near
        with torch.no_grad():
            assert_close([compiled(*inputs)], [attend(*inputs)])


def _is_near(batch, head, i, j):
    return (i - j).abs() < 50
