"""The ``torchlin`` command, as a user types it."""

import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import onnx
import torchlin
from support.with_onnx import model, node, reference
from torchlin.cli.commands import run_command
from torchlin_ir.extensions import temporary_extensions

PROGRAMS = Path(sys.executable).parent
X = np.arange(8, dtype=np.float32).reshape(2, 4)
Y = X @ np.ones((4, 3), np.float32)
SUBTRACT = """// A comment with an accent: é
func.func @main(%a: tensor<2xTYPE>, %b: tensor<2xTYPE>) -> (tensor<2xTYPE>, tensor<2xTYPE>) {
  %d = arith.subf %a, %b : tensor<2xTYPE>
  return %d, %b : tensor<2xTYPE>, tensor<2xTYPE>
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, write_model):
    monkeypatch.chdir(tmp_path)
    write_model()
    np.save("x.npy", X)


@pytest.fixture
def command(capfd):
    """Runs a command, checks its status, and gives what it printed: its error, if it failed."""

    def run(*words, status=0):
        with temporary_extensions():
            got = run_command([*map(str, words)])
        out, err = capfd.readouterr()
        assert got == status, out + err
        return err if status else out

    return run


def test_the_stages_chain_through_files(command):
    assert 'torch.operator "onnx.MatMul"' in command("import", "model.onnx")
    command("import", "model.onnx", "-o", "torch.mlirbc")
    assert Path("torch.mlirbc").read_bytes().startswith(b"ML\xefR")
    assert "MatMul -> y" in command("lower", "torch.mlirbc", "--locations")
    command("lower", "torch.mlirbc", "-o", "linalg.mlir")
    command("compile", "linalg.mlir")
    printed = command("run", "linalg.vmfb", "--input", "x=x.npy", "-o", "new/results")
    assert printed == "new/results/output_0.npy: float32[2,3]\n"
    np.testing.assert_array_equal(np.load("new/results/output_0.npy"), Y, strict=True)


@pytest.mark.parametrize(
    "words",
    ["compile", "plan", "run -i x.npy", "bench --against onnxruntime --seconds 0 --profile"],
)
def test_a_mode_reaches_the_schedule(command, planned_modes, words):
    command(*words.split(), "model.onnx", "--precision", "high", "--quantize", "int8")
    assert set(planned_modes) == {("high", "int8")}


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("compile model.onnx --precision low", "must be 'highest', 'high' or 'medium', not 'low'"),
        ("check model.onnx --quantize 8", "quantize must be 'int8' or 'int4', not '8'"),
        ("compile model.onnx --weights w.bin", "ends in .irpa"),
        ("run model.vmfb --precision high", "compiled already"),
        ("bench model.onnx --precisions --quantize int4", "leave out precision, quantize"),
    ],
)
def test_a_mode_that_cannot_be_had_is_refused(command, words, reason):
    assert reason in command(*words.split(), status=2)
    assert sorted(os.listdir()) == ["model.onnx", "x.npy"]


def test_bench_compares_the_modes(command, planned_modes):
    printed = command("bench", "model.onnx", "--precisions", "--seconds", 0, "--json", "b.json")
    entries = json.loads(Path("b.json").read_text())["entries"]
    assert [entry["name"] for entry in entries] == ["highest", "high", "medium", "int8", "int4"]
    assert len(set(planned_modes)) == printed.count("in bound") == 5
    assert entries[0]["error"] == 0
    assert all(entry["file_bytes"] > 0 and entry["error"] < 0.5 for entry in entries)


def test_plain_iree_tools_take_what_torchlin_writes(command):
    rng = np.random.default_rng(0)
    x, w, m = (rng.normal(size=s).astype("f") for s in [(1, 3, 8, 8), (16, 3, 3, 3), (48, 10)])
    nodes = [
        node("Conv", "x w", "c"),
        node("Relu", "c", "r"),
        node("AveragePool", "r", "p", kernel_shape=[2, 2], strides=[2, 2]),
        node("Reshape", "p rows", "f"),
        node("MatMul", "f m"),
    ]
    proto = model(nodes, {"x": x}, {"w": w, "m": m, "rows": np.array([-1, 48])})
    onnx.save(proto, "net.onnx")
    np.save("x.npy", x)
    command("lower", "net.onnx", "-o", "m.mlir")
    command("compile", "net.onnx", "-o", "ours.vmfb")
    generic = [PROGRAMS / "iree-opt", "m.mlir", "--mlir-print-op-generic"]
    dialects = set(re.findall(r'"(\w+)\.[\w.]+"\(', subprocess.check_output(generic, text=True)))
    upstream = {"builtin", "func", "linalg", "tensor", "arith", "math", "scf", "cf", "complex"}
    assert "linalg" in dialects and dialects <= upstream
    cpu = "--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"
    subprocess.run([PROGRAMS / "iree-compile", "m.mlir", *cpu, "-o", "plain.vmfb"], check=True)
    for name in "plain", "ours":
        flags = (
            f"--module={name}.vmfb",
            "--function=main",
            "--input=@x.npy",
            f"--output=@{name}.npy",
        )
        subprocess.run([PROGRAMS / "iree-run-module", *flags], check=True)
        np.testing.assert_allclose(np.load(f"{name}.npy"), reference(proto, [x])[0], 1e-3, 1e-3)


def test_shape_fixes_a_symbolic_size(command):
    command("compile", "model.onnx", "--shape", "x=5x4", "--no-schedule", "--no-winograd")
    assert torchlin.load("model.vmfb").signature.inputs[0].shape == [5, 4]


def test_every_kind_of_input_file(command):
    np.savez("named.npz", x=X)
    np.savez_compressed("unnamed.npz", X)
    np.save("a=b.npy", np.asfortranarray(X.astype(">f4")))
    onnx.save_tensor(onnx.numpy_helper.from_array(X), "x.pb")
    for spec in "named.npz", "unnamed.npz", "x=unnamed.npz", "a=b.npy", "x=a=b.npy", "x.pb":
        command("run", "model.onnx", "-i", spec, "--threads", 1)
        np.testing.assert_array_equal(np.load("output_0.npy"), Y, strict=True)
        os.remove("output_0.npy")


@pytest.mark.parametrize(("element", "dtype"), [("f32", np.float32), ("bf16", ml_dtypes.bfloat16)])
def test_mlir_from_windows_in_an_awkward_path(command, element, dtype):
    (path := Path("mes modèles")).mkdir()
    text = SUBTRACT.replace("TYPE", element).replace("\n", "\r\n")
    (path / "À b.MLIR").write_bytes(text.encode("utf-8-sig"))
    np.save("a.npy", np.array([5, 7], dtype))
    np.save(path / "é.npy", np.array([1, 2], dtype))
    command("run", path / "À b.MLIR", "-i", f"input_1={path}/é.npy", "-i", "a.npy", "-o", path)
    got = [np.load(path / f"output_{n}.npy").view(dtype).tolist() for n in range(2)]
    assert got == [[4, 5], [1, 2]]


def test_names_from_a_model_stay_text(command, write_model):
    name = '../x="y"\\\x1b[2J[bold]\n{%s}é'
    write_model("odd.onnx", input_name=name)
    command("lower", "odd.onnx", "-o", "odd.mlir")
    command("compile", "odd.mlir")
    assert torchlin.load("odd.vmfb").signature.inputs[0].name == name
    command("run", "odd.vmfb", "-i", f"{name}=x.npy", "-o", "out")
    assert os.listdir("out") == ["output_0.npy"]
    said = command("run", "odd.vmfb", status=1)
    assert repr(name) in said and said[:-1].isprintable()


def test_ops_lists_the_rules_and_what_a_model_lacks(command):
    assert {"onnx.MatMul", "aten.convolution"} <= set(command("ops").split())
    assert re.search(r"onnx.MatMul +1\n", command("ops", "model.onnx"))
    nodes = [node("Mine", "x", domain="com.example")]
    onnx.save(model(nodes, {"x": X}), "custom.onnx")
    assert "com.example.Mine on f32[2,4]: no pattern" in command("ops", "custom.onnx", status=1)
    Path("rules.py").write_text(
        "import torchlin\n@torchlin.lowers('com.example.Mine')\ndef mine(x):\n    return x\n"
    )
    assert "com.example.Mine" in command("ops", "custom.onnx", "--load-patterns", "rules.py")
    command("run", "custom.onnx", "-i", "x.npy", "--load-patterns", "rules.py")
    np.testing.assert_array_equal(np.load("output_0.npy"), X)


def test_check_reports_by_its_status_and_as_json(command):
    assert "model.onnx" in command("check", "model.onnx", "-i", "x=x.npy", "--json", "check.json")
    assert "model.onnx" in json.dumps(json.loads(Path("check.json").read_text()))
    Path("wrong.py").write_text("import torchlin\ntorchlin.lowers('onnx.MatMul')(lambda a, b: a)\n")
    command("check", "model.onnx", "--load-patterns", "wrong.py", "--json", "check.json", status=1)
    assert "MatMul" in Path("check.json").read_text()


def test_bench_prints_a_table_and_writes_json(command):
    options = "--against", "onnxruntime", "--seconds", 0.01, "--threads", 1, "--json", "bench.json"
    assert "torchlin" in command("bench", "model.onnx", "-i", "x.npy", *options)
    assert "onnxruntime" in json.dumps(json.loads(Path("bench.json").read_text()))


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.fixture
def bad_files():
    Path("folder.onnx").mkdir()
    os.mkfifo("pipe.onnx")
    Path("empty.onnx").touch()
    Path("pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\n")
    Path("broken.mlir").write_text("func.func @main( {")
    np.savez("two.npz", x=X, z=X)
    np.save("double.npy", X.astype(np.float64))
    np.save("turned.npy", X.T)
    np.save("objects.npy", np.array([Trap()]), allow_pickle=True)
    np.savez("objects.npz", x=np.array([Trap()]))
    Path("pickle.npy").write_bytes(pickle.dumps(Trap()))
    onnx.save_tensor(onnx.numpy_helper.from_array(X), "x.pb")
    for whole in "x.npy", "two.npz", "x.pb":
        Path(f"cut{Path(whole).suffix}").write_bytes(Path(whole).read_bytes()[:-5])
    for name in "notes.txt", "text.vmfb", "earlier.vmfb":
        Path(name).write_text("some text")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compile missing.onnx -o earlier.vmfb", "'missing.onnx' does not exist"),
        ("compile empty.onnx -o earlier.vmfb", "'empty.onnx' is empty"),
        ("compile broken.mlir -o earlier.vmfb", "broken.mlir"),
        ("import folder.onnx", "'folder.onnx' is a folder"),
        ("import pipe.onnx", "'pipe.onnx' is not a regular file"),
        ("lower pointer.onnx -o new.mlir", "is a Git LFS pointer"),
        ("lower notes.txt", "is not a model: expected a .onnx, .pt2, .mlir or .mlirbc file"),
        ("lower text.vmfb", "is already compiled"),
        ("ops model.onnx --load-patterns missing.py", "'missing.py' does not exist"),
        ("compile model.onnx --shape z=1x4", "no input 'z'"),
        ("compile model.onnx -o missing/model.vmfb", "cannot write 'missing/model.vmfb'"),
        ("compile model.onnx -o folder.onnx", "cannot write 'folder.onnx': it is a folder"),
        ("lower model.onnx -o notes.txt/model.mlir", "cannot write 'notes.txt/model.mlir'"),
        ("run model.onnx -i x.npy -o notes.txt/out", "cannot make the folder 'notes.txt/out'"),
        ("run text.vmfb -i x.npy", "is not a compiled model"),
        ("run model.onnx", "missing 'x': the model takes 1 input ('x')"),
        ("run model.onnx -i x.npy -i x.npy", "takes 1 input ('x'), but got 2"),
        ("run model.onnx -i x=x.npy -i x=x.npy", "input 'x' was given twice"),
        ("run model.onnx -i two.npz", "there is no input 'z'"),
        ("run model.onnx -i x=two.npz", "holds 2 arrays, but input 'x' takes one"),
        ("run model.onnx -i double.npy", "must be float32[n,4], but is float64[2,4]"),
        ("run model.onnx -i turned.npy", "must be float32[n,4], but is float32[4,2]"),
        ("run model.onnx -i x=missing.npy", "'missing.npy' does not exist"),
        ("run model.onnx -i notes.txt", "expected a .npy, .npz or .pb file"),
        ("run model.onnx -i cut.npy", "'cut.npy' is damaged or cut short"),
        ("run model.onnx -i cut.npz", "'cut.npz' is damaged or cut short"),
        ("run model.onnx -i cut.pb", "'cut.pb' is not a whole ONNX TensorProto"),
        ("run model.onnx -i objects.npy", "holds Python objects, which are never loaded"),
        ("run model.onnx -i objects.npz", "holds Python objects, which are never loaded"),
        ("run model.onnx -i pickle.npy", "'pickle.npy' is not a NumPy file"),
    ],
)
def test_bad_input_gets_a_short_error_and_changes_no_file(command, bad_files, line, message):
    before = sorted(os.listdir())
    said = command(*line.split(), status=1)
    assert said.startswith("error: ") and message in said and len(said) < 400
    assert sorted(os.listdir()) == before and Path("earlier.vmfb").read_text() == "some text"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("translate model.onnx", "No such command"),
        ("compile", "Missing argument"),
        ("compile model.onnx --fast", "No such option"),
        ("compile model.onnx --target z80", "unknown target 'z80'"),
        ("compile model.onnx --shape 1x4", "--shape takes NAME=1x3x224x224"),
        ("compile model.onnx --shape x=-1x4", "--shape takes NAME=1x3x224x224"),
        ("compile model.onnx --shape x=99999999999999999999x4", "too large"),
        ("run model.onnx --threads 0", "threads must be"),
        ("check model.onnx --rtol nan", "--rtol must be finite"),
    ],
)
def test_wrong_usage_has_status_2(command, line, message):
    assert message in command(*line.split(), status=2)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("words", [["ops", "model.onnx"], ["lower", "model.onnx"]])
def test_the_installed_program_survives_a_full_disk(words):
    with open("/dev/full", "w") as full:
        done = subprocess.run([PROGRAMS / "torchlin", *words], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert done.stderr == b"error: cannot write to standard output: No space left on device\n"
