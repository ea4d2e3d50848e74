"""How ``torchlin-opt`` fails. The lit tests show what it does when it works."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from torchlin.opt import main

IDENTITY = """func.func @f(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  %y = torch.operator "torch.mylib.same"(%x) : (!torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.mlir").write_text(IDENTITY)
    Path("out.mlir").write_text("earlier")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["in.mlir", "--convert-torch-to-linalg"], 1, "in.mlir:2:8: error: mylib.same on f32[2]"),
        (["in.mlir", "--convert-torch-to-linalg", "--verify-diagnostics"], 1, "unexpected error"),
        (["missing.mlir"], 1, "cannot read 'missing.mlir'"),
        (["out.mlir"], 1, "out.mlir:1:1: error: "),
        (["in.mlir", "--canonicalise"], 2, "there is no option or pass 'canonicalise'"),
        (["in.mlir", "--canonicalize=speed=1"], 2, "cannot use canonicalize{speed=1}"),
        (["in.mlir", "--convert-torch-to-linalg=fast"], 2, "has no option 'fast'"),
        (["in.mlir", "--torchlin-schedule-cpu=precision=low"], 2, "precision must be"),
        (["in.mlir", "--torchlin-schedule-cpu=winograd=maybe"], 2, "must be true or false"),
        (["in.mlir", "--cse", "--mlir-print-ir-after=cs"], 2, "there is no option or pass 'cs'"),
        (["in.mlir", "--torchlin-keep-as-calls"], 2, "needs the option 'ops'"),
        (["in.mlir", "--pass-pipeline=cse"], 2, "a pipeline has the form"),
        (["in.mlir", "--pass-pipeline=builtin.module(cse"], 2, "brackets"),
        (["in.mlir", "--pass-pipeline", "builtin.module(cse)", "--cse"], 2, "cannot be used"),
    ],
)
def test_a_failure_leaves_the_earlier_output(capfd, words, status, message):
    assert main([*words, "-o", "out.mlir"]) == status
    assert message in capfd.readouterr().err
    assert Path("out.mlir").read_text() == "earlier"


def test_an_expected_diagnostic_must_come(capfd):
    Path("in.mlir").write_text(f"// expected-error @+2 {{{{trouble}}}}\n{IDENTITY}")
    assert main(["in.mlir", "-verify-diagnostics"]) == 1
    assert 'in.mlir:1:1: error: expected error "trouble" was not produced' in capfd.readouterr().err


def test_users_patterns_with_neither_torch_nor_onnx_on_text_from_windows():
    Path("in.mlir").write_bytes(IDENTITY.replace("\n", "\r\n").encode("utf-8-sig"))
    Path("rules.py").write_text("import torchlin\ntorchlin.lowers('mylib.same')(lambda x: x)\n")
    code = "import sys, torchlin.opt as o; o.main(); print({'torch', 'onnx'} & set(sys.modules))"
    words = "in.mlir", "--load-patterns", "rules.py", "--convert-torch-to-linalg"
    printed = subprocess.check_output([sys.executable, "-c", code, *words], text=True)
    assert "return %arg0 : tensor<2xf32>" in printed and printed.endswith("set()\n")


def test_recursion_is_an_error(capfd):
    itself = IDENTITY.replace('torch.operator "torch.mylib.same"', "call @f")
    Path("in.mlir").write_text(itself)
    assert main(["in.mlir", "--convert-torch-to-linalg"]) == 1
    assert "calls and bodies are recursive" in capfd.readouterr().err


def test_the_version_and_the_passes(capfd):
    assert main(["--version"]) == 0
    assert re.match(r"torchlin-opt \d.*LLVM version \d", capfd.readouterr().out, re.DOTALL)
    assert main(["--list-passes"]) == 0
    listed = capfd.readouterr().out
    assert "--canonicalize" in listed and "--torchlin-schedule-cpu" in listed
    assert listed.count("  --convert-torch-to-linalg") == 1


def test_dumps_go_into_a_folder(capfd):
    words = ["in.mlir", "--cse", "--torchlin-keep-as-calls=ops=mylib.same", "-o", "out.mlir"]
    assert main([*words, "--mlir-print-ir-after-all", "--mlir-print-ir-tree-dir=ir"]) == 0
    first, second = sorted(Path("ir/builtin_module_no-symbol-name").iterdir())
    assert (first.name, second.name) == ("0_cse.mlir", "1_torchlin-keep-as-calls.mlir")
    assert "torch.operator" in first.read_text() and "call @mylib_same" in second.read_text()
    assert not capfd.readouterr().err


def test_only_the_needed_rules_and_no_classes_of_ops_are_imported():
    Path("in.mlir").write_text(
        IDENTITY.replace('operator "torch.mylib.same"', 'operator "onnx.Abs"')
    )
    code = "import sys, torchlin.opt as o; o.main(); print(*sys.modules)"
    words = "in.mlir", "--convert-torch-to-linalg", "-o", "out.mlir"
    loaded = subprocess.check_output([sys.executable, "-c", code, *words], text=True).split()
    assert "math.absf" in Path("out.mlir").read_text()
    assert not {"torch_mlir.dialects.linalg", "torchlin_conversion.aten.unary"} & set(loaded)
