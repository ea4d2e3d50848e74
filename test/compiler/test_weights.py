"""Weights under the user's names, in the module and in a parameter archive."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

import onnx
import torchlin
from support.with_onnx import model, node, reference
from torchlin import builders as b
from torchlin.cli.commands import run_command
from torchlin.errors import CompileError, RunError, UsageError
from torchlin.system.archives import NO_WEIGHTS, Archive, write_archive
from torchlin_ir.extensions import temporary_extensions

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
    with temporary_extensions():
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


def test_compile_writes_the_archive_each_time_and_gives_a_model_that_runs():
    for path in "first.irpa", Path("again.irpa"):
        compiled = torchlin.compile("model.onnx", threads=1, weights=path)
        assert held(path) == {name: array.tobytes() for name, array in WEIGHTS.items()}
        Path(path).unlink()
        assert_close(pickle.loads(pickle.dumps(compiled))(X), expected(WEIGHTS))
    compiled.save("small.vmfb")
    assert WEIGHTS[ODD][0].tobytes() not in Path("small.vmfb").read_bytes()


def test_a_failed_compile_leaves_earlier_files_as_they_were(monkeypatch):
    def fail(*args, **kwargs):
        raise CompileError("no room")

    for name in "w.irpa", "checkpoint.pt":
        Path(name).write_bytes(b"earlier")
    with pytest.raises(UsageError, match=r"ends in \.irpa"):
        torchlin.compile("model.onnx", weights="checkpoint.pt")
    with pytest.raises(UsageError, match="must be a path"):
        torchlin.compile("model.onnx", weights=WEIGHTS)
    assert run_command(["compile", "model.onnx", "-o", "w.irpa", "--weights", "./w.irpa"]) == 2
    monkeypatch.setattr("torchlin.api.build", fail)
    with pytest.raises(CompileError, match="no room"):
        torchlin.compile("model.onnx", weights="w.irpa")
    assert Path("w.irpa").read_bytes() == Path("checkpoint.pt").read_bytes() == b"earlier"
    assert not list(Path().glob(".torchlin*"))


def powers(first="a", second="b", exponent=2, a=X[0]):
    nodes = [node("Mul", "x a", "p"), node("Add", "p b", "q"), node("Add", f"q {first}", "r")]
    nodes += [node("Pow", "r exponent", "s"), node("Mul", f"s {second}")]
    weights = {"a": a, "b": X[1], "exponent": np.float32(exponent)}
    return model(nodes, {"x": X}, weights, shapes={"x": ["batch", 32]})


def test_an_archive_is_refused_if_its_model_differs_in_what_is_compiled_in():
    torchlin.compile(powers(), (X,), weights="w.irpa").save("small.vmfb")
    for other, message in [
        (powers(exponent=3), "differs in 'exponent'"),
        (powers(second="a"), "differs in 'which weights are shared'"),
        (powers(a=X[:1]), r"'a' is float32\[1,32\] in 'other.irpa', not float32\[32\]"),
    ]:
        torchlin.lower(other, weights="other.irpa")
        with pytest.raises(RunError, match=message):
            torchlin.load("small.vmfb", weights="other.irpa")
    torchlin.lower(powers(a=X[1]), (X[:1],), weights="other.irpa")
    got = torchlin.load("small.vmfb", weights="other.irpa")(X)
    assert_close(got, reference(powers(a=X[1]), [X])[0])


def test_a_model_with_no_weights_still_tells_other_models_apart():
    def scaler(factor):
        scale = node("Scaler", "x", domain="ai.onnx.ml", offset=[0.0], scale=[factor])
        return model([scale], {"x": X})

    torchlin.compile(scaler(2.0), weights="w.irpa").save("small.vmfb")
    assert_close(torchlin.load("small.vmfb", weights="w.irpa")(X), 2 * X)
    torchlin.lower(scaler(3.0), weights="other.irpa")
    with pytest.raises(RunError, match="differs in 'Scaler -> y'"):
        torchlin.load("small.vmfb", weights="other.irpa")


def test_the_first_value_of_a_buffer_that_changes_must_agree():
    class Counting(torch.nn.Linear):
        def __init__(self, start):
            super().__init__(32, 4)
            self.register_buffer("count", torch.tensor(start))

        def forward(self, x):
            return super().forward(x) + self.count.add_(1)

    x = torch.from_numpy(X)
    torchlin.compile(Counting(0.0), (x,), weights="w.irpa").save("small.vmfb")
    torchlin.lower(other := Counting(0.0), (x,), weights="other.irpa")
    session = torchlin.load("small.vmfb", weights="other.irpa").session()
    for _ in range(2):
        torch.testing.assert_close(session(x), other(x))
    torchlin.lower(Counting(5.0), (x,), weights="other.irpa")
    with pytest.raises(RunError, match="differs in 'count'"):
        torchlin.load("small.vmfb", weights="other.irpa")


def dequantized(zeros):
    """A product with two int8 matrices, which have the zero points ``zeros``."""
    weights = {"s": np.float32(0.1), "z0": np.int8(zeros[0]), "z1": np.int8(zeros[1])}
    weights["q"] = np.random.default_rng(0).integers(-99, 99, (32, 32), np.int8)
    nodes = [node("DequantizeLinear", f"q s z{n}", f"w{n}") for n in range(2)]
    nodes += [node("MatMul", "x w0", "p"), node("MatMul", "p w1")]
    return model(nodes, {"x": X}, weights)


@pytest.mark.parametrize(("zeros", "names"), [((0, 0), "q s"), ((0, 3), "q s z0 z1")])
def test_zero_points_stay_only_if_the_scheme_is_symmetric(zeros, names):
    torchlin.lower(dequantized(zeros), weights="w.irpa")
    assert sorted(held("w.irpa")) == names.split()


def test_a_scale_that_turns_the_order_of_the_integers_is_refused():
    x = RNG.integers(0, 256, (1, 2, 8), np.uint8)
    nodes = [node("DequantizeLinear", "x s", "r"), node("MaxPool", "r", kernel_shape=[2])]
    for scale, names in (-0.5, [NO_WEIGHTS]), (0.5, ["s"]):
        proto = model(nodes, {"x": x}, {"s": np.float32(scale)})
        compiled = torchlin.compile(proto, threads=1, weights="w.irpa")
        assert list(held("w.irpa")) == names
        pairs = scale * x[..., :-1], scale * x[..., 1:]
        assert_close(compiled(x), np.maximum(*pairs).astype("f"))
    compiled.save("small.vmfb")
    save("w.irpa", {"s": np.float32(-0.5)})
    with pytest.raises(RunError, match="not positive"):
        torchlin.load("small.vmfb", weights="w.irpa")


def test_a_zero_point_outside_its_integers_stays():
    import torch.ao.quantization.fx._decomposed

    class Shifted(torch.nn.Module):
        def forward(self, x):
            return torch.ops.quantized_decomposed.dequantize_per_tensor(x, 0.5, -9, 0, 255, x.dtype)

    x = torch.arange(8, dtype=torch.uint8)
    compiled = torchlin.compile(Shifted(), (x,), threads=1, weights="w.irpa")
    assert list(held("w.irpa")) == ["dequantize_per_tensor_0.scale"]
    torch.testing.assert_close(compiled(x), (x + 9) / 2)


def test_elements_of_four_bits_take_half_a_byte():
    codes = np.array([-8, 7, -1, 0, 3]).astype(ml_dtypes.int4)
    nodes = [node("DequantizeLinear", "q s", "w"), node("Mul", "x w")]
    proto = model(nodes, {"x": X[:, :5]}, {"q": codes, "s": np.float32(0.5)})
    compiled = torchlin.compile(proto, threads=1, weights="w.irpa")
    assert held("w.irpa")["q"] == bytes([0x78, 0x0F, 0x03])
    assert_close(compiled(X[:, :5]), X[:, :5] * codes.astype("f") / 2)


def test_a_failure_writes_no_archive():
    assert run_command(["compile", "model.onnx", "--weights", "w.bin"]) == 2
    onnx.save(model([node("StringConcat", "x x")], {"x": X}), "bad.onnx")
    assert run_command(["lower", "bad.onnx", "--weights", "w.irpa"]) == 1
    assert not list(Path().glob("w.*"))


def test_a_tie_is_rounded_before_an_odd_zero_point_is_added():
    x = np.arange(64, dtype=np.uint8).reshape(1, 1, 64)
    one, zero = np.float32(1), np.uint8(0)
    constants = {"xs": one, "xz": zero, "w": np.int8([[[1]]]), "ws": one, "wz": np.int8(0)}
    constants |= {"ys": np.float32(2), "yz": np.uint8(3), "b": np.int32([4])}
    proto = model([node("QLinearConv", " ".join(["x", *constants]))], {"x": x}, constants)
    got = torchlin.compile(proto, threads=1, weights="w.irpa")(x)
    np.testing.assert_array_equal(got, (np.rint((x + 4) / 2) + 3).astype(np.uint8), strict=True)
