"""Sizes of arguments that a function asserts to be equal are one size in its plan."""

import numpy as np
import pytest

import torchlin
from support.scheduled import plan_of
from torchlin.errors import RunError

WITH_SQUARES = """
func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %m = tensor.dim %y, %c0 : tensor<?xf32>
  %same = arith.cmpi eq, %n, %m : index
  cf.assert %same, "the lengths differ"
  %like_y = tensor.empty(%m) : tensor<?xf32>
  %squares = linalg.square ins(%y : tensor<?xf32>) outs(%like_y : tensor<?xf32>) -> tensor<?xf32>
  %like_x = tensor.empty(%n) : tensor<?xf32>
  %sums = linalg.add ins(%x, %squares : tensor<?xf32>, tensor<?xf32>)
                     outs(%like_x : tensor<?xf32>) -> tensor<?xf32>
  return %sums : tensor<?xf32>
}
"""


def test_ops_on_either_size_fuse_and_the_assertion_still_holds(tmp_path):
    (path := tmp_path / "sum.mlir").write_text(WITH_SQUARES)
    assert len(plan_of(path).steps) == 1
    compiled = torchlin.compile(path)
    x = np.arange(40, dtype=np.float32)
    np.testing.assert_array_equal(compiled(x, x + 1), x + (x + 1) ** 2, strict=True)
    for a, b in (40, 3), (3, 40), (0, 1):
        with pytest.raises(RunError, match=rf"the lengths differ.*{a} == {b}"):
            compiled(x[:a], x[:b])
