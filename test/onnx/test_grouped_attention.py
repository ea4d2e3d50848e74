"""GroupQueryAttention and RotaryEmbedding, against ONNX Runtime."""

import numpy as np
import pytest

import torchlin
from support.onnx_cases import Cases, Dynamic, Weight
from support.with_onnx import assert_same, reference
from torchlin_conversion.report import LoweringError

HEADS = {"num_heads": 4, "kv_num_heads": 2}
DEPTH = 16


def tables(cases, pairs=DEPTH // 2):
    angles = cases.floats(12, pairs)
    return Weight(np.cos(angles)), Weight(np.sin(angles))


def operands(cases, tokens, cached, lengths, total=None):
    batch = len(lengths)
    new = [cases.floats(batch, tokens, heads * DEPTH) for heads in (4, 2, 2)]
    past = [None if cached is None else cases.floats(batch, 2, cached, DEPTH) for _ in "kv"]
    return [*new, *past, np.int32(lengths) - 1, np.int32(total or max(lengths))]


def add(cases, *given, outputs=3, **attributes):
    return cases.add("GroupQueryAttention", *given, outputs=outputs, **HEADS, **attributes)


def test_a_prompt_with_constant_lengths():
    c = Cases()
    add(c, *operands(c, 5, None, [5])[:5], Weight(np.int32([4])), Weight(np.int32(5)))
    c.check()


def test_one_model_takes_a_prompt_a_token_a_chunk_and_a_shared_buffer():
    c = Cases()
    given = operands(c, 3, 0, [3])
    new = [Dynamic(x, None, "tokens") for x in given[:3]]
    past = [Dynamic(x, None, None, "past") for x in given[3:5]]
    add(c, *new, *past, *given[5:], *tables(c), do_rotary=1)
    compiled = c.check()
    for step in (1, 3, [4]), (2, 4, [6]), (1, 9, [5]), (4, 9, [4]), (1, 0, [1]):
        inputs = [np.asarray(x) for x in operands(c, *step)]
        assert_same(compiled(*inputs), reference(c.model(), inputs))
    for step in (1, 3, [6]), (1, 6, [5], 3), (2, 3, [1], 5), (1, 3, [0], 4):
        with pytest.raises(torchlin.errors.RunError, match="seqlens_k does not fit"):
            compiled(*operands(c, *step))
    with pytest.raises(torchlin.errors.RunError, match="out of range for size 12"):
        compiled(*operands(c, 1, 12, [13]))


def test_sequences_of_different_lengths():
    c = Cases()
    given = operands(c, 1, 6, [3, 7])
    new = [Dynamic(x, "batch", "tokens") for x in given[:3]]
    past = [Dynamic(x, "batch", None, "past") for x in given[3:5]]
    add(c, *new, *past, Dynamic(given[5], "batch"), given[6], local_window_size=2)
    compiled = c.check()
    inputs = [np.asarray(x) for x in operands(c, 4, 0, [1, 4, 3])]
    (y, *present), (wanted, *cache) = compiled(*inputs), reference(c.model(), inputs)
    real = np.arange(4) <= inputs[5][:, None]  # The results for padding are not specified.
    assert_same([y[real], *present], [wanted[real], *cache])


@pytest.mark.full
def test_options():
    c = Cases()
    q, k, v, *rest = operands(c, 3, 2, [5])
    packed = np.concatenate([q, k, v], 2)
    add(c, packed, None, None, *rest, *tables(c), do_rotary=1, rotary_interleaved=1, scale=0.5)
    add(
        c,
        q,
        k,
        v,
        *rest,
        None,
        None,
        None,
        c.floats(1, 4, 3, 5),
        softcap=2.0,
        outputs=4,
        qk_output=1,
    )
    add(c, q, k, v, *rest, *[None] * 4, c.floats(4), outputs=4, qk_output=2, local_window_size=3)
    add(c, q, k, v, *rest, smooth_softmax=1)
    add(c, q, k, v, *rest, causal=0)
    add(c, q, k, v, *rest, *tables(c), np.int64([[7, 2, 9]]), do_rotary=1)
    add(c, *operands(c, 3, None, [2, 3]), *tables(c), np.int64([[4, 0, 0], [1, 1, 1]]), do_rotary=1)
    c.check()


@pytest.mark.full
def test_norms_of_queries_and_keys_and_half_precision():
    plain, fused = Cases(), Cases()
    given = [x.astype(np.float16) if np.ndim(x) > 1 else x for x in operands(plain, 2, 2, [4])]
    weights = [plain.floats(DEPTH, dtype=np.float16) for _ in "qk"]
    add(fused, *given, *[None] * 7, *weights, k_norm_epsilon=0.5)
    for n, epsilon in enumerate([1e-6, 0.5]):
        x = given[n].astype(np.float32).reshape(1, 2, -1, DEPTH)
        unit = x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)
        given[n] = (unit * weights[n]).reshape(1, 2, -1).astype(np.float16)
    add(plain, *given)
    fused.check(plain.expected(), rtol=1e-2, atol=1e-2)


def test_rotary_embedding():
    c = Cases()
    ids = np.int64([[3, 0, 11], [1, 2, 3]])
    c.add(
        "RotaryEmbedding", Dynamic(c.floats(2, 3, 32), "b", "n"), Dynamic(ids, "b", "n"), *tables(c)
    )
    c.add("RotaryEmbedding", c.floats(2, 2, 3, 16), np.int64([4]), *tables(c), interleaved=1)
    partial = {"num_heads": 2, "rotary_embedding_dim": 8}
    c.add("RotaryEmbedding", c.floats(2, 3, 32), ids, *tables(c, 4), **partial)
    c.check()


@pytest.mark.parametrize(
    ("attributes", "extra", "reason"),
    [
        ({"do_rotary": 1}, [], "needs cos_cache"),
        ({"k_quant_type": "PER_TENSOR"}, [], "quantized or sliding"),
        ({"causal": 0, "local_window_size": 2}, [], "local_window_size is invalid"),
        ({}, [*[None] * 9, np.int32([1])], "query_seqlens"),
    ],
)
def test_refusals(attributes, extra, reason):
    c = Cases()
    add(c, *operands(c, 1, 2, [3]), *extra, **attributes)
    with pytest.raises(LoweringError, match=reason):
        torchlin.lower(c.model())
