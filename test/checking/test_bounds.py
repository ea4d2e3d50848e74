"""A mode is judged by its own bound, and a layer that is wrong in it is still named."""

import numpy as np
import pytest
from torch_mlir import ir

import torchlin
from support.with_onnx import model, node
from support.wrong_rules import wrong_unary
from torchlin.compiler import scheduling

X = np.random.default_rng(0).normal(size=(8, 32)).astype(np.float32)
SLOPE = 0.375
LEAKY = node("LeakyRelu", "x", "r", alpha=SLOPE)


@pytest.fixture
def spoil(monkeypatch, planned_modes):
    """Gives LeakyRelu another slope in every mode but the exact one."""
    plan_cpu = scheduling.plan_cpu

    def with_slope(slope):
        def change(op):
            value = op.attributes["value"] if op.name == "arith.constant" else None
            if isinstance(value, ir.FloatAttr) and value.value == SLOPE:
                op.attributes["value"] = ir.FloatAttr.get(value.type, slope, loc=op.location)
            return ir.WalkResult.ADVANCE

        def plan(module, machine, options, samples):
            if options.precision != "highest" or options.quantize:
                module.walk(change)
            return plan_cpu(module, machine, options, samples)

        monkeypatch.setattr(scheduling, "plan_cpu", plan)

    return with_slope


def check(nodes, folder, constants=None, **mode):
    return torchlin.check(model(nodes, {"x": X}, constants), [X], reproducers=folder, **mode)


def test_an_error_passes_under_a_wide_bound_and_is_named_under_a_narrow_one(spoil, tmp_path):
    spoil(SLOPE + 0.02)
    nodes = [LEAKY, node("Neg", "r")]
    report = check(nodes, tmp_path, precision="medium")
    assert report.passed
    assert report.notes == [
        "with medium, the RMS error is 0.02 of the results' deviation; the bound is 0.05"
    ]
    report = check(nodes, tmp_path, precision="high")
    assert not report.passed
    assert (report.fault.op, report.fault.cause) == ("onnx.LeakyRelu", "schedule")


def test_a_wrong_layer_is_named_although_the_results_are_within_the_bound(spoil, tmp_path):
    spoil(-1.0)
    nodes = [LEAKY, node("Mul", "r c", "m"), node("Add", "m x")]
    report = check(nodes, tmp_path, {"c": np.array(0.1, np.float32)}, quantize="int4")
    assert not report.passed
    assert report.fault.op == "onnx.LeakyRelu"


def test_a_model_that_magnifies_rounding_fails_with_no_op_at_fault(spoil, tmp_path):
    spoil(SLOPE + 0.002)
    nodes = [LEAKY, node("Mul", "r c", "m"), node("Sin", "m")]
    report = check(nodes, tmp_path, {"c": np.array(20, np.float32)}, precision="high")
    assert (report.passed, report.fault) == (False, None)
    assert "choose a more exact mode" in report.notes[-1]


def test_a_wide_bound_does_not_hide_a_rule_that_is_slightly_wrong(tmp_path):
    wrong_unary("onnx.Neg", lambda x: x * -1.05)
    report = check([node("Neg", "x")], tmp_path, quantize="int4")
    assert (report.fault.op, report.fault.cause) == ("onnx.Neg", "conversion")
