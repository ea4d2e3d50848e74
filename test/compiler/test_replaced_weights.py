"""A module that was compiled for one version of a model runs with the archive of another."""

import subprocess

import numpy as np
import pytest

import onnx
import torchlin
from support import emulated
from support.model_pairs import KINDS
from support.quantized import accumulators
from torchlin.api import prepared
from torchlin.cli.commands import run_command
from torchlin.compiler.options import compile_options
from torchlin.compiler.scheduling import planned_for
from torchlin.frontends import import_model
from torchlin.system.archives import Archive
from torchlin.system.installation import iree_program

QUICK = ("onnx_float", "qdq", "dynamic", "n_bits", "torch_float")
EACH_KIND = [x if x in QUICK else pytest.param(x, marks=pytest.mark.full) for x in KINDS]


def assert_answers(got, version):
    most = version.tolerance * np.abs(version.expected).max()
    np.testing.assert_allclose(np.asarray(got), version.expected, 0, most, strict=True)


@pytest.mark.parametrize("kind", EACH_KIND)
def test_the_archive_of_another_version_gives_its_results(kind, tmp_path):
    first, second = (KINDS[kind](seed, tmp_path) for seed in (0, 1))
    compiled = torchlin.compile(first.model, weights=tmp_path / "first.irpa", threads=1)
    assert_answers(compiled(first.x), first)
    compiled.save(tmp_path / "small.vmfb")
    lowered = torchlin.lower(second.model, weights=tmp_path / "second.irpa", guards=False)
    loaded = torchlin.load(tmp_path / "small.vmfb", 1, weights=tmp_path / "second.irpa")
    assert_answers(loaded(second.x), second)

    def products(module):
        return accumulators(module, products_only=True)

    assert products(lowered) == products(torchlin.lower(second.model, guards=False))


@pytest.mark.parametrize("kind", ["qoperator", pytest.param("onnx_float", marks=pytest.mark.full)])
def test_the_command_line_and_iree_take_another_archive(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (KINDS[kind](seed, tmp_path) for seed in (0, 1))
    onnx.save(first.model, "first.onnx")
    onnx.save(second.model, "second.onnx")
    np.save("x.npy", second.x)
    for command in (
        "compile first.onnx --weights first.irpa",
        "lower second.onnx -o second.mlir --weights second.irpa",
        "run first.vmfb --weights second.irpa -i x.npy",
    ):
        assert run_command(command.split()) == 0
    assert_answers(np.load("output_0.npy"), second)
    words = "--module=first.vmfb --parameters=second.irpa --input=@x.npy --output=@y.npy"
    subprocess.run([iree_program("iree-run-module"), "--function=main", *words.split()], check=True)
    assert_answers(np.load("y.npy"), second)


@pytest.mark.full
@pytest.mark.parametrize("kind", ["onnx_float", "qdq", "n_bits"])
def test_arm_code_packs_another_archive(kind, tmp_path):
    first, second = (KINDS[kind](seed, tmp_path) for seed in (0, 1))
    compiled = torchlin.compile(first.model, target="neoverse-n1", weights=tmp_path / "first.irpa")
    torchlin.lower(second.model, weights=(other := tmp_path / "second.irpa"))
    compiled._artifact.attach(Archive.read(other))
    assert_answers(emulated.Model(compiled, "neoverse-n1")(second.x), second)


@pytest.mark.parametrize("kind", EACH_KIND)
def test_the_products_get_the_usual_kernels(kind, tmp_path):
    def kernels(archived):
        options = compile_options()
        done = prepared(import_model(version.model), (), options, archived)
        schedule = planned_for(
            done.module.operation, options.target, options.schedule, done.weights
        )
        return [step.kind for step in schedule.functions[0].steps if step.flops]

    version = KINDS[kind](1, tmp_path)
    assert kernels(True) == kernels(False) != []


def test_weights_from_an_archive_are_quantized_at_load(tmp_path, capsys):
    first, second = (KINDS["perceptron"](seed, tmp_path) for seed in (0, 1))
    onnx.save(first.model, source := tmp_path / "first.onnx")
    options = [str(source), "--quantize", "int8", "--weights", str(tmp_path / "first.irpa")]
    assert run_command(["plan", *options]) == 0
    assert "matmul_w8" in capsys.readouterr().out
    assert not list(tmp_path.glob("*.irpa"))
    small = tmp_path / "small.vmfb"
    assert run_command(["compile", *options, "-o", str(small)]) == 0
    torchlin.lower(second.model, weights=(other := tmp_path / "second.irpa"))
    second.tolerance = 0.02
    assert_answers(torchlin.load(small, 1, weights=other)(second.x), second)
