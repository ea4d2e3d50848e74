"""ONNX models that give one name to sizes that differ."""

import pickle
import subprocess

import numpy as np
import pytest

import onnx
import torchlin
from support.with_onnx import assert_same, model, node, reference
from torchlin.cli.commands import run_command
from torchlin.errors import InputError


def inputs(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal((*shape, 16), np.float32) for shape in shapes]


def cross_attention():
    nodes = [
        node("Transpose", "memory", "keys", perm=[0, 2, 1]),
        node("MatMul", "x keys", "scores"),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights memory"),
    ]
    given = dict(zip(["x", "memory"], inputs((1, 1), (1, 1)), strict=True))
    return model(nodes, given, shapes={name: ["batch", "sequence", 16] for name in given})


def copies_of(compiled, folder):
    compiled.save(folder / "model.vmfb")
    return compiled, torchlin.load(folder / "model.vmfb"), pickle.loads(pickle.dumps(compiled))


def test_a_model_and_its_copies_take_sizes_that_contradict_names(tmp_path, monkeypatch):
    proto = cross_attention()
    copies = copies_of(torchlin.compile(proto), tmp_path)
    monkeypatch.setattr(subprocess, "Popen", None)  # No call may compile.
    for copy in copies:
        assert copy.functions == ["main"]
        assert copy.signature.inputs[0].shape == ["batch", "sequence", 16]
        for shapes in [(2, 1), (2, 7)], [(2, 3), (2, 3)], [(1, 2), (3, 5)]:
            given = inputs(*shapes)
            assert_same(copy(*given), reference(proto, given))
        with pytest.raises(InputError, match="'batch' is 2 in input 'x'"):
            copy(*inputs((2, 3), (3, 3)))


def test_both_versions_share_the_weights(tmp_path):
    given = dict(zip("ab", inputs((1,), (1,)), strict=True))
    nodes = [node("Concat", "a b", "c", axis=0), node("MatMul", "c w")]
    weights = {"w": inputs((8192,))[0].T.copy()}
    proto = model(nodes, given, weights, shapes={name: ["n", 16] for name in given})
    _, loaded, _ = copies_of(torchlin.compile(proto), tmp_path)
    assert (tmp_path / "model.vmfb").stat().st_size < 1.5 * weights["w"].nbytes
    given = inputs((2,), (3,))
    assert_same(loaded(*given), reference(proto, given), atol=1e-4)


@pytest.mark.parametrize("options", [["--weights", "w.irpa"], ["--no-schedule"]])
def test_the_command_line_compiles_both_versions(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    given = dict(zip("ab", inputs((1,), (3,)), strict=True))
    nodes = [node("Add", "a b", "c"), node("Mul", "c w")]
    proto = model(nodes, given, {"w": inputs(())[0]}, shapes={name: ["n", 16] for name in given})
    onnx.save(proto, "model.onnx")
    assert run_command(["compile", "model.onnx", *options]) == 0
    loaded = torchlin.load("model.vmfb", weights="w.irpa" if "--weights" in options else None)
    assert_same(loaded(**given), reference(proto, list(given.values())))
