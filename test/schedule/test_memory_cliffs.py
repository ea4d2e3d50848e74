"""Sizes at which a stored matrix of scores would take gigabytes. Only plans are made of those."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention.flex_attention import BlockMask, flex_attention

import torchlin
from support.scheduled import plan_of
from support.training import trained
from support.with_onnx import model, node
from support.with_torch import Function

LONG = 40_000
#: A few times the operands. One matrix of bools over LONG by LONG has 1,600 MB.
MOST_BYTES = 40 << 20


def assert_linear(schedule):
    (function,) = schedule.functions
    assert function.memory + schedule.weights.size < MOST_BYTES, str(schedule)


def causal(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def by_hand(q, k, v):
    at = torch.arange(q.shape[2])
    scores = (q @ k.mT / 4).masked_fill(at > at[:, None], -math.inf)
    return scores.softmax(-1) @ v


def flexible(q, k, v):
    documents = torch.arange(q.shape[2]) // 999
    count = math.ceil(q.shape[2] / 128)
    diagonal = torch.arange(count, dtype=torch.int32).expand(1, 1, count, count).mT
    blocks = BlockMask.from_kv_blocks(
        torch.ones(1, 1, count, dtype=torch.int32),
        diagonal,
        mask_mod=lambda b, h, i, j: documents[i] == documents[j],
        seq_lengths=(q.shape[2],) * 2,
        compute_q_blocks=False,
    )
    return flex_attention(q, k, v, lambda s, b, h, i, j: s + documents[(i - j).abs()], blocks)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize(
    "function, features, dtype",
    [
        (causal, 16, torch.float32),
        (causal, 4, torch.float64),
        (causal, 24, torch.bfloat16),
        (by_hand, 16, torch.float32),
        (by_hand, 3, torch.float32),
        (flexible, 16, torch.float32),
    ],
)
def test_long_attention(function, features, dtype):
    inputs = tuple(torch.zeros(1, 1, LONG, features, dtype=dtype) for _ in "qkv")
    assert_linear(plan_of(Function(function), args=inputs))


def test_long_attention_in_onnx():
    def zeros(*shape, dtype=torch.float32):
        return torch.zeros(shape, dtype=dtype).numpy()

    inputs = {name: zeros(1, LONG, 16) for name in "qkv"}
    inputs |= {"ends": zeros(1, dtype=torch.int64), "last": zeros(1, dtype=torch.int32)}
    heads = {"num_heads": 2, "domain": "com.microsoft"}
    standard = {"q_num_heads": 2, "kv_num_heads": 2, "softcap": 9.0, "softmax_precision": 11}
    nodes = [
        node("Attention", "q k v _ _ _ ends", "a", is_causal=1, **standard),
        node("MultiHeadAttention", "a k v _ last", "b", unidirectional=1, **heads),
        node(
            "GroupQueryAttention",
            "b k v _ _ last total",
            "y keys values",
            kv_num_heads=2,
            smooth_softmax=1,
            **heads,
        ),
    ]
    total = torch.tensor(LONG, dtype=torch.int32).numpy()
    assert_linear(plan_of(model(nodes, inputs, {"total": total}, opset=24)))


@pytest.mark.full
def test_attention_over_32768_keys_keeps_its_digits():
    q, k, v = torch.randn(3, 1, 1, 32769, 16)
    got = torchlin.compile(Function(causal), (q, k, v + 1))(q, k, v + 1)
    torch.testing.assert_close(got, causal(q, k, v + 1), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "query, key, value",
    [
        ((1, 4, 2000, 16),) * 3,
        ((2000, 7), (2000, 7), (2000, 20)),
        ((2, 1, 2, 2000, 9), (2000, 9), (2, 2000, 5)),
    ],
)
def test_training_stores_no_scores(query, key, value):
    inputs = [torch.randn(shape, requires_grad=True) for shape in (query, key, value)]
    plans = trained(causal, *inputs)
    assert all(
        x.buffer.size < 2000 * 2000 for plan in plans for step in plan.steps for x in step.writes
    )
