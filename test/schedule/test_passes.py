"""What the passes over a plan promise: nothing is stored, built or computed twice."""

import numpy as np
import pytest

import torchlin
from support.scheduled import plan_of
from support.with_onnx import check_model, model, node
from torchlin.compiler import objects
from torchlin_schedule.emitting import executables

RANDOM = np.random.default_rng(0)


def randn(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def test_a_matrix_that_is_used_four_times_is_stored_once(tmp_path):
    """With several numbers of rows and scales, and once under another name."""
    w, inputs = randn(512, 512) / 23, {"a": randn(1, 512), "b": randn(70, 512)}
    nodes = [node("MatMul", "a w", "p"), node("MatMul", "b w", "m"), node("Mul", "m s", "q")]
    nodes += [node("MatMul", "q w", "r"), node("MatMul", "r again")]
    proto = model(nodes, inputs, {"w": w, "again": w.copy(), "s": randn(512)}, outputs="p y")
    check_model(proto, [*inputs.values()], atol=1e-4).save(tmp_path / "m.vmfb")
    assert (tmp_path / "m.vmfb").stat().st_size < 1.1 * w.nbytes


@pytest.mark.parametrize(
    "users",
    [
        [
            node("ReduceMin", "c", "low"),
            node("ReduceMax", "c", "high"),
            node("Sub", "high low", "span"),
            node("Sub", "c low", "up"),
            node("Div", "up span"),
        ],
        [
            node("Relu", "c", "r"),
            node("ReduceMax", "r", "high"),
            node("Abs", "c", "a"),
            node("ReduceSum", "a", "total"),
            node("Div", "high total"),
        ],
    ],
    ids=["min_max", "two_epilogues"],
)
def test_no_product_is_computed_twice(users):
    x = randn(1, 8, 9, 9)
    constants = {"w": randn(16, 8, 1, 1), "b": randn(16)}
    proto = model([node("Conv", "x w b", "c"), *users], {"x": x}, constants)
    assert [step.kind for step in plan_of(proto).steps].count("convolution") == 1
    check_model(proto, [x])


def layers(count, rows="n"):
    nodes, weights = [], {}
    for n in range(count):
        weights[f"w{n}"] = randn(24, 24) / 5
        nodes += [node("MatMul", f"x{n} w{n}", f"m{n}"), node("Tanh", f"m{n}", f"x{n + 1}")]
    x = randn(5, 24)
    return model(nodes, {"x0": x}, weights, outputs=f"x{count}", shapes={"x0": [rows, 24]}), [x]


def test_equal_steps_are_built_once(monkeypatch):
    monkeypatch.setenv("TORCHLIN_CACHE", "off")
    built, real = [], executables.KernelBuilder
    monkeypatch.setattr(
        executables, "KernelBuilder", lambda *args: built.append(args) or real(*args)
    )
    check_model(*layers(6))
    assert len(built) == 1


def test_new_weights_need_no_new_code(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHLIN_CACHE", str(tmp_path))
    monkeypatch.setattr(torchlin.system.installation, "IMPORTED_AT", np.inf)
    added, real = [], objects.Objects.add
    monkeypatch.setattr(objects.Objects, "add", lambda *args: added.append(args[1]) or real(*args))
    check_model(*layers(2))
    assert sorted(name.partition("_")[0] for name in added) == ["matmul", "program", "support"]
    added.clear()
    check_model(*layers(2))
    assert not added
    check_model(*layers(3))  # Another model with the same layers.
    assert [name.partition("_")[0] for name in added] == ["program"]
    for path in tmp_path.glob("*.o"):
        path.write_bytes(path.read_bytes()[:-9] + b"corrupted")
    check_model(*layers(2))
