"""Scalars that IREE's virtual machine computes or carries."""

import numpy as np
from numpy.testing import assert_array_equal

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


@with_and_without
def test_a_float_is_truncated(guarded):
    model = compile_for_iree(NINE_TENTHS, "host-scalars", guarded)
    assert_array_equal(model(np.float32([1, 2, 3])), [1, 2])


@with_and_without
def test_short_scalars_are_carried(guarded):
    model = compile_for_iree(SWAPPED_HALVES, "carried-scalars", guarded)
    assert [model(np.array(n)).item() for n in (1, 2, 3, 4)] == [1.5, 2.5, 1.5, 2.5]
