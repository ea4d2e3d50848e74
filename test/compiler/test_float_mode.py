"""What a compile makes does not depend on the caller's floating-point mode, which it restores."""

import contextlib
import ctypes
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import torch

import onnx
import torchlin
from support.with_onnx import model, node
from torchlin.frontends import import_model
from torchlin.opt.run import run_command
from torchlin_ir.float_mode import default_float_mode

FE_UPWARD = 0x800 if platform.machine() == "x86_64" else 0x400000
TINY, ONE = np.float32(1e-20), np.float32(1)
ONES = np.ones(4, np.float32)


def folding_model():
    """Its constants fold to a subnormal, and to a sum that is rounded down."""
    nodes = [node("Mul", "tiny tiny", "t"), node("Div", "t x", "u"), node("Mul", "u huge")]
    nodes += [node("Add", "one tiny", "s"), node("Sub", "s x", "z")]
    constants = {"tiny": TINY, "one": ONE, "huge": np.float32(1e30)}
    return model(nodes, {"x": ONES}, constants, outputs="y z")


def is_odd():
    return TINY * TINY == 0 and ONE + TINY > 1


@contextlib.contextmanager
def odd_mode():
    """Flushes subnormals and rounds upward. What runs inside must leave it so."""
    with default_float_mode():
        torch.set_flush_denormal(True)
        ctypes.CDLL(None).fesetround(FE_UPWARD)
        yield
        assert is_odd()


@pytest.mark.parametrize("schedule", [True, False])
def test_compile_and_the_cache(schedule, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHLIN_CACHE", str(tmp_path))
    with odd_mode():
        first = torchlin.compile(folding_model(), schedule=schedule)
    for compiled in first, torchlin.compile(folding_model(), schedule=schedule):
        y, z = compiled(ONES)
        np.testing.assert_allclose(y, 1e-10, rtol=1e-4)
        assert not z.any()


def test_lower():
    proto = folding_model()
    with odd_mode():
        lowered = torchlin.lower(proto)
    assert str(lowered) == str(torchlin.lower(proto))


def test_the_mode_is_restored_after_an_error():
    with odd_mode(), pytest.raises(torchlin.TorchlinError):
        torchlin.compile("missing.onnx")


def test_torchlin_opt(tmp_path):
    (source := tmp_path / "model.mlir").write_text(str(import_model(folding_model())))
    words = [str(source), "--convert-torch-to-linalg", "-o"]
    assert run_command([*words, str(tmp_path / "plain.mlir")]) == 0
    with odd_mode():
        assert run_command([*words, str(tmp_path / "odd.mlir")]) == 0
    assert (tmp_path / "odd.mlir").read_text() == (tmp_path / "plain.mlir").read_text()


def test_torch_compile():
    def scaled(x):
        tiny = torch.full((4,), 1e-20)
        return tiny * tiny / x * 1e30, torch.ones(4) + tiny - x

    compiled = torch.compile(scaled, backend="torchlin")
    with odd_mode():
        compiled(x := torch.ones(4))
    torch.testing.assert_close(compiled(x), scaled(x), rtol=1e-4, atol=0)


#: Sets the mode before torchlin is imported, as a library that was built with -ffast-math does.
PROGRAM = f"""
import ctypes, sys, torch
if sys.argv[1] == "odd":
    torch.set_flush_denormal(True)
    ctypes.CDLL(None).fesetround({FE_UPWARD})
import torchlin
torchlin.compile("model.onnx").save(sys.argv[1] + ".vmfb")
"""


def test_a_process_that_has_the_mode_from_its_start(tmp_path):
    proto = folding_model()
    proto.graph.node.append(node("Cast", "x", "wide", to=onnx.TensorProto.DOUBLE))
    for op in "Log", "Sin", "Tan", "Asinh", "Erf", "Gelu", "Softplus", "Atan", "Exp", "Tanh":
        for x in "x", "wide":
            proto.graph.node.append(node(op, x, op + x))
            proto.graph.output.add(name=op + x)
    onnx.save(proto, tmp_path / "model.onnx")
    for mode in "odd", "plain":
        settings = os.environ | {"TORCHLIN_CACHE": str(tmp_path / mode)}
        subprocess.run(
            [sys.executable, "-c", PROGRAM, mode], cwd=tmp_path, env=settings, check=True
        )
    assert (tmp_path / "odd.vmfb").read_bytes() == (tmp_path / "plain.vmfb").read_bytes()
