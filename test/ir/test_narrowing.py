"""A float that an integer cannot hold gives one value, at run time and when it is folded."""

import numpy as np
import pytest

import torchlin
from onnx import helper
from support.with_onnx import assert_same, model, node

X = np.float32([300.7, -1.5, -200, 70000, 3e9, -1e20, np.inf, np.nan])
AS_INT32 = np.int32([300, -1, -200, 70000, *[-(2**31)] * 4])
AS_INT64 = np.int64([300, -1, -200, 70000, 3 * 10**9, *[-(2**63)] * 3])


@pytest.mark.parametrize("copies", [1, 500])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"])
def test_out_of_range(dtype, copies):
    x = np.tile(X, copies)
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [node("Cast", "x", to=to), node("Cast", "known", "z", to=to)]
    compiled = torchlin.compile(model(nodes, {"x": x}, {"known": x}, outputs="y z"), threads=1)
    whole = AS_INT64 if dtype in ("uint32", "int64") else AS_INT32
    assert_same(compiled(x), [np.tile(whole.astype(dtype), copies)] * 2)
