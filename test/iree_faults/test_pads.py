"""A pad of a pad."""

import numpy as np

from support.guarded import compile_for_iree, with_and_without

TWICE_PADDED = """
func.func @main(%x: tensor<2x33x6x?xf32>, %w: tensor<33x3x3xf32>) -> tensor<3x33x8x?xf32> {
  %zero = arith.constant 0.0 : f32
  %three = arith.constant 3.0 : f32
  %last = arith.constant 3 : index
  %lost = arith.constant 2 : index
  %width = tensor.dim %x, %last : tensor<2x33x6x?xf32>
  %left = arith.subi %width, %lost : index
  %empty = tensor.empty(%left) : tensor<2x33x4x?xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<2x33x4x?xf32>) -> tensor<2x33x4x?xf32>
  %0 = linalg.depthwise_conv_2d_nchw_chw ins(%x, %w : tensor<2x33x6x?xf32>, tensor<33x3x3xf32>)
    outs(%start : tensor<2x33x4x?xf32>) -> tensor<2x33x4x?xf32>
  %1 = tensor.pad %0 low[1, 0, 0, 0] high[0, 0, 0, 0] {
  ^bb0(%a: index, %b: index, %c: index, %d: index):
    tensor.yield %three : f32
  } : tensor<2x33x4x?xf32> to tensor<3x33x4x?xf32>
  %2 = tensor.pad %1 low[0, 0, 2, 2] high[0, 0, 2, 2] {
  ^bb0(%a: index, %b: index, %c: index, %d: index):
    tensor.yield %zero : f32
  } : tensor<3x33x4x?xf32> to tensor<3x33x8x?xf32>
  return %2 : tensor<3x33x8x?xf32>
}"""


@with_and_without
def test_a_convolution_that_is_padded_twice(guarded):
    model = compile_for_iree(TWICE_PADDED, "pads", guarded)
    found = model(np.ones((2, 33, 6, 7), np.float32), np.ones((33, 3, 3), np.float32))
    inner = np.pad(np.full((2, 33, 4, 5), 9), [(1, 0), (0, 0), (0, 0), (0, 0)], constant_values=3)
    np.testing.assert_array_equal(found, np.pad(inner, [(0, 0), (0, 0), (2, 2), (2, 2)]))
