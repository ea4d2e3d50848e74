"""Weights under the user's names, in the module and in a parameter archive."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import onnx
import torchlin
from support.with_onnx import model, node, reference
from torchlin import builders as b
from torchlin.cli.commands import run_command
from torchlin.errors import RunError
from torchlin.system.archives import Archive, write_archive
from torchlin_conversion.registry import temporary_rules

PROGRAMS = Path(sys.executable).parent
RNG = np.random.default_rng(0)
X = RNG.normal(size=(2, 32)).astype("f")
ODD = '/fc 1/"é>::w'
WEIGHTS = {ODD: RNG.normal(size=(16, 32)).astype("f"), "bias": RNG.normal(size=16).astype("f")}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes = [node("Gemm", "x w bias", "g", transB=1), node("Reshape", "g sizes")]
    nodes[0].input[1] = ODD
    onnx.save(model(nodes, {"x": X}, {**WEIGHTS, "sizes": np.array([4, 8])}), "model.onnx")
    np.save("x.npy", X)


def expected(weights):
    return (X @ weights[ODD].T + weights["bias"]).reshape(4, 8)


def assert_close(got, wanted):
    np.testing.assert_allclose(got, wanted, 1e-4, 1e-5, strict=True)


def held(path):
    return {name: bytes(x.file_view) for name, x in Archive.read(Path(path)).index.items()}


def save(path, weights):
    with open(path, "wb") as file:
        write_archive(file, weights)


def test_resources_have_the_names_of_the_modules_weights():
    net = torch.nn.Sequential(torch.nn.Conv1d(8, 16, 3), torch.nn.Flatten(), torch.nn.Linear(32, 9))
    text = str(torchlin.lower(net, (torch.randn(1, 8, 4),)))
    names = re.findall(r'dense_resource<"?([\w.]+)', text)
    assert sorted(name.removesuffix("_1") for name in names) == ["0.weight", "2.weight"]


def test_an_odd_name_survives_text():
    Path("linalg.mlir").write_text(text := str(torchlin.lower("model.onnx")))
    assert 'dense_resource<"/fc 1/' in text
    assert_close(torchlin.compile("linalg.mlir", threads=1)(X), expected(WEIGHTS))


def test_plain_iree_runs_the_lowered_module_with_its_archive():
    assert run_command(["lower", "model.onnx", "-o", "linalg.mlir", "--weights", "w.irpa"]) == 0
    assert held("w.irpa") == {name: array.tobytes() for name, array in WEIGHTS.items()}
    assert "dense_resource" not in Path("linalg.mlir").read_text()
    flags = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    command = [PROGRAMS / "iree-compile", "linalg.mlir", "-o", "plain.vmfb", *flags]
    subprocess.run([*command, "--iree-llvmcpu-target-cpu=host"], check=True)
    words = ["--module=plain.vmfb", "--parameters=w.irpa", "--input=@x.npy", "--output=@y.npy"]
    subprocess.run([PROGRAMS / "iree-run-module", "--function=main", *words], check=True)
    assert_close(np.load("y.npy"), expected(WEIGHTS))
    assert run_command(["compile", "linalg.mlir"]) == 0
    assert run_command(["run", "linalg.vmfb", "--weights", "w.irpa", "-i", "x.npy"]) == 0
    assert_close(np.load("output_0.npy"), expected(WEIGHTS))


def test_a_compiled_model_takes_any_archive_that_fits():
    assert run_command(["compile", "model.onnx", "--weights", "w.irpa"]) == 0
    loaded = torchlin.load("model.vmfb", threads=1, weights="w.irpa")
    save("w.irpa", other := {name: array + 1 for name, array in WEIGHTS.items()})
    assert_close(pickle.loads(pickle.dumps(loaded))(X), expected(WEIGHTS))
    assert_close(torchlin.load("model.vmfb", weights="w.irpa")(X), expected(other))
    with pytest.raises(RunError, match="has its weights in an archive"):
        torchlin.load("model.vmfb")
    save("long.irpa", {**WEIGHTS, "bias": np.ones(17, "f")})
    save("short.irpa", {ODD: WEIGHTS[ODD]})
    Path("cut.irpa").write_bytes(Path("w.irpa").read_bytes()[:1000])
    for name, message in [
        ("long.irpa", "'bias' has 68 bytes in 'long.irpa', not 64"),
        ("short.irpa", "lacks the weight 'bias'"),
        ("cut.irpa", "not a whole parameter archive"),
        ("x.npy", "not a whole parameter archive"),
    ]:
        with pytest.raises(RunError, match=message):
            torchlin.load("model.vmfb", weights=name)


def test_constants_that_a_rule_needs_stay_in_the_module(capfd):
    x = X.reshape(1, 1, 2, 32)
    nodes = [node("Resize", "x _ scales", "r"), node("MatMul", "r w")]
    nodes[0].input[1] = ""
    weights = {"scales": np.array([1, 1, 2, 1], "f"), "w": WEIGHTS[ODD].T.copy()}
    onnx.save(proto := model(nodes, {"x": x}, weights), "model.onnx")
    assert run_command(["compile", "model.onnx", "--weights", "w.irpa"]) == 0
    assert "so they stay: scales" in capfd.readouterr().err
    assert list(held("w.irpa")) == ["w"]
    got = torchlin.load("model.vmfb", threads=1, weights="w.irpa")(x)
    assert_close(got, reference(proto, [x])[0])


def test_a_refusal_for_want_of_a_constant_brings_it_back(capfd):
    def scaled(x: b.Tensor, factors: list[float]):
        return b.elementwise(lambda x: x * sum(factors), x)

    nodes = [node("Identity", "factors", "f"), node("PRelu", "x f", "p"), node("Add", "p term")]
    weights = {"factors": np.array([1, 2], "f"), "term": X[0]}
    onnx.save(model(nodes, {"x": X}, weights), "model.onnx")
    with temporary_rules():
        torchlin.lowers("onnx.PRelu")(scaled)
        assert run_command(["compile", "model.onnx", "--weights", "w.irpa"]) == 0
    assert "so they stay: factors" in capfd.readouterr().err
    assert list(held("w.irpa")) == ["term"]
    assert_close(torchlin.load("model.vmfb", 1, weights="w.irpa")(X), 3 * X + X[0])


def test_quantized_weights_keep_their_type():
    weights = {
        "q": RNG.integers(0, 256, (32, 16)).astype(np.uint8),
        "scale": RNG.uniform(0.01, 0.02, 16).astype("f"),
        "zero": np.full(16, 130, np.uint8),
    }
    nodes = [node("DequantizeLinear", "q scale zero", "w", axis=1), node("MatMul", "x w")]
    onnx.save(proto := model(nodes, {"x": X}, weights), "model.onnx")
    assert run_command(["compile", "model.onnx", "--weights", "w.irpa"]) == 0
    assert held("w.irpa")["q"] == weights["q"].tobytes()
    assert_close(torchlin.load("model.vmfb", 1, weights="w.irpa")(X), reference(proto, [X])[0])


def test_a_modules_state_goes_out_as_it_is():
    net = torch.nn.Sequential(torch.nn.Linear(32, 4), torch.nn.BatchNorm1d(4)).eval()
    torch.export.save(torch.export.export(net, (x := torch.from_numpy(X),)), "net.pt2")
    assert run_command(["compile", "net.pt2", "--weights", "w.irpa"]) == 0
    state = {name: t.numpy().tobytes() for name, t in net.state_dict().items() if t.dim()}
    assert held("w.irpa") == state
    torch.testing.assert_close(torchlin.load("net.vmfb", 1, weights="w.irpa")(x), net(x))


def test_a_failure_writes_no_archive():
    assert run_command(["compile", "model.onnx", "--weights", "w.bin"]) == 2
    onnx.save(model([node("StringConcat", "x x")], {"x": X}), "bad.onnx")
    assert run_command(["lower", "bad.onnx", "--weights", "w.irpa"]) == 1
    assert not list(Path().glob("w.*"))
