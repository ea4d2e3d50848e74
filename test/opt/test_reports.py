"""The options of ``torchlin-opt`` that report on a run."""

import subprocess
import sys
from pathlib import Path

import pytest

import torchlin
from torchlin.opt import main
from torchlin_ir.extensions import temporary_extensions

SOURCE = """!t = !torch.vtensor<[2],f32>
func.func @main(%x: !t) -> !t {
  %w = torch.vtensor.literal(dense_resource<w> : tensor<2xf32>) : !t
  %a = torch.aten.mul.Tensor %x, %w : !t, !t -> !t
  %y = torch.operator "torch.mylib.odd"(%a) : (!t) -> !t
  return %y : !t
}
{-# dialect_resources: { builtin: { w: "0x040000000000803F00000040" } } #-}
"""
REPRODUCER = "--mlir-pass-pipeline-crash-reproducer=again.mlir"
PARTIAL = "--convert-torch-to-linalg=partial"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.mlir").write_text(SOURCE)
    with temporary_extensions():
        yield


def test_a_dumped_pipeline_gives_the_same_result(capfd):
    assert (
        main(["in.mlir", PARTIAL, "--linalg-generalize-named-ops", "--cse", "--dump-pass-pipeline"])
        == 0
    )
    out, err = capfd.readouterr()
    title, pipeline = err.splitlines()
    assert title == "Pass Manager with 3 passes:"
    assert main(["in.mlir", f"--pass-pipeline={pipeline}"]) == 0
    assert capfd.readouterr().out == out


def test_a_second_conversion_finishes_a_partial_one():
    assert main(["in.mlir", PARTIAL, "-o", "half.mlir"]) == 0
    torchlin.lowers("mylib.odd")(lambda x: torchlin.builders.elementwise(abs, x))
    assert torchlin.compile("half.mlir", threads=1)([-3.0, -4.0]).tolist() == [3, 8]


def test_statistics_say_what_a_pass_did_and_why_not(capfd):
    torchlin.rewrites("mine", "mylib.odd(aten.mul(x, _))")(lambda x: x)
    assert main(["in.mlir", "--mine", PARTIAL, "--mlir-pass-statistics"]) == 0
    report = " ".join(capfd.readouterr().err.split())
    assert "mine (S) 6 ops before (S) 6 ops after" in report
    assert "1 rewrite.mine.lambda: misses, as the op is aten.mul.Tensor, and not aten.mul" in report
    assert "(S) 1 mylib.odd: stays" in report


def test_a_registered_dialect_is_listed_read_and_verified(capfd):
    from torch_mlir import ir
    from torch_mlir.dialects import ext

    @torchlin.register_dialect
    class Accel(ext.Dialect, name="accel"):
        pass

    class Odd(Accel.Operation, name="odd"):
        x: ext.Operand[ir.RankedTensorType]
        y: ext.Result[ir.RankedTensorType]

    b = torchlin.builders
    assert main(["--show-dialects"]) == 0
    names = capfd.readouterr().out.split()[-1].split(",")
    assert {"accel", "arith", "cf", "linalg", "math", "torch", "torch_c"} <= set(names)
    torchlin.lowers("mylib.odd")(lambda x: b.op("accel.odd", x, result=x))
    assert main(["in.mlir", "--convert-torch-to-linalg", "-o", "out.mlir"]) == 0
    assert main(["out.mlir", "--verify-roundtrip"]) == 0
    assert '"accel.odd"(' in capfd.readouterr().out
    torchlin.lowers("mylib.odd")(lambda x: b.op("accel.odd", x, x, result=x))
    assert main(["in.mlir", "--convert-torch-to-linalg"]) == 1
    assert "operands" in capfd.readouterr().err


def test_a_round_trip_that_changes_the_ir_is_an_error(capfd, monkeypatch):
    assert main(["in.mlir", PARTIAL, "--verify-roundtrip"]) == 0
    Path("maps.mlir").write_text(
        "func.func @f(%a: tensor<2xf32>) { %y = arith.negf %a {note} : tensor<2xf32>\n return }"
    )
    from torchlin.opt import roundtrip

    written = roundtrip._written

    def lossy(module, bytecode=False, generic=False):
        text = written(module, bytecode, generic)
        return text if generic or bytecode else text.replace(b"{note}", b"")

    monkeypatch.setattr(roundtrip, "_written", lossy)
    assert main(["maps.mlir", "--verify-roundtrip"]) == 1
    assert "a round trip through text changes" in capfd.readouterr().err


@pytest.mark.parametrize("local", [[], ["--mlir-pass-pipeline-local-reproducer"]])
def test_a_reproducer_repeats_a_failure(capfd, local):
    assert main(["in.mlir", "--cse", PARTIAL, REPRODUCER, *local]) == 0
    assert not Path("again.mlir").exists()
    assert main(["in.mlir", "--cse", "--convert-torch-to-linalg", REPRODUCER, *local]) == 1
    first = capfd.readouterr().err.splitlines()[-1]
    assert ("(cse," in Path("again.mlir").read_text()) != bool(local)
    assert main(["again.mlir", "--run-reproducer"]) == 1
    assert capfd.readouterr().err.splitlines() == [first]
    assert main(["in.mlir", "--run-reproducer"]) == 2


def test_a_reproducer_outlives_the_process():
    Path("mine.py").write_text(
        "import os, torchlin\ntorchlin.register_pass('die')(lambda m: os._exit(9))"
    )
    program = Path(sys.executable).with_name("torchlin-opt")
    done = subprocess.run([program, "in.mlir", "--load-patterns=mine.py", "--die", REPRODUCER])
    assert done.returncode == 9
    assert 'pipeline: "builtin.module(die)"' in Path("again.mlir").read_text()


def test_an_exception_in_a_rule_shows_only_the_users_frames(capfd):
    torchlin.lowers("mylib.odd")(lambda x: torchlin.builders.matmul(x, "x"))
    assert main(["in.mlir", "--convert-torch-to-linalg"]) == 1
    said = capfd.readouterr().err
    assert said.count('File "') == 1 and Path(__file__).name in said
    assert "while lowering in.mlir:5: mylib.odd on f32[2]" in said


def test_a_misspelled_op_cannot_be_kept(capfd):
    assert main(["in.mlir", "--torchlin-keep-as-calls=ops=mylib.odd,aten.gelu"]) == 0
    assert main(["in.mlir", "--torchlin-keep-as-calls=ops=aten.gleu"]) == 2
    assert "there is no op 'aten.gleu': did you mean aten.gelu?" in capfd.readouterr().err
