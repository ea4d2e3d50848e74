"""One file with code for several CPUs, and one copy of the weights."""

import pickle
import subprocess

import numpy as np
import onnx.parser
import pytest
import torch

import torchlin
from support.with_onnx import assert_same, model, node, reference
from torchlin import artifact
from torchlin.api import with_state
from torchlin.cli import run_command
from torchlin.compiler import iree
from torchlin.compiler.options import compile_options
from torchlin.compiler.scheduling import planned_for
from torchlin.errors import CheckError, RunError, UsageError
from torchlin.frontends import import_model
from torchlin.system import host, targets
from torchlin.system.installation import iree_program

FLEET = "x86-64-v3,x86-64-v4,znver4"
RANDOM = np.random.default_rng(0)

pytestmark = pytest.mark.skipif(targets.host_architecture() != "x86_64", reason="runs x86 code")


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def pretend(monkeypatch, cpu):
    """Hides the features that ``cpu`` lacks."""
    has = targets.find_target(cpu).features
    monkeypatch.setattr(artifact, "missing_features", lambda xs: [x for x in xs if x not in has])


@pytest.fixture
def on_each(monkeypatch, tmp_path):
    """Loads a compiled model as each of its targets would, if this CPU can stand in for that."""

    def each(compiled, names=FLEET):
        compiled.save(path := tmp_path / "fleet.vmfb")
        for name in names.split(","):
            if not host.missing_features(targets.find_target(name).required_features):
                pretend(monkeypatch, name)
                loaded = torchlin.load(path)
                assert repr(loaded).startswith(f"<CompiledModel for {name} of ")
                yield loaded

    return each


def weight_bytes(proto, target, **given):
    options = compile_options(target, **given)
    module = with_state(import_model(proto), (), options)
    return planned_for(module.operation, options.target, options.schedule).weights.size


def convolutions():
    """Winograd, products that skip zeros, and a last vector that steps back."""
    nodes = [
        node("Conv", "x a", "t", pads=[1] * 4),
        node("Relu", "t", "r"),
        node("Conv", "r b", "y"),
    ]
    inputs = {"x": floats(1, 32, 24, 24)}
    weights = {"a": floats(72, 32, 3, 3) / 17, "b": floats(200, 72, 1, 1) / 8}
    return model(nodes, inputs, weights), [inputs["x"]]


def tied_table():
    """A GEMM or a GEMV by the rows, and a look-up in the same weights."""
    nodes = [node("Gather", "w x", "t"), node("Gemm", "t w", transB=1)]
    x = np.int64([1002, 0, 990, 5, 984, 999, 7])
    return model(nodes, {"x": x}, {"w": floats(1003, 128) / 11}, shapes={"x": ["n"]}), [x]


def bytes_product(most, columns=104):
    x = RANDOM.integers(0, 256, (19, 130), np.uint8)
    w = RANDOM.integers(-most, most, (130, columns)).astype(np.int8)
    x[0], x[1], w[:, 0], w[:, 1] = 0, 255, -most, most - 1
    return model([node("MatMulInteger", "x w")], {"x": x}, {"w": w}), [x]


CASES = {
    "convolutions": convolutions,
    "tied table": tied_table,
    "full bytes": lambda: bytes_product(128),
    "small bytes": lambda: bytes_product(30),
}


@pytest.mark.parametrize("case", CASES)
def test_each_target_is_right_with_the_weights_of_the_best(case, on_each):
    proto, inputs = CASES[case]()
    assert weight_bytes(proto, FLEET) < 1.05 * weight_bytes(proto, "znver4")
    for loaded in on_each(torchlin.compile(proto, target=FLEET)):
        for given in [inputs, [inputs[0][:1]]] if case == "tied table" else [inputs]:
            assert_same(loaded(*given), reference(proto, given), 1e-3, 1e-3)


@pytest.mark.parametrize("quantize", ["int8", pytest.param("int4", marks=pytest.mark.full)])
def test_quantized_weights_are_shared(quantize, on_each):
    x = floats(9, 256)
    proto = model(
        [node("MatMul", "x w")], {"x": x}, {"w": floats(256, 277)}, shapes={"x": ["n", 256]}
    )
    sizes = [weight_bytes(proto, target, quantize=quantize) for target in (FLEET, "znver4")]
    assert sizes[0] == sizes[1]
    alone = torchlin.compile(proto, quantize=quantize)
    for loaded in on_each(torchlin.compile(proto, target=FLEET, quantize=quantize)):
        for rows in x, x[:1]:
            assert_same(loaded(rows), [alone(rows)], 1e-4, 1e-3)


@pytest.mark.full
@pytest.mark.parametrize("names", ["x86_64,x86-64-v3", "x86_64,alderlake,x86-64-v4"])
@pytest.mark.parametrize("case", [*CASES, "few columns", "high"])
def test_other_lists_and_weights_that_are_packed_apart(case, names, on_each):
    proto, inputs = (
        bytes_product(128, 11) if case == "few columns" else CASES.get(case, convolutions)()
    )
    compiled = torchlin.compile(
        proto, target=names, precision="high" if case == "high" else "highest"
    )
    tolerance = 3e-2 if case == "high" else 1e-3
    for loaded in on_each(compiled, names):
        assert_same(loaded(*inputs), reference(proto, inputs), tolerance, tolerance)


def test_sessions_pickles_and_checks_work_on_each_target(on_each):
    proto = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
    g (int64[n] x, float[past] seen) => (float y, float[total] all) <float[3] w = {1, 2, 4}> {
      new = Gather(w, x)  all = Concat<axis = 0>(seen, new)  y = ReduceSum<keepdims = 0>(all)
    }""")
    compiled = torchlin.compile(proto, target=FLEET, state={"seen": "all"})
    compiled.session()([0])
    for loaded in on_each(compiled):
        copy = pickle.loads(pickle.dumps(compiled))
        assert repr(copy) == repr(loaded)
        session = copy.session()
        assert [session([0, 2]), session([1])] == [5, 7]
        assert pickle.loads(pickle.dumps(session))([2]) == 11
        with pytest.raises(CheckError, match="Gather"):
            loaded.session()([3])


def test_each_target_draws_the_numbers_of_its_seed(on_each, tmp_path):
    class Noise(torch.nn.Module):
        def forward(self, x):
            return x + torch.rand_like(x)

    x = torch.zeros(5)
    alone = torchlin.compile(Noise(), (x,), seed=3)
    expected = [alone(x).tolist() for _ in range(2)]
    for _ in on_each(torchlin.compile(Noise(), (x,), target=FLEET)):
        seeded = torchlin.load(tmp_path / "fleet.vmfb", seed=3)
        assert [seeded(x).tolist() for _ in range(2)] == expected


def test_the_commands_take_a_list_and_iree_runs_the_file(write_model, tmp_path, capsys):
    source, path, listed = str(write_model()), tmp_path / "m.vmfb", "znver4, x86_64,x86-64"
    assert run_command(["plan", source, "--target", listed]) == 0
    assert capsys.readouterr().out.count("\nfor znver4\n") == 1
    assert run_command(["compile", source, "--target", listed, "-o", str(path)]) == 0
    command = [iree_program("iree-run-module"), f"--module={path}", "--function=main"]
    ran = subprocess.run([*command, "--input=1x4xf32=1"], capture_output=True, text=True)
    assert "1x3xf32=[4 4 4]" in ran.stdout
    archive = str(tmp_path / "m.irpa")
    words = ["--target", listed, "-o", str(path), "--weights", archive]
    assert run_command(["compile", source, *words]) == 0
    command += [f"--parameters={archive}", "--input=1x4xf32=1"]
    assert "1x3xf32=[4 4 4]" in subprocess.run(command, capture_output=True, text=True).stdout


def test_the_cache_tells_lists_apart_in_any_order(write_model, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHLIN_CACHE", str(tmp_path / "cache"))
    path = write_model()
    assert " of " not in repr(torchlin.compile(path, target="x86-64-v3"))
    assert "of x86-64-v3,znver4" in repr(torchlin.compile(path, target="x86-64-v3,znver4"))
    monkeypatch.delattr(iree, "compile_file")
    assert "of x86-64-v3,znver4" in repr(torchlin.compile(path, target="znver4,x86-64-v3"))


def test_a_cpu_that_runs_no_target_is_told_what_it_lacks(write_model, monkeypatch, tmp_path):
    pretend(monkeypatch, "x86_64")
    torchlin.compile(write_model(), target=FLEET).save(tmp_path / "m.vmfb")
    with pytest.raises(RunError, match=r"lacks .*avx2.* for x86-64-v3, the least of its targets"):
        torchlin.load(tmp_path / "m.vmfb")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"target": "x86-64-v3,cuda"}, "only CPUs"),
        ({"target": "x86-64-v3,neoverse-n1"}, "one architecture"),
        ({"target": "x86-64-v3,"}, "unknown target ''"),
        ({"target": "x86-64-v3,zen"}, "unknown target 'zen'"),
        ({"target": FLEET, "schedule": False}, "need the CPU schedule"),
    ],
)
def test_a_list_that_cannot_be_is_refused(options, complaint, write_model):
    with pytest.raises(UsageError, match=complaint):
        torchlin.compile(write_model(), **options)
