"""Products whose operands are both known only at run time, against NumPy."""

import ml_dtypes
import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from support.scheduled import MACHINES, machines, plan_of, scheduled
from support.with_onnx import model, node

flags, HOST, NARROW = st.booleans(), *MACHINES[:2]
halves = st.sampled_from([np.float32, np.float16, ml_dtypes.bfloat16])


def randn(*shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).standard_normal(shape).astype(dtype)


def operands(rows, depth, columns, turns, dtype=np.float32):
    a, b = randn(rows, depth, dtype=dtype), randn(depth, columns, dtype=dtype)
    given = [x.T.copy() if turn else x for x, turn in zip((a, b), turns, strict=True)]
    c = randn(columns, dtype=dtype)
    return dict(zip("abc", [*given, c], strict=True)), a.astype(float) @ b.astype(float) + c


def gemm(inputs, turns, dynamic=""):
    """``dynamic`` names some of the sizes m, k and n."""
    names = {"a": "km" if turns[0] else "mk", "b": "nk" if turns[1] else "kn", "c": "n"}
    shapes = {
        key: [n if n in dynamic else size for n, size in zip(names[key], x.shape, strict=True)]
        for key, x in inputs.items()
    }
    product = node("Gemm", "a b c", transA=int(turns[0]), transB=int(turns[1]))
    return model([product], inputs, shapes=shapes)


def check(machine, sizes, turns, dynamic, choice=None, dtype=np.float32):
    inputs, expected = operands(*sizes, turns, dtype)
    proto = gemm(inputs, turns, dynamic)
    if choice is not None:
        assert choice in str(plan_of(proto, machine))
    compiled, kinds = scheduled(proto, machine)
    got = compiled(*inputs.values())
    assert (got.dtype, got.shape, "copy" in kinds) == (dtype, expected.shape, False)
    tolerance = 3e-4 if dtype is np.float32 else 1e-2
    np.testing.assert_allclose(got.astype(float), expected, tolerance, tolerance)
    return compiled


@given(
    machines,
    st.tuples(st.integers(25, 700), st.integers(70, 900), st.integers(130, 300)),
    st.tuples(flags, flags),
    st.sampled_from(["", "m", "k", "n", "mkn"]),
    halves,
)
@example(HOST, (301, 797, 163), (True, False), "", np.float32)
@example(NARROW, (59, 411, 131), (False, True), "mkn", np.float32)
def test_blocks_are_packed_as_they_are_needed(machine, sizes, turns, dynamic, dtype):
    check(machine, sizes, turns, dynamic, None if "k" in dynamic else "packs", dtype)


def test_a_dynamic_depth_may_be_empty_or_long():
    turns = (False, True)
    compiled = check(HOST, (20, 9, 7), turns, "k", "packs")
    for depth in 0, 1, 2500:
        inputs, expected = operands(20, depth, 7, turns)
        np.testing.assert_allclose(compiled(*inputs.values()), expected, 3e-4, 3e-4)


@given(
    machines,
    st.tuples(st.integers(1, 4), st.integers(16, 600), st.integers(2, 700)),
    st.sampled_from(["", "k", "n", "kn"]),
    halves,
)
@example(HOST, (3, 203, 517), "", ml_dtypes.bfloat16)
def test_few_rows_meet_a_transposed_matrix_where_it_lies(machine, sizes, dynamic, dtype):
    check(machine, sizes, (False, True), dynamic, "B in place  gemv", dtype)


@given(
    machines,
    st.tuples(st.integers(1, 4), st.integers(330, 600), st.integers(310, 700)),
    flags,
    halves,
)
@example(HOST, (3, 403, 517), True, np.float32)
def test_few_rows_meet_a_large_matrix_where_it_lies(machine, sizes, turn, dtype):
    check(machine, sizes, (turn, False), "", "split-K", dtype)


def test_the_gradient_of_a_wide_layer_fits_in_scratch_memory():
    check(HOST, (3072, 512, 768), (True, False), "", "packs")
