"""The faults that no guard covers, since the conversion never emits what meets them."""

import numpy as np
import pytest

from support.plain import check_plain, counting, fails_in_iree

pytestmark = [pytest.mark.full, fails_in_iree]

PRODUCT = """
func.func @main(%a: tensor<2x0xf32>, %b: tensor<0x3xf32>) -> tensor<2x3xf32> {
  %start = arith.constant dense<0.0> : tensor<2x3xf32>
  %0 = linalg.matmul ins(%a, %b : tensor<2x0xf32>, tensor<0x3xf32>)
    outs(%start : tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}"""
ONE_OP = """
func.func @main(%x: tensor<4x{kind}>) -> tensor<4x{kind}> {{
  %0 = {op} %x : tensor<4x{kind}>
  return %0 : tensor<4x{kind}>
}}"""


def test_a_product_over_no_terms():
    check_plain(PRODUCT, [counting(2, 0), counting(0, 3)], [np.zeros((2, 3), "f4")])


def test_arithmetic_on_subnormals():
    x = np.float32([1e-40, 1e-45, 0, 1])
    check_plain(ONE_OP.format(op="arith.addf %x,", kind="f32"), [x], [x + x])
