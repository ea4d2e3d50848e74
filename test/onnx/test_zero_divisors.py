"""Integer division by zero is an error, as in ONNX Runtime."""

import numpy as np
import pytest

import torchlin
from support.with_onnx import check, model, node

A, B = np.int32([7, -9, 4]), np.int32([2, 4, -3])
ZERO = pytest.raises(torchlin.TorchlinError, match="integer division by zero")


@pytest.mark.parametrize(("op", "options"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})])
def test_a_divisor_that_is_data(op, options):
    compiled = check([node(op, "a b", **options)], {"a": A, "b": B}, shapes={"a": "n", "b": "m"})
    with ZERO:
        compiled(A, np.int32([1, 0, 1]))
    assert compiled(A[:0], np.int32([0])).shape == (0,)
    with ZERO:
        torchlin.lower(model([node(op, "a b", **options)], {"a": A}, {"b": np.int32([1, 0, 1])}))


def test_a_divisor_that_is_a_size():
    nodes = [node("Shape", "a", "n"), node("Div", "nine n")]
    compiled = check(nodes, {"a": A}, {"nine": [9]}, shapes={"a": "n"})
    with ZERO:
        compiled(A[:0])
