"""A query that sees no key gives no NaN in the fused attention ops."""

import numpy as np
import pytest

from support.onnx_cases import Cases, Dynamic, Weight
from support.scheduled import plan_of

FILLS = [-np.inf, float(np.finfo(np.float32).min)]
WIDTH, PADDING = 32, 2


def left_padded(tokens, fill, dtype=np.float32):
    bias = np.zeros((1, 1, tokens, tokens), dtype)
    bias[..., :PADDING] = fill
    return bias


def grouped(c, x, bias, **options):
    tokens = bias.shape[-1]
    lengths = np.int32([tokens - 1]), Weight(np.int32(tokens))
    given = x, x, x, None, None, *lengths, None, None, None, bias
    return c.add("GroupQueryAttention", *given, outputs=3, num_heads=2, kv_num_heads=2, **options)


def projections(c):
    return Weight(c.floats(WIDTH, 3 * WIDTH) / 6), c.weight(3 * WIDTH)


def is_fused(c):
    """Whether each node has the attention kernel. That may take several steps, as many for each."""
    count = sum(step.kind == "attention" for step in plan_of(c.model()).steps)
    return count > 0 and count % len(c.nodes) == 0


@pytest.mark.parametrize("tokens", [4, 70])
@pytest.mark.parametrize("fill", FILLS)
def test_left_padding_is_as_in_onnx_runtime(tokens, fill):
    """The second layer would hand a padding token's NaN to every real token."""
    c = Cases()
    x, bias = c.floats(1, tokens, WIDTH), left_padded(tokens, fill)
    mask = np.int32([np.arange(tokens) >= PADDING])
    causal = {"num_heads": 2, "unidirectional": 1}
    grouped(c, grouped(c, x, bias)[0], bias)
    grouped(c, x, bias, local_window_size=3)
    if np.isfinite(fill):
        grouped(c, x, bias, softcap=5.0)
    (first,) = c.add("MultiHeadAttention", x, x, x, None, None, bias, **causal)
    c.add("MultiHeadAttention", first, first, first, None, mask, mask_filter_value=fill, **causal)
    c.add("Attention", x, *projections(c), None, None, bias, **causal)
    c.add("Attention", x, *projections(c), mask, mask_filter_value=fill, **causal)
    expected = c.expected()
    assert all(np.isfinite(y).all() for y in expected)
    c.check(expected)
    assert is_fused(c)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_zeros_where_onnx_runtime_has_nan(dtype):
    c = Cases()
    x, bias = c.floats(1, 20, WIDTH, dtype=dtype), left_padded(20, -np.inf, dtype)
    nothing = np.zeros((1, 20), np.int32)
    grouped(c, x, bias, softcap=5.0)
    c.add("MultiHeadAttention", x, x, x, None, None, bias.swapaxes(2, 3).copy(), num_heads=2)
    c.add("MultiHeadAttention", x, x, x, None, nothing, mask_filter_value=-np.inf, num_heads=2)
    expected = [np.nan_to_num(y) for y in c.expected()]
    assert not any(expected[n][:, :PADDING].any() for n in (0, 3, 4))
    c.check(expected, atol=4 * np.finfo(dtype).eps + 1e-5)
    assert is_fused(c)


@pytest.mark.parametrize("tokens", [1, 3, 40])
def test_dynamic_sizes_and_a_past(tokens):
    """The first sequence is all padding, and the second has it only in its past."""
    c = Cases()
    x = Dynamic(c.floats(2, tokens, WIDTH), "b", "n")
    past = [Dynamic(c.floats(2, 2, 5, WIDTH // 2), "b", None, "past") for _ in "kv"]
    terms = np.zeros((2, 1, tokens, tokens + 5), np.float32)
    terms[0] = terms[1, ..., :PADDING] = -np.inf
    bias = Dynamic(terms, "b", None, "n", "all")
    c.add("MultiHeadAttention", x, x, x, None, None, bias, *past, outputs=3, num_heads=2)
    c.check([np.nan_to_num(y) for y in c.expected()])
    assert is_fused(c)
