"""Each op rounds as it is written."""

import numpy as np
import pytest

from support.plain import check_graph, counting, with_and_without
from torchlin.system.targets import find_target

FEATURES = find_target("cpu").features


@pytest.mark.skipif(
    "fma" not in FEATURES and "neon" not in FEATURES, reason="nothing to contract to"
)
@with_and_without
def test_a_product_minus_itself(guarded):
    text = "g (float[40] x, float[40] y) => (z) { a = Mul(x, x)  b = Mul(y, y)  z = Sub(a, b) }"
    check_graph(text, [counting(40) / np.float32(7)] * 2, "products", guarded)


@with_and_without
def test_a_bias_is_added_to_the_finished_sum(guarded):
    text = """g (float[18,4] x, float[4,20] w) => (y) <float c = {12582912}> {
      m = MatMul(x, w)  large = Add(m, c)  y = Sub(large, c)
    }"""
    check_graph(text, [counting(18, 4) % 7 / 4, counting(4, 20) % 5 / 8], "products", guarded)
