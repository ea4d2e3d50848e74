"""An index that the vectorizer takes for a run."""

import numpy as np

from support.plain import check_plain, counting, with_and_without

WRAPPED = """
func.func @main(%x: tensor<5xf32>) -> tensor<32xf32> {
  %minus_five = arith.constant -5 : index
  %five = arith.constant 5 : index
  %empty = tensor.empty() : tensor<32xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<32xf32>) {
  ^bb0(%unused: f32):
    %i = linalg.index 0 : index
    %turns = arith.divsi %i, %five : index
    %back = arith.muli %turns, %minus_five : index
    %at = arith.addi %i, %back : index
    %element = tensor.extract %x[%at] : tensor<5xf32>
    linalg.yield %element : f32
  } -> tensor<32xf32>
  return %0 : tensor<32xf32>
}"""


@with_and_without
def test_an_index_that_wraps_around(guarded):
    check_plain(WRAPPED, [counting(5)], [np.resize(counting(5), 32)], "indices", guarded)
