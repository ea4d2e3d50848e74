"""IREE runs a fused kernel before the assertion that protects it."""

import numpy as np
import pytest

import torchlin
from support.guarded import compile_for_iree, with_and_without

#: The pad is fused into the negation. If it runs, its buffer is too large to allocate.
PADDED = """
func.func @main(%x: tensor<4xf32>, %count: tensor<i64>) -> tensor<?xf32> {
  %n = tensor.extract %count[] : tensor<i64>
  %more = arith.index_cast %n : i64 to index
  %negated = arith.negf %x : tensor<4xf32>
  %most = arith.constant 9 : i64
  %few = arith.cmpi sle, %n, %most : i64
  cf.assert %few, "too many"
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %negated low[0] high[%more] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<4xf32> to tensor<?xf32>
  return %padded : tensor<?xf32>
}
"""


@with_and_without
def test_the_assertion_comes_first(guarded):
    model = compile_for_iree(PADDED, "late-checks", guarded)
    x = np.ones(4, np.float32)
    assert model(x, np.array(1)).tolist() == [-1, -1, -1, -1, 0]
    with pytest.raises(torchlin.TorchlinError) as error:
        model(x, np.array(2**47))
    assert "too many" in str(error.value)
