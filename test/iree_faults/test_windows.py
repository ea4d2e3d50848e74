"""Convolutions that leave some of their input unread."""

import numpy as np

from support.guarded import compile_for_iree, with_and_without

ONE_WINDOW = """
func.func @main(%x: tensor<1x1x4xf32>, %w: tensor<1x1x3xf32>) -> tensor<1x1x1xf32> {
  %zero = arith.constant dense<0.0> : tensor<1x1x1xf32>
  %0 = linalg.conv_1d_ncw_fcw {strides = dense<2> : tensor<1xi64>}
    ins(%x, %w : tensor<1x1x4xf32>, tensor<1x1x3xf32>)
    outs(%zero : tensor<1x1x1xf32>) -> tensor<1x1x1xf32>
  return %0 : tensor<1x1x1xf32>
}"""


@with_and_without
def test_one_strided_window(guarded):
    model = compile_for_iree(ONE_WINDOW, "windows", guarded)
    assert model(np.float32([[[1, 2, 3, 4]]]), np.float32([[[1, 10, 100]]])).item() == 321
