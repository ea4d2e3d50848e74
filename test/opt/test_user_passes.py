import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import torchlin
from torchlin.opt import main
from torchlin_ir.extensions import temporary_extensions

EXAMPLES = Path(__file__).parents[2] / "examples"
GELU = """!t = !torch.vtensor<[?],f32>
func.func @main(%x: !t) -> !t {
  %none = torch.constant.str "none"
  %n = torch.aten.neg %x : !t -> !t
  %y = torch.aten.gelu %n, %none : !t, !torch.str -> !t
  return %y : !t
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.mlir").write_text(GELU)
    with temporary_extensions():
        yield


def test_a_kept_op_runs_the_users_kernel():
    words = ["--torchlin-keep-as-calls=ops=aten.gelu", "--convert-torch-to-linalg", "--define-gelu"]
    patterns = f"--load-patterns={EXAMPLES / 'own_kernel.py'}"
    assert main(["in.mlir", *words, patterns, "-o", "out.mlir"]) == 0
    x = np.linspace(-3, 3, 7, dtype="f")
    got = torchlin.compile("out.mlir", threads=1)(x)
    np.testing.assert_allclose(got, -x / (1 + np.exp(1.702 * x)), 1e-5, strict=True)


def test_options_are_read_as_their_annotations_say(capfd):
    seen = []

    @torchlin.register_pass("mine")
    def mine(module, tile_size: int, fuse: bool = False, name="a"):
        """Does my thing."""
        seen.append((module.name, tile_size, fuse, name))

    assert main(["in.mlir", "--pass-pipeline=builtin.module(mine{tile-size=4 fuse})"]) == 0
    assert seen == [("builtin.module", 4, True, "a")]
    assert main(["--list-passes"]) == 0
    assert "Does my thing." in capfd.readouterr().out
    for options, message in [
        ("", "needs the option 'tile-size'"),
        ("tile-size=x", "must be an integer"),
        ("tile-size=1 speed=2", "has no option 'speed'"),
    ]:
        assert main(["in.mlir", f"--mine={options}"]) == 2
        assert message in capfd.readouterr().err


def test_a_pass_sees_the_bindings_classes_of_ops_in_a_compile():
    code = """import torchlin
@torchlin.register_pass("look", stage="linalg")
def look(module):
    print(type(module.regions[0].blocks[0].operations[0]).__name__)
    raise SystemExit
torchlin.compile("in.mlir", passes=["look"])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "FuncOp\n"
