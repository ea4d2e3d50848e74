"""A library takes the best of its targets that the CPU runs, or refuses the CPU."""

import ctypes
import platform

import numpy as np
import pytest

from benchmarks.harness.libraries import Library, LibraryError
from support.libraries import compiled, loaded
from support.with_onnx import model, node
from torchlin.system.host import missing_features
from torchlin.system.targets import find_target

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the targets are of x86")
X, W = (np.random.default_rng(0).integers(-3, 4, (rows, 512)).astype("f") for rows in (7, 512))
PRODUCT = model([node("MatMul", "x w")], {"x": X}, {"w": W}, shapes={"x": ["n", 512]})


def target_of(library):
    (function := library.function("target")).restype = ctypes.c_char_p
    return function()


@pytest.mark.parametrize(
    "names",
    [
        "x86_64,x86-64-v3,x86-64-v4",
        # Today's CPUs run neither the least of these nor the best.
        pytest.param("bdver2,x86-64-v3,bdver4", marks=pytest.mark.full),
    ],
)
def test_the_best_target_runs_and_the_weights_are_there_once(tmp_path, names):
    runs = [x for x in names.split(",") if not missing_features(find_target(x).required_features)]
    library = Library(path := compiled(PRODUCT, tmp_path / "fleet.so", f"--target={names}"))
    assert target_of(library).decode() == runs[-1]
    np.testing.assert_array_equal(library.open(2)(X)[0], X @ W)
    assert path.stat().st_size < 1.2 * W.nbytes


@pytest.mark.parametrize(
    ("names", "more"),
    [
        ("bdver2", ""),
        pytest.param(
            "bdver4,bdver2", " for bdver2, the least of its targets", marks=pytest.mark.full
        ),
    ],
)
def test_a_cpu_that_lacks_an_instruction_is_refused(tmp_path, names, more):
    library = loaded(PRODUCT, tmp_path / "old.so", f"--target={names}")
    assert target_of(library) is None
    with pytest.raises(LibraryError, match=f"another CPU: this one lacks .*fma4, tbm, xop{more}$"):
        library.open()
