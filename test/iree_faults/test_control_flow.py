"""Loops and branches outside kernels."""

import re

import numpy as np
import pytest

import torchlin
from support.plain import Fault, check_graph, check_plain, counting, with_and_without
from support.with_onnx import model, node
from torchlin_conversion.iree_faults import guard_for_iree
from torchlin_conversion.iree_faults.opaque import Opaque

X = counting(4, 5)
GUARD = "control-flow"

INTO_AN_OUTER_TENSOR = """
func.func @main(%x: tensor<3xf32>, %one: tensor<1xf32>) -> tensor<3xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %outer = arith.negf %x : tensor<3xf32>
  %0 = scf.for %i = %c0 to %c3 step %c1 iter_args(%total = %x) -> tensor<3xf32> {
    %changed = tensor.insert_slice %one into %outer[%i] [1] [1] : tensor<1xf32> into tensor<3xf32>
    %next = arith.addf %total, %changed : tensor<3xf32>
    scf.yield %next : tensor<3xf32>
  }
  return %0 : tensor<3xf32>
}"""
TENSOR_MOVES = """
func.func @main(%x: tensor<?xf32>, %n: tensor<i64>) -> tensor<?xf32> {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %steps = tensor.extract %n[] : tensor<i64>
  %0:2 = scf.while (%i = %steps, %a = %x) : (i64, tensor<?xf32>) -> (tensor<?xf32>, i64) {
    %going = arith.cmpi sgt, %i, %zero : i64
    scf.condition(%going) %a, %i : tensor<?xf32>, i64
  } do {
  ^bb0(%b: tensor<?xf32>, %j: i64):
    %next = arith.subi %j, %one : i64
    %twice = tensor.concat dim(0) %b, %b : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %next, %twice : i64, tensor<?xf32>
  }
  return %0#0 : tensor<?xf32>
}"""
SWAPPING_FOR = """
func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>, %n: tensor<i32>) -> tensor<?xf32> {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %steps = tensor.extract %n[] : tensor<i32>
  %0:2 = scf.for %i = %zero to %steps step %one iter_args(%a = %x, %b = %y)
      -> (tensor<?xf32>, tensor<?xf32>) : i32 {
    %sum = tensor.concat dim(0) %a, %b : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %b, %sum : tensor<?xf32>, tensor<?xf32>
  }
  return %0#1 : tensor<?xf32>
}"""


def test_a_size_grows_from_step_to_step():
    text = """g (float[1,5] x, float[5,5] w, int64 n) => (y) <bool on = {1}> {
      y = Loop(n, on, x) <body = step (int64 i, bool go, float[?,5] a) => (again, a2) {
        again = Identity(go)  longer = Concat<axis = 0>(a, x)
        once = MatMul(longer, w)  a2 = MatMul(once, w)
      }>
    }"""
    check_graph(
        text, [X[:1], np.eye(5, k=1, dtype="f4") - np.eye(5, k=-4, dtype="f4"), 19], GUARD, True
    )


@with_and_without
def test_a_branch_gives_two_tensors(guarded):
    text = """g (float[p,q] x, bool c) => (y) {
      a, b = If(c) <then_branch = yes () => (t, u) { t = Neg(x)  u = Concat<axis = 0>(t, t) },
                    else_branch = no () => (e, f) { e = Identity(x)  f = Identity(x) }>
      y = Concat<axis = 0>(a, b)
    }"""
    check_graph(text, [X + 1, True], GUARD, guarded)


@with_and_without
def test_a_step_gives_two_tensors(guarded):
    text = """g (float[p,q] x, int64 n) => (y, rows) <bool on = {1}> {
      y, rows = Loop(n, on, x) <body = step (int64 i, bool go, float[?,?] a) => (again, a2, row) {
        again = Identity(go)  a2 = Add(a, x)  row = Neg(a)
      }>
    }"""
    check_graph(text, [counting(2, 3), 3], GUARD, guarded)


@pytest.mark.full
@with_and_without
def test_three_dynamic_states(guarded):
    text = """g (int64 n, float[p,q,r] x, float[1,1,?] k) => (y) <bool on = {1}> {
      y, u, v, rows = Loop(n, on, x, x, x) <body = step (int64 i, bool go,
          float[?,?,?] a, float[?,?,?] b, float[?,?,?] c) => (again, a2, b2, c2, row) {
        again = Identity(go)  d = Sub(a, k)  b2 = Sub(d, b)  a2 = Neg(b2)  c2 = Neg(d)
        row = Transpose<perm = [2, 0, 1]>(b)
      }>
    }"""
    check_graph(text, [2, counting(4, 2, 5), counting(1, 1, 5)], GUARD, guarded)


@with_and_without
def test_a_step_writes_into_an_outer_tensor(guarded):
    inputs = [np.float32([1, 2, 3]), np.float32([10])]
    check_plain(
        INTO_AN_OUTER_TENSOR, inputs, [np.float32([9, 8, 7])], GUARD if guarded else None, guarded
    )


def test_a_tensor_has_two_positions_in_a_while():
    check_plain(TENSOR_MOVES, [X[1], np.int64(2)], [np.tile(X[1], 4)], GUARD, True)


def test_a_for_carries_dynamic_sizes():
    check_plain(SWAPPING_FOR, [X[0], X[1], np.int32(3)], [X[[0, 1, 1, 0, 1]].ravel()], GUARD, True)


@with_and_without
def test_kernels_before_and_after_a_loop(guarded):
    text = """g (float[4,5] x, int64 n) => (y, best) <bool on = {1}> {
      p = Abs(x)  q = Neg(x)
      u, v = Loop(n, on, p, q) <body = step (int64 i, bool go, float[4,5] a, float[4,5] b)
          => (again, a2, b2) { again = Identity(go)  a2 = Add(a, a)  b2 = Sub(b, a) }>
      y = Sum(u, v, p)  best = ArgMax(p)
    }"""
    check_graph(text, [X, 3], GUARD, guarded)


@pytest.mark.full
def test_a_batch_of_one_is_stacked():
    text = """g (int64 n, float[1,16] x) => (last, y) <bool on = {1}> {
      last, y = Loop(n, on, x) <body = step (int64 i, bool go, float[1,16] h)
          => (again, next, row) {
        again = Identity(go)  next = Add(h, x)  row = Identity(next)
      }>
    }"""
    check_graph(text, [3, counting(1, 16)], GUARD, True)


@with_and_without
def test_no_block_has_arguments_of_two_widths(guarded, tmp_path, monkeypatch):
    """IREE makes one from the guard's own copies, unless they have their marks."""
    if not guarded:
        monkeypatch.setattr(Opaque, "mark", Opaque.zero)
    text = """g (float[7,q] x, float[7,s] z, bool c) => (y) {
      y = If(c) <then_branch = yes () => (t) { t = Softsign(x) },
                 else_branch = no () => (e) { e = Relu(z) }>
    }"""
    flag = f"--iree-vm-bytecode-source-listing={tmp_path / 'vm.mlir'}"
    check_graph(text, [counting(7, 2), counting(7, 3), False], GUARD, True, [flag])
    blocks = re.findall(r"^ *\^bb\d+\(.*\):", (tmp_path / "vm.mlir").read_text(), re.MULTILINE)
    assert blocks
    if mixed := [block for block in blocks if ": i32" in block and ": i64" in block]:
        raise Fault(mixed)


def test_guarding_twice_changes_nothing():
    proto = model([node("CumSum", "x axis")], {"x": counting(9)}, {"axis": 0}, shapes={"x": ["n"]})
    module = torchlin.lower(proto)
    once = str(module)
    guard_for_iree(module.operation)
    assert "opaque_zero" in once and str(module) == once
