"""Loops and branches that work on tensors, and have no tensor that is needed as a result."""

import numpy as np

from support.plain import check_graph, check_plain, counting, with_and_without
from torchlin_conversion.iree_faults import control_flow

ONLY_CHECKS = """
func.func @main(%x: tensor<?xf32>, %n: tensor<i64>) -> tensor<i64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %count = tensor.extract %n[] : tensor<i64>
  %steps = arith.index_cast %count : i64 to index
  %some = arith.cmpi sgt, %steps, %c0 : index
  scf.if %some {
    %last = scf.for %i = %c0 to %steps step %c1 iter_args(%a = %x) -> tensor<?xf32> {
      %twice = arith.addf %a, %a : tensor<?xf32>
      scf.yield %twice : tensor<?xf32>
    }
    %got = tensor.extract %last[%c1] : tensor<?xf32>
    %eight = arith.constant 8.0 : f32
    %right = arith.cmpf oeq, %got, %eight : f32
    cf.assert %right, "wrong"
  }
  %total = scf.for %i = %c0 to %steps step %c1 iter_args(%sum = %zero) -> i64 {
    %whole = arith.fptosi %x : tensor<?xf32> to tensor<?xi64>
    %element = tensor.extract %whole[%i] : tensor<?xi64>
    %next = arith.addi %sum, %element : i64
    scf.yield %next : i64
  }
  %0 = tensor.from_elements %total : tensor<i64>
  return %0 : tensor<i64>
}"""


@with_and_without
def test_an_inner_loop_whose_stack_is_not_used(guarded, monkeypatch):
    if not guarded:
        monkeypatch.setattr(control_flow, "anchor_control", lambda *_: None)
    text = """g (float[p,q,r] x, int64 n, float[2] k) => (y)
        <int64[1] one = {1}, int64 three = {3}, bool on = {1}> {
      y = Loop(n, on, x) <body = outer (int64 i, bool go, float[?,?,?] h) => (again, h2) {
        u, rows = Loop(three, on, h) <body = inner (int64 j, bool go2, float[?,?,?] a)
            => (again2, a2, row) {
          again2 = Identity(go2)  a2 = Identity(a)  m = MatMul(a, k)  row = ReduceSum(m, one)
        }>
        again = Identity(go)  step = Cast<to = 1>(i)  h2 = Add(u, step)
      }>
    }"""
    check_graph(text, [counting(3, 4, 2), 2, np.float32([2, 3])], "control-flow", True)


def test_control_flow_that_gives_only_numbers():
    check_plain(ONLY_CHECKS, [counting(5), np.int64(3)], [np.int64(3)], "control-flow", True)
