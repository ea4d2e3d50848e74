"""The kernels that sort, and their portable bodies, against NumPy and ONNX Runtime."""

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import torchlin
from support.host import HOST
from support.scheduled import by_portable_bodies, machines, plan_of, scheduled
from support.with_onnx import assert_same, model, node, reference
from support.with_torch import Function

LENGTHS = [1000, 2, 9, 64, 65, 129, 5000]
PATTERNS = ["random", "ties", "ascending", "descending", "extremes"]


def drawn(pattern, dtype, shape, axis):
    numbers = np.random.default_rng(shape)
    if pattern == "extremes":
        is_float = np.issubdtype(dtype, np.floating)
        limits = np.finfo(dtype) if is_float else np.iinfo(dtype)
        odd = (
            [np.nan, -np.nan, np.inf, -np.inf, -0.0, limits.smallest_subnormal] if is_float else []
        )
        return numbers.choice(np.array([limits.min, limits.max, 0, 1, *odd], dtype), shape)
    x = numbers.normal(0, 1 if pattern == "ties" else 1000, shape).round().astype(int).astype(dtype)
    if pattern in ("random", "ties"):
        return x
    return np.sort(x, axis) if pattern == "ascending" else np.flip(np.sort(x, axis), axis).copy()


def first_in_order(x, k, axis, largest):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis, "stable").take(range(k), axis)
    return [np.take_along_axis(x, order, axis), order]


@given(
    machines,
    st.sampled_from([np.float32, np.int64, np.float64, np.float16, np.int8, np.uint32]),
    st.sampled_from(LENGTHS),
    st.sampled_from([0.02, 1, 0, 0.3]),
    st.integers(0, 2),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["values indices", "values"]),
)
@example(HOST, np.int64, 5000, 1, 2, True, False, "values")
@example(HOST, np.float32, 5000, 0.002, 2, True, True, "values indices")
def test_top_k(machine, dtype, length, share, axis, largest, is_dynamic, outputs):
    shape = [3, 2]
    shape.insert(axis, length)
    k = np.array([max(int(share * length), 1)])
    x = drawn("random", dtype, shape, axis)
    nodes = [node("TopK", "x k", "values indices", axis=axis, largest=largest)]
    inputs = {"x": x, "k": k} if is_dynamic else {"x": x}
    shapes = {"x": ["a", "b", "c"]} if is_dynamic else None
    proto = model(nodes, inputs, None if is_dynamic else {"k": k}, outputs=outputs, shapes=shapes)
    compiled, kinds = scheduled(proto, machine)
    assert {"sort", "top_k"} & set(kinds)
    cases = [(drawn(pattern, dtype, shape, axis), k) for pattern in PATTERNS]
    if is_dynamic:
        cases += [(x, k * 0), (x, k * 0 + length), (x[:1, :1, :1], k * 0 + 1)]
    for run in compiled, by_portable_bodies(proto, machine):
        for x, count in cases:
            got = run(x, count) if is_dynamic else run(x)
            got = list(got) if isinstance(got, (list, tuple)) else [got]
            expected = first_in_order(x, count[0], axis, largest)[: len(got)]
            assert [(a.shape, a.dtype, a.tobytes()) for a in got] == [
                (a.shape, a.dtype, a.tobytes()) for a in expected
            ]


@given(
    machines,
    st.sampled_from([300, 1, 64, 65, 2000]),
    st.sampled_from([20, 1, 10**12]),
    st.sampled_from([0.5, None, 0.99, 2.0]),
    st.booleans(),
    st.booleans(),
)
def test_suppression(machine, count, most, least, centered, is_dynamic):
    numbers = np.random.default_rng(count)
    boxes = numbers.uniform(0, 10, (2, count, 4)).astype(np.float32)
    scores = numbers.permutation(6 * count).reshape(2, 3, count).astype(np.float32) / (6 * count)
    inputs = {"boxes": boxes, "scores": scores, "overlap": np.float32([0.3])}
    inputs |= {} if least is None else {"least": np.float32([least])}
    names = "boxes scores most overlap" + " least" * (least is not None)
    nodes = [node("NonMaxSuppression", names, center_point_box=centered)]
    shapes = {"boxes": ["b", "n", 4], "scores": ["b", "c", "n"]} if is_dynamic else None
    proto = model(nodes, inputs, {"most": np.array([most])}, shapes=shapes)
    compiled, kinds = scheduled(proto, machine)
    assert "suppression" in kinds
    for run in compiled, by_portable_bodies(proto, machine):
        assert_same(run(*inputs.values()), reference(proto, list(inputs.values())), 0, 0)


def test_the_distinct_values_of_integers_need_no_indices():
    x = torch.randint(-50, 50, (1000,))
    steps = plan_of(Function(torch.unique), args=(x,)).steps
    assert [step.choices for step in steps if step.kind == "sort"] == [["values only"]]
    torch.testing.assert_close(torchlin.compile(Function(torch.unique), (x,))(x), x.unique())


def test_equal_sorts_run_once_and_an_unused_one_never():
    def twice(x):
        x.topk(2)
        return x.sort().values + x.sort().values

    kinds = [step.kind for step in plan_of(Function(twice), args=(torch.randn(4, 99),)).steps]
    assert kinds == ["sort", "elementwise"]


def test_an_axis_too_long_for_an_entry_is_refused():
    nodes = [node("Expand", "x n", "long"), node("TopK", "long k", "y indices")]
    inputs = {"x": np.float32([1]), "n": np.array([5])}
    compiled = torchlin.compile(model(nodes, inputs, {"k": np.array([1])}))
    assert compiled(*inputs.values()) == [1]
    with pytest.raises(torchlin.TorchlinError, match=r"2\*\*32 elements or more"):
        compiled(inputs["x"], np.array([2**32]))
