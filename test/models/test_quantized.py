"""Whole quantized models: every layer within one step, given the reference's own inputs."""

import numpy as np
import onnxruntime
import pytest
import torch
from onnxruntime import quantization
from torch import nn

import onnx
import torchlin
from support.quantized import accumulators, quantized_by_pt2e
from support.with_onnx import reference
from torchlin.checking.compare import Tolerance
from torchlin.checking.search import Search
from torchlin.checking.stages import subject_of


def onnx_file(request, name):
    from support import model_files  # Imports the models, which only the long tests need.

    return model_files.onnx_file(request.config, name)


def assert_layers_within_one_step(model, inputs):
    """Gives the ops that the layers are named for."""
    subject = subject_of(model, inputs, {}, None)
    subject.imported()
    graph = subject.trace(subject.given_trials()[0].inputs)
    search = Search(subject, graph, Tolerance(1e-3, 1e-3), lambda _: None)
    assert [(f.layer.main.place, f.message) for f in search.findings(search.layers)] == []
    return [layer.main.op for layer in search.layers]


@pytest.mark.full
@pytest.mark.parametrize(("name", "count"), [("resnet50_int8", 53), ("video_resnet_int8", 37)])
def test_qdq_model(request, name, count):
    path, inputs = onnx_file(request, name)
    kinds = accumulators(torchlin.lower(path))
    assert kinds.count("i32") > count
    assert "f32" not in kinds
    assert assert_layers_within_one_step(path, inputs).count("onnx.Conv") == count
    (exact,) = reference(str(path), inputs)
    (optimized,) = onnxruntime.InferenceSession(path).run(None, {"input_0": inputs[0]})
    ours, theirs = (np.abs(y - exact).mean() for y in (torchlin.compile(path)(*inputs), optimized))
    print(f"mean difference from ONNX Runtime: {ours:.4g}; with its optimizations on, {theirs:.4g}")
    assert ours <= 1.5 * theirs


@pytest.mark.full
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_per_channel_uint8_resnet50(request, tmp_path, form):
    source, inputs = onnx_file(request, "resnet50")
    feeds, path = iter([{"input_0": inputs[0]}]), tmp_path / "model.onnx"

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    unsigned = quantization.QuantType.QUInt8
    quantization.quant_pre_process(source, tmp_path / "prepared.onnx", skip_symbolic_shape=True)
    quantization.quantize_static(
        tmp_path / "prepared.onnx",
        path,
        Reader(),
        quant_format=getattr(quantization.QuantFormat, form),
        per_channel=True,
        activation_type=unsigned,
        # ONNX Runtime's QLinearConv cannot run weights whose zero points differ.
        weight_type=unsigned if form == "QDQ" else quantization.QuantType.QInt8,
    )
    assert accumulators(torchlin.lower(path)).count("i32") > 53
    ops = assert_layers_within_one_step(path, inputs)
    assert ops.count("onnx.Conv" if form == "QDQ" else "onnx.QLinearConv") == 53


@pytest.mark.full
def test_dynamically_quantized_minilm(request, tmp_path):
    source, inputs = onnx_file(request, "minilm")
    proto = onnx.load(source)
    del proto.graph.value_info[:]  # The quantizer trips over the shapes of weights it transposes.
    quantization.quantize_dynamic(proto, tmp_path / "model.onnx")
    ops = assert_layers_within_one_step(tmp_path / "model.onnx", inputs)
    assert ops.count("onnx.MatMulInteger") >= 36
    report = torchlin.check(tmp_path / "model.onnx", inputs)
    assert report.passed, str(report)


class SmallNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())
        self.body = nn.Conv2d(16, 16, 3, padding=1, groups=16)
        self.head = nn.Conv2d(16, 10, 1)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.stem(x), 2)
        return self.head((x + self.body(x)).relu()).mean((2, 3))


@pytest.mark.full
def test_pt2e_cnn_that_ends_in_a_mean():
    torch.manual_seed(0)
    x = torch.randn(2, 3, 16, 16)
    program = quantized_by_pt2e(SmallNet().eval(), x)
    assert accumulators(torchlin.lower(program)) == ["i32", "i8", "i32", "i32", "i32"]
    ops = assert_layers_within_one_step(program, [x])
    assert (ops.count("aten.conv2d"), ops.count("aten.mean.dim")) == (3, 1)
    report = torchlin.check(program, (x,))
    assert report.passed, str(report)
