"""Files that only ONNX Runtime's leniency and its own ops make valid, against it."""

import numpy as np
import pytest

import torchlin
from support.onnx_cases import Cases, Dynamic, Weight
from support.with_onnx import check_model, model, node
from torchlin.errors import ModelError, RunError
from torchlin_conversion.report import LoweringError

MS = "com.microsoft"
IMAGE = np.linspace(-3, 3, 2 * 3 * 5 * 6, dtype=np.float32).reshape(2, 3, 5, 6)


def test_experimental_ops():
    c = Cases(domain="")
    x = Dynamic(IMAGE, "b", "c", "h", "w")
    (scaled,) = c.add("ImageScaler", IMAGE, scale=0.5, bias=[-1.0, 0.0, 2.0])
    c.add("Conv", scaled, c.weight(4, 3, 3, 3))
    c.add("ImageScaler", x, bias=[1.0, 2.0, 3.0])
    c.add("Crop", x, border=[1, 2, 3, 0])
    c.add("Crop", IMAGE, border=[2, 1, 0, 0], scale=[3, 2])
    c.add("Affine", x, alpha=2.5, beta=-1.0)
    c.add("Scale", x, scale=3.0)
    c.add("ScaledTanh", x, alpha=1.7, beta=0.6)
    c.add("ParametricSoftplus", x, alpha=0.2, beta=50.0)
    c.add("ThresholdedRelu", x, alpha=0.5)
    for options in {}, {"across_channels": 1}, {"normalize_variance": 0}:
        c.add("MeanVarianceNormalization", x, **options)
    c.add("DynamicSlice", x, np.int64([1, -4]), np.int64([2**63 - 1, -1]), Weight([2, 3]))
    proto = c.model()
    proto.opset_import[0].version = 7
    check_model(proto, list(c.inputs.values()))


def test_a_crop_outside_the_image_is_an_error():
    crop = node("Crop", "x", border=[2, 0, 0, 0], scale=[1, 5])
    with pytest.raises(LoweringError, match="within the image"):
        torchlin.lower(model([crop], {"x": IMAGE}, opset=7))
    compiled = torchlin.compile(model([crop], {"x": IMAGE}, shapes={"x": [2, 3, 5, "w"]}, opset=7))
    with pytest.raises(RunError, match="within the image"):
        compiled(IMAGE)


def test_contrib_ops():
    c = Cases()
    for metric, dtype in ("euclidean", np.float32), ("sqeuclidean", np.float64):
        rows = Dynamic(c.floats(5, 7, dtype=dtype), "n")
        c.add("CDist", rows, c.weight(9, 7, dtype=dtype), metric=metric)
    c.add("Inverse", Dynamic(c.floats(2, 3, 4, 4) + 3 * np.eye(4, dtype=np.float32), "b"))
    c.add("Inverse", np.float16([[0, 2], [4, 1]]))
    for mode, padding in ("bilinear", "zeros"), ("nearest", "border"), ("bicubic", "reflection"):
        options = {"mode": mode, "padding_mode": padding, "align_corners": mode == "nearest"}
        c.add("GridSample", IMAGE, c.floats(2, 3, 4, 2), **options)
    c.add("Trilu", IMAGE, np.array(1), upper=0)
    c.add("GatherND", IMAGE, np.int32([[1, 2], [0, 1]]))
    c.add("ExpandDims", IMAGE, Weight(np.int32(-2)))
    c.add("Range", np.int32([2]), np.int32([7]))
    c.check(atol=1e-4)


@pytest.mark.parametrize("omitted", [{MS}, {"ai.onnx.ml"}, {""}, {MS, "ai.onnx.ml"}])
def test_a_known_domain_needs_no_import(omitted):
    nodes = [
        node("BiasGelu", "x b", "g", domain=MS),
        node("Normalizer", "g", "n", domain="ai.onnx.ml", norm="L1"),
        node("Softmax", "n"),
    ]
    x = np.cos(IMAGE.reshape(-1, 20) * 9)
    proto = model(nodes, {"x": x}, {"b": x[0]})
    kept = [entry for entry in proto.opset_import if entry.domain not in omitted]
    proto.ClearField("opset_import")
    proto.opset_import.extend(kept)
    check_model(proto, [x])


def test_an_unknown_domain_needs_its_import():
    proto = model([node("Op", "x", domain="com.example")], {"x": IMAGE})
    del proto.opset_import[1:]
    with pytest.raises(ModelError, match=r"no opset for the domain 'com\.example'"):
        torchlin.lower(proto)
