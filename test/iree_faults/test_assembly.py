"""Slices that are written, concatenations, and tensors of scalars."""

import numpy as np
import torch
from numpy.testing import assert_array_equal

from support import plain
from support.guarded import compile_for_iree, with_and_without

INTO_AN_INPUT = """
func.func @main(%x: tensor<65536xf32>, %y: tensor<2xf32>) -> tensor<65536xf32> {
  %0 = tensor.insert_slice %y into %x[1] [2] [1] : tensor<2xf32> into tensor<65536xf32>
  return %0 : tensor<65536xf32>
}"""
STRIDED_AND_PADDED = """
func.func @main(%x: tensor<3xf32>) -> tensor<8xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<5xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<5xf32>) -> tensor<5xf32>
  %0 = tensor.insert_slice %x into %zeros[0] [3] [2] : tensor<3xf32> into tensor<5xf32>
  %1 = tensor.pad %0 low[1] high[2] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<5xf32> to tensor<8xf32>
  return %1 : tensor<8xf32>
}"""
OF_LOWER_RANK = """
func.func @main(%x: tensor<?x2x3xf32>, %y: tensor<?x2xf32>) -> tensor<?x2x3xf32> {
  %first = arith.constant 0 : index
  %n = tensor.dim %y, %first : tensor<?x2xf32>
  %0 = tensor.insert_slice %y into %x[1, 1, 0] [%n, 1, 2] [1, 1, 2]
    : tensor<?x2xf32> into tensor<?x2x3xf32>
  return %0 : tensor<?x2x3xf32>
}"""
STATIC_SUM = """
func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<5xf32> {
  %0 = tensor.concat dim(0) %x, %y : (tensor<?xf32>, tensor<?xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}"""
HIDDEN_SIZE = """
func.func @main(%x: tensor<?x3xf32>) -> tensor<?x?xf32> {
  %part = tensor.cast %x : tensor<?x3xf32> to tensor<?x?xf32>
  %0 = tensor.concat dim(0) %part, %part : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}"""
OF_SCALARS = """
func.func @main(%x: tensor<?xf32>) -> (tensor<2x3xi64>, tensor<2xi1>, tensor<2xi64>) {
  %first = arith.constant 0 : index
  %n = tensor.dim %x, %first : tensor<?xf32>
  %a = arith.index_cast %n : index to i64
  %b = arith.muli %a, %a : i64
  %less = arith.cmpi slt, %a, %b : i64
  %same = arith.cmpi eq, %a, %b : i64
  %0 = tensor.from_elements %a, %b, %b, %b, %a, %a : tensor<2x3xi64>
  %1 = tensor.from_elements %less, %same : tensor<2xi1>
  %2 = tensor.splat %a : tensor<2xi64>
  return %0, %1, %2 : tensor<2x3xi64>, tensor<2xi1>, tensor<2xi64>
}"""


@with_and_without
def test_an_input_is_not_overwritten(guarded):
    x = torch.zeros(65536).numpy()  # Large and aligned, so the runtime does not copy it.
    y = compile_for_iree(INTO_AN_INPUT, "inserts", guarded)(x, np.float32([8, 9]))
    assert_array_equal(y, [0, 8, 9, *[0] * 65533])
    assert not x.any()


@with_and_without
def test_a_strided_insert_is_padded(guarded):
    """Either guard prevents this one."""
    y = compile_for_iree(STRIDED_AND_PADDED, "inserts pads", guarded)(np.float32([1, 2, 3]))
    assert_array_equal(y, [0, 1, 0, 2, 0, 3, 0, 0])


def test_a_part_of_lower_rank_and_dynamic_size():
    model = compile_for_iree(OF_LOWER_RANK, "inserts", True)
    for rows in 2, 0:
        x, y = np.zeros((4, 2, 3), np.float32), np.float32([[1, 2], [3, 4]])[:rows]
        got = model(x, y)
        x[1 : 1 + rows, 1, ::2] = y
        assert_array_equal(got, x)


@with_and_without
def test_dynamic_parts_of_a_static_whole(guarded):
    model = compile_for_iree(STATIC_SUM, "concats", guarded)
    assert_array_equal(model(np.float32([1, 2, 3]), np.float32([8, 9])), [1, 2, 3, 8, 9])


@plain.with_and_without
def test_parts_with_a_hidden_static_size(guarded):
    x = plain.counting(2, 3)
    plain.check_plain(HIDDEN_SIZE, [x], [np.concatenate([x, x])], "concats", guarded)


@with_and_without
def test_tensors_of_scalars(guarded):
    got = compile_for_iree(OF_SCALARS, "elements", guarded)(np.zeros(3, np.float32))
    assert [x.tolist() for x in got] == [[[3, 9, 9], [9, 3, 3]], [True, False], [3, 3]]
