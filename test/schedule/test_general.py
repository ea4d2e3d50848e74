"""The general kernel, and the forms of Linalg that only other tools write, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from support.with_mlir import compile_text
from support.with_onnx import assert_same

RANDOM = np.random.default_rng(0)

TWO_RESULTS = """
func.func @main(%x: tensor<?x?x?xf64>, %start: tensor<?x?xf64>, %counts: tensor<?x?xi32>, %k: f64)
    -> (tensor<?x?xf64>, tensor<?x?xi32>) {
  %r:2 = linalg.generic {
      indexing_maps = [affine_map<(a, b, c) -> (a, b, c)>, affine_map<(a, b, c) -> (a, b floordiv 2, 0)>,
                       affine_map<(a, b, c) -> (c, a)>, affine_map<(a, b, c) -> (a, c)>],
      iterator_types = ["parallel", "reduction", "parallel"]}
      ins(%x, %x : tensor<?x?x?xf64>, tensor<?x?x?xf64>)
      outs(%start, %counts : tensor<?x?xf64>, tensor<?x?xi32>) {
  ^bb0(%v: f64, %half: f64, %total: f64, %count: i32):
    %scaled = arith.mulf %total, %k : f64
    %next = arith.addf %scaled, %v : f64
    %above = arith.cmpf ogt, %v, %half : f64
    %b = linalg.index 1 : index
    %more = scf.if %above -> i32 {
      %n = arith.index_cast %b : index to i32
      %sum = arith.addi %count, %n : i32
      scf.yield %sum : i32
    } else {
      scf.yield %count : i32
    }
    linalg.yield %next, %more : f64, i32
  } -> (tensor<?x?xf64>, tensor<?x?xi32>)
  return %r#0, %r#1 : tensor<?x?xf64>, tensor<?x?xi32>
}
"""  # noqa: E501


@given(st.lists(st.tuples(*[st.integers(0, 60)] * 3), min_size=3, max_size=8))
def test_any_loops_maps_and_body(shapes):
    """The steps of the reduction run in order, and round as they are written."""
    compiled = compile_text(TWO_RESULTS, threads=2)
    for a, b, c in shapes:
        x, start = RANDOM.standard_normal((a, b, c)), RANDOM.standard_normal((c, a))
        total, counts = start.T, np.ones((a, c), np.int32)
        for n in range(b):
            total, counts = total * 0.3 + x[:, n], counts + n * (x[:, n] > x[:, n // 2, :1])
        got = compiled(x, start, np.ones((a, c), np.int32), 0.3)
        assert_same(got, [total.T, counts.astype(np.int32)], 0, 0)


def test_other_tools_forms():
    """A product that adds to its output, functions of ``math``, and a division that would trap."""
    compiled = compile_text("""
    func.func @main(%a: tensor<5x7xf32>, %b: tensor<7x9xf32>, %c: tensor<5x9xf32>,
                    %n: tensor<3xi32>, %d: tensor<3xi32>) -> (tensor<5x9xf32>, tensor<3xi32>) {
      %m = linalg.matmul ins(%a, %b : tensor<5x7xf32>, tensor<7x9xf32>)
          outs(%c : tensor<5x9xf32>) -> tensor<5x9xf32>
      %s = math.sin %m : tensor<5x9xf32>
      %q = arith.divsi %n, %d : tensor<3xi32>
      return %s, %q : tensor<5x9xf32>, tensor<3xi32>
    }""")
    a, b, c = (RANDOM.standard_normal(shape, np.float32) for shape in [(5, 7), (7, 9), (5, 9)])
    got = compiled(a, b, c, np.int32([-7, -(2**31), 9]), np.int32([2, -1, -1]))
    assert_same(got, [np.sin(a @ b + c), np.int32([-3, -(2**31), -9])])
