"""Weights that are put into a module after iree-compile."""

import math
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import torchlin
from support.with_onnx import assert_same, model, node
from torchlin.compiler import iree
from torchlin.errors import RunError
from torchlin.system import installation, memory
from torchlin_conversion.builders import weights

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


def test_damage_anywhere_is_found(tmp_path):
    torchlin.compile(layer(0)[0]).save(path := tmp_path / "m.vmfb")
    assert zipfile.ZipFile(path).testzip() is None
    whole = path.read_bytes()
    for at in [*range(100, len(whole), len(whole) // 20), -1, -60]:
        damaged = bytearray(whole)
        damaged[at] ^= 1
        path.write_bytes(damaged)
        with pytest.raises(RunError, match="is damaged"):
            torchlin.load(path)


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_only_a_file_that_nobody_writes_to_is_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_WORTH_MAPPING", 0)
    monkeypatch.setattr(installation, "IMPORTED_AT", math.inf)
    monkeypatch.setenv("TORCHLIN_CACHE", str(tmp_path / "cache"))
    proto, expected = layer(0)
    torchlin.compile(proto).save(path := tmp_path / "m.vmfb")
    models = [torchlin.compile(proto), torchlin.load(path)]
    assert is_mapped(tmp_path / "cache") and not is_mapped(path)
    path.chmod(0o444)
    monkeypatch.setattr(memory.os, "access", lambda *_: False)  # As for any user but root.
    models.append(torchlin.load(path))
    assert is_mapped(path)
    for file in path, *tmp_path.glob("cache/*"):
        file.unlink()
    for each in models:
        assert_same(each(X), [expected], 1e-4, 1e-4)


def test_transposed_weights_are_copied_only_by_their_packing(monkeypatch):
    w = np.random.default_rng(0).standard_normal((150, 200), np.float32)
    nodes = [node("Gemm", "x w", "a", transB=1), node("Gemm", "z w", "b", transB=1)]
    proto = model([*nodes, node("Add", "a b")], {"x": X, "z": X}, {"w": w})
    monkeypatch.setenv("TORCHLIN_CACHE", "off")
    monkeypatch.setattr(weights, "_dense", None)
    assert_same(torchlin.compile(proto)(X, 2 * X), [3 * X @ w.T], 1e-4, 1e-4)
