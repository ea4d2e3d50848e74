"""Subnormal constants that keep a value from being 0."""

import numpy as np

import torchlin
from support.plain import check_plain, with_and_without
from support.with_onnx import model, node


@with_and_without
def test_ops_on_a_tiny_constant_and_on_their_results(guarded):
    x = np.float32([0, -0.0, 1, -3, 1e-45, -1e-40, -2e-40, 1.17e-38, 3e-38, np.inf, np.nan, 3e38])
    tiny, nodes = np.float32(1e-40), [node("Add", "x c", "s"), node("Max", "x c", "m")]
    nodes += [node("Div", "x s", "q"), node("Sqrt", "m", "r")]
    module = torchlin.lower(model(nodes, {"x": x}, {"c": tiny}, outputs="s m q r"), guards=False)
    with np.errstate(all="ignore"):
        expected = [x + tiny, np.maximum(x, tiny), x / (x + tiny), np.sqrt(np.maximum(x, tiny))]
    check_plain(module, [x], expected, "subnormals", guarded)
