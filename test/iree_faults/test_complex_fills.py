"""Fills and padding of complex128."""

import numpy as np
from numpy.testing import assert_array_equal

from support.guarded import compile_for_iree, with_and_without

FILLED_AND_PADDED = """
func.func @main(%x: tensor<1xcomplex<f64>>)
    -> (tensor<3xcomplex<f64>>, tensor<3xcomplex<f64>>) {
  %z = complex.constant [1.0, 2.0] : complex<f64>
  %empty = tensor.empty() : tensor<3xcomplex<f64>>
  %0 = linalg.fill ins(%z : complex<f64>)
    outs(%empty : tensor<3xcomplex<f64>>) -> tensor<3xcomplex<f64>>
  %1 = tensor.pad %x low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %z : complex<f64>
  } : tensor<1xcomplex<f64>> to tensor<3xcomplex<f64>>
  return %0, %1 : tensor<3xcomplex<f64>>, tensor<3xcomplex<f64>>
}"""


@with_and_without
def test_fill_and_pad(guarded):
    model = compile_for_iree(FILLED_AND_PADDED, "complex-fills", guarded)
    filled, padded = model(np.complex128([3j]))
    assert_array_equal(filled, [1 + 2j] * 3)
    assert_array_equal(padded, [1 + 2j, 3j, 1 + 2j])
