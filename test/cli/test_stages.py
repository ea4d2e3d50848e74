"""``torchlin compile`` and ``run`` between other tools: dumps, scheduled IR and plain modules."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import torchlin
from torchlin.cli.commands import run_command
from torchlin.errors import InputError

PROGRAMS = Path(sys.executable).parent
X = np.arange(8, dtype=np.float32).reshape(2, 4)
PLAIN = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
]
COUNTER = """
ml_program.global private mutable @count(0 : i64) : i64
func.func @main(%n: i64) -> i64 {
  ml_program.global_store @count = %n : i64
  return %n : i64
}
func.func @read() -> i64 {
  %n = ml_program.global_load @count : i64
  return %n : i64
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


def command(*words):
    assert run_command(words) == 0


def result(*words):
    command("run", *words, "--input", "x.npy", "--threads", "1")
    return np.load("output_0.npy")


def test_a_dump_holds_stages_that_compile_again(write_model):
    write_model(scale=2.0)
    expected = X @ np.full((4, 3), 2, np.float32)
    command("compile", "model.onnx", "--dump", "the stages")
    kept = Path("the stages")
    assert "onnx.MatMul" in (kept / "1-torch.mlir").read_text()
    assert "linalg.matmul" in (kept / "2-linalg.mlir").read_text()
    assert (kept / "plan.txt").read_text().strip()
    subprocess.run(["sh", kept / "iree-compile.sh"], check=True)
    np.testing.assert_array_equal(result("the stages/model.vmfb"), expected, strict=True)
    assert "linalg.matmul" not in (kept / "3-final.mlir").read_text()
    command("compile", "the stages/3-final.mlir", "-o", "again.vmfb")
    np.testing.assert_array_equal(result("again.vmfb"), expected, strict=True)


def test_a_failed_compile_says_how_to_repeat_it(capfd):
    text = "func.func private @f() -> f32\nfunc.func @main() -> f32 {\n"
    Path("bad.mlir").write_text(text + "%x = llvm.mlir.undef : f32\nreturn %x : f32\n}")
    assert run_command(["compile", "bad.mlir", "--no-schedule"]) == 1
    assert "--dump FOLDER" in capfd.readouterr().err
    assert run_command(["compile", "bad.mlir", "--no-schedule", "--dump", "d"]) == 1
    assert "sh d/iree-compile.sh" in capfd.readouterr().err
    assert "llvm" in Path("d/iree-compile.log").read_text()


def test_what_plain_iree_makes_of_our_output_runs(write_model):
    name = 'é, "x) -> ({'
    write_model(input_name=name)
    command("lower", "model.onnx", "-o", "linalg.mlir")
    subprocess.run([PROGRAMS / "iree-compile", "linalg.mlir", "-o", "p.vmfb", *PLAIN], check=True)
    np.testing.assert_array_equal(result("p.vmfb"), X @ np.ones((4, 3), "f"), strict=True)
    loaded = torchlin.load("p.vmfb", threads=1)
    assert str(loaded.signature.inputs[0]) == f"{name!r}: float32[n,4]"
    with pytest.raises(InputError, match="but is float64"):
        loaded(X.astype(np.float64))


def test_functions_share_their_globals():
    Path("counter.mlir").write_text(COUNTER)
    command("compile", "counter.mlir")
    command("run", "counter.vmfb", "--function", "read", "--threads", "1")
    assert np.load("output_0.npy") == 0
    loaded = torchlin.load("counter.vmfb", threads=1)
    assert (loaded(7), loaded.function("read")()) == (7, 7)
