"""Sums over the differences of all pairs of rows run on the GEMM's loops."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from support.host import HOST
from support.scheduled import dynamic, machines, scheduled
from support.with_onnx import model, node


@given(
    machines,
    st.tuples(st.integers(5, 70), st.integers(8, 140), st.integers(2, 500)),
    st.sampled_from(
        [(np.float32, "ReduceSumSquare"), (np.float64, "ReduceSumSquare"), (np.float32, "ReduceL1")]
    ),
    st.booleans(),
)
@example(HOST, (33, 70, 401), (np.float32, "ReduceL1"), False)
@example(HOST, (33, 70, 64), (np.float32, "ReduceSumSquare"), True)
def test_rows_that_are_close_keep_their_digits(machine, sizes, kind, is_dynamic):
    m, n, k = sizes
    dtype, op = kind
    numbers = np.random.default_rng(sizes)
    a, b = (1000 + numbers.random(shape).astype(dtype) for shape in ([2, m, 1, k], [2, 1, n, k]))
    b[0, 0, 0], a[1, 1, 0, 1] = a[0, 0, 0], np.inf
    nodes = [node("Sub", "a b", "d"), node(op, "d last", "s"), node("Neg", "s")]
    shapes = dynamic("a", a, [1], is_dynamic) | dynamic("b", b, [2], is_dynamic)
    proto = model(nodes, {"a": a, "b": b}, {"last": [-1]}, shapes=shapes)
    compiled, kinds = scheduled(proto, machine)
    assert kinds == ["distances"]
    for rows in (m, 1, 0) if is_dynamic else (m,):
        gaps = np.abs(a[:, :rows].astype(np.float64) - b)
        exact = -(gaps if op == "ReduceL1" else gaps**2).sum(-1, keepdims=True)
        got = compiled(a[:, :rows], b)
        assert (got.shape, got.dtype) == (exact.shape, dtype)
        np.testing.assert_allclose(got, exact, rtol=1e-5)
