import numpy as np
import onnx
import pytest

from support.with_onnx import model, node


@pytest.fixture
def write_model(tmp_path):
    """Writes ``y = x @ (scale * ones[4,3])`` for ``x`` of f32[n,4], and gives the path."""

    def write(name="model.onnx", scale=1.0, input_name="x", **options):
        x, w = np.ones((2, 4), np.float32), np.full((4, 3), scale, np.float32)
        nodes = [node("MatMul", "x w")]
        nodes[0].input[0] = input_name
        proto = model(nodes, {input_name: x}, {"w": w}, shapes={input_name: ["n", 4]})
        onnx.save(proto, tmp_path / name, **options)
        return tmp_path / name

    return write
