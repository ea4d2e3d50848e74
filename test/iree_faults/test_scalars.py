"""Scalars that IREE's virtual machine computes or carries."""

import numpy as np
from numpy.testing import assert_array_equal

from support import plain
from support.guarded import compile_for_iree, with_and_without

NINE_TENTHS = """
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %first = arith.constant 0 : index
  %share = arith.constant 0.9 : f32
  %size = tensor.dim %x, %first : tensor<?xf32>
  %whole = arith.index_cast %size : index to i64
  %real = arith.sitofp %whole : i64 to f32
  %scaled = arith.mulf %real, %share : f32
  %truncated = arith.fptosi %scaled : f32 to i64
  %length = arith.index_cast %truncated : i64 to index
  %0 = tensor.extract_slice %x[0] [%length] [1] : tensor<?xf32> to tensor<?xf32>
  return %0 : tensor<?xf32>
}"""
SWAPPED_HALVES = """
func.func @main(%x: tensor<i64>) -> tensor<f16> {
  %n = tensor.extract %x[] : tensor<i64>
  %one = arith.constant 1 : i64
  %p = arith.constant 1.5 : f16
  %q = arith.constant 2.5 : f16
  %last:3 = scf.while (%i = %one, %a = %p, %b = %q) : (i64, f16, f16) -> (i64, f16, f16) {
    %going = arith.cmpi slt, %i, %n : i64
    scf.condition(%going) %i, %a, %b : i64, f16, f16
  } do {
  ^bb0(%i: i64, %a: f16, %b: f16):
    %next = arith.addi %i, %one : i64
    scf.yield %next, %b, %a : i64, f16, f16
  }
  %0 = tensor.from_elements %last#1 : tensor<f16>
  return %0 : tensor<f16>
}"""
TWO_WIDTHS = """
func.func @main(%x: tensor<i64>) -> (tensor<3xi64>, tensor<4xi32>) {
  %n = tensor.extract %x[] : tensor<i64>
  %w0 = arith.constant 0 : i64
  %w1 = arith.constant 1 : i64
  %w2 = arith.constant 2 : i64
  %w3 = arith.constant 3 : i64
  %s4 = arith.constant 4 : i32
  %s5 = arith.constant 5 : i32
  %s6 = arith.constant 6 : i32
  %s7 = arith.constant 7 : i32
  %one = arith.constant 1 : i32
  %r:7 = scf.for %i = %w0 to %n step %w1
      iter_args(%d = %s4, %a = %w1, %e = %s5, %b = %w2, %f = %s6, %c = %w3, %g = %s7)
      -> (i32, i64, i32, i64, i32, i64, i32) : i64 {
    %g2 = arith.addi %d, %one : i32
    %a2 = arith.extsi %g2 : i32 to i64
    %e1 = arith.addi %e, %one : i32
    %b2 = arith.extsi %e1 : i32 to i64
    %f1 = arith.addi %f, %one : i32
    %c2 = arith.extsi %f1 : i32 to i64
    %a1 = arith.trunci %a : i64 to i32
    %d2 = arith.addi %a1, %one : i32
    %b1 = arith.trunci %b : i64 to i32
    %e2 = arith.addi %b1, %one : i32
    %c1 = arith.trunci %c : i64 to i32
    %f2 = arith.addi %c1, %one : i32
    scf.yield %d2, %a2, %e2, %b2, %f2, %c2, %g2 : i32, i64, i32, i64, i32, i64, i32
  }
  %0 = tensor.from_elements %r#1, %r#3, %r#5 : tensor<3xi64>
  %1 = tensor.from_elements %r#0, %r#2, %r#4, %r#6 : tensor<4xi32>
  return %0, %1 : tensor<3xi64>, tensor<4xi32>
}"""


@with_and_without
def test_a_float_is_truncated(guarded):
    model = compile_for_iree(NINE_TENTHS, "host-scalars", guarded)
    assert_array_equal(model(np.float32([1, 2, 3])), [1, 2])


@with_and_without
def test_short_scalars_are_carried(guarded):
    model = compile_for_iree(SWAPPED_HALVES, "carried-scalars", guarded)
    assert [model(np.array(n)).item() for n in (1, 2, 3, 4)] == [1.5, 2.5, 1.5, 2.5]


@plain.with_and_without
def test_scalars_of_two_widths_are_carried(guarded):
    wide, short = [1, 2, 3], [4, 5, 6, 7]
    for _ in range(3):
        wide, short = [n + 1 for n in short[:3]], [n + 1 for n in (*wide, short[0])]
    expected = [np.int64(wide), np.int32(short)]
    plain.check_plain(TWO_WIDTHS, [np.int64(3)], expected, "carried-scalars", guarded)
