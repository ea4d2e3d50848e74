"""What ``torchlin compile -o net.so`` writes, and what it refuses."""

import errno
import re

import pytest
import torch

from support.libraries import STRICT, built, compile_command, compiled, parsed, run
from torchlin.library.features import check_detectable
from torchlin.library.header import FUNCTIONS
from torchlin.system.targets import find_target

NAME = '*/\n#error "??/\\\n%s%n $name /* \u202e é'
TWO_MODELS = r"""
#include <stdio.h>
#include "first.h"
#include "other-net.v2.h"
int main(void) {
  float x[2] = {3, 5};
  int64_t sizes[1] = {2};
  torchlin_tensor in = {"float32", 1, sizes, x}, a, b;
  const torchlin_port *ports;
  torchlin_error error;
  first_model *first;
  other_net_v2_model *other;
  if (first_open(&first, 1, NULL) || other_net_v2_open(&other, 1, NULL)) return 1;
  if (first_call(first, &in, 1, &a, 1, NULL)) return 1;
  if (other_net_v2_call(other, &a, 1, &b, 1, NULL)) return 1;
  in.dtype = "int8";
  first_inputs(&ports);
  first_call(first, &in, 1, &a, 1, &error);
  printf("%g %g|%s|%s", ((float *)b.data)[0], ((float *)b.data)[1], ports[0].name, error.text);
  return 0;
}
"""


def with_weights(op):
    return parsed(f"g (float[2] x) => (float[2] y) <float[2] w = {{10, 100}}> {{ y = {op}(x, w) }}")


def test_two_models_link_into_one_program_and_names_stay_text(tmp_path):
    odd = with_weights("Add")
    odd.graph.input[0].name = odd.graph.node[0].input[0] = NAME
    odd.graph.input[0].type.tensor_type.shape.dim[0].dim_param = NAME
    first = compiled(odd, tmp_path / "first.so")
    other = compiled(with_weights("Mul"), tmp_path / "other-net.v2.so")
    (source := tmp_path / "both.c").write_text(TWO_MODELS)
    numbers, name, error = run(built(source, first, other)).stdout.split("|")
    assert (numbers, name) == ("130 10500", NAME)
    assert error.startswith(f"input {NAME!r} must be float32[") and error.endswith("is int8[2]")
    assert first.with_suffix(".h").read_text().isascii()
    for language, standard in ("c", "c89"), ("c", "c11"), ("c++", "c++98"), ("c++", "c++20"):
        flags = *STRICT, f"-std={standard}", "-fsyntax-only", "-x", language
        done = run("cc", *flags, first.with_suffix(".h"))
        assert (done.returncode, done.stderr) == (0, "")
    assert re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", first).stdout) == ["libc.so.6"]
    symbols = run("nm", "-D", "--defined-only", "-j", first).stdout.split()
    assert sorted(symbols) == sorted(f"first_{name}" for name in FUNCTIONS)


@pytest.mark.full
@pytest.mark.parametrize(
    "name", ["x86-64-v4", "znver5", "diamondrapids", "arrowlake", "neoverse-v2", "apple-m4"]
)
def test_the_features_of_todays_cpus_can_be_asked_for(name):
    assert check_detectable(find_target(name)) is None


SEQUENCE = parsed("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x, x) }")


@pytest.mark.parametrize(
    ("model", "name", "options", "reason"),
    [
        (None, "net.so", ["--no-schedule"], "it is turned off"),
        (None, "net.so", ["--target=cuda"], "not for cuda"),
        (None, "3d.so", [], "must start with a letter"),
        (None, "sem.so", [], "exist already"),
        (None, "torchlin.so", [], "exist already"),
        (SEQUENCE, "net.so", [], "cannot hold 'y', which is a sequence"),
    ],
)
def test_a_refusal_leaves_the_old_file_and_no_other(tmp_path, capsys, model, name, options, reason):
    (path := tmp_path / name).write_text("old")
    assert compile_command(model or with_weights("Add"), path, *options)
    assert reason in capsys.readouterr().err
    assert path.read_text() == "old"
    assert {x.suffix for x in tmp_path.iterdir()} == {".so", ".onnx"}


def test_a_full_disk_leaves_the_old_pair(tmp_path, capsys, monkeypatch):
    def copy_a_part(source, target):
        target.write(source.read(100))
        raise OSError(errno.ENOSPC, "No space left on device")

    path = compiled(with_weights("Add"), tmp_path / "net.so")
    before = {x: x.read_bytes() for x in tmp_path.glob("*") if x.suffix != ".onnx"}
    monkeypatch.setattr("shutil.copyfileobj", copy_a_part)
    assert compile_command(parsed("g (int8[2] a) => (int8[2] b) { b = Neg(a) }"), path) == 1
    assert "No space left" in capsys.readouterr().err
    assert {x: x.read_bytes() for x in tmp_path.glob("*") if x.suffix != ".onnx"} == before


class Doubling(torch.nn.Module):
    def forward(self, x):
        return x.mul_(2) + 1


def test_a_model_that_changes_its_input_is_refused(tmp_path, capsys):
    torch.export.save(torch.export.export(Doubling(), (torch.ones(2),)), tmp_path / "m.pt2")
    assert compile_command(tmp_path / "m.pt2", tmp_path / "net.so") == 1
    assert "changes its input 'x' in place" in capsys.readouterr().err


def test_only_a_header_of_torchlins_is_replaced(tmp_path, capsys):
    for name in "net.so.1.2", "net.so":
        path = compiled(with_weights("Mul"), tmp_path / name, f"--dump={tmp_path / 'stages'}")
        assert "int net_open(" in (tmp_path / "net.h").read_text()
    assert (tmp_path / "stages" / "plan.txt").exists()
    (header := path.with_suffix(".h")).write_text("int mine;")
    assert compile_command(with_weights("Mul"), path) == 1
    assert "torchlin has not written it" in capsys.readouterr().err
    assert header.read_text() == "int mine;"
