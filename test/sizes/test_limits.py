"""Sizes whose arithmetic would overflow are errors, with either back end."""

import itertools
from operator import floordiv, mod

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import torchlin
from sizes.capped import outcomes
from sizes.graphs import both, graph, nothing, results
from sizes.operands import f, i
from torchlin.errors import LoweringError

#: A graph, inputs that fit and their result, then inputs that make a tensor too large.
TOO_LARGE = {
    "a shape that is data": (
        "g (int64[2] shape) => (y) { y = ConstantOfShape(shape) }",
        ([i([2, 3])], nothing(2, 3)),
        [i([2**31 - 1, 2**31 - 1])],
    ),
    "a tensor that is never stored": (
        "g (int64[2] shape) => (y) { x = ConstantOfShape(shape) y = ReduceMax<keepdims = 0>(x) }",
        ([i([2, 3])], 0),
        [i([2**32, 2**32])],
    ),
    "a tensor that is only measured": (
        "g (int64[2] shape) => (y) { x = ConstantOfShape(shape) y = Size(x) }",
        ([i([2**20, 2**28])], 2**48),
        [i([2**32, 2**32])],
    ),
    "a product of empty inputs": (
        "g (float[a,k] x, float[k,b] w) => (y) { p = MatMul(x, w) y = ReduceMax<keepdims=0>(p) }",
        ([nothing(3, 0), nothing(0, 3)], 0),
        [nothing(2**31, 0), nothing(0, 2**31)],
    ),
    "one size that is data": (
        "g (int64 stop) => (y) <int64 zero = {0}, int64 one = {1}> { y = Range(zero, stop, one) }",
        ([i(3)], [0, 1, 2]),
        [i(2**62)],
    ),
    "an empty input": (
        "g (float[a,0] x) => (y) { y = Shape(x) }",
        ([nothing(2**48, 0)], [2**48, 0]),
        [nothing(2**48 + 1, 0)],
    ),
    "a product of sizes": (
        """g (float[a,b] x) => (y) { n = Shape<end = 1>(x)  m = Mul(n, n)
            z = ConstantOfShape(m)  y = Shape(z) }""",
        ([nothing(3, 0)], [9]),
        [nothing(2**32, 0)],
    ),
    "only in the branch that is taken": (
        """g (float[a,b] x, bool square) => (y) { n = Shape<end = 1>(x)
            y = If(square) <
                then_branch = t () => (int64 p) {
                    s = Concat<axis = 0>(n, n)  z = ConstantOfShape(s)  p = Size(z) },
                else_branch = e () => (int64 q) { q = Size(x) }> }""",
        ([nothing(2**32, 0), np.array(False)], 0),
        [nothing(2**32, 0), np.array(True)],
    ),
    "a tensor that grows in a loop": (
        """g (float[a,b] x, int64 steps) => (y) {
            z = Loop(steps, "", x) <body = b (int64 n, bool go, float[?,?] old) => (bool on, new) {
                on = Identity(go)  new = Concat<axis = 0>(old, old) }>
            y = Shape(z) }""",
        ([nothing(1, 0), i(5)], [32, 0]),
        [nothing(1, 0), i(70)],
    ),
}


@both
@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_tensor_that_is_too_large_is_an_error(name, schedule):
    text, (fitting, wanted), excessive = TOO_LARGE[name]
    before, error, after = results(text, schedule, fitting, excessive, fitting)
    assert "too large" in error
    assert_array_equal(before, wanted)
    assert_array_equal(after, wanted)


@both
@pytest.mark.parametrize("offset", [2, -3, 100, -100, 2**31, 2**48])
def test_pads_that_are_data_shift_however_far(offset, schedule):
    text = """g (float[8,8] x, int64[2] shift) => (y) {
        back = Neg(shift)  pads = Concat<axis = 0>(shift, back)  y = Pad(x, pads) }"""
    x, wanted = f(8, 8), nothing(8, 8)
    for row in range(8):
        if 0 <= row - offset < 8:
            wanted[row, 1:] = x[row - offset, :-1]
    got, error = results(text, schedule, [x, i([offset, 1])], [x, i([2**61 + 1, 1])])
    assert_array_equal(got, wanted)
    assert "pads is out of range" in error


@pytest.mark.parametrize(
    "text",
    [
        "g () => (y) <int64[2] s = {4294967296, 4294967296}> { y = ConstantOfShape(s) }",
        "g () => (y) <int64[3] s = {4294967296, 0, 4294967296}> { y = ConstantOfShape(s) }",
        "g (float[1] x) => (y) <int64[1] s = {4611686018427387904}> { y = Expand(x, s) }",
        "g (float[4] x) => (y) <int64[2] p = {9223372036854775807, 9}> { y = Pad(x, p) }",
        "g (float[2147483648,0] x, float[0,2147483648] w) => (y) { y = MatMul(x, w) }",
        "g (float[4294967296,4294967296] x) => (y) { y = Identity(x) }",
        "g () => (y) <int64 a = {0}, int64 b = {4611686018427387904}, int64 c = {1}>"
        " { y = Range(a, b, c) }",
    ],
)
def test_static_sizes_that_overflow_are_refused(text):
    with pytest.raises(LoweringError, match="too large"):
        torchlin.lower(graph(text))


def test_layers_of_one_batch_share_one_check():
    text = """g (float[n,4] x, float[4,64] a, float[64,8] b) => (y) {
        h = MatMul(x, a)  r = Relu(h)  y = MatMul(r, b) }"""
    assert str(torchlin.lower(graph(text), guards=False)).count("cf.assert") == 1


def test_a_reshape_beside_an_empty_axis_never_gives_another_shape():
    text = """g (float[n,a] x, float[n,b] like) => (y) {
        shape = Shape(like)  y = Reshape<allowzero = 1>(x, shape) }"""
    got, error = results(text, True, [nothing(0, 3)] * 2, [nothing(0, 3), nothing(0, 5)])
    assert got.shape == (0, 3)
    assert "beside an empty axis" in error


@pytest.mark.parametrize(("op", "function"), [("floordiv", floordiv), ("remainder", mod)])
def test_integers_that_are_data_divide_without_a_trap(op, function, tmp_path):
    (tmp_path / "op.mlir").write_text(f"""!t = !torch.vtensor<[],si64>
        func.func @main(%x: !t, %y: !t) -> !t {{
          %a = torch.aten.Int.Tensor %x : !t -> !torch.int
          %b = torch.aten.Int.Tensor %y : !t -> !torch.int
          %c = torch.aten.{op}.int %a, %b : !torch.int, !torch.int -> !torch.int
          %z = torch.prim.NumToTensor.Scalar %c : !torch.int -> !t
          return %z : !t
        }}""")
    model = torchlin.compile(tmp_path / "op.mlir", threads=1)
    pairs = list(itertools.product([-(2**63), -7, -1, 2, 2**63 - 1], repeat=2))
    got = outcomes(lambda pair: int(model(*map(i, pair))), pairs)
    assert list(got) == [(function(*pair) + 2**63) % 2**64 - 2**63 for pair in pairs]
