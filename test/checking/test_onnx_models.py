"""``torchlin.check`` on ONNX models."""

import json

import numpy as np
import pytest
from torch_mlir import ir

import onnx
import torchlin
from onnx import helper, numpy_helper
from support.quantized import full_range
from support.with_onnx import model, node, reference
from support.wrong_rules import average_instead_of_max_pool, wrong_unary
from torchlin.checking.compare import Tolerance, difference
from torchlin.checking.report import to_json
from torchlin.compiler import build
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir import emit
from torchlin_ir.dtypes import F32
from torchlin_ir.extensions import temporary_extensions
from torchlin_ir.scalar import Scalar

RNG = np.random.default_rng(0)
X = RNG.standard_normal((1, 2, 8, 8), np.float32)
W = RNG.standard_normal((2, 2, 3, 3), np.float32)


def small_net(**options):
    nodes = [
        node("Conv", "x w", "a", pads=[1] * 4, name="stem"),
        node("MaxPool", "a", "b", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, name="pool"),
        node("Shape", "b", "shape"),
        node("Neg", "b", "c", name="negate"),
        node("Flatten", "c", "d"),
        node("Abs", "d", "e", name="absolute"),
        node("Reshape", "e shape"),
    ]
    return model(nodes, {"x": X}, {"w": W}, **options)


def statuses(report):
    return [stage.status for stage in report.stages]


@pytest.fixture
def change_schedule(monkeypatch):
    """Lets a function change the module's ops before the schedule reads them."""
    monkeypatch.setenv("TORCHLIN_CACHE", "off")

    def install(change):
        planned = build.planned_for

        def schedule(module, *options):
            ops = []
            module.walk(lambda op: ops.append(op) or ir.WalkResult.ADVANCE)
            change({op.name: op for op in ops})
            return planned(module, *options)

        monkeypatch.setattr(build, "planned_for", schedule)

    return install


def test_a_dynamic_model_passes_at_several_sizes():
    report = torchlin.check(small_net(shapes={"x": ["n", 2, "h", "w"]}))
    assert report.passed
    names = ["reference run", "import", "lowering", "iree-compile", "inference"]
    assert [stage.name for stage in report.stages] == names
    assert all(stage.seconds > 0 for stage in report.stages)
    assert len(set(report.inputs)) == 3
    assert json.loads(to_json([report]))["models"][0]["stages"][4]["status"] == "ok"


def test_seeded_inputs_are_valid():
    """Indices lie within their table, a logarithm gets positive numbers, and sizes fit a kernel."""
    nodes = [
        node("Identity", "ids", "same"),
        node("Gather", "table same", "y"),
        node("Log", "x", "positive"),
        node("MaxPool", "positive", "z", kernel_shape=[20]),
    ]
    inputs = {"ids": np.zeros(50, np.int64), "x": X[0]}
    proto = model(nodes, inputs, {"table": W[:1]}, outputs="y z", shapes={"x": [2, 8, "n"]})
    report = torchlin.check(proto)
    assert report.passed, report


def test_a_wrong_rule_is_named_and_repeated(tmp_path):
    with temporary_extensions():
        average_instead_of_max_pool()
        wrong_unary("onnx.Abs", lambda x: x)
        report = torchlin.check(small_net(), (X,), reproducers=tmp_path)
        fault = report.fault
        assert statuses(report) == ["ok"] * 4 + ["mismatch"]
        assert (fault.op, fault.place, fault.cause) == ("onnx.MaxPool", "pool", "conversion")
        assert [n.op_type for n in onnx.load(fault.reproducer).graph.node] == ["MaxPool"]
        again = torchlin.check(fault.reproducer, reproducers=tmp_path)
        assert again.inputs == ["float32[1,2,8,8] (test_data_set_0)"]
        assert (again.fault.place, again.fault.error) == ("pool", fault.error)
    assert torchlin.check(fault.reproducer).passed


def test_a_fault_of_the_schedule(change_schedule, tmp_path):
    def skip_abs(ops):
        if op := ops.get("math.absf"):
            op.result.replace_all_uses_with(op.operands[0])

    change_schedule(skip_abs)
    fault = torchlin.check(small_net(), reproducers=tmp_path).fault
    assert (fault.place, fault.cause) == ("absolute", "schedule")


@pytest.mark.full
def test_a_fault_that_takes_two_ops(change_schedule, tmp_path):
    """As a wrong fusion would: it needs one op's result to feed the other."""

    def skip_abs_after_neg(ops):
        if {"math.absf", "arith.negf"} <= set(ops):
            op, negation = ops["math.absf"], ops["arith.negf"]
            if op.parent.operands[0] == negation.parent.result:
                op.result.replace_all_uses_with(op.operands[0])

    change_schedule(skip_abs_after_neg)
    ops = "Relu", "Neg", "Abs", "Sqrt"
    nodes = [node(op, f"v{n}", f"v{n + 1}", name=op) for n, op in enumerate(ops)]
    report = torchlin.check(model(nodes, {"v0": X}, outputs="v4"), reproducers=tmp_path)
    assert (report.fault.place, report.fault.cause) == ("Abs", "schedule")
    assert [n.op_type for n in onnx.load(report.fault.reproducer).graph.node] == ["Neg", "Abs"]


@pytest.mark.full
def test_a_fault_of_dynamic_sizes_alone(tmp_path):
    @torchlin.lowers("onnx.Neg")
    def negate(x: Tensor):
        return elementwise(lambda a: -a if x.is_static else a, x)

    nodes = [node("Relu", "x", "a"), node("Neg", "a", "b", name="negate"), node("Tanh", "b")]
    report = torchlin.check(
        model(nodes, {"x": W[0, 0]}, shapes={"x": [3, "n"]}), reproducers=tmp_path
    )
    assert report.fault.place == "negate"
    assert "the fault shows only with dynamic sizes" in report.notes
    assert not torchlin.check(report.fault.reproducer, reproducers=tmp_path).passed


@pytest.mark.full
def test_a_failure_to_compile_is_narrowed(tmp_path):
    # The CPU schedule does not take this type.
    def through_f80(x):
        wide = emit.value("arith.extf", emit.type_("f80"), x.value)
        return Scalar(
            emit.value("arith.truncf", x.type, emit.value("math.sqrt", wide.type, wide)), x.dtype
        )

    wrong_unary("onnx.Abs", through_f80)
    report = torchlin.check(small_net(), reproducers=tmp_path)
    assert statuses(report) == ["ok", "ok", "ok", "failed", "skipped"]
    assert (report.fault.place, report.fault.cause) == ("absolute", "schedule")
    with pytest.raises(torchlin.TorchlinError, match="f80"):
        torchlin.compile(report.fault.reproducer)


@pytest.mark.full
def test_subgraphs_and_sequences_are_taken_apart(tmp_path):
    def branch(op):
        result = helper.make_tensor_value_info(op, onnx.TensorProto.FLOAT, None)
        return helper.make_graph([node(op, "first", op)], op, [], [result])

    nodes = [
        node("SplitToSequence", "x", "parts", axis=1),
        node("SequenceAt", "parts zero", "first"),
        node(
            "If", "flag", "y", then_branch=branch("Abs"), else_branch=branch("Neg"), name="choice"
        ),
    ]
    inputs = {"x": X, "flag": np.array(True)}
    wrong_unary("onnx.Abs", lambda x: x)
    report = torchlin.check(
        model(nodes, inputs, {"zero": np.int64(0)}), inputs, reproducers=tmp_path
    )
    assert (report.fault.place, report.notes) == ("choice", [])


def test_each_stage_reports_its_own_failure(tmp_path):
    assert statuses(torchlin.check(tmp_path / "missing.onnx"))[1:3] == ["failed", "skipped"]
    unknown = torchlin.check(model([node("Mystery", "x", domain="com.example")], {"x": X}))
    assert statuses(unknown) == ["failed", "ok", "failed", "skipped", "skipped"]
    assert "com.example.Mystery" in unknown.stages[2].message
    wrong_inputs = torchlin.check(small_net(), (X, X))
    assert not wrong_inputs.passed
    assert "takes 1 inputs ('x'), but got 2" in wrong_inputs.stages[0].message


def test_data_sets_beside_the_model_are_used(tmp_path):
    onnx.save(small_net(), tmp_path / "model.onnx")
    for number in 10, 2:
        (folder := tmp_path / f"test_data_set_{number}").mkdir()
        onnx.save_tensor(numpy_helper.from_array(X * number), folder / "input_0.pb")
    report = torchlin.check(tmp_path / "model.onnx")
    assert report.passed
    assert [text.split()[1] for text in report.inputs] == [
        "(test_data_set_2)",
        "(test_data_set_10)",
    ]


@pytest.mark.parametrize(
    ("got", "expected", "said"),
    [
        (np.ones((1, 2)), np.ones(2), "got float64[1,2], expected float64[2]"),
        (np.ones(2, np.int8), np.ones(2, np.uint8), "got int8[2], expected uint8[2]"),
        (np.array([1, np.nan]), np.array([1.0, 2]), "NaN or infinity differs in 1 of 2"),
        (np.array([-np.inf]), np.array([np.inf]), "NaN or infinity differs"),
        (np.array([1, 100.2]), np.array([1.0, 100]), "the largest error is 0.2 at [1]"),
        (np.array([2**60]), np.array([2**60 + 1]), "1 of 1 elements differ"),
        (np.array(True), np.array(False), "1 of 1 elements differ"),
        (np.array([np.nan, np.inf, 100.1]), np.array([np.nan, np.inf, 100]), None),
        (np.zeros((0, 3)), np.zeros((0, 3)), None),
    ],
)
def test_comparison(got, expected, said):
    found = difference(got, expected, Tolerance(1e-3, 1e-3))
    assert found is None if said is None else said in found.message


def quantized_net():
    """Its scales are such that many results lie on a tie, which back ends decide differently."""
    nodes = [node("QuantizeLinear", "x s z", "q0")]
    constants = {"s": np.float32(0.03), "z": np.int8(-3), "ws": np.float32(0.1)}
    for n in range(3):
        constants[f"w{n}"] = np.random.default_rng(n).integers(-5, 6, W.shape, np.int8)
        nodes += [
            node("DequantizeLinear", f"q{n} s z", f"d{n}"),
            node("DequantizeLinear", f"w{n} ws", f"f{n}"),
            node("Conv", f"d{n} f{n}", f"c{n}", pads=[1] * 4, name=f"conv{n}"),
            node("Relu", f"c{n}", f"r{n}", name=f"relu{n}"),
            node("QuantizeLinear", f"r{n} s z", f"q{n + 1}"),
        ]
    return model([*nodes, node("DequantizeLinear", "q3 s z")], {"x": X}, constants)


def test_drift_of_a_quantized_model_passes():
    proto = quantized_net()
    report = torchlin.check(proto, (X,))
    assert report.passed, report
    steps = np.abs(torchlin.compile(proto)(X) - reference(proto, [X])[0]) / 0.03
    assert report.drift.layers == 5
    assert report.drift.max_steps == pytest.approx(steps.max(), rel=1e-3)
    assert report.drift.mean_steps == pytest.approx(steps.mean(), rel=1e-3)


@pytest.mark.full
def test_a_fault_in_a_quantized_model_is_not_drift(tmp_path):
    wrong_unary("onnx.Relu", lambda x: abs(x).to(F32))
    report = torchlin.check(quantized_net(), (X,), reproducers=tmp_path)
    assert not report.passed
    assert (report.fault.op, report.fault.place, report.drift) == ("onnx.Relu", "relu0", None)


def test_the_reference_is_exact_for_int8_weights_on_any_cpu():
    a, b = np.full((2, 64), 255, np.uint8), full_range(RNG, np.int8, 64, 3) | 120
    constants = {"b": b, "az": np.uint8(3), "bz": np.int8(-2)}
    proto = model([node("MatMulInteger", "a b az bz")], {"a": a}, constants)
    report = torchlin.check(proto, (a,))
    assert report.passed, report
