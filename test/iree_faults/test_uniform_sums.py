"""Sums whose terms IREE finds to be all the same."""

import numpy as np

import torchlin
from support.plain import check_graph, check_plain, counting, with_and_without
from support.with_onnx import model, node

ONES = """
func.func @main(%x: tensor<15xi32>) -> tensor<i32> {
  %one = arith.constant 1 : i32
  %start = arith.constant dense<0> : tensor<i32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
      iterator_types = ["reduction"]} ins(%x : tensor<15xi32>) outs(%start : tensor<i32>) {
  ^bb0(%unused: i32, %total: i32):
    %next = arith.addi %total, %one : i32
    linalg.yield %next : i32
  } -> tensor<i32>
  return %0 : tensor<i32>
}"""
FOLDED = """g (bool[3,40] m, int64[3,40] x, float[3,40] f) => (a, b, c, d, e, h)
    <int64[1] one = {1}, int64 two = {2}, float zero = {0}, int64[1] end = {4},
     int64[1] first = {0}, int64[4] pads = {4, 0, 0, 0}, float half = {0.5}> {
  n = Not(m)  all = Or(m, n)  ones = Cast<to = 7>(all)  a = ReduceSum(ones, one)
  twos = Clip(x, two, two)  b = ReduceSum(twos, one)
  flipped = BitwiseNot(x)  bits = BitwiseOr(x, flipped)  c = ReduceProd(bits, one)
  powers = Pow(f, zero)  d = ReduceSum(powers, first)
  padded = Pad(f, pads, half)  border = Slice(padded, first, end)  e = ReduceSum(border, one)
  same = Equal(x, x)  real = Cast<to = 1>(same)  turned = Transpose(real)  h = MatMul(real, turned)
}"""


@with_and_without
def test_a_constant_term(guarded):
    check_plain(ONES, [counting(15, dtype=np.int32)], [np.int32(15)], "uniform-sums", guarded)


@with_and_without
def test_terms_that_fold_to_a_constant(guarded):
    inputs = [counting(3, 40) % 3 == 0, counting(3, 40, dtype=np.int64), counting(3, 40)]
    check_graph(FOLDED, inputs, "uniform-sums", guarded)


def test_sums_of_data_stay_as_they_are():
    nodes = [node("MatMul", "x w", "m"), node("Relu", "m", "r"), node("Softmax", "r", "p")]
    nodes.append(node("LayerNormalization", "p s"))
    proto = model(nodes, {"x": counting(4, 8)}, {"w": counting(8, 16), "s": counting(16)})
    assert "opaque_zero" not in str(torchlin.lower(proto))
