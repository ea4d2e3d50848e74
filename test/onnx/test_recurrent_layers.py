"""LinearAttention and ONNX Runtime's CausalConvWithState, against ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from support.onnx_cases import Cases, Dynamic
from support.scheduled import machines, scheduled
from support.with_onnx import assert_same, check_model, reference
from torchlin.errors import LoweringError


def attention(c, rule="gated_delta", heads=(2, 2, 2), depth=8, width=20, **options):
    """Adds a node with so many heads of queries, keys and values."""
    batch, length = 2, options.pop("length", 5)
    query, key, value = (
        c.floats(batch, length, n * size) / depth**0.5
        for n, size in zip(heads, (depth, depth, width), strict=True)
    )
    past = c.floats(batch, heads[2], depth, width) if options.pop("has_past", True) else None
    decay = -np.abs(c.floats(batch, length, heads[2] * options.pop("decays", 1)))
    beta = np.abs(c.floats(batch, length, options.pop("betas", heads[2]))) / 3
    gates = decay if "gated" in rule else None, beta if "delta" in rule else None
    operands = query, key, value, past, *gates
    given = (x if x is None or x is past else Dynamic(x, None, "n") for x in operands)
    sizes = {"q_num_heads": heads[0], "kv_num_heads": heads[2], "update_rule": rule}
    c.add("LinearAttention", *given, outputs=2, **sizes | options)


def test_each_rule_and_sharing_of_heads():
    c = Cases()
    attention(c, "linear", has_past=False, scale=0.3)
    attention(c, "gated", (4, 2, 2), decays=8, chunk_size=4)
    attention(c, "delta", (2, 4, 4), betas=1)
    attention(c, "gated_delta", (2, 2, 4), depth=7, width=70)
    c.check()


@given(machines, st.integers(1, 40), st.integers(1, 100), st.integers(1, 3))
def test_the_kernel_at_any_size(machine, depth, width, shared):
    c = Cases()
    attention(c, heads=(2 * shared, 2, 2), depth=depth, width=width, decays=depth)
    compiled, kinds = scheduled(c.model(), machine)
    assert "linear_attention" in kinds
    inputs = list(c.inputs.values())
    assert_same(compiled(*inputs), reference(c.model(), inputs), atol=1e-4)
    out, state = compiled(*(x if x.ndim == 4 else x[:, :0] for x in inputs))
    assert out.shape[1] == 0
    assert_same([state], [inputs[3]], 0, 0)


@pytest.mark.full
def test_the_portable_loop():
    c = Cases()
    attention(c, heads=(4, 2, 2))
    check_model(c.model(), list(c.inputs.values()), schedule=False)


@pytest.mark.full
def test_features_of_any_size():
    c = Cases()
    attention(c, heads=(4, 2, 2))
    c.shapes = {name: ["?"] * x.ndim for name, x in c.inputs.items()}
    c.check()


def test_causal_convolution_in_both_layouts():
    c = Cases()
    op, weights = "CausalConvWithState", (c.weight(24, 1, 4), c.weight(24))
    c.add(op, c.floats(1, 24, 5), *weights, c.floats(1, 24, 3), outputs=2, activation="silu")
    c.add(op, c.floats(2, 24, 1), weights[0], outputs=2, ndim=1, dilation=2)
    c.add(op, c.floats(2, 7, 4, 6), *weights, c.floats(2, 3, 4, 6), outputs=2, channels_last=1)
    c.check()


@pytest.mark.parametrize(
    "name",
    ["ndim", "state_window", "state_length", "state_update_capacity", "input_channels"],
)
def test_what_onnx_runtime_has_only_on_gpus_is_refused(name):
    c = Cases()
    c.add("CausalConvWithState", c.floats(1, 4, 5), c.weight(4, 1, 3), outputs=2, **{name: 2})
    with pytest.raises(LoweringError, match=r"ONNX Runtime"):
        torchlin.lower(c.model())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state_window": 2}, "state_window"),
        ({"update_rule": "other"}, "'other' is unknown"),
        ({"heads": (3, 2, 2)}, "a multiple of 2"),
        ({"heads": (4, 4, 2)}, "the sizes of the key"),
        ({"decays": 3}, "broadcast"),
    ],
)
def test_attention_that_does_not_fit_is_refused(options, message):
    attention(c := Cases(), **options)
    with pytest.raises(LoweringError, match=message):
        torchlin.lower(c.model())
