"""A tensor without elements costs no time, however long its other axes are."""

import pytest

from sizes.graphs import both, nothing, results

LONG, SIDE = 2**40 - 12345, 2**22 - 3

#: A graph, the shape of its input, and that of its result.
EMPTY = {
    "scan": ("(float[a,b] x) => (y) <int64 k = {0}> { y = CumSum(x, k) }", (LONG, 0), (LONG, 0)),
    "sort": ("(float[a,b] x) => (y) <int64[1] k = {2}> { y, z = TopK(x, k) }", (0, LONG), (0, 2)),
    "search": ("(float[a,b] x) => (y) { y = NonZero(x) }", (LONG, 0), (2, 0)),
    "transform": (
        '(float[a,b,1] x) => (y) <int64 k = {1}> { y = DFT(x, "", k) }',
        (0, LONG, 1),
        (0, LONG, 2),
    ),
    "elimination": ("(float[a,b,b] x) => (y) { y = Det(x) }", (0, SIDE, SIDE), (0,)),
    "product": ("(float[a,b,b] x) => (y) { y = MatMul(x, x) }", (LONG, 0, 0), (LONG, 0, 0)),
    "recurrence": (
        "(float[a,b,1] x) => (y) <float[1,1,1] w = {1}> { y = RNN<hidden_size = 1>(x, w, w) }",
        (LONG, 0, 1),
        (LONG, 1, 0, 1),
    ),
    "subgraph": (
        """(float[a,b] x) => (y) {
            y = Scan<num_scan_inputs = 1, body = b (float[?] r) => (q) { q = Neg(r) }>(x) }""",
        (LONG, 0),
        (LONG, 0),
    ),
}


@both
@pytest.mark.parametrize("name", EMPTY)
def test_it_returns_at_once(name, schedule):
    text, shape, wanted = EMPTY[name]
    (got,) = results(f"g {text}", schedule, [nothing(*shape)])
    assert getattr(got, "shape", got) == wanted
