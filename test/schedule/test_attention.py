"""Attention for few queries, grouped heads, and the keys that a mask hides, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import torchlin
from support.host import HOST
from support.scheduled import machines, plan_of, scheduled
from support.with_onnx import assert_same, model, node

LEAST = np.finfo(np.float32).min


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def expected(q, k, v, mask):
    """``mask`` is added in f32, which decides what a row with no visible key becomes."""
    k, v = (np.repeat(x.astype(np.float64), q.shape[1] // x.shape[1], 1) for x in (k, v))
    with np.errstate(invalid="ignore"):
        scores = (q.astype(np.float64) @ k.swapaxes(2, 3) * 0.25).astype(np.float32)
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        return (powers / powers.sum(-1, keepdims=True) @ v).astype(np.float32)


def written_out(inputs, keys_are_turned=False, shapes=None):
    """Attention as exporters write it, with repeated heads."""
    batch, heads, _, depth = inputs["q"].shape
    groups, features = inputs["v"].shape[1], inputs["v"].shape[3]
    nodes = [node("Transpose", "k", "rows", perm=[0, 1, 3, 2])] * keys_are_turned
    for name, source in ("k", "rows" if keys_are_turned else "k"), ("v", "v"):
        nodes += [node("Unsqueeze", f"{source} two", f"{name}1")]
        nodes += [node("Expand", f"{name}1 repeats", f"{name}2")]
        nodes += [node("Reshape", f"{name}2 {name}_shape", f"{name}3")]
    nodes += [node("Transpose", "k3", "k4", perm=[0, 1, 3, 2]), node("MatMul", "q k4", "dots")]
    nodes += [node("Mul", "dots scale", "scaled")]
    is_choice = inputs["mask"].dtype == bool
    nodes += [node(*("Where", "mask scaled never") if is_choice else ("Add", "scaled mask"), "s")]
    nodes += [node("Softmax", "s", "p"), node("MatMul", "p v3")]
    constants = {"two": [2], "repeats": [1, 1, heads // groups, 1, 1], "scale": np.float32(0.25)}
    constants |= {"k_shape": [batch, heads, -1, depth], "v_shape": [batch, heads, -1, features]}
    return model(nodes, inputs, constants | {"never": np.float32(-np.inf)}, shapes=shapes)


def causal(queries, keys, hidden, past=None):
    past = keys - queries if past is None else past
    sees = np.tri(queries, keys, past, bool)
    return sees if hidden is None else np.where(sees, 0, hidden).astype(np.float32)


@given(
    machines,
    st.integers(1, 3),
    st.integers(2, 200),
    st.sampled_from([3, 1, 4, 14]),
    st.sampled_from([20, 64, 16]),
    st.sampled_from([35, 64, 136]),
    st.booleans(),
)
@example(HOST, 2, 131, 5, 21, 136, True)
def test_few_queries(machine, queries, keys, group, depth, features, keys_are_turned):
    q, k = randn(2, 2 * group, queries, depth), randn(2, 2, keys, depth)
    mask = np.where(randn(2, 2 * group, queries, keys) > 0.5, -np.inf, 0).astype(np.float32)
    mask[0, 0, 0] = -np.inf  # A row with no key.
    mask[1, 0, -1, :-1] = -np.inf  # One whose first blocks have none.
    inputs = {"q": q, "k": k.swapaxes(2, 3) if keys_are_turned else k}
    inputs |= {"v": randn(2, 2, keys, features), "mask": mask}
    compiled, kinds = scheduled(written_out(inputs, keys_are_turned), machine)
    assert kinds.count("attention") == 2 and "matmul" not in kinds
    assert_same(compiled(*inputs.values()), [expected(q, k, inputs["v"], mask)])


@pytest.mark.parametrize(
    "hiddens",
    [pytest.param([None], marks=pytest.mark.full), [-np.inf, LEAST, -1e4, -20]],
    ids=["choice", "term"],
)
def test_skipping_hidden_keys_changes_no_result(hiddens):
    def operands(queries, keys, hidden):
        inputs = {"q": randn(1, 4, queries, 16), "k": randn(1, 2, keys, 16)}
        return inputs | {"v": randn(1, 2, keys, 24), "mask": causal(queries, keys, hidden)}

    shapes = {"q": [1, 4, "l", 16], "k": [1, 2, "s", 16], "v": [1, 2, "s", 24], "mask": ["l", "s"]}
    proto = written_out(operands(1, 1, hiddens[0]), shapes=shapes)
    assert "skips hidden keys" in str(plan_of(proto))
    compiled, _ = scheduled(proto)

    def check(inputs):
        assert_same(compiled(*inputs.values()), [expected(*inputs.values())])

    for hidden in hiddens:
        for queries, keys in (1, 1), (1, 200), (5, 64), (19, 300), (200, 200):
            check(operands(queries, keys, hidden))
        for name, value in ("v", np.nan), ("v", np.inf), ("k", np.nan), ("k", np.inf), ("k", 3e5):
            inputs = operands(200, 200, hidden)
            inputs[name][0, 1, 190, 3] = value
            check(inputs)
        inputs = operands(200, 200, hidden)
        inputs["mask"][3] = inputs["mask"][:, :130] = inputs["mask"][
            0, -1
        ]  # No key, and late ones.
        inputs["mask"][20, 170] = inputs["mask"][-1, -1]
        if hidden != -1e4:  # A whole row of that leaves too few digits to compare.
            check(inputs)


@pytest.mark.parametrize(
    "dtype",
    [
        ml_dtypes.bfloat16,
        *(pytest.param(x, marks=pytest.mark.full) for x in (np.float32, np.float16)),
    ],
)
def test_a_cache_is_read_only_as_far_as_it_is_filled(dtype):
    nodes = [node("TensorScatter", f"past_{x} {x} start", f"all_{x}") for x in "kv"]
    nodes += [node("Attention", "q all_k all_v mask", scale=0.25)]
    shapes = {"q": [1, 4, "l", 16], "k": [1, 2, "l", 16], "v": [1, 2, "l", 16], "mask": ["l", 512]}

    def operands(queries, start):
        inputs = {name: randn(1, 2, queries + n, 16)[:, :, n:] for n, name in enumerate("kv")}
        inputs |= {"q": randn(1, 4, queries, 16), "mask": causal(queries, 512, -np.inf, start)}
        inputs |= {f"past_{x}": randn(1, 2, 512 + n, 16)[:, :, n:] for n, x in enumerate("kv")}
        return {name: x.astype(dtype) for name, x in inputs.items()} | {"start": np.int64([start])}

    proto = model(nodes, operands(1, 0), outputs="y all_k all_v", shapes=shapes, opset=24)
    compiled = torchlin.compile(proto, state={"past_k": "all_k", "past_v": "all_v"}, threads=2)
    for queries, start in (1, 0), (1, 128), (3, 126), (70, 100):
        inputs = operands(queries, start)
        inputs["past_k"][:, :, 256:] = inputs["past_v"][:, :, 256:] = np.nan
        y, k, v = compiled(**inputs)
        np.testing.assert_array_equal(k[:, :, start : start + queries], inputs["k"])
        mask = inputs["mask"][:, :256].astype(np.float32)
        right = expected(inputs["q"], k[:, :, :256], v[:, :, :256], mask).astype(dtype)
        assert_same(y, [right], max(float(ml_dtypes.finfo(dtype).eps), 1e-4))


@pytest.mark.parametrize("sizes", [(150, 150), (2, 150)])
def test_a_mask_that_comes_from_positions_is_never_stored(sizes):
    """It is shared, cut from a wider one, and made in two stages."""
    queries, keys = sizes
    inputs = {"q": randn(2, 4, queries, 16), "k": randn(2, 2, keys, 16), "v": randn(2, 2, keys, 16)}
    inputs |= {"at": np.arange(keys - queries, keys)[:, None], "real": randn(2, 1, 1, 160) < 1}
    nodes = [node("LessOrEqual", "slots at", "earlier"), node("And", "earlier real", "sees")]
    nodes += [node("Where", "sees zero least", "wide"), node("Slice", "wide none keys last", "m")]
    nodes += [node("Attention", "q k v m", "h"), node("Attention", "h k v m")]
    constants = {"slots": np.arange(160), "zero": np.float32(0), "least": LEAST}
    constants |= {"none": [0], "keys": [keys], "last": [3]}
    proto = model(nodes, inputs, constants, opset=23)
    compiled, kinds = scheduled(proto)
    assert "elementwise" not in kinds
    q, k, v, at, real = inputs.values()
    mask = np.where((np.arange(160) <= at) & real, np.float32(0), LEAST)[..., :keys]
    assert_same(compiled(*inputs.values()), [expected(expected(q, k, v, mask), k, v, mask)])


@pytest.mark.parametrize("last", [0, -np.inf])
def test_a_constant_mask_is_stored_only_if_it_varies(last):
    inputs = {name: randn(1, 2, 70, 16) for name in "qkv"}
    mask = np.zeros((70, 70), np.float32)
    mask[-1, -1] = last
    proto = model([node("Attention", "q k v m")], inputs, {"m": mask}, opset=23)
    assert (plan_of(proto).weights.size >= mask.nbytes) == bool(last)
    assert_same(scheduled(proto)[0](*inputs.values()), [expected(*inputs.values(), mask)])
