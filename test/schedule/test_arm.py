"""Whole programs on emulated Arm CPUs. ``conftest.py`` runs the kernels' property tests there."""

import numpy as np
import pytest

import torchlin
from random_graphs.judging import difference
from random_graphs.themes import generate
from support import emulated
from support.with_mlir import ADD, compile_text
from support.with_onnx import assert_same, model, node, reference
from torchlin.api import compile_lowered
from torchlin.compiler.scheduling import apply_schedule, planned
from torchlin.errors import RunError
from torchlin.system.targets import find_target

pytestmark = pytest.mark.full
each_cpu = pytest.mark.parametrize("cpu", emulated.CPUS)


def on_arm(source, cpu, threads=2):
    return emulated.Model(torchlin.compile(source, target=cpu), cpu, threads)


@pytest.mark.parametrize(
    ("name", "cpu"), [("mobilenet_v2", "cortex-a53"), ("minilm", "neoverse-n1")]
)
def test_a_whole_model(request, name, cpu):
    from support.model_files import onnx_file

    path, inputs = onnx_file(request.config, name)
    assert_same(on_arm(path, cpu)(*inputs), reference(str(path), inputs), 1e-3, 1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_graph(seed):
    case = generate(seed)
    proto = case.model()
    compiled = on_arm(proto, [*emulated.CPUS][seed % 2])
    for trial in case.graph.trials:
        got = compiled(*case.feeds(proto, trial).values())
        for name, y in zip(case.outputs, got if isinstance(got, tuple) else [got], strict=True):
            assert difference(y, case.graph.values[name], trial) == ""


@each_cpu
def test_any_number_of_threads_gives_the_same_bits(cpu):
    numbers = np.random.default_rng(0)
    x, w = (numbers.standard_normal(shape, np.float32) for shape in [(200, 40), (40, 40)])
    nodes = [node("MatMul", "x w", "m0")]
    for n in range(1, 9):
        nodes += [node("Softmax", f"m{n - 1}", f"s{n}"), node("MatMul", f"s{n} w", f"m{n}")]
    proto = model(nodes, {"x": x}, {"w": w}, shapes={"x": ["n", 40]}, outputs="m8")
    alone = on_arm(proto, cpu, 1)(x)
    assert_same(alone, reference(proto, [x]), 1e-3, 1e-3)
    for threads in 2, 5:
        np.testing.assert_array_equal(on_arm(proto, cpu, threads)(x), alone)


@each_cpu
def test_a_check_stops_the_program(cpu):
    add, x = emulated.Model(compile_text(ADD, target=cpu), cpu), np.ones((3, 4), np.float32)
    assert_same(add(x, x), [2 * x])
    with pytest.raises(RunError, match="x starts too high"):
        add(1000 * x, x)


@pytest.mark.parametrize("threads", [1, 2])
def test_subnormals_are_kept(threads):
    x = np.full((600, 600), 1e-40, np.float32)
    proto = model([node("Add", "x x")], {"x": x})
    np.testing.assert_array_equal(on_arm(proto, "neoverse-n1", threads)(x), x + x)


def test_the_clock_of_a_profile_ticks():
    x, cpu = np.ones((200, 200), np.float32), "neoverse-n1"
    module = torchlin.lower(model([node("MatMul", "x x")], {"x": x}), guards=False)
    schedule = planned(module.operation, emulated.CPUS[cpu])
    apply_schedule(module.operation, schedule, find_target(cpu), timed=True)
    y, (ticks, flops) = emulated.Model(compile_lowered(module, target=cpu), cpu)(x)
    assert_same(y, [x @ x])
    assert ticks > 0 and flops == 2 * 200**3
