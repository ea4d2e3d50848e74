"""Runs Linalg with IREE's own programs and documented flags. A crash stays in their processes."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_array_equal
from torch_mlir import ir

import torchlin
from random_graphs.routes import PLAIN_FLAGS
from support.with_onnx import reference
from torchlin.system.installation import iree_program
from torchlin_conversion.iree_faults import GUARDS, guard_for_iree
from torchlin_ir import emit


class Fault(AssertionError):
    """IREE failed, or gave a wrong value. An input that is not valid is another error."""


fails_in_iree = pytest.mark.xfail(strict=True, raises=Fault, reason="the fault in IREE")
#: Runs a test with the guard, and expects it to fail without.
with_and_without = pytest.mark.parametrize(
    "guarded", [True, pytest.param(False, marks=[pytest.mark.full, fails_in_iree])]
)


def _call(folder, program, *arguments):
    command = [iree_program(program), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise Fault(f"{program} ended with {done.returncode}: {done.stderr[:500]}")


def check_plain(source, inputs, expected, guard=None, guarded=False, flags=()):
    """``source`` gets all guards but ``guard``, and that too if ``guarded``; with none, none."""
    module = ir.Module.parse(source, emit.new_context()) if isinstance(source, str) else source
    if guard is not None:
        assert guard in GUARDS
        guard_for_iree(module.operation, [name for name in GUARDS if guarded or name != guard])
    module.operation.verify()
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "m.mlirbc").open("wb") as file:
            module.operation.write_bytecode(file)
        _call(folder, "iree-compile", "m.mlirbc", "-o", "m.vmfb", *PLAIN_FLAGS, *flags)
        ports = [f"--output=@y{n}.npy" for n in range(len(expected))]
        for n, x in enumerate(inputs):
            np.save(Path(folder, f"x{n}.npy"), x)
            ports.append(f"--input=@x{n}.npy")
        _call(folder, "iree-run-module", "--module=m.vmfb", "--function=main", *ports)
        for n, wanted in enumerate(expected):
            try:
                assert_array_equal(np.load(Path(folder, f"y{n}.npy")), wanted, strict=True)
            except AssertionError as error:
                raise Fault(error) from None


def check_graph(text, inputs, guard, guarded, flags=()):
    """A graph in ONNX's syntax, whose arithmetic is exact, against ONNX Runtime."""
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {text}')
    arrays = [np.asarray(x) for x in inputs]
    module = torchlin.lower(proto, guards=False)
    check_plain(module, arrays, reference(proto, arrays), guard, guarded, flags)


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=np.int64).reshape(shape).astype(dtype)
