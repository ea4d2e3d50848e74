"""Weights that are put into a module after iree-compile."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np

import torchlin
from support.with_onnx import assert_same, model, node
from torchlin.compiler import iree
from torchlin.system import installation

X = np.ones((3, 200), np.float32)


def layer(seed):
    rng = np.random.default_rng(seed)
    w, b = rng.standard_normal((200, 150), np.float32), rng.standard_normal(150, np.float32)
    nodes = [node("MatMul", "x w", "m"), node("Add", "m b")]
    return model(nodes, {"x": X}, {"w": w, "b": b}), X @ w + b


def test_new_weights_are_not_given_to_the_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHLIN_CACHE", str(tmp_path))
    monkeypatch.setattr(installation, "IMPORTED_AT", math.inf)
    for seed in 0, 1, 0:
        proto, expected = layer(seed)
        assert_same(torchlin.compile(proto)(X), [expected], 1e-4, 1e-4)
        monkeypatch.setattr(iree, "compile_file", None)


def test_the_file_is_an_ordinary_module(tmp_path):
    proto, expected = layer(0)
    torchlin.compile(proto).save(tmp_path / "m.vmfb")
    assert_same(torchlin.load(tmp_path / "m.vmfb")(X), [expected], 1e-4, 1e-4)
    flags = "--module=m.vmfb", "--function=main", "--input=3x200xf32=1", "--output=@y.npy"
    subprocess.run(
        [Path(sys.executable).with_name("iree-run-module"), *flags], cwd=tmp_path, check=True
    )
    assert_same(np.load(tmp_path / "y.npy"), [expected], 1e-4, 1e-4)
