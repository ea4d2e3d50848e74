"""``torchlin.check`` on whole networks."""

import pytest

import torchlin
from support.wrong_rules import average_instead_of_max_pool
from torchlin_ir.extensions import temporary_extensions

pytestmark = pytest.mark.full


@pytest.fixture
def onnx_file(request):
    from support import model_files

    return lambda name: model_files.onnx_file(request.config, name)[0]


@pytest.mark.parametrize("op", ["onnx.MaxPool", "aten.max_pool2d"])
def test_a_wrong_rule_in_resnet50_is_named(op, onnx_file, tmp_path):
    from benchmarks.models.images import resnet50

    model, args = (onnx_file("resnet50"), ()) if op == "onnx.MaxPool" else resnet50()
    with temporary_extensions():
        average_instead_of_max_pool()
        report = torchlin.check(model, args, reproducers=tmp_path)
        print(report)
        assert (report.fault.op, report.fault.cause) == (op, "conversion")
        assert torchlin.check(report.fault.reproducer, reproducers=tmp_path).fault.op == op
    assert torchlin.check(report.fault.reproducer).passed


def test_video_resnet_int8_passes(onnx_file):
    report = torchlin.check(onnx_file("video_resnet_int8"))
    print(report)
    assert report.passed
    assert report.drift.layers > 37
