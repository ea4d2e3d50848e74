"""Nearest ``Resize`` picks ONNX Runtime's cell where rounding moves a coordinate off a tie."""

import numpy as np
import pytest

import torchlin
from support.with_onnx import assert_same, model, node, reference


@pytest.mark.parametrize("length", [40, "n"])
@pytest.mark.parametrize(
    ("transformation", "rounding", "scale"),
    [
        ("half_pixel", "round_prefer_floor", 1.3),
        ("half_pixel", "round_prefer_ceil", 0.3),
        ("asymmetric", "round_prefer_ceil", 1.2),
        ("half_pixel_symmetric", "floor", 0.6),
    ],
)
def test_a_near_tie(transformation, rounding, scale, length):
    resize = node(
        "Resize", "x", coordinate_transformation_mode=transformation, nearest_mode=rounding
    )
    resize.input.extend(["", "scales"])
    x = np.arange(40, dtype=np.float32)
    proto = model([resize], {"x": x}, {"scales": np.float32([scale])}, shapes={"x": [length]})
    assert_same(torchlin.compile(proto, threads=1)(x), reference(proto, [x]), 0, 0)


def test_symmetric_coordinates_need_no_float64():
    resize = node("Resize", "x", coordinate_transformation_mode="half_pixel_symmetric")
    resize.input.extend(["", "scales"])
    x, scales = np.zeros(40, np.float32), np.float32([0.6])
    proto = model([resize], {"x": x}, {"scales": scales}, shapes={"x": ["n"]})
    assert "f64" not in str(torchlin.lower(proto))
